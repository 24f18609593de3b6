"""Transforms a key once, so that each proof takes four NTTs and a shorter MSM of H.

Let D take a polynomial p's values on the domain to those of X·p′(X), and let ∘ multiply element by
element. Differentiating a·b = c + h·t on the domain, where t is 0 and X·t′ is n, gives

    n·h = Da∘b + a∘Db - Dc.

With H_k = [τ^k·t(τ) / δ]₁ and G = iNTT(H) / n, the proof's sum of H is therefore

    ⟨Da∘b + a∘Db, G⟩ - ⟨c, DᵀG⟩,    where DᵀG = iNTT(k·H_k) / n.

G is the new query H. The second term is linear in the witness, so it moves into the query L.

The scalars of G are zero wherever a and b both are. A bit's check (1 - x)·x = 0 is never such a
row, but without its constant term it is one whenever x is 0. So the constants a₀ may leave A, or
likewise B. What they added is ⟨b, Da₀∘G + Dᵀ(a₀∘G)⟩, which moves into L too.

All of this needs only the public key and the constraints, and gives the very same proofs.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit, Matrices
from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS
from cuzk_nb.errors import BackendError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.qap import VANISHING_ON_COSET, KeyForm, Qap
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.constants import MINUS_ONE_INDEX, PLUS_ONE_INDEX
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.point_multiples import (
    bit_reverse_points,
    scale_points,
    transform_multiples,
    transform_points,
)
from cuzk_nb.kernels.point_rows import add_transposed_times_points
from cuzk_nb.kernels.points import Bases
from cuzk_nb.kernels.scalars import scaled, to_words
from cuzk_nb.kernels.sparse import Matrix, identity
from cuzk_nb.kernels.steps import Words
from cuzk_nb.machine import obtainable_memory
from cuzk_nb.timeline.words import size_text

_A, _B, _C = range(3)

_ROWS_AT_ONCE = 1 << 21

_LEAST_SHARE_OF_BIT_ROWS = 1 / 16
"""Moving constants takes two more transforms, which fewer rows than this would not repay."""


def specialized(key: ProvingKey, circuit: Circuit, backend: Backend) -> ProvingKey:
    _check_memory(key)
    n, g1 = key.domain_size, key.curve.g1
    is_used, side = _survey(circuit)
    do = _PointAlgebra(key, circuit, backend, moves_constants=side is not None)

    rows = key.qap.rows
    if side is not None:
        rows = rows.without_constants(range(side * n, (side + 1) * n))
        constants = scaled(
            key.curve, -1, _constants(key, rows, side), _constants(key, key.qap.rows, side)
        )

    l = pages((key.wires, g1.words), np.uint64)
    _place(key.l_query, l[key.wires - key.l_query.length :])
    g = do.monomials_over_n_squared()
    linear = do.copy(g)
    do.transform(g, inverse=True)

    do.scale_by_degree(linear, -1)
    do.transform(linear, inverse=True)  # -DᵀG
    do.fold(l, _C, linear)

    if side is not None:
        linear[:] = g
        do.scale(linear, scaled(key.curve, pow(n, -1, key.curve.r), constants))
        do.transform(linear)
        do.scale_by_degree(linear, 1)
        do.transform(linear, inverse=True)  # Dᵀ(a₀∘G)
        do.add_products(linear, do.derivative(constants), g)
        do.fold(l, _B if side == _A else _A, linear)
    del linear

    return replace(
        key,
        qap=Qap(rows, key.qap.g, KeyForm.SPECIALIZED),
        l_query=Bases.from_whole(g1, l),
        h_query=_of_used_rows(key, g, is_used),
        circuit=circuit,
        unused=None,
        paths=(),
    )


class _PointAlgebra:
    """The operations of `specialized`, with their progress. Each changes its first argument."""

    def __init__(
        self, key: ProvingKey, circuit: Circuit, backend: Backend, *, moves_constants: bool
    ) -> None:
        self._key, self._circuit, self._backend = key, circuit, backend
        self._g1, self._n, self._r = key.curve.g1, key.domain_size, key.curve.r
        self._omega = key.qap.g**2 % self._r
        transforms = 2 + (key.qap.form is KeyForm.SNARKJS) + 2 * moves_constants
        other_passes = 3 + 4 * moves_constants
        multiples = transforms * transform_multiples(self._n) + other_passes * self._n
        self._advance = progress.Meter(f"specialising {key.name}", multiples).advance

    def monomials_over_n_squared(self) -> Words:
        """Returns H_k / n² for every k, which supplies the factors that `transform` omits."""
        key, n = self._key, self._n
        points, factor = pages((n, self._g1.words), np.uint64), pow(n, -2, self._r)
        _place(key.h_query, points)
        if key.qap.form is KeyForm.BELLMAN:
            bit_reverse_points(self._g1, points)
            self.scale(points, to_words([factor]))
        else:  # Point j takes the scalar -2·h(g·ω^j), so H_k is -2·g^k times their NTT.
            self.transform(points)
            self.scale(points, self._domain().powers(key.qap.g, VANISHING_ON_COSET * factor))
        return points

    def copy(self, points: Words) -> Words:
        copy = pages(points.shape, np.uint64)
        copy[:] = points
        return copy

    def transform(self, points: Words, *, inverse: bool = False) -> None:
        """The NTT, or n times its inverse."""
        root = pow(self._omega, -1 if inverse else 1, self._r)
        transform_points(self._backend, self._g1, points, root, self._advance)

    def scale(self, points: Words, factors: Words) -> None:
        scale_points(self._backend, self._g1, points, factors, self._advance)

    def scale_by_degree(self, points: Words, sign: int) -> None:
        degrees = np.zeros((self._n, SCALAR_WORDS), np.uint64)
        degrees[:, 0] = np.arange(self._n)
        self.scale(points, scaled(self._key.curve, sign, degrees))

    def add_products(self, target: Words, factors: Words, points: Words) -> None:
        for first in range(0, self._n, _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            sums = points[part].copy()
            scale_points(self._backend, self._g1, sums, factors[part], self._advance, target[part])
            target[part] = sums

    def fold(self, l: Words, matrix: int, points: Words) -> None:
        """Changes L so that its sum gains ⟨M·z, points⟩, where M is A, B or C."""
        for first, matrices in _slices(self._circuit):
            rows = matrices[matrix]
            add_transposed_times_points(self._backend, self._g1, l, rows, points[first:])
            self._advance(rows.rows)

    def derivative(self, values: Words) -> Words:
        """Returns D of a vector of scalars."""
        domain = self._domain()
        return domain.applied(domain.differentiate, values)

    def _domain(self) -> Domain:
        return Domain(self._backend, self._key.curve, self._n, self._key.qap.g)


def _slices(circuit: Circuit) -> Iterator[tuple[int, Matrices]]:
    """Yields the QAP's rows in slices, each with the number of its first row."""
    for first in range(0, circuit.constraints, _ROWS_AT_ONCE):
        yield first, circuit.some_rows(first, min(first + _ROWS_AT_ONCE, circuit.constraints))

    # The input rows, which `qap_rows` adds, have one wire each in A, and nothing else.
    a = identity(circuit.curve, circuit.shape.public + 1)
    empty = replace(a, starts=np.zeros_like(a.starts), terms=a.terms[:0])
    yield circuit.constraints, (a, empty, empty)


def _survey(circuit: Circuit) -> tuple[NDArray[np.bool_], int | None]:
    """Returns which rows have a term in A or B, and which of those two should lose its constants.

    A row that adds ±1 to other terms is most likely about bits. The side with more of them is
    chosen: taking the constants from both would double the cost, and leave no more zeros.
    """
    is_used, bit_rows = np.zeros(circuit.shape.domain_size, np.bool_), [0, 0]
    for first, matrices in _slices(circuit):
        for side in (_A, _B):
            lengths, (wires, listed) = np.diff(matrices[side].starts), matrices[side].terms.T
            is_used[first : first + len(lengths)] |= lengths > 0
            is_unit = (wires == 0) & np.isin(listed, (PLUS_ONE_INDEX, MINUS_ONE_INDEX))
            bit_rows[side] += int(np.count_nonzero(is_unit & np.repeat(lengths > 1, lengths)))
    pays = max(bit_rows) >= _LEAST_SHARE_OF_BIT_ROWS * np.count_nonzero(is_used)
    return is_used, bit_rows.index(max(bit_rows)) if pays else None


def _constants(key: ProvingKey, rows: Matrix, side: int) -> Words:
    """Returns the constant term of each row of A or of B."""
    only_the_constant = pages((key.wires, SCALAR_WORDS), np.uint64)
    only_the_constant[0] = to_words([1])
    values: Words = np.split(rows.times(only_the_constant), 2)[side]
    return values.copy()


def _place(bases: Bases, points: Words) -> None:
    """Writes the bases over the first of `points`, which are all at infinity."""
    points[slice(bases.length) if bases.indices is None else bases.indices] = bases.points


def _of_used_rows(key: ProvingKey, g: Words, is_used: NDArray[np.bool_]) -> Bases:
    """Leaves out the points whose scalars are always zero. The padding then needs no indices."""
    end = len(is_used) - int(is_used[::-1].argmax())
    g[:end][~is_used[:end]] = 0
    return Bases.from_whole(key.curve.g1, g[:end])


def _check_memory(key: ProvingKey) -> None:
    """Counts the new L and G, beside a third vector of points or the check's vectors of scalars."""
    n, point_bytes = key.domain_size, key.curve.g1.point_bytes
    beside = max(point_bytes + 3 * SCALAR_BYTES, 7 * SCALAR_BYTES)
    needed = (n + len(key.l_query.points)) * point_bytes + n * beside
    if needed > (free := obtainable_memory()):
        raise BackendError(
            f"specialising {key.name} needs about {size_text(needed)} of memory beside the key, "
            f"but the host has {size_text(free)} free"
        )
