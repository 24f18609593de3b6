"""Assertions, bits, comparison and choice."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.signal import Signal, as_signal, elementwise, shaped, tested
from cuzk_nb.circuits.sums import ONE, Sum
from cuzk_nb.circuits.tracer import is_in_hint
from cuzk_nb.errors import CircuitError
from cuzk_nb.kernels.constants import Operation

Signals = NDArray[np.object_]


def signal_array(values: Iterable[Any]) -> Signals:
    if isinstance(values, bytes | str) or not isinstance(values, Iterable):
        raise CircuitError(f"expected an array of signals or bits, got {type(values).__name__}")
    array: Signals = shaped(map(as_signal, values))
    return array


def assert_equal(a: Any, b: Any) -> None:
    """Requires a = b, element by element for arrays. Each element costs one constraint."""
    for single, array in ((a, b), (b, a)):
        is_unknown = isinstance(single, Signal) and as_signal(single).constant is None
        if is_unknown and not isinstance(array, Signal | int) and not np.array(array, object).size:
            raise CircuitError("comparing a signal with an empty array requires nothing of it")
    elementwise(lambda x, y: (x - y).asserted().require_zero(), a, b)


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Gives `if_true` where the condition is 1, and `if_false` where it is 0. It must be a bit.

    Both sides are computed, and the assertions of both must hold. In a hint's function, any
    condition other than 0 counts as true.
    """
    if is_in_hint():
        a, b = (np.array(side, object)[()] for side in (if_true, if_false))
        is_true = np.frompyfunc(lambda x: x != 0, 1, 1)(condition)
        return (a - b) * is_true + b

    def choose(bit: Signal, a: Signal, b: Signal) -> Signal:
        result: Signal = (a - b) * bit.as_bit() + b
        if a.width is not None and b.width is not None:
            result.width = max(a.width, b.width)
        return result

    return elementwise(choose, condition, if_true, if_false)


def is_zero(x: Any) -> Any:
    """Gives 1 where x is 0, else 0, for two constraints. `a == b` is `is_zero(a - b)`."""
    return tested(Signal.is_zero, x)


def to_bits(x: Any, bits: int | None = None) -> Signals:
    """The bits of x, lowest first, which also requires x < 2^bits.

    By default it gives all 254 or 255 bits of the one representative that is below r.
    """
    return split_bits(as_signal(x).asserted(), bits)


def split_bits(x: Signal, bits: int | None, meaning: str = "") -> Signals:
    """Does what `to_bits` does, for a gadget that knows that x fits. It notes no assertion."""
    tracer = x.tracer
    full = tracer.r.bit_length()
    bits = full if bits is None else bit_count(bits, full)
    meaning = meaning or f"the value must fit in {bits} bits"
    if x.constant is not None:
        as_signal(x.constant >> bits).require_zero(meaning)
        return signal_array(x.constant >> i & 1 for i in range(bits))
    first = tracer.hint(Operation.BITS, x.linear(), bits)
    wires = range(first, first + bits)
    for wire in wires:
        tracer.constrain({wire: 1}, {wire: 1, 0: tracer.r - 1}, {})
    result = signal_array(Signal(tracer, {wire: 1}, 1) for wire in wires)
    tracer.require((x - from_bits(result)).linear(), ONE, {}, meaning)
    if bits == full:
        _require_at_most(result, tracer.r - 1)  # The bits of x + r have the same sum.
    elif x.width is None or x.width > bits:
        x.width = bits
    return result


def bits_below(x: Signal, bound: int, meaning: str) -> Signals:
    """Requires 0 ≤ x < bound, and gives the bits of x. The bound must be two bits shorter than r.

    If both x and bound - 1 - x fit in that many bits, the subtraction has not wrapped around r.
    """
    count = (bound - 1).bit_length()
    bits = split_bits(x, count, meaning)
    if bound < 1 << count:
        split_bits(bound - 1 - x, count, meaning)
    return bits


def assert_range(x: Any, bits: int) -> None:
    """Requires 0 ≤ x < 2^bits, element by element, unless earlier constraints already do."""

    def check(value: Signal) -> None:
        value.asserted()
        if bits == 1:
            value.as_bit()
        elif value.width is None or value.width > bit_count(bits, value.tracer.r.bit_length()):
            split_bits(value, bits)

    elementwise(check, x)


def from_bits(bits: Iterable[Any]) -> Signal:
    """Gives Σ 2^i·bits[i], modulo r. It requires each bit to be 0 or 1."""
    tracer, signals = as_signal(0).tracer, signal_array(bits)
    total: Sum = {}
    weight = 1
    for bit in signals:
        for wire, k in bit.as_bit().linear().items():
            total[wire] = (total.get(wire, 0) + k * weight) % tracer.r
        weight = 2 * weight % tracer.r
    width = len(signals) if len(signals) < tracer.r.bit_length() else None
    return Signal(tracer, {wire: k for wire, k in total.items() if k}, width)


def less_than(a: Any, b: Any, bits: int) -> Any:
    """Gives 1 if a < b, else 0. It requires both to be below 2^bits."""

    def compare(x: Signal, y: Signal) -> Any:
        bit_count(bits, x.tracer.r.bit_length() - 2)
        assert_range([x, y], bits)
        return ~split_bits(x - y + (1 << int(bits)), bits + 1)[bits]

    return tested(compare, a, b)


def _require_at_most(bits: Signals, bound: int) -> None:
    """Requires the value of the bits to be at most `bound`.

    While the higher bits equal the bound's, a bit may be set only where the bound's is.
    """
    equal_so_far = as_signal(1)
    for i in reversed(range(len(bits))):
        if bound >> i & 1:
            equal_so_far = equal_so_far & bits[i]
        else:
            (equal_so_far * bits[i]).require_zero("the bits must be those of a value below r")


def bit_count(bits: object, most: int) -> int:
    if not isinstance(bits, int | np.integer) or not 0 <= bits <= most:
        raise CircuitError(f"expected a number of bits from 0 to {most}, got {bits!r}")
    return int(bits)
