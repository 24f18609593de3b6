"""Checks a specialised key against its original, and measures what it saves."""

import timeit
from typing import NamedTuple

import numpy as np

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import ProofError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.qap import VANISHING_ON_COSET, KeyForm
from cuzk_nb.kernels.backend import Backend, Msm
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.msm import ReadyMsm, sliced_msm
from cuzk_nb.kernels.scalars import elementwise_product, random_scalars, scaled, to_words
from cuzk_nb.kernels.steps import Words

_ROWS_AT_ONCE = 1 << 21
_MOST_TIMED_POINTS = 1 << 23


def check_sums(original: ProvingKey, new: ProvingKey, circuit: Circuit, backend: Backend) -> None:
    """Raises an error unless both keys give one sum of L and H, for a random vector z.

    z satisfies no circuit, but n·h = Da∘b + a∘Db - Dc still defines an h for it. Each sum is a
    polynomial in z, so a key that is wrong for any witness fails with overwhelming probability.
    """
    curve, n, r = original.curve, original.domain_size, original.curve.r
    domain = Domain(backend, curve, n, original.qap.g)
    z = random_scalars(curve, original.wires, np.random.default_rng())
    z[0] = to_words([1])
    lengths = (query.length for key in (original, new) for query in (key.l_query, key.h_query))
    meter = progress.Meter("checking the specialised key", sum(lengths))

    def times_derivative(x: Words, y: Words) -> Words:
        return elementwise_product(curve, x, domain.applied(domain.differentiate, y))

    def product_rule(key: ProvingKey) -> Words:
        a, b = np.split(key.qap.rows.times(z), 2)
        return scaled(curve, 1, times_derivative(a, b), plus=times_derivative(b, a))

    def original_scalars() -> Words:
        h = product_rule(original)
        h = scaled(curve, -1, domain.applied(domain.differentiate, _c_of(circuit, z)), plus=h)
        over_n = pow(n, -1, r)
        if original.qap.form is KeyForm.SNARKJS:
            return domain.applied(lambda x: domain.to_coset(x, VANISHING_ON_COSET * over_n), h)
        h = domain.applied(lambda x: domain.to_reversed(x, inverse=True), h)
        return scaled(curve, over_n**2, h)

    def total(key: ProvingKey, h: Words) -> object:
        sum_l = sliced_msm(backend, key.l_query, z[key.wires - key.l_query.length :], meter.advance)
        return sum_l + sliced_msm(backend, key.h_query, h, meter.advance)

    if total(original, original_scalars()) != total(new, product_rule(new)):
        raise ProofError(
            f"{original.name}: the specialised key disagrees with it. Either it has a point "
            "outside the subgroup, or the hardware made an error"
        )


def _c_of(circuit: Circuit, z: Words) -> Words:
    c = np.zeros((circuit.shape.domain_size, SCALAR_WORDS), np.uint64)
    for first in range(0, circuit.constraints, _ROWS_AT_ONCE):
        end = min(first + _ROWS_AT_ONCE, circuit.constraints)
        c[first:end] = circuit.some_rows(first, end)[2].times(z)
    return c


class Saving(NamedTuple):
    """The seconds that a specialised key takes off a proof, on one backend."""

    least: float
    """For a witness that leaves no row at zero."""
    per_zero_row: float


def measured_saving(original: ProvingKey, new: ProvingKey, backend: Backend) -> Saving:
    """Times two NTTs, and an MSM of H's first points."""
    curve, rng = original.curve, np.random.default_rng()
    domain = Domain(backend, curve, original.domain_size, original.qap.g)
    values = backend.upload(random_scalars(curve, domain.size, rng))
    points = new.h_query.points[:_MOST_TIMED_POINTS]
    count, seconds = len(points), []
    msm = ReadyMsm(backend, Msm(curve.g1, count, count, count), backend.upload(points), values)
    for work in (backend.replay(domain.to_coset(values)), msm):
        seconds.append(min(timeit.repeat(work, number=1, repeat=3)))
    per_row = seconds[1] / max(1, count)
    dropped = max(0, len(original.h_query.points) - len(new.h_query.points))
    return Saving(seconds[0] + dropped * per_row, per_row)
