"""Operations on single bits, and between numbers and their bits.

A constant operand costs no row, and nor does a negation. Which wire stands on which side of a row
is part of the network's keys, so the cases here cannot be merged or reordered.
"""

from collections.abc import Sequence

from cuzk_nb.circuits.literal import FALSE, TRUE, Bit, Rows, Wire, template
from cuzk_nb.circuits.sums import ONE

FIELD_BITS = 255
CAPACITY = 254
"""Any number of this many bits is a field element."""

CONSTANTS = (TRUE, FALSE)


def xor(rows: Rows, a: Bit, b: Bit) -> Bit:
    """2a·b = a + b - c, on the wires beneath the two bits."""
    for constant, other in ((a, b), (b, a)):
        if constant in CONSTANTS:
            return other if constant == FALSE else ~other
    if (a < 0) != (b < 0):
        return ~xor(rows, max(a, b), ~min(a, b))
    if a < 0:
        a, b = ~a, ~b
    c = rows.unknown()
    return rows.determine(c, {a: 2}, {b: 1}, rows.sum([(1, a), (1, b), (-1, c)]))


def both(rows: Rows, a: Bit, b: Bit) -> Bit:
    """a·b = c. If only one of the two is negated, that one is the second factor."""
    if FALSE in (a, b):
        return FALSE
    if TRUE in (a, b):
        return b if a == TRUE else a
    if a < 0 <= b:
        a, b = b, a
    return rows.product(rows.sum([(1, a)]), rows.sum([(1, b)]))


def choice(rows: Rows, a: Bit, b: Bit, c: Bit) -> Bit:
    """SHA-256's Ch, which is b if a is set and otherwise c: (b - c)·a = result - c."""
    if a == FALSE:
        return c
    if b == FALSE:
        return both(rows, ~a, c)
    if c == FALSE:
        return both(rows, a, b)
    if c == TRUE:
        return ~both(rows, a, ~b)
    if b == TRUE:
        return ~both(rows, ~a, ~c)
    return rows.solve(rows.sum([(1, b), (-1, c)]), rows.sum([(1, a)]), rows.sum([(1, c)]))


def majority(rows: Rows, a: Bit, b: Bit, c: Bit) -> Bit:
    """SHA-256's Maj: (2bc - b - c)·a = bc - result."""
    for bit, x, y in ((a, b, c), (b, a, c), (c, a, b)):
        if bit == FALSE:
            return both(rows, x, y)
    for bit, x, y in ((c, a, b), (b, a, c), (a, b, c)):
        if bit == TRUE:
            return ~both(rows, ~x, ~y)
    result = rows.unknown()
    bc = both(rows, b, c)
    difference = rows.sum([(2, bc), (-1, b), (-1, c)])
    return rows.determine(result, difference, rows.sum([(1, a)]), {bc: 1, result: rows.r - 1})


@template
def to_bits(rows: Rows, number: Wire) -> Sequence[Bit]:
    """A number's 255 bits, lowest first. They are not compared with the modulus."""
    bits = rows.bits_of({number: 1}, FIELD_BITS)
    rows.constrain({}, {}, rows.binary(bits) | {number: rows.r - 1})
    return bits


def require_packed(rows: Rows, bits: Sequence[Bit], public: Wire) -> None:
    """Requires a public input to be the number that has these bits, lowest first."""
    rows.constrain(rows.binary(bits), ONE, {public: 1})


def private_copy(rows: Rows, public: Wire) -> Wire:
    """Adds a private copy of a public input, which the rest of the circuit uses in its place."""
    return rows.value({public: 1})


def reversed_within_bytes(bits: Sequence[Bit]) -> list[Bit]:
    """Turns bits that come lowest first into SHA-256's order, or back. Zeros fill the last byte."""
    padded = [*bits, *[FALSE] * (-len(bits) % 8)]
    return [padded[place ^ 7] for place in range(len(padded))]


def constant_bits(value: int, count: int) -> list[Bit]:
    """A constant's bits, lowest first."""
    return [TRUE if value >> place & 1 else FALSE for place in range(count)]
