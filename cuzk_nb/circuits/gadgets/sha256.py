"""SHA-256, in the notation of FIPS 180-4. A word is a list of 32 bits, lowest first."""

import math
from collections.abc import Iterable
from typing import Any

from cuzk_nb.circuits.gadgets.basic import (
    Signals,
    from_bits,
    select,
    signal_array,
    split_bits,
    to_bits,
)
from cuzk_nb.circuits.signal import Signal, as_signal
from cuzk_nb.circuits.subcircuit import fixed_subcircuit

Word = list[Signal]

_PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, math.isqrt(n) + 1))]


def _fraction_of_root(n: int, degree: int) -> int:
    """The first 32 bits of the fractional part of a root of n."""
    root = 0
    for bit in reversed(range(40)):
        if (root | 1 << bit) ** degree <= n << 32 * degree:
            root |= 1 << bit
    return root % 2**32


INITIAL_STATE = [_fraction_of_root(prime, 2) for prime in _PRIMES[:8]]
ROUND_CONSTANTS = [_fraction_of_root(prime, 3) for prime in _PRIMES]


def sha256(bits: Iterable[Any]) -> Signals:
    """The 256 bits of the digest of a message of bits, about 26,000 constraints a block.

    In the message and in the digest, each byte has its top bit first, as from `numpy.unpackbits`.
    """
    message = [bit.as_bit() for bit in signal_array(bits)]
    length = map(int, f"{len(message):064b}")
    message += map(as_signal, [1, *[0] * ((447 - len(message)) % 512), *length])
    words = [message[i : i + 32][::-1] for i in range(0, len(message), 32)]
    state = [list(to_bits(word, 32)) for word in INITIAL_STATE]
    for i in range(0, len(words), 16):
        state = _compress(state, words[i : i + 16])
    return signal_array(bit for word in state for bit in reversed(word))


@fixed_subcircuit
def _compress(state: list[Word], block: list[Word]) -> list[Word]:
    w = list(block)
    for t in range(16, 64):
        s0 = _xor(_rotate(w[t - 15], 7), _rotate(w[t - 15], 18), _shift(w[t - 15], 3))
        s1 = _xor(_rotate(w[t - 2], 17), _rotate(w[t - 2], 19), _shift(w[t - 2], 10))
        w.append(_add(w[t - 16], s0, w[t - 7], s1))

    a, b, c, d, e, f, g, h = state
    for t, constant in enumerate(ROUND_CONSTANTS):
        k = list(to_bits(constant, 32))
        t1 = (h, _xor(_rotate(e, 6), _rotate(e, 11), _rotate(e, 25)), _choose(e, f, g), k, w[t])
        t2 = (_xor(_rotate(a, 2), _rotate(a, 13), _rotate(a, 22)), _majority(a, b, c))
        a, b, c, d, e, f, g, h = _add(*t1, *t2), a, b, c, _add(d, *t1), e, f, g
    return [_add(x, y) for x, y in zip(state, (a, b, c, d, e, f, g, h), strict=True)]


def _rotate(word: Word, n: int) -> Word:
    return word[n:] + word[:n]


def _shift(word: Word, n: int) -> Word:
    return word[n:] + [as_signal(0)] * n


def _xor(x: Word, y: Word, z: Word) -> Word:
    return [a ^ b ^ c for a, b, c in zip(x, y, z, strict=True)]


def _choose(x: Word, y: Word, z: Word) -> Word:
    return [bit.settled() for bit in select(x, y, z)]


def _majority(x: Word, y: Word, z: Word) -> Word:
    """The majority of three bits is x | y where z is 1, and x & y where z is 0."""
    both = [a & b for a, b in zip(x, y, strict=True)]
    either = [a + b - ab for a, b, ab in zip(x, y, both, strict=True)]
    for bit in either:
        bit.width = 1
    return _choose(z, either, both)


def _add(*words: Word) -> Word:
    """The sum modulo 2^32."""
    total = as_signal(sum(map(from_bits, words)))
    return list(split_bits(total, 32 + (len(words) - 1).bit_length())[:32])
