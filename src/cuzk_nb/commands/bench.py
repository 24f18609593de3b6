"""`cuzk-nb bench`: times the kernels on fresh uniform inputs, and checks every result."""

from __future__ import annotations  # Naming np.random would import it for every command.

import json
import re
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from cuzk_nb.curves import MAX_LOG_DOMAIN, SCALAR_WORDS, Curve, Group, named_curve
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.kernels.backend import Backend, Msm, run_compiled
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.points import Point, ReadyMsm
from cuzk_nb.kernels.scalars import evaluate_polynomial, inner_product, random_scalars, to_ints

ROW_SYNTAX = "msm-g1/CURVE/LOG, msm-g2/CURVE/LOG or ntt/CURVE/LOG"

_STANDARD = {
    "cuda": {"msm-g1": (16, 20, 22, 24), "msm-g2": (20,), "ntt": (20, 22, 24)},
    "cpu": {"msm-g1": (12, 16), "msm-g2": (12,), "ntt": (16, 20)},
}

Trials = Iterator[tuple[float, bool]]
"""Without end: the seconds that a run took, and whether its result was right."""


def main(names: Sequence[str], backend_name: str, repeats: int, *, as_json: bool) -> None:
    if repeats < 1:
        raise InputError(f"--repeats: expected 1 or more, got {repeats}")
    backend = choose_backend(backend_name)
    rows = {name: _row(name) for name in names or _standard_rows(backend)}
    if not as_json:
        print(f"{backend.name} backend ({backend.device}), {repeats} checked runs a row")
        print(f"{'row':<24}{'median ms':>12}{'least':>12}{'most':>12}", flush=True)
    medians = {}
    for name, row in rows.items():
        times = _measure(name, row(backend, np.random.default_rng()), repeats)
        medians[name] = median = statistics.median(times)
        if not as_json:
            print(f"{name:<24}{median:>12.3f}{min(times):>12.3f}{max(times):>12.3f}", flush=True)
    if as_json:
        hardware = {"backend": backend.name, "device": backend.device}
        print(json.dumps({"version": 1, "hardware": hardware, "results": medians}, indent=1))


def _standard_rows(backend: Backend) -> list[str]:
    sizes, curves = _STANDARD[backend.name], ("bls12-381", "bn254")
    return [f"{kind}/{curve}/{log}" for kind in sizes for curve in curves for log in sizes[kind]]


def _row(name: str) -> Callable[[Backend, np.random.Generator], Trials]:
    match = re.fullmatch(r"(msm-g1|msm-g2|ntt)/([^/]+)/(\d\d?)", name)
    if match is None or int(match[3]) > MAX_LOG_DOMAIN:
        raise InputError(f"{name}: expected {ROW_SYNTAX}, with LOG up to {MAX_LOG_DOMAIN}")
    curve, size = named_curve(match[2]), 1 << int(match[3])
    if match[1] == "ntt":
        return partial(_ntt_trials, curve, size)
    return partial(_msm_trials, curve.g1 if match[1] == "msm-g1" else curve.g2, size)


def _measure(name: str, trials: Trials, repeats: int) -> list[float]:
    """Milliseconds of each run, after one to warm up."""
    times = []
    for seconds, right in islice(trials, repeats + 1):
        if not right:
            raise ProofError(f"{name}: the result is wrong, so no time is reported")
        times.append(1e3 * seconds)
    return times[1:]


def _msm_trials(group: Group, size: int, backend: Backend, rng: np.random.Generator) -> Trials:
    """From bases and scalars on the device to an affine point on the host.

    The bases are k_i·G for random k_i, which only the check knows: it expects (Σ s_i·k_i)·G.
    """
    generator = Point.generator(group)
    logarithms = random_scalars(group.curve, size, rng)
    bases = FixedBase(backend, generator, size).times(backend.upload(logarithms))
    scalars = backend.mirror(size, SCALAR_WORDS)
    msm = ReadyMsm(backend, Msm(group, size, size, size), bases, scalars.device)
    while True:
        scalars.host[:] = random_scalars(group.curve, size, rng)
        backend.run([scalars.upload])
        start = time.perf_counter()
        result = msm()
        seconds = time.perf_counter() - start
        yield seconds, result == inner_product(group.curve, scalars.host, logarithms) * generator


def _ntt_trials(curve: Curve, size: int, backend: Backend, rng: np.random.Generator) -> Trials:
    """A forward NTT in place on the device, with its output in bit-reversed order.

    The check evaluates two outputs by Horner's rule, and has the inverse give back every input.
    """
    g = curve.root_of_unity(2 * size)
    domain = Domain(backend, curve, size, g)
    values = backend.mirror(size, SCALAR_WORDS)
    lane, forward = backend.lane(), backend.compile(domain.to_reversed(values.device))
    while True:
        values.host[:] = coefficients = random_scalars(curve, size, rng)
        backend.run([values.upload])
        start = time.perf_counter()
        run_compiled(lane, forward)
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
        yield seconds, right and restored == size * given % curve.r
