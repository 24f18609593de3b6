"""Points on the host, one at a time or as the bases of an MSM.

A stored point is affine, in Montgomery form, and all zeros at infinity: a zkey's own layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Group
from cuzk_nb.errors import InputError
from cuzk_nb.kernels import library
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.scalars import to_ints, to_words
from cuzk_nb.kernels.steps import Buffer, Launch, Words

_POINTS_PER_INVERSION = 64


@dataclass(frozen=True, repr=False)
class Point:
    """A point on the curve, with the group's `+` and `*`."""

    group: Group
    data: bytes

    @classmethod
    def infinity(cls, group: Group) -> "Point":
        return cls(group, bytes(group.point_bytes))

    @classmethod
    def generator(cls, group: Group) -> "Point":
        return cls.from_coordinates(group, group.generator)

    @classmethod
    def from_coordinates(cls, group: Group, coordinates: Sequence[int]) -> "Point":
        """Takes plain x, y in G1, or x.c0, x.c1, y.c0, y.c1 in G2. All zeros means infinity."""
        if len(coordinates) != 2 * group.degree:
            raise InputError(f"has {len(coordinates)} coordinates, not {2 * group.degree}")
        if not all(0 <= value < group.curve.q for value in coordinates):
            raise InputError(f"has a coordinate outside the field of {group.curve}")
        plain = to_words(coordinates, group.curve.base_words)
        stored = np.empty_like(plain)
        if library.first_invalid("import_points", group, 1, stored, plain) is not None:
            raise InputError(f"is not on the curve of {group}")
        return cls(group, stored.tobytes())

    @property
    def words(self) -> Words:
        return np.frombuffer(self.data, np.uint64)

    @property
    def is_infinity(self) -> bool:
        return not any(self.data)

    def coordinates(self) -> tuple[int, ...]:
        """Returns the plain coordinates, in the order that `from_coordinates` takes."""
        q, words = self.group.curve.q, self.group.curve.base_words
        unscale = pow(2, -64 * words, q)
        return tuple(value * unscale % q for value in to_ints(self.words, words))

    def in_subgroup(self) -> bool:
        return first_outside_subgroup(self.group, self.words.reshape(1, -1)) is None

    def times_cofactor(self) -> "Point":
        """Moves any point into the subgroup. The cofactor may be wider than a scalar."""
        infinity = Point.infinity(self.group)
        high, low = (self._times_plus(k, infinity) for k in divmod(self.group.cofactor, 1 << 254))
        return high._times_plus(1 << 254, low)

    def __add__(self, other: "Point") -> "Point":
        return self._times_plus(1, other)

    def __rmul__(self, scalar: int) -> "Point":
        return self._times_plus(scalar % self.group.curve.r, Point.infinity(self.group))

    def __neg__(self) -> "Point":
        x, y = np.split(self.words, 2)
        q, words = self.group.curve.q, self.group.curve.base_words
        opposite = to_words((-value % q for value in to_ints(y, words)), words)
        return Point(self.group, x.tobytes() + opposite.tobytes())

    def __repr__(self) -> str:
        return f"<point of {self.group}>"

    def _times_plus(self, scalar: int, other: "Point") -> "Point":
        assert other.group == self.group
        result = np.empty_like(self.words)
        terms = (to_words([scalar]), self.words, other.words)
        library.call("multiply_add", self.group, 1, result, *terms)
        return Point(self.group, result.tobytes())


def stack(points: Sequence[Point]) -> Words:
    return np.stack([point.words for point in points])


def first_outside_subgroup(group: Group, points: Words) -> int | None:
    return library.first_invalid("find_outside_subgroup", group, len(points), points)


def normalize(group: Group, affine: Buffer, sums: Buffer) -> Launch:
    """Returns the launch that fills `affine` from points in XYZZ coordinates."""
    count = affine.nbytes // group.point_bytes
    stride = -(-count // _POINTS_PER_INVERSION)
    return Launch("normalize", group, stride, affine, sums, count, stride)


def big_endian_bytes(group: Group, points: Words) -> NDArray[np.uint8]:
    """Returns the plain coordinates as a ceremony hashes them. Infinity is all zeros."""
    data = np.empty((len(points), group.point_bytes), np.uint8)
    library.call("write_big_endian_points", group, len(points), data, points, 0, 0)
    data[:, 0] &= 0x3F  # The kernel sets bellman's flag at infinity.
    return data


def pairing_product_is_one(pairs: Sequence[tuple[Point, Point]]) -> bool:
    """Whether Π e(P, Q) = 1, for P in G1 and Q in G2, both in their subgroups."""
    is_one = np.zeros(1, np.uint64)
    p, q = stack([p for p, _ in pairs]), stack([q for _, q in pairs])
    library.call("pairing_check", pairs[0][0].group.curve, len(pairs), is_one, p, q)
    return bool(is_one[0])


@dataclass(frozen=True, eq=False)
class Bases:
    """A vector of points with those at infinity left out."""

    group: Group
    points: Words
    indices: NDArray[np.uint32] | None
    """The index of each of `points` in the vector, or None if no point was left out."""
    length: int
    """The length of the vector, counting its points at infinity."""

    @classmethod
    def from_stored(cls, group: Group, data: NDArray[np.uint8]) -> "Bases":
        """Checks and copies points in their stored form, which may start at any address."""
        length = len(data) // group.point_bytes
        finite = np.empty(length, np.bool_)
        if (bad := library.first_invalid("scan_points", group, length, data, finite)) is not None:
            raise InputError(f"point {bad} is not on the curve of {group}")
        indices = np.flatnonzero(finite).astype(np.uint32)
        points = pages((len(indices), group.words), np.uint64)
        library.call("gather_points", group, len(indices), points, data, indices)
        return cls.at(group, points, indices, length)

    @classmethod
    def from_whole(cls, group: Group, whole: Words) -> "Bases":
        """Takes valid points. They are copied only if some are at infinity."""
        indices = np.flatnonzero(whole.any(axis=1)).astype(np.uint32)
        if len(indices) == len(whole):
            return cls(group, whole, None, len(whole))
        points = pages((len(indices), group.words), np.uint64)
        library.call("gather_points", group, len(indices), points, whole, indices)
        return cls(group, points, indices, len(whole))

    @classmethod
    def at(cls, group: Group, points: Words, indices: NDArray[Any], length: int) -> "Bases":
        """Builds the vector from its finite points and their indices, which must be ascending."""
        listed = None if len(indices) == length else indices.astype(np.uint32, copy=False)
        return cls(group, points, listed, length)

    def rest(self, first: int) -> "Bases":
        """Returns the vector from index `first` on, without copying its points."""
        if self.indices is None:
            return Bases(self.group, self.points[first:], None, self.length - first)
        kept = slice(np.searchsorted(self.indices, first), None)
        indices = self.indices[kept] - first
        return Bases.at(self.group, self.points[kept], indices, self.length - first)

    def equals(self, other: "Bases") -> bool:
        ours, theirs = (() if x.indices is None else x.indices for x in (self, other))
        is_in_same_places = self.length == other.length and np.array_equal(ours, theirs)
        return is_in_same_places and np.array_equal(self.points, other.points)

    def whole(self, first: int = 0, end: int | None = None) -> Words:
        """Returns the vector, or a range of it, with its points at infinity put back."""
        end = self.length if end is None else min(end, self.length)
        if self.indices is None:
            return self.points[first:end]
        kept = slice(*np.searchsorted(self.indices, np.array([first, end], np.uint32)))
        points = np.zeros((end - first, self.group.words), np.uint64)
        points[self.indices[kept] - first] = self.points[kept]
        return points
