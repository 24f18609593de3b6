"""What `cuzk-nb bench` times. Each kind of row is an endless series of checked trials."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from cuzk_nb.circuits.statement import Statement, Workload
from cuzk_nb.curves import BLS12_381, SCALAR_BYTES, SCALAR_WORDS, Curve, Group
from cuzk_nb.groth16.verify import verify
from cuzk_nb.kernels.backend import Backend, Msm, MsmLimits, MsmPlan
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.msm import ReadyMsm, fill_table
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.scalars import (
    evaluate_polynomial,
    inner_product,
    random_scalars,
    to_ints,
    to_words,
)
from cuzk_nb.kernels.steps import Launch, Words
from cuzk_nb.machine import usable_cpus
from cuzk_nb.pipeline.setup_cache import setup
from cuzk_nb.pipeline.tenant import Tenant
from cuzk_nb.prover import Prover
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.specialization.specialize import specialize
from cuzk_nb.witness.values import Witness

_SCALAR_LIMB_PRODUCTS = 128
_STEADY_PARTITIONS = 5
_PART = 1 << 18


@dataclass(frozen=True)
class Measurement:
    seconds: float
    is_right: bool
    limb_products: float | None
    """The 32-bit products in the field products that its plan counts."""
    table_bytes: int = 0
    table_seconds: float = 0.0


def multiplication_rate(backend: Backend) -> float:
    """32-bit products a second, in a loop of nothing but products of BLS12-381's coordinates."""
    group, count = BLS12_381.g1, 1024
    items = 1 << (19 if backend.has_own_memory else 9)
    x = backend.upload(np.tile(Point.generator(group).words, items // 2))
    run = backend.replay([Launch("repeat_products", group.curve, items, x, count)])
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return items * count * group.limb_products / min(seconds)


def msm(
    group: Group, size: int, skew: str | None, tables: bool, backend: Backend
) -> Iterator[Measurement]:
    """From bases and scalars on the device to an affine point on the host.

    The bases are k_i·G for random k_i, which only the check knows: it expects (Σ s_i·k_i)·G.
    The plan is the one for uniform scalars, however they are skewed.
    """
    generator, free = Point.generator(group), backend.free_bytes()
    logarithms = _draw(group.curve, np.empty((size, SCALAR_WORDS), np.uint64))
    bases = FixedBase(backend, generator, size).times(backend.upload(logarithms))
    shape, limits = Msm(group, size, size, size), MsmLimits(free // 4)
    table = backend.choose_table(shape, limits, free // 2 // bases.nbytes if tables else 1)
    points = backend.empty(table.copies * bases.nbytes)
    backend.copy(points.part(0, bases.nbytes), bases)
    built = (points.nbytes - bases.nbytes, fill_table(backend, group, table, points))
    del bases
    scalars = backend.mirror(size, SCALAR_WORDS)
    ready = ReadyMsm(backend, replace(shape, table=table), points, scalars.device, None, limits)
    while True:
        _skew(_draw(group.curve, scalars.host), skew)
        backend.run([scalars.upload])
        start = time.perf_counter()
        result = ready()
        seconds = time.perf_counter() - start
        is_right = result == inner_product(group.curve, scalars.host, logarithms) * generator
        yield Measurement(seconds, is_right, None if skew else _limb_products([ready.plan]), *built)


def _draw(curve: Curve, scalars: Words) -> Words:
    """Fills `scalars` with fresh uniform ones."""

    def fill(first: int) -> None:
        part = scalars[first : first + _PART]
        part[:] = random_scalars(curve, len(part), np.random.default_rng())

    with ThreadPoolExecutor(usable_cpus()) as pool:
        list(pool.map(fill, range(0, len(scalars), _PART)))
    return scalars


def _skew(scalars: Words, skew: str | None) -> None:
    if skew == "equal":
        scalars[:] = scalars[0]
    elif skew == "small":
        scalars &= to_words([255])
    elif skew == "sparse":
        scalars[np.random.default_rng().random(len(scalars)) >= 0.05] = 0


def _limb_products(plans: list[MsmPlan]) -> float | None:
    if any(plan.products is None for plan in plans):
        return None
    return sum((plan.products or 0) * plan.msm.group.limb_products for plan in plans)


def _ntt_limb_products(size: int) -> float:
    """Half of the elements in each stage, less those whose twiddle is 1."""
    return (size / 2 * (size.bit_length() - 1) - size + 1) * _SCALAR_LIMB_PRODUCTS


def ntt(curve: Curve, size: int, backend: Backend) -> Iterator[Measurement]:
    """A forward NTT in place on the device, with its output in bit-reversed order.

    The check evaluates two outputs by Horner's rule, and has the inverse give back every input.
    """
    g, rng = curve.root_of_unity(2 * size), np.random.default_rng()
    domain = Domain(backend, curve, size, g)
    values = backend.mirror(size, SCALAR_WORDS)
    coefficients = np.empty_like(values.host)
    forward = backend.replay(domain.to_reversed(values.device))
    while True:
        _draw(curve, coefficients)
        values.host[:] = coefficients
        forward()  # Untimed, since the device has idled through the check.
        backend.copy(values.device, values.host_buffer)
        start = time.perf_counter()
        forward()
        seconds = time.perf_counter() - start

        backend.run([values.download])
        right = True
        for k in rng.integers(size, size=2).tolist():
            position = int(f"{k:0{domain.log_size}b}"[::-1], 2)
            expected = evaluate_polynomial(curve, coefficients, pow(g, 2 * k, curve.r))
            right &= to_ints(values.host[position]) == [expected]
        backend.run([*domain.to_natural(values.device, inverse=True), values.download])
        x = to_ints(random_scalars(curve, 1, rng))[0]  # Equal there, the vectors are equal.
        restored, given = (evaluate_polynomial(curve, v, x) for v in (values.host, coefficients))
        yield Measurement(
            seconds, right and restored == size * given % curve.r, _ntt_limb_products(size)
        )


class _InPlace(Statement):
    """Draws a witness into each of a prover's pinned buffers once, and leaves it there."""

    def __init__(self, workload: Workload) -> None:
        self._workload, circuit = workload, workload.circuit
        self.name, self.wires, self.curve = circuit.name, circuit.shape.wires, circuit.curve
        self.drawn: dict[int, Witness] = {}

    def synthesize(self, target: Words, curve: Curve) -> Witness:
        address = target.ctypes.data
        if address not in self.drawn:
            self.drawn[address] = self._workload.draw()[0].synthesize(target, curve)
        return self.drawn[address]


class Proofs:
    """From a witness in pinned memory to a blinded proof, through an ordinary `Prover`."""

    def __init__(
        self, workload: Workload, tables: bool, backend: Backend, is_specialized: bool
    ) -> None:
        key = setup(workload, backend=backend)
        self.prover = Prover(specialize(key, backend=backend) if is_specialized else key, backend)
        self._witness = _InPlace(workload)
        buffers = 3 * SCALAR_BYTES * self.prover.key.wires
        self._tuning = Tuning(
            concurrency=1, host_memory=buffers, tables="always" if tables else "never"
        )

    def trials(self, *, steady: bool) -> Iterator[Measurement]:
        """A steady trial is the mean time from one proof of a run to the next."""
        prover, partitions = self.prover, _STEADY_PARTITIONS if steady else 1
        self._witness.drawn.clear()  # Another row may have used the buffers.
        while True:
            drawn, start = len(self._witness.drawn), time.perf_counter()
            run = prover.run([self._witness] * partitions, self._tuning, verify=False)
            seconds = time.perf_counter() - start
            spans = run.timeline.spans
            if drawn < len(self._witness.drawn) or any(span.kind == "load" for span in spans):
                continue
            if steady:
                ends = [span.end for span in spans if span.name == "blind"]
                seconds = (max(ends) - min(ends)) / (partitions - 1)
            yield self._trial(seconds, all(verify(prover.key, proof) for proof in run.proofs))

    def _trial(self, seconds: float, is_right: bool) -> Measurement:
        site = self.prover._site
        assert isinstance(site, Tenant)
        [residence] = site.residences
        layout, device_key = residence.layout, residence.device_key
        assert layout is not None and device_key is not None
        products = None
        # A specialised key's plan also counts the rows that a witness leaves at zero.
        if not layout.key.is_specialized:
            wide_count = max(witness.wide_count for witness in self._witness.drawn.values())
            products = _limb_products([layout.plan(name, wide_count) for name in layout.queries])
            products = products and products + 6 * _ntt_limb_products(layout.key.domain_size)
        return Measurement(
            seconds, is_right, products, layout.table_bytes, device_key.table_seconds
        )
