"""`HintValue`: what the function of a `cz.hint` computes with, in place of an integer.

It stands for an integer from 0 to r - 1. Each operator adds steps to the witness program and no
constraint. No step can fail, because `cz.select` computes both of its sides.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cuzk_nb.circuits.signal import NO_SIGNALS_IN_HINTS, Signal, refusing
from cuzk_nb.circuits.sums import Sum
from cuzk_nb.circuits.tracer import Tracer
from cuzk_nb.errors import CircuitError
from cuzk_nb.kernels.constants import HintOperation

_LONGEST_SHIFT = 256
"""A shift to the right by this many bits, or more, leaves nothing of any value."""


class Hint:
    """One call of `cz.hint`, which makes the values that its function works with."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.r = tracer, tracer.r
        self.is_open = True

    def compute(self, operation: HintOperation, *operands: Any) -> "HintValue":
        return self.compute_on_sums(operation, *(self.value(x).terms for x in operands))

    def compute_on_sums(self, operation: HintOperation, *operands: Sum) -> "HintValue":
        return HintValue(self, {self.tracer.compute(operation, *operands): 1})

    def value(self, operand: Any) -> "HintValue":
        """Takes a value of this hint as it is, and an integer modulo r."""
        if not self.is_open or (isinstance(operand, HintValue) and operand.hint is not self):
            raise CircuitError("a value has left its hint's function: return it from there instead")
        if isinstance(operand, HintValue):
            return operand
        if isinstance(operand, Signal):
            raise CircuitError(NO_SIGNALS_IN_HINTS)
        if not isinstance(operand, int | np.integer | np.bool_):
            raise CircuitError(
                f"a hint computes with integers, got {type(operand).__name__}: "
                "write whole numbers, and // for a quotient that is rounded down"
            )
        number = int(operand) % self.r
        return HintValue(self, {0: number} if number else {})

    def exact_value(self, operand: Any) -> "HintValue":
        """Like `value`, for an operator whose answer would change if a constant were reduced."""
        if isinstance(operand, int | np.integer) and not 0 <= int(operand) < self.r:
            raise CircuitError(
                f"a hint's values are integers from 0 to r - 1, so this operator cannot take "
                f"{operand}: write a constant in that range. Sums and products are already modulo r"
            )
        return self.value(operand)


_Method = Callable[["HintValue", "HintValue"], Any]


def _operators(method: _Method, *, is_modular: bool = False) -> tuple[Any, Any]:
    """Makes an operator and its reflection. NumPy is left to apply them to an array's elements."""

    def apply(function: _Method, value: "HintValue", other: Any) -> Any:
        if isinstance(other, np.ndarray):
            return NotImplemented
        hint = value.hint
        return function(value, hint.value(other) if is_modular else hint.exact_value(other))

    return (
        lambda value, other: apply(method, value, other),
        lambda value, other: apply(lambda a, b: method(b, a), value, other),
    )


def _step(operation: HintOperation) -> _Method:
    return lambda a, b: a.hint.compute(operation, a, b)


def _multiply_add(a: "HintValue", b: Any, c: Any) -> "HintValue":
    return a.hint.compute(HintOperation.MULTIPLY_ADD, a, b, c)


def _inverse(x: "HintValue") -> "HintValue":
    return x.hint.compute(HintOperation.INVERSE, x)


def _is_less(a: "HintValue", b: "HintValue") -> Any:
    """LESS counts from -(r - 1)/2 up, so both values move down by that much."""
    if not b.terms:
        raise CircuitError(
            "a hint's values are integers from 0 to r - 1, so none is below 0: "
            "in place of a - b < 0, write a < b"
        )
    half = a.hint.r // 2
    return a.hint.compute(HintOperation.LESS, a - half, b - half)


def _divmod(a: "HintValue", b: "HintValue") -> tuple[Any, Any]:
    """Division by 0 gives the quotient 0 and the remainder a, so a = q·b + r still holds."""
    is_zero = b == 0
    quotient = a.hint.compute(HintOperation.QUOTIENT, a, b + is_zero)
    remainder = a.hint.compute(HintOperation.REMAINDER, a, b + is_zero)
    return quotient * (1 - is_zero), _multiply_add(a, is_zero, remainder)


def _shifted_right(a: "HintValue", distance: "HintValue") -> Any:
    """SHIFT_RIGHT would take a distance just below r for a negative one."""
    return a.hint.compute(HintOperation.SHIFT_RIGHT, a, distance) * (distance < _LONGEST_SHIFT)


class HintValue:
    """An integer of the witness program. Its `terms` name a constant or a scratch value."""

    __slots__ = ("hint", "terms")

    def __init__(self, hint: Hint, terms: Sum) -> None:
        self.hint, self.terms = hint, terms

    __add__, __radd__ = _operators(lambda a, b: _multiply_add(a, 1, b), is_modular=True)
    __sub__, __rsub__ = _operators(lambda a, b: _multiply_add(b, -1, a), is_modular=True)
    __mul__, __rmul__ = _operators(lambda a, b: _multiply_add(a, b, 0), is_modular=True)
    __truediv__, __rtruediv__ = _operators(lambda a, b: a * _inverse(b), is_modular=True)
    __divmod__, __rdivmod__ = _operators(_divmod)
    __floordiv__, __rfloordiv__ = _operators(lambda a, b: _divmod(a, b)[0])
    __mod__, __rmod__ = _operators(lambda a, b: _divmod(a, b)[1])
    __lshift__, __rlshift__ = _operators(lambda a, b: a * 2**b)
    __rshift__, __rrshift__ = _operators(_shifted_right)
    __and__, __rand__ = _operators(_step(HintOperation.AND))
    __or__, __ror__ = _operators(_step(HintOperation.OR))
    __xor__, __rxor__ = _operators(_step(HintOperation.XOR))
    __lt__, __gt__ = _operators(_is_less)
    __ge__, __le__ = _operators(lambda a, b: 1 - _is_less(a, b))
    __eq__ = _operators(_step(HintOperation.EQUAL), is_modular=True)[0]
    __ne__ = _operators(lambda a, b: 1 - (a == b), is_modular=True)[0]

    def __neg__(self) -> "HintValue":
        return _multiply_add(self, -1, 0)

    def __pos__(self) -> "HintValue":
        return self

    def __pow__(self, exponent: Any, modulus: Any = None) -> "HintValue":
        base, r = self, self.hint.r
        if modulus is not None and (not isinstance(modulus, int) or modulus != r):
            raise CircuitError(
                "in a hint, pow works modulo r only: for another modulus m, square and multiply "
                "in a loop, with % m after each product"
            )
        if isinstance(exponent, int | np.integer) and (number := operator.index(exponent)):
            base = _inverse(self) if number < 0 else self
            exponent = (abs(number) - 1) % (r - 1) + 1  # x^r = x, by Fermat's little theorem.
        return self.hint.compute(HintOperation.POWER, base, exponent)

    def __rpow__(self, base: Any) -> "HintValue":
        return self.hint.compute(HintOperation.POWER, base, self)

    __bool__ = refusing(
        "a hint's function runs once, before its values are known, so it cannot branch on them. "
        "In place of `if`, `min` or `max`, use cz.select(condition, if_true, if_false); in place "
        "of `while`, a loop of a fixed length; in place of `and`, `or` and `not`, the operators & "
        "and | and 1 - x. Compare arrays one element at a time"
    )
    __index__ = __int__ = __float__ = __round__ = __hash__ = refusing(
        "a hint's function runs once, before its values are known, so they are no Python numbers "
        "for int, range, math, an index or a dictionary: write operators such as // and >> in a "
        "loop of a fixed length, and cz.lookup(values, index) to index"
    )
    __invert__ = refusing("~ is ambiguous in a hint: write 1 - x for a bit, or x ^ mask")
    __abs__ = refusing(
        "a hint's values are integers from 0 to r - 1, so none is negative: "
        "in place of abs(a - b), write cz.select(a < b, b - a, a - b)"
    )
    bit_length = bit_count = to_bytes = refusing(
        "a hint's values have operators but not the methods of int: bit i of x is x >> i & 1"
    )

    def __repr__(self) -> str:
        return "<a hint's value: to see it, return it and pass the result to cz.log>"
