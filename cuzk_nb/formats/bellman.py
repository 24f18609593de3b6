"""The keys and proofs of bellman, bellperson and bellman_ce.

They have no magic, version or curve id. Coordinates are plain and big-endian, with c1 before c0,
and the top three bits of a point's first byte are flags. On BLS12-381 one of them marks a
compressed point, which has no y.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import BLS12_381, CURVES, SNARKJS_GENERATOR, Curve, Group
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import Bytes
from cuzk_nb.formats.container import Cursor
from cuzk_nb.groth16.keys import Proof, ProvingKey, VerifyingKey, header_points
from cuzk_nb.groth16.proof_values import point_at
from cuzk_nb.groth16.qap import Qap, qap_rows
from cuzk_nb.kernels import library
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.points import Bases, Point
from cuzk_nb.kernels.steps import Words

PROOF_BYTES = 192

_GENERATOR = 7
_COMPRESSED, _INFINITY, _LARGER_Y = 0x80, 0x40, 0x20
_POINTS_AT_ONCE = 1 << 18


def curve_of(data: Bytes) -> Curve | None:
    """The curve that the file's first point is on, if it starts as a bellman key does."""
    for curve in CURVES:
        try:
            if _KeyReader(data, curve).points(curve.g1, 1, "alpha").any():
                return curve
        except InputError:
            continue
    return None


class _KeyReader(Cursor):
    def __init__(self, data: Bytes, curve: Curve) -> None:
        super().__init__(data, "the file")
        self.curve = curve
        # A key starts with two points of G1 and one of G2. A proof has no flag at the third place.
        flags = data[:144:48] & _COMPRESSED
        self._is_compressed = curve is BLS12_381 and np.count_nonzero(flags) == 3

    def point_bytes(self, group: Group) -> int:
        return group.point_bytes // 2 if self._is_compressed else group.point_bytes

    def count(self, name: str) -> int:
        return int.from_bytes(self.take(4, f"the size of {name}").tobytes(), "big")

    def points(self, group: Group, count: int, name: str) -> Words:
        """Reads the next `count` points, and converts them to our stored form."""
        data = self.take(count * self.point_bytes(group), name)
        stored = pages((count, group.words), np.uint64)
        if self._is_compressed:
            for index, point in enumerate(data.reshape(count, self.point_bytes(group))):
                with naming(f"{name}: point {index:,}"):
                    stored[index] = _decompress(point.tobytes()).words
            return stored
        raw = data.reshape(count, 2, group.point_bytes // 2)
        for first in range(0, count, _POINTS_AT_ONCE):
            plain = raw[first : first + _POINTS_AT_ONCE, :, ::-1].copy()  # This puts c0 first.
            flagged = np.flatnonzero(plain[:, 0, -1] == _INFINITY)
            # With any other bit set, the flag stays and puts x out of range.
            plain[flagged[np.count_nonzero(plain[flagged], axis=(1, 2)) == 1]] = 0
            target = stored[first : first + len(plain)]
            bad = library.first_invalid("import_points", group, len(plain), target, plain)
            if bad is not None:
                raise InputError(f"{name}: point {first + bad:,} is not on the curve of {group}")
        return stored

    def counted(self, group: Group, name: str) -> Words:
        return self.points(group, self.count(name), name)

    def verifying_key(self) -> VerifyingKey:
        alpha, _, beta, gamma, _, delta = (
            Point(group, self.points(group, 1, name).tobytes())
            for name, group in header_points(self.curve)
        )
        ic = self.counted(self.curve.g1, "IC")
        if not len(ic):
            raise InputError("IC: expected at least one point, got 0")
        return VerifyingKey(alpha, beta, gamma, delta, ic)


def read_verifying_key(data: Bytes, curve: Curve) -> VerifyingKey:
    """Reads a `.vk`, which is also how a `.params` starts."""
    return _KeyReader(data, curve).verifying_key()


def read_key(data: Bytes, curve: Curve, name: str, circuit: Circuit) -> ProvingKey:
    """Reads a `.params`. The circuit gives the matrices, and the wires that A and B belong to."""
    shape, n = circuit.shape, circuit.shape.domain_size
    if curve is not circuit.curve:
        raise InputError(f"expected a key on {circuit.curve}, as {circuit.name} is, got {curve}")
    file = _KeyReader(data, curve)
    vk = file.verifying_key()
    if not file.left:
        raise InputError("expected a .params proving key, but this is only its .vk part")
    h, l, a = (file.counted(curve.g1, query) for query in "HLA")
    file.take(file.count("B in G1") * file.point_bytes(curve.g1), "B in G1")
    b = file.counted(curve.g2, "B in G2")

    def expect(query: str, expected: int, actual: int) -> None:
        if actual != expected:
            raise InputError(
                f"{query}: expected {expected:,} points for {circuit.name}, got {actual:,}; "
                "the key is for another circuit, or numbers its wires in another order"
            )

    expect("IC", shape.public + 1, len(vk.ic))
    expect("H", n - 1, len(h))
    expect("L", shape.wires - shape.public - 1, len(l))
    rows = qap_rows(circuit)
    in_a, in_b = (rows.part(first, first + n).used_columns(shape.wires) for first in (0, n))
    generator = _GENERATOR
    if len(a) == len(b) == shape.wires and len(in_a) + len(in_b) < 2 * shape.wires:
        # `snarkjs zkey export bellman` keeps every wire, and its own roots of unity.
        generator, a, b = SNARKJS_GENERATOR, a[in_a], b[in_b]
    expect("A", len(in_a), len(a))
    expect("B", len(in_b), len(b))
    return ProvingKey(
        name=name,
        vk=vk,
        qap=Qap(rows, curve.root_of_unity(2 * n, generator), h_is_monomial=True),
        a_query=Bases.at(curve.g1, a, in_a, shape.wires),
        b_query=Bases.at(curve.g2, b, in_b, shape.wires),
        l_query=Bases.from_stored(curve.g1, l.reshape(-1).view(np.uint8)),
        h_query=Bases(curve.g1, h, _bit_reversal(n)[:-1], n),
        circuit=circuit,
    )


def _bit_reversal(n: int) -> NDArray[np.uint32]:
    order = np.zeros(1, np.uint32)
    while len(order) < n:
        order = np.concatenate([2 * order, 2 * order + 1])
    return order


def looks_like_proofs(data: Bytes) -> bool:
    return len(data) > 0 and len(data) % PROOF_BYTES == 0 and bool(data[0] & _COMPRESSED)


def read_proof(data: bytes) -> Proof:
    """Reads the compressed points A, B and C on BLS12-381. The public signals are left empty."""
    points = []
    for name, part in zip("ABC", (data[:48], data[48:144], data[144:]), strict=True):
        with naming(f"point {name}"):
            points.append(_decompress(part).coordinates())
    a, b, c = points
    return Proof(BLS12_381.name, a, b, c, [])


def proof_bytes(proof: Proof) -> bytes:
    if proof.curve != BLS12_381.name:
        raise InputError(
            f"bellman's 192-byte proofs are on bls12-381, but this is on {proof.curve}"
        )
    points = (proof.a, proof.b, proof.c)
    for name, point in zip("ABC", points, strict=True):
        with naming(f"point {name}"):  # Dropping a wrong y would write another point.
            point_at(Group(BLS12_381, len(point) // 2), point)
    return b"".join(map(_compress, points))


def _is_larger(y: Sequence[int]) -> bool:
    """Whether y is the larger of ±y, comparing c1 first."""
    return list(y)[::-1] > [-part % BLS12_381.q for part in y][::-1]


def _compress(point: Sequence[int]) -> bytes:
    x, y = point[: len(point) // 2], point[len(point) // 2 :]
    data = bytearray(b"".join(part.to_bytes(48, "big") for part in reversed(x)))
    data[0] |= _COMPRESSED
    if not any(point):
        data[0] |= _INFINITY
    elif _is_larger(y):
        data[0] |= _LARGER_Y
    return bytes(data)


def _decompress(data: bytes) -> Point:
    q, flags, bare = BLS12_381.q, data[0] & 0xE0, bytes([data[0] & 0x1F]) + data[1:]
    x = [int.from_bytes(bare[i : i + 48], "big") for i in range(0, len(bare), 48)][::-1]
    group = Group(BLS12_381, len(x))
    if flags == _COMPRESSED | _INFINITY and not any(x):
        return Point.infinity(group)
    if flags & ~_LARGER_Y != _COMPRESSED or max(x) >= q:
        raise InputError("is not a compressed point of bls12-381")
    y = _y_at(x)
    if _is_larger(y) != bool(flags & _LARGER_Y):
        y = [-part % q for part in y]
    return Point.from_coordinates(group, [*x, *y])  # This refuses an x that has no y.


def _y_at(x: list[int]) -> list[int]:
    """A square root of x³ + b if there is one, else some other value. q is 3 modulo 4."""
    q, b = BLS12_381.q, BLS12_381.b

    def root(value: int) -> int:
        return pow(value, (q + 1) // 4, q)

    if len(x) == 1:
        return [root(x[0] ** 3 + b)]
    # The twist's constant is b·(1 + i), and (y0 + y1·i)² = u + v·i gives y0² = (u ± |u + v·i|) / 2.
    u, v = x[0] ** 3 - 3 * x[0] * x[1] ** 2 + b, 3 * x[0] ** 2 * x[1] - x[1] ** 3 + b
    norm = root(u * u + v * v)
    for square in ((u + sign * norm) * pow(2, -1, q) % q for sign in (1, -1)):
        if (y0 := root(square)) and y0 * y0 % q == square:
            return [y0, v * pow(2 * y0, -1, q) % q]
    return [0, root(-u)]
