"""The `.params` and `.vk` of bellman, bellperson and bellman_ce.

They have no magic, version or curve id. A `.vk` has six points and then the list IC. A `.params`
goes on with the lists H, L, A, B in G1 and B in G2. Each list starts with a big-endian u32 count.
A ceremony's record may follow: the circuit's hash, and a counted list of contributions.
A and B leave out the wires that do not occur in them, so only the circuit tells whose a point is.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import BLS12_381, CURVES, SNARKJS_GENERATOR, Curve, Group
from cuzk_nb.errors import BackendError, InputError, naming
from cuzk_nb.files import Bytes, release
from cuzk_nb.formats.bellman import COMPRESSED, decompress
from cuzk_nb.formats.container import Cursor
from cuzk_nb.groth16.ceremony_record import HASH_BYTES, Ceremony, Contribution
from cuzk_nb.groth16.keys import ProvingKey, VerifyingKey, header_of, header_points
from cuzk_nb.groth16.qap import BELLMAN_GENERATOR, KeyForm, Qap, qap_rows, repeated_qap_rows
from cuzk_nb.kernels import library
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.points import Bases, Point, stack
from cuzk_nb.kernels.steps import Words
from cuzk_nb.machine import obtainable_memory
from cuzk_nb.timeline.words import size_text

_POINTS_AT_ONCE = 1 << 20
_REPORTED_BYTES = 1 << 32
"""Reading a key reports its progress each time that it has read so much more."""


class _List(NamedTuple):
    """Where a list of points lies in the file."""

    name: str
    group: Group
    length: int
    start: int


def curve_of(data: Bytes) -> Curve | None:
    """The curve that the file's first point is on, if it starts as a bellman key does."""
    for curve in CURVES:
        try:
            if not _KeyReader(data, curve).point("alpha", curve.g1).is_infinity:
                return curve
        except InputError:
            continue
    return None


class _KeyReader(Cursor):
    def __init__(self, data: Bytes, curve: Curve) -> None:
        super().__init__(data, "the file")
        self.curve, self._bytes, self._bytes_read = curve, data, 0
        self.has_met_infinity = False
        # A key starts with two points of G1 and one of G2. A proof has no flag at the third place.
        flags = data[:144:48] & COMPRESSED
        self._is_compressed = curve is BLS12_381 and np.count_nonzero(flags) == 3

    def point_bytes(self, group: Group) -> int:
        return group.point_bytes // 2 if self._is_compressed else group.point_bytes

    def find(self, name: str, group: Group, length: int | None = None) -> _List:
        """Passes over the next list. It starts with its length, unless that is given."""
        if length is None:
            length = int.from_bytes(self.take(4, f"the size of {name}").tobytes(), "big")
        return _List(name, group, length, self.skip(length * self.point_bytes(group), name).start)

    def point(self, name: str, group: Group) -> Point:
        return Point(group, self.points(self.find(name, group, 1)).tobytes())

    def points(self, listed: _List, *, bit_reversed: bool = False) -> Words:
        """Checks a list's points and converts them to our stored form, on all cores."""
        name, group, length, start = listed
        stored, size = pages((length, group.words), np.uint64), self.point_bytes(group)
        bits = length.bit_length() if bit_reversed else 0
        if self._is_compressed:
            for index, point in enumerate(self._bytes[start:][: length * size].reshape(-1, size)):
                place = int(f"{index:0{bits}b}"[::-1], 2) if bits else index
                with naming(f"{name}: point {index:,}"):
                    stored[place] = decompress(point.tobytes()).words
            self.has_met_infinity |= not stored.any(axis=1).all()
            return stored
        for first in range(0, length, _POINTS_AT_ONCE):
            count = min(_POINTS_AT_ONCE, length - first)
            part = slice(start + first * size, start + (first + count) * size)
            infinite = np.array([library.NOT_FOUND], np.uint64)
            operands = (self._bytes[part], stored, first, bits, infinite)
            bad = library.first_invalid("read_big_endian_points", group, count, *operands)
            if bad is not None:
                raise InputError(f"{name}: point {first + bad:,} is not on the curve of {group}")
            self.has_met_infinity |= int(infinite[0]) != library.NOT_FOUND
            release(self._bytes, part)
            self.count_as_read(count * size)
        return stored

    def count_as_read(self, nbytes: int) -> None:
        before, self._bytes_read = self._bytes_read, self._bytes_read + nbytes
        message = f"read {size_text(self._bytes_read)} of the key's {size_text(len(self._bytes))}"
        if before // _REPORTED_BYTES != self._bytes_read // _REPORTED_BYTES:
            progress.report(message)
        elif nbytes >= _POINTS_AT_ONCE:
            progress.tick(message)

    def verifying_key(self) -> VerifyingKey:
        alpha, _, beta, gamma, _, delta = (self.point(*x) for x in header_points(self.curve))
        ic = self.points(self.find("IC", self.curve.g1))
        if not len(ic):
            raise InputError("IC: expected at least one point, got 0")
        return VerifyingKey(alpha, beta, gamma, delta, ic)

    def queries(self) -> list[_List]:
        """Passes over H, L, A, B in G1 and B in G2."""
        in_g1 = [self.find(name, self.curve.g1) for name in ("H", "L", "A", "B in G1")]
        return [*in_g1, self.find("B in G2", self.curve.g2)]

    def ceremony(self) -> Ceremony | None:
        """Reads the record after the queries. No proof needs it, so it may be anything else."""
        g1, g2, contributions = self.curve.g1, self.curve.g2, []
        with suppress(InputError):
            circuit_hash = self.take(HASH_BYTES, "").tobytes()
            for _ in range(int.from_bytes(self.take(4, "").tobytes(), "big")):
                delta, s, s_times_x, r_times_x = (self.point("", x) for x in (g1, g1, g1, g2))
                challenge = self.take(HASH_BYTES, "").tobytes()
                contributions.append(Contribution(delta, s, s_times_x, r_times_x, challenge))
            return Ceremony(circuit_hash, tuple(contributions))
        return None


def read_verifying_key(data: Bytes, curve: Curve) -> VerifyingKey:
    """Reads a `.vk`, which is also how a `.params` starts."""
    file = _KeyReader(data, curve)
    vk = file.verifying_key()
    with suppress(InputError):
        file.queries()
        return replace(vk, ceremony=file.ceremony())
    return vk


def read_key(data: Bytes, curve: Curve, name: str, circuit: Circuit) -> ProvingKey:
    """Reads a `.params`. All its sizes are compared with the circuit's before any list is read."""
    shape, n = circuit.shape, circuit.shape.domain_size
    if curve is not circuit.curve:
        raise InputError(f"expected a key on {circuit.curve}, as {circuit.name} is, got {curve}")
    file = _KeyReader(data, curve)
    vk = file.verifying_key()
    if not file.left:
        raise InputError("expected a .params proving key, but this is only its .vk part")
    h, l, a, unused, b = file.queries()
    vk = replace(vk, ceremony=file.ceremony())

    def expect(query: str, expected: int, actual: int) -> None:
        if actual != expected:
            raise InputError(
                f"{query}: expected {expected:,} points for {circuit.name}, got {actual:,}; "
                "the key is for another circuit, or numbers its wires in another order"
            )

    expect("IC", shape.public + 1, len(vk.ic))
    expect("H", n - 1, h.length)
    expect("L", shape.wires - shape.public - 1, l.length)
    is_in_a, is_in_b = circuit.used_wires(0), circuit.used_wires(1)
    is_in_a[: shape.public + 1] = True  # The input rows, which `qap_rows` adds, are in A.
    in_a, in_b = (np.flatnonzero(used).astype(np.uint32) for used in (is_in_a, is_in_b))
    del is_in_a, is_in_b
    # `snarkjs zkey export bellman` keeps every wire, and its own roots of unity.
    is_export = a.length == b.length == shape.wires and len(in_a) + len(in_b) < 2 * shape.wires
    if not is_export:
        expect("A", len(in_a), a.length)
        expect("B", len(in_b), b.length)
    needed = sum(listed.length * listed.group.point_bytes for listed in (h, l, a, b))
    if needed > (free := obtainable_memory()):
        raise BackendError(
            f"{name} needs {size_text(needed)} of memory, but the host has {size_text(free)} free"
        )

    def of_wires(listed: _List, used: NDArray[np.uint32]) -> Bases:
        points = file.points(listed)
        return Bases.at(listed.group, points[used] if is_export else points, used, shape.wires)

    h_query = Bases(curve.g1, file.points(h, bit_reversed=True), None, h.length)
    l_query = Bases(curve.g1, file.points(l), None, l.length)
    if file.has_met_infinity:
        l_query = Bases.from_stored(curve.g1, l_query.points.reshape(-1).view(np.uint8))
    a_query = of_wires(a, in_a)
    file.count_as_read(unused.length * file.point_bytes(curve.g1))
    g = curve.root_of_unity(2 * n, SNARKJS_GENERATOR if is_export else BELLMAN_GENERATOR)
    qap = Qap(repeated_qap_rows(circuit) or qap_rows(circuit), g, KeyForm.BELLMAN)
    return ProvingKey(name, vk, qap, a_query, of_wires(b, in_b), l_query, h_query, circuit)


def verifying_key_bytes(key: ProvingKey) -> Iterator[memoryview]:
    """Yields the `.vk` of a key from our own setup, in pieces."""
    for point in header_of(key):
        yield from _points_bytes(point.group, stack([point]))
    yield from _list_bytes(key.curve.g1, key.vk.ic)


def key_bytes(key: ProvingKey) -> Iterator[memoryview]:
    """Yields the `.params` of a key from our own setup, in pieces."""
    assert key.unused is not None and key.qap.form is KeyForm.BELLMAN
    yield from verifying_key_bytes(key)
    yield from _list_bytes(key.curve.g1, key.h_query.whole(), bit_reversed=True)
    yield from _list_bytes(key.curve.g1, key.l_query.whole())
    for bases in (key.a_query, key.unused.b_g1, key.b_query):
        yield from _list_bytes(bases.group, bases.points)
    yield memoryview(bytes(HASH_BYTES + 4))  # No circuit hash and no contribution: single-party.


def _list_bytes(group: Group, points: Words, *, bit_reversed: bool = False) -> Iterator[memoryview]:
    yield memoryview(len(points).to_bytes(4, "big"))
    yield from _points_bytes(group, points, len(points).bit_length() if bit_reversed else 0)


def _points_bytes(group: Group, points: Words, reversed_bits: int = 0) -> Iterator[memoryview]:
    for first in range(0, len(points), _POINTS_AT_ONCE):
        count = min(_POINTS_AT_ONCE, len(points) - first)
        piece = np.empty(count * group.point_bytes, np.uint8)
        library.call("write_big_endian_points", group, count, piece, points, first, reversed_bits)
        yield piece.data
