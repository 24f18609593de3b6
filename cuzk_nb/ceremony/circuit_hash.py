"""The hash of a first key, which ties every contribution to one circuit and one `.ptau`.

It is BLAKE2b of the key as bellman would write it: six points, and then the counted lists IC, H,
L, A, B in G1 and B in G2. There, H is [τ^i·t(τ)]₁ = [τ^(n+i)]₁ - [τ^i]₁ for i below n - 1.
"""

import hashlib
from collections.abc import Iterator

import numpy as np

from cuzk_nb import progress
from cuzk_nb.curves import Curve, Group
from cuzk_nb.formats import ptau
from cuzk_nb.groth16.ceremony_record import hashed_points
from cuzk_nb.groth16.keys import ProvingKey, header_of
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.constants import MINUS_ONE_INDEX, PLUS_ONE_INDEX
from cuzk_nb.kernels.point_rows import matrix_times_points
from cuzk_nb.kernels.points import Bases, Point, big_endian_bytes
from cuzk_nb.kernels.scalars import montgomery, to_ints
from cuzk_nb.kernels.sparse import SparseMatrix
from cuzk_nb.kernels.steps import Words

_POINTS_AT_ONCE = 1 << 18
_SNARKJS_CHUNK = 1 << 14
"""snarkjs hashes H in whole chunks of this size, so in a larger domain it takes one more point."""


def circuit_hash(key: ProvingKey, powers: ptau.PowersOfTau, backend: Backend) -> bytes:
    assert key.unused is not None
    g1, n = key.curve.g1, key.domain_size
    ic = Bases(g1, key.vk.ic, None, len(key.vk.ic))
    meter = progress.Meter("hashing the key", n + 4 * key.wires)
    state = hashlib.blake2b(hashed_points(*header_of(key)))

    def add_points(group: Group, points: Words) -> None:
        state.update(big_endian_bytes(group, points).data)
        meter.advance(len(points))

    def add_list(bases: Bases) -> None:
        state.update(bases.length.to_bytes(4, "big"))
        for first in range(0, bases.length, _POINTS_AT_ONCE):
            add_points(bases.group, bases.whole(first, first + _POINTS_AT_ONCE))

    add_list(ic)
    state.update((n - 1).to_bytes(4, "big"))
    for points in _bellman_h(powers, n, backend):
        add_points(g1, points)
    if n > _SNARKJS_CHUNK:
        state.update(_point_after_h(powers, n))
    for bases in (key.l_query, key.a_query, key.unused.b_g1, key.b_query):
        add_list(bases)
    return state.digest()


def _bellman_h(powers: ptau.PowersOfTau, n: int, backend: Backend) -> Iterator[Words]:
    curve = powers.curve
    for first in range(0, n - 1, _POINTS_AT_ONCE):
        count = min(_POINTS_AT_ONCE, n - 1 - first)
        both = np.concatenate([powers.points(ptau.TAU, i, count) for i in (n + first, first)])
        matrix = _differences(curve, count)
        yield matrix_times_points(backend, curve.g1, matrix, both, lambda _: None).whole()


def _differences(curve: Curve, count: int) -> SparseMatrix:
    """The matrix that subtracts the second half of a vector from the first."""
    terms = np.empty((count, 2, 2), np.uint32)
    terms[:, :, 0] = np.arange(2 * count).reshape(2, count).T
    terms[:, :, 1] = PLUS_ONE_INDEX, MINUS_ONE_INDEX
    starts = np.arange(0, 2 * count + 1, 2, dtype=np.uint32)
    return SparseMatrix(curve, starts, terms.reshape(-1, 2), montgomery(curve, 1, -1))


def _point_after_h(powers: ptau.PowersOfTau, n: int) -> bytes:
    """The hashed bytes of [τ^(2n-1)]₁ - [τ^(n-1)]₁.

    If n is the file's largest domain, the file lacks the first of those, and snarkjs takes the
    bytes after the section for it.
    """
    g1 = powers.curve.g1
    if n < 1 << powers.power:
        high = powers.points(ptau.TAU, 2 * n - 1, 1).tobytes()
    else:
        high = powers.bytes_after(ptau.TAU, g1.point_bytes).ljust(g1.point_bytes, b"\0")
    low = Point(g1, powers.points(ptau.TAU, n - 1, 1).tobytes())
    coordinates = _sum_with_overflows(powers.curve, high + (-low).data)
    return b"".join(value.to_bytes(g1.point_bytes // 2, "big") for value in coordinates)


def _sum_with_overflows(curve: Curve, both: bytes) -> tuple[int, int]:
    """Adds two stored points of G1 by mmadd-2007-bl, and returns the plain coordinates.

    Bytes that are no point can exceed q. The result then depends on how the arithmetic overflows,
    and snarkjs's has words of a fixed size and corrects each result by at most one q.
    """
    q, radix = curve.q, 1 << 64 * curve.base_words

    def add(a: int, b: int) -> int:
        return (a + b - q if a + b >= q else a + b) % radix

    def subtract(a: int, b: int) -> int:
        return (a - b + q if a < b else a - b) % radix

    def multiply(a: int, b: int) -> int:
        return add((a * b + -a * b * pow(q, -1, radix) % radix * q) // radix, 0)

    def twice(a: int) -> int:
        return add(a, a)

    x1, y1, x2, y2 = to_ints(np.frombuffer(both, np.uint64), curve.base_words)
    h, r = subtract(x2, x1), twice(subtract(y2, y1))
    i = twice(twice(multiply(h, h)))
    j, v = multiply(h, i), multiply(x1, i)
    x3 = subtract(subtract(multiply(r, r), j), twice(v))
    y3 = subtract(multiply(subtract(v, x3), r), twice(multiply(y1, j)))
    x, y, z = (value * pow(radix, -1, q) for value in (x3, y3, twice(h)))
    over_z = pow(z, q - 2, q)
    return x * over_z**2 % q, y * over_z**3 % q
