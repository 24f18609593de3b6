"""The container of .zkey, .wtns, .r1cs and .ptau files.

A file starts with four magic bytes, a u32 version and a u32 count of sections. The sections follow
in any order, each as a u32 id, a u64 length and its bytes. Everything is little-endian and nothing
is aligned.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_BYTES, Curve, Group, scalar_field_curve
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import HEAD_BYTES, Bytes, wrong_kind
from cuzk_nb.kernels.points import Bases, Point

MAX_SECTIONS = 1024

Piece = bytes | NDArray[Any]
Section = Piece | tuple[int, Iterable[Piece]]
"""A section to write: its bytes, or for a large section its size and its bytes in pieces."""


class Source(Protocol):
    """A file's bytes: an array, or an object that reads each slice when it is asked for."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Bytes: ...


class Cursor:
    """Reads `data`, or the `part` of it, from its start and never past its end."""

    def __init__(self, data: Source, name: str, part: slice | None = None) -> None:
        self._data, self._name = data, name
        self.position: int = 0 if part is None else part.start
        self._end: int = len(data) if part is None else part.stop

    @property
    def left(self) -> int:
        return self._end - self.position

    def skip(self, nbytes: int, what: str) -> slice:
        """Passes over bytes without reading them, and returns where they are."""
        if nbytes > self.left:
            raise InputError(
                f"{self._name} is truncated: expected {nbytes:,} bytes for {what}, "
                f"but only {self.left:,} are left"
            )
        self.position += nbytes
        return slice(self.position - nbytes, self.position)

    def take(self, nbytes: int, what: str) -> Bytes:
        return self._data[self.skip(nbytes, what)]

    def integer(self, nbytes: int, what: str) -> int:
        return int.from_bytes(self.take(nbytes, what).tobytes(), "little")

    def rest(self, count: int, size: int, what: str) -> Bytes:
        """Reads all that is left, which must be exactly `count` items."""
        return self._data[self.skip_rest(count, size, what)]

    def skip_rest(self, count: int, size: int, what: str) -> slice:
        if self.left != count * size:
            raise InputError(
                f"{self._name}: expected {count * size:,} bytes for {count:,} {what}, "
                f"but it has {self.left:,}"
            )
        return self.skip(self.left, what)

    def point(self, name: str, group: Group) -> Point:
        """Reads a point in its stored form, which must be on the curve."""
        data = self.take(group.point_bytes, name)
        with naming(name):
            return Point(group, Bases.from_stored(group, data).whole().tobytes())

    def prime(self) -> int:
        """Reads a u32 width, and then a prime of that many bytes."""
        width = self.integer(4, "the field's size")
        if width > 128:
            raise InputError(f"{self._name}: expected a field of 32 or 48 bytes, got {width:,}")
        return self.integer(width, "the field's prime")

    def scalar_field(self) -> Curve:
        start = self.position
        curve = scalar_field_curve(self.prime())
        if (width := self.position - start - 4) != SCALAR_BYTES:
            raise InputError(f"{self._name}: expected values of {SCALAR_BYTES} bytes, got {width}")
        return curve


class Container:
    def __init__(self, data: Source, magic: bytes, versions: tuple[int, ...], kind: str) -> None:
        if data[:4].tobytes() != magic:
            raise wrong_kind(kind, data[:HEAD_BYTES])
        file = Cursor(data, "the file")
        file.take(4, "the magic")
        if (version := file.integer(4, "the version")) not in versions:
            raise InputError(f"expected format version {versions[-1]}, got {version}")
        if (count := file.integer(4, "the section count")) > MAX_SECTIONS:
            raise InputError(f"expected at most {MAX_SECTIONS} sections, got {count:,}")
        self._data = data
        self._sections: dict[int, list[slice]] = {}
        for index in range(count):
            if magic == b"r1cs" and (index, count) == (3, 5) and not file.left:
                break  # One release of circom counts two sections that it does not write.
            header = f"the header of section {index + 1} of {count}"
            number, length = file.integer(4, header), file.integer(8, header)
            self._sections.setdefault(number, []).append(file.skip(length, f"section {number}"))

    def __contains__(self, number: int) -> bool:
        return number in self._sections

    def section(self, number: int, title: str) -> Cursor:
        found = self._sections.get(number, [])
        if len(found) != 1:
            raise InputError(f"expected one section {number} ({title}), found {len(found)}")
        return Cursor(self._data, f"section {number} ({title})", found[0])


def field_header(prime: int) -> bytes:
    width = -(-prime.bit_length() // 64) * 8
    return struct.pack("<I", width) + prime.to_bytes(width, "little")


def container_size(sections: Mapping[int, Section]) -> int:
    return 12 + sum(12 + _sized(section)[0] for section in sections.values())


def container_bytes(magic: bytes, version: int, sections: Mapping[int, Section]) -> Iterator[bytes]:
    """Yields the bytes of a file with these sections, in pieces."""
    yield magic + struct.pack("<II", version, len(sections))
    for number, section in sections.items():
        size, pieces = _sized(section)
        yield struct.pack("<IQ", number, size)
        for piece in pieces:
            yield (data := piece if isinstance(piece, bytes) else piece.tobytes())
            size -= len(data)
        assert size == 0


def _sized(section: Section) -> tuple[int, Iterable[Piece]]:
    if isinstance(section, tuple):
        return section
    if isinstance(section, bytes):
        return len(section), [section]
    return section.nbytes, (section[i : i + (1 << 20)] for i in range(0, len(section), 1 << 20))
