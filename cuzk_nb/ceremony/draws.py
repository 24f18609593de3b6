"""The scalars and points that a hash determines. Every step must be as snarkjs takes it."""

import hashlib
from contextlib import suppress

import numpy as np

from cuzk_nb import progress
from cuzk_nb.chacha import key_stream
from cuzk_nb.curves import Group
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.ceremony_record import Beacon
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.square_roots import point_with_x

MOST_BEACON_EXPONENT = 32
"""Hashing a beacon 2^32 times takes about half an hour. Ceremonies commonly choose 2^10."""

_LOG_HASHES_AT_ONCE = 16


class Draws:
    """Values from the ChaCha20 stream whose key is the first eight big-endian words of `seed`."""

    def __init__(self, seed: bytes) -> None:
        self._key = np.frombuffer(seed[:32], ">u4").astype("<u4").tobytes()
        self._position = 0

    @classmethod
    def of_beacon(cls, beacon: Beacon) -> "Draws":
        if beacon.exponent > MOST_BEACON_EXPONENT:
            raise InputError(
                f"its beacon must be hashed 2^{beacon.exponent} times, but the limit is "
                f"2^{MOST_BEACON_EXPONENT}"
            )
        value, total = beacon.value, 1 << beacon.exponent
        step = min(total, 1 << _LOG_HASHES_AT_ONCE)
        meter = progress.Meter("hashing a beacon", total)
        for _ in range(total // step):
            for _ in range(step):
                value = hashlib.sha256(value).digest()
            meter.advance(step)
        return cls(value)

    def element(self, prime: int) -> int:
        """Draws numbers until one is below the prime. That one is the element's Montgomery form."""
        words = -(-prime.bit_length() // 64)
        while True:
            drawn = sum((self._word() << 32 | self._word()) << 64 * i for i in range(words))
            if (value := drawn % (1 << prime.bit_length())) < prime:
                return value * pow(2, -64 * words, prime) % prime

    def point(self, group: Group) -> Point:
        """Draws an x and a sign until they give a point, and moves that into the subgroup."""
        while True:
            x = [self.element(group.curve.q) for _ in range(group.degree)]
            with suppress(InputError):
                return point_with_x(group, x, larger_y=bool(self._word() & 1)).times_cofactor()

    def _word(self) -> int:
        self._position += 4
        return int.from_bytes(key_stream(self._key, bytes(12), 20, self._position - 4, 4), "little")
