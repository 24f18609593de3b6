"""Division of integers, and indexing by a signal."""

import builtins
from collections.abc import Iterable
from typing import Any

import numpy as np

from cuzk_nb.circuits.gadgets.basic import (
    assert_range,
    bit_count,
    bits_below,
    select,
    split_bits,
)
from cuzk_nb.circuits.hint import gadget_hint
from cuzk_nb.circuits.signal import Signal, as_signal, elementwise
from cuzk_nb.circuits.tracer import is_in_hint
from cuzk_nb.errors import CircuitError


def divmod(a: Any, b: Any, bits: int) -> tuple[Signal, Signal]:
    """Gives a // b and a % b. It requires both a and b to be below 2^bits, and b not to be 0.

    Euclid's q and m are the only integers with a = q·b + m and 0 ≤ m < b. The field's equation says
    the same, because the ranges keep q·b + m below r. That limits `bits` to half of r's, unless
    the divisor is a constant.
    """
    if is_in_hint():
        raise CircuitError("in a hint's function, write Python's own divmod(a, b), // or %")
    a, b = as_signal(a), as_signal(b)
    safe_bits = a.tracer.r.bit_length() - 1
    bits = bit_count(bits, safe_bits // 2 if b.constant is None else safe_bits - 1)
    assert_range([a, b], bits)
    if b.constant == 0:
        raise CircuitError("no input can satisfy this: the divisor must not be 0")
    if a.constant is not None and b.constant is not None:
        return as_signal(a.constant // b.constant), as_signal(a.constant % b.constant)

    # `assert_range` leaves a constant's width as it was: unknown, or perhaps far above `bits`.
    a_bits, b_bits = (bits if x.width is None else x.width for x in (a, b))
    quotient, remainder = gadget_hint(builtins.divmod, a, b)
    if b.constant is None:
        split_bits(quotient, min(a_bits, safe_bits - b_bits))
        split_bits(remainder, b_bits)
        split_bits(b - 1 - remainder, b_bits, "the divisor must not be 0")
    else:
        largest_quotient = ((1 << a_bits) - 1) // b.constant
        split_bits(quotient, largest_quotient.bit_length())
        bits_below(remainder, b.constant, "the remainder must be below the divisor")
    (quotient * b + remainder - a).require_zero()
    return quotient, remainder


def lookup(values: Iterable[Any], index: Any) -> Any:
    """Gives values[index], and requires 0 ≤ index < len(values). A value may be a row.

    It costs about a constraint for each signal in `values`, and half of one for each constant.
    """
    if isinstance(values, dict | set | str) or not isinstance(values, Iterable):
        raise CircuitError(f"expected a list or an array of values, got {type(values).__name__}")
    if not (entries := list(values)):
        raise CircuitError("expected at least one value to look up")
    if is_in_hint():
        return sum(select(index == i, np.array(x, object), 0) for i, x in enumerate(entries))
    meaning = f"the index must be below {len(entries)}"
    return chosen(entries, bits_below(as_signal(index).asserted(), len(entries), meaning))


def chosen(entries: list[Any], index_bits: Iterable[Signal]) -> Any:
    """The entry whose index has these bits, lowest first. The index must be known to be in range.

    This is a tree of multiplexers: each bit chooses one entry of every pair that is left.
    """
    for bit in index_bits:
        pairs = zip(entries[::2], entries[1::2], strict=False)
        unpaired = entries[len(entries) // 2 * 2 :]
        entries = [*(select(bit, odd, even) for even, odd in pairs), *unpaired]
    return elementwise(as_signal, entries[0])
