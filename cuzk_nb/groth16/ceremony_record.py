"""What a key records of the ceremony that made it (Bowe, Gabizon and Miers, ePrint 2017/1050).

A contributor draws a secret x, multiplies δ by it, and leaves a proof of having known it.
"""

import hashlib
from dataclasses import dataclass

from cuzk_nb.kernels.points import Point, big_endian_bytes, stack
from cuzk_nb.timeline.words import counted

HASH_BYTES = 64
"""The size of a BLAKE2b digest, which is the ceremony's hash."""

SINGLE_PARTY_NOTICE = "single-party setup, for development only: production needs a ceremony"


@dataclass(frozen=True)
class Beacon:
    """A public random value. Hashing it 2^exponent times gives a contribution's secret."""

    value: bytes
    exponent: int


@dataclass(frozen=True, repr=False)
class Contribution:
    delta_after: Point
    """[δ]₁ with this contribution in it."""
    s: Point
    """A random point of G1."""
    s_times_x: Point
    r_times_x: Point
    """x times the point r of G2 that `challenge` determines."""
    challenge: bytes
    """The hash of the record before this contribution, of s, and of x·s."""
    name: str = ""
    """The contributor's own label. No hash covers it."""
    beacon: Beacon | None = None

    @property
    def hash(self) -> str:
        """The hash that a contributor publishes, and later looks for in the final key."""
        return hashlib.blake2b(self.hashed_bytes()).hexdigest()

    @property
    def points(self) -> tuple[Point, ...]:
        return self.delta_after, self.s, self.s_times_x, self.r_times_x

    def hashed_bytes(self) -> bytes:
        return hashed_points(*self.points) + self.challenge

    def __repr__(self) -> str:
        label = repr(self.name) if self.name else "unnamed"
        if self.beacon:
            label += f" (beacon {self.beacon.value.hex()}, hashed 2^{self.beacon.exponent} times)"
        return f"{label}, hash {self.hash}"


@dataclass(frozen=True, repr=False)
class Ceremony:
    """The record as the key gives it. Only `check_key` shows that it is true."""

    circuit_hash: bytes = bytes(HASH_BYTES)
    """The hash of the key before any contribution. It is all zeros if there was no ceremony."""
    contributions: tuple[Contribution, ...] = ()

    @property
    def is_single_party(self) -> bool:
        """Whether one party drew τ, α and β. No later contribution can mend that."""
        return not any(self.circuit_hash)

    @property
    def has_only_beacons(self) -> bool:
        """Whether δ has been changed, but only by factors that anyone can work out."""
        return bool(self.contributions) and all(x.beacon for x in self.contributions)

    @property
    def status(self) -> str:
        """One of "single-party", "no contribution", "only beacons" and "N contributions"."""
        if self.is_single_party:
            return "single-party"
        if self.has_only_beacons:
            return "only beacons"
        count = len(self.contributions)
        return counted(count, "contribution") if count else "no contribution"

    def __repr__(self) -> str:
        if self.is_single_party:
            return SINGLE_PARTY_NOTICE
        listed = (f"  {number}. {x}" for number, x in enumerate(self.contributions, 1))
        return "\n".join([f"{self.status}, circuit hash {self.circuit_hash.hex()}", *listed])


def hashed_points(*points: Point) -> bytes:
    return b"".join(big_endian_bytes(x.group, stack([x])).tobytes() for x in points)
