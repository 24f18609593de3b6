"""snarkjs's `.ptau`: the powers of a secret τ, from a ceremony's first phase.

Sections 2 to 5 have [τ^i]₁, [τ^i]₂, [α·τ^i]₁ and [β·τ^i]₁, and section 6 has [β]₂. Preparing a file
adds sections 12 to 15, which have L_j(τ) in place of τ^i. They list every domain from size 1 up,
so the domain of size n starts at point n - 1. In G1, the powers and the domains go twice as far.
"""

from typing import NamedTuple

import numpy as np

from cuzk_nb.curves import CURVES, Curve, Group
from cuzk_nb.errors import InputError
from cuzk_nb.files import Bytes
from cuzk_nb.formats.container import Container
from cuzk_nb.kernels import library
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.steps import Words

_MOST_POWER = 32


class Series(NamedTuple):
    """One section's points."""

    section: int
    title: str
    degree: int
    """1 for G1, and 2 for G2."""


TAU = Series(2, "powers of tau", 1)
ALPHA, BETA, BETA_G2 = Series(4, "alpha", 1), Series(5, "beta", 1), Series(6, "beta in G2", 2)
LAGRANGE, LAGRANGE_G2 = Series(12, "Lagrange points", 1), Series(13, "Lagrange points in G2", 2)
ALPHA_LAGRANGE = Series(14, "Lagrange points times alpha", 1)
BETA_LAGRANGE = Series(15, "Lagrange points times beta", 1)


class PowersOfTau:
    """A mapped `.ptau`. Only the points that are asked for are read."""

    def __init__(self, data: Bytes) -> None:
        self._data = data
        self._file = Container(data, b"ptau", (1,), "a .ptau powers-of-tau file")
        header = self._file.section(1, "header")
        q = header.prime()
        if not (curves := [curve for curve in CURVES if curve.q == q]):
            raise InputError(f"expected the base field of bn254 or bls12-381, but its prime is {q}")
        self.curve: Curve = curves[0]
        self.power = header.integer(4, "the power")
        """It serves domains of up to 2^power."""
        if self.power > _MOST_POWER:
            raise InputError(f"expected a power of at most {_MOST_POWER}, got {self.power:,}")
        self.is_prepared = LAGRANGE.section in self._file

    @property
    def contribution_count(self) -> int:
        return self._file.section(7, "contributions").integer(4, "the count")

    def check_serves(self, name: str, curve: Curve, domain_size: int) -> None:
        """Raises an error unless a key for the circuit `name` can be made from this file."""
        if curve is not self.curve:
            raise InputError(f"it is on {self.curve}, but {name} is on {curve}")
        if (needed := domain_size.bit_length() - 1) > self.power:
            raise InputError(
                f"it is too small: {name} needs power {needed} or more, and it has {self.power}"
            )
        if not self.is_prepared:
            raise InputError(
                "it is not prepared for phase 2: take the ceremony's final file, or run "
                "`snarkjs powersoftau prepare phase2`"
            )
        if self.point(ALPHA) == Point.generator(curve.g1):
            raise InputError(
                "nobody has contributed to it, so anyone could forge proofs: take a ceremony's "
                "final file, or run `snarkjs powersoftau contribute`"
            )

    def point(self, series: Series) -> Point:
        """The first point of a series, which is its factor times the generator."""
        return Point(Group(self.curve, series.degree), self.points(series, 0, 1).tobytes())

    def domain(self, series: Series, size: int) -> Words:
        """The Lagrange points of the domain of this size."""
        return self.points(series, size - 1, size)

    def points(self, series: Series, first: int, count: int) -> Words:
        """Checks and copies points. None may be infinity, which is how a hole in a file reads."""
        group = Group(self.curve, series.degree)
        section = self._file.section(series.section, series.title)
        section.skip(first * group.point_bytes, "points")
        data = section.take(count * group.point_bytes, "points")
        is_finite = np.empty(count, np.bool_)
        bad = library.first_invalid("scan_points", group, count, data, is_finite)
        if bad is not None or not is_finite.all():
            index = first + (int(is_finite.argmin()) if bad is None else bad)
            raise InputError(
                f"it is damaged: in section {series.section} ({series.title}), point {index:,} is "
                f"not on the curve of {group}"
            )
        return data.copy().view(np.uint64).reshape(count, group.words)

    def bytes_after(self, series: Series, count: int) -> bytes:
        """The `count` bytes of the file that follow a series, or fewer if the file ends."""
        section = self._file.section(series.section, series.title)
        return self._data[section.position + section.left :][:count].tobytes()
