"""The proofs of bellman and bellperson, and their compressed points on BLS12-381.

Coordinates are plain and big-endian, with c1 before c0, and the top three bits of a point's first
byte are flags. One of them marks a compressed point, which has no y.
"""

from collections.abc import Sequence

from cuzk_nb.curves import BLS12_381, Group
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import Bytes
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.groth16.proof_values import point_at
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.square_roots import is_larger, point_with_x

PROOF_BYTES = 192

COMPRESSED, _INFINITY, _LARGER_Y = 0x80, 0x40, 0x20


def looks_like_proofs(data: Bytes) -> bool:
    return len(data) > 0 and len(data) % PROOF_BYTES == 0 and bool(data[0] & COMPRESSED)


def read_proof(data: bytes) -> Proof:
    """Reads the compressed points A, B and C on BLS12-381. The public signals are left empty."""
    points = []
    for name, part in zip("ABC", (data[:48], data[48:144], data[144:]), strict=True):
        with naming(f"point {name}"):
            points.append(decompress(part).coordinates())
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


def _compress(point: Sequence[int]) -> bytes:
    x, y = point[: len(point) // 2], point[len(point) // 2 :]
    data = bytearray(b"".join(part.to_bytes(48, "big") for part in reversed(x)))
    data[0] |= COMPRESSED
    if not any(point):
        data[0] |= _INFINITY
    elif is_larger(Group(BLS12_381, len(y)), y):
        data[0] |= _LARGER_Y
    return bytes(data)


def decompress(data: bytes) -> Point:
    q, flags, bare = BLS12_381.q, data[0] & 0xE0, bytes([data[0] & 0x1F]) + data[1:]
    x = [int.from_bytes(bare[i : i + 48], "big") for i in range(0, len(bare), 48)][::-1]
    group = Group(BLS12_381, len(x))
    if flags == COMPRESSED | _INFINITY and not any(x):
        return Point.infinity(group)
    if flags & ~_LARGER_Y != COMPRESSED or max(x) >= q:
        raise InputError("is not a compressed point of bls12-381")
    return point_with_x(group, x, larger_y=bool(flags & _LARGER_Y))
