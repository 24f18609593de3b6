"""SHA-256 (FIPS 180-4, section 6.2), as bellperson's rows have it.

A word is a list of 32 bits, lowest first.
"""

from collections.abc import Sequence

from cuzk_nb.circuits.gadgets.sha256 import INITIAL_STATE, ROUND_CONSTANTS
from cuzk_nb.circuits.literal import FALSE, TRUE, Bit, Rows, Wire, template
from cuzk_nb.circuits.sums import ONE
from cuzk_nb.filecoin.gadgets.bits import (
    CAPACITY,
    CONSTANTS,
    choice,
    constant_bits,
    majority,
    reversed_within_bytes,
    to_bits,
    xor,
)

Word = Sequence[Bit]


def as_bytes(rows: Rows, number: Wire) -> list[Bit]:
    """A number as 32 little-endian bytes of a message."""
    return reversed_within_bytes(to_bits(rows, number))


def hash_to_number(rows: Rows, message: Sequence[Bit]) -> Wire:
    """The message's digest as a little-endian number, without its two highest bits."""
    length = constant_bits(len(message), 64)[::-1]
    padded = [*message, TRUE, *[FALSE] * (-(len(message) + 65) % 512), *length]
    words = [padded[first : first + 32][::-1] for first in range(0, len(padded), 32)]
    state: Sequence[Word] = [constant_bits(word, 32) for word in INITIAL_STATE]
    for first in range(0, len(words), 16):
        state = _compress(rows, state, words[first : first + 16])
    digest = [bit for word in state for bit in word[::-1]]
    return rows.value(rows.binary(reversed_within_bytes(digest)[:CAPACITY]))


@template
def hash_pair(rows: Rows, pair: Sequence[Wire]) -> Wire:
    """A node of tree D, from its two children."""
    return hash_to_number(rows, [bit for child in pair for bit in as_bytes(rows, child)])


@template
def _compress(rows: Rows, state: Sequence[Word], block: Sequence[Word]) -> Sequence[Word]:
    adder = _Adder(rows)

    def sigma(word: Word, first: int, second: int, third: Word) -> Word:
        pairs = zip(_rotated(word, first), _rotated(word, second), strict=True)
        partial = [xor(rows, x, y) for x, y in pairs]
        return [xor(rows, x, y) for x, y in zip(partial, third, strict=True)]

    w = list(block)
    for t in range(16, 64):
        s0 = sigma(w[t - 15], 7, 18, _shifted(w[t - 15], 3))
        s1 = sigma(w[t - 2], 17, 19, _shifted(w[t - 2], 10))
        w.append(adder.add([w[t - 16], s0, w[t - 7], s1]))

    # The sums for a and e wait until the next round, so that the last ones can take in the state.
    a, b, c, d, e, f, g, h = state
    terms_of_a, terms_of_e = list[Word](), list[Word]()
    for t in range(64):
        e = adder.add(terms_of_e) if t else e
        s1 = sigma(e, 6, 11, _rotated(e, 25))
        ch = [choice(rows, *bits) for bits in zip(e, f, g, strict=True)]
        a = adder.add(terms_of_a) if t else a
        s0 = sigma(a, 2, 13, _rotated(a, 22))
        maj = [majority(rows, *bits) for bits in zip(a, b, c, strict=True)]
        t1 = [h, s1, ch, constant_bits(ROUND_CONSTANTS[t], 32), w[t]]
        terms_of_a, terms_of_e = [*t1, s0, maj], [*t1, d]
        b, c, d, f, g, h = a, b, c, e, f, g

    terms = (terms_of_a, [b], [c], [d], terms_of_e, [f], [g], [h])
    new_state = [adder.add([*some, word]) for some, word in zip(terms, state, strict=True)]
    adder.write_row()
    return new_state


def _rotated(word: Word, distance: int) -> Word:
    return [*word[distance:], *word[:distance]]


def _shifted(word: Word, distance: int) -> Word:
    return [*word[distance:], *[FALSE] * distance]


class _Adder:
    """Adds words modulo 2^32. As many additions as fit side by side in the field share one row."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._operands: list[tuple[int, Bit]] = []
        self._result_bits: list[Bit] = []

    def add(self, words: Sequence[Word]) -> Word:
        terms = [(1 << place, bit) for word in words for place, bit in enumerate(word)]
        total = self._rows.sum(terms)
        if all(bit in CONSTANTS for _, bit in terms):
            return constant_bits(total.get(0, 0), 32)
        bits = self._rows.bits_of(total, (len(words) * (2**32 - 1)).bit_length())
        if len(self._result_bits) + len(bits) >= CAPACITY:
            self.write_row()
        self._operands += [(k << len(self._result_bits), bit) for k, bit in terms]
        self._result_bits += bits
        return bits[:32]

    def write_row(self) -> None:
        if self._result_bits:
            rows = self._rows
            rows.constrain(rows.sum(self._operands), ONE, rows.binary(self._result_bits))
            self._operands, self._result_bits = [], []
