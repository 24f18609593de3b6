"""`Signal`: a field element whose value is not known while the circuit is being traced."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from cuzk_nb.circuits.sums import ONE, AnySum, Formula, Sum, combined, copied, terms_of
from cuzk_nb.circuits.tracer import Tracer, active_tracer
from cuzk_nb.errors import CircuitError
from cuzk_nb.kernels.constants import Operation

CANNOT_INDEX = (
    "a signal has no value while the circuit is traced, so it cannot count or index: "
    "use cz.select to choose by a bit, or cz.lookup(values, index)"
)
NO_SIGNALS_IN_HINTS = (
    "a hint's function cannot use signals from outside, or gadgets other than cz.select and "
    "cz.lookup: pass each signal as an argument, as in cz.hint(function, x, y), and call gadgets "
    "before or after the hint"
)


class _Product:
    """The product a·b of two sums, which costs nothing until a constraint needs it."""

    __slots__ = ("a", "b", "known", "line")

    def __init__(self, a: Sum, b: Sum, line: str) -> None:
        self.a, self.b = a, b
        self.line = line
        """The source line that multiplied, which the table of costs charges for the constraint."""
        self.known: tuple[int, Sum, Sum] | None = None
        """This becomes (k, rest, value) once a constraint says that k·a·b + rest = value."""


class SignalArray(np.ndarray[Any, np.dtype[np.object_]]):
    """An array of signals. NumPy's own `==` would ask each result whether it is true."""

    def __eq__(self, other: object) -> Any:
        return _compared(self, other)

    def __ne__(self, other: object) -> Any:
        return ~_compared(self, other)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(SignalArray) if array.ndim else array.item()


def shaped(signals: Iterable[Any], shape: tuple[int, ...] = (-1,)) -> Any:
    """Puts the signals in an array of this shape. The shape () gives the one signal itself."""
    return np.fromiter(signals, object).reshape(shape).view(SignalArray)[()]


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies the function to each element of arrays of one shape.

    A single value goes with every element, and a number becomes a constant signal.
    """
    if not any(isinstance(operand, np.ndarray | list | tuple | range) for operand in operands):
        return function(*map(as_signal, operands))
    arrays = [np.array(operand, object) for operand in operands]
    if len({array.shape for array in arrays} - {()}) > 1:
        shapes = " and ".join(str(array.shape) for array in arrays if array.shape)
        raise CircuitError(f"expected arrays of one shape, got {shapes}")
    together = np.broadcast(*arrays)
    return shaped([function(*map(as_signal, items)) for items in together], together.shape)


def _binary(method: Callable[["Signal", "Signal"], Any]) -> Any:
    """Makes an operator of a method on two signals, so that it also takes numbers and arrays."""

    def lifted(self: "Signal", other: Any) -> Any:
        if isinstance(other, Signal | int):
            return method(as_signal(self), as_signal(other))
        return elementwise(method, self, other)

    return lifted


def tested(test: Callable[..., "Signal"], *operands: Any) -> Any:
    """Applies a comparison element by element. The circuit must go on to use its result."""
    result = elementwise(test, *operands)
    bits = np.array(result, object).flat
    as_signal(0).tracer.note_test([wire for bit in bits for wire in bit.linear() if wire])
    return result


def _compared(a: Any, b: Any) -> Any:
    return tested(lambda x, y: (x - y).is_zero(), a, b)


def refusing(message: str) -> Any:
    def refuse(*_: object) -> NoReturn:
        raise CircuitError(message)

    return refuse


class Signal:
    """A sum of wires plus at most one pending product, which is all that one constraint holds.

    So `x * y + z` gets a wire only when it is multiplied again, and an assertion needs none.
    """

    __slots__ = ("_product", "_scale", "_sum", "_zeroed", "tracer", "width")

    def __init__(self, tracer: Tracer, terms: AnySum, width: int | None = None) -> None:
        self.tracer, self._sum = tracer, terms
        self.width = width
        """The constraints so far hold the value below 2^width. None if they set no bound."""
        self._product: _Product | None = None
        self._scale = 0
        self._zeroed: list[Signal] | None = None
        """For a constant, the signals that were multiplied by 0 on the way to it."""

    @property
    def constant(self) -> int | None:
        """The value, if it depends on no wire. Otherwise None."""
        terms = terms_of(self._sum)
        is_constant = self._product is None and len(terms) <= (0 in terms)
        return terms.get(0, 0) if is_constant else None

    def linear(self) -> Sum:
        """The value as a sum of wires, at the cost of a constraint if a product is pending."""
        if self._pending() is not None:
            self.new_wire()
        return terms_of(self._sum)

    def formula(self) -> Formula:
        """The value as a·b + c. Unlike `linear`, it leaves a pending product pending."""
        if self._product is None:
            return {}, {}, terms_of(self._sum)
        return self._scaled(self._scale, self._product.a), self._product.b, terms_of(self._sum)

    def settled(self) -> "Signal":
        """Gives a pending product its constraint now, and returns this signal."""
        self.linear()
        return self

    def wire(self) -> int:
        """A wire, other than the constant, that has this value."""
        terms = self.linear()
        wire = next(iter(terms), 0)
        return wire if wire and terms == {wire: 1} else self.new_wire()

    def new_wire(self) -> int:
        """Adds a wire that is constrained to have this value."""
        product, terms = self._pending(), terms_of(self._sum)
        if product is None:
            return self.tracer.solve(terms, ONE, {})
        a = self._scaled(self._scale, product.a)
        wire = self.tracer.solve(a, product.b, terms, product.line)
        product.known = (self._scale, terms, {wire: 1})
        self._sum, self._product = {wire: 1}, None
        return wire

    def asserted(self) -> "Signal":
        """Notes that an assertion is about this value, so the comparisons in it are used."""
        product = self._product
        for terms in (terms_of(self._sum), *((product.a, product.b) if product else ())):
            self.tracer.note_asserted(terms)
        return self

    def require_zero(self, meaning: str = "") -> None:
        """Constrains the value to be 0. `meaning` explains a violation to the user."""
        product, terms = self._pending(), terms_of(self._sum)
        if product is not None:
            sign = -1 if self._scale > self.tracer.r // 2 else 1  # The sign only helps messages.
            a = self._scaled(sign * self._scale, product.a)
            self.tracer.require(a, product.b, self._scaled(-sign, terms), meaning)
            product.known = (self._scale, terms, {})
        elif self.constant is None:
            self.tracer.require(terms, ONE, {}, meaning)
        elif self.constant:
            raise CircuitError(f"no input can satisfy this: {meaning or 'the constants differ'}")

    def as_bit(self) -> "Signal":
        """Constrains this signal to be 0 or 1, unless that is already known, and returns it."""
        if self.width is None or self.width > 1:
            self.linear()
            (self * (self - 1)).require_zero("the value must be 0 or 1")
            self.width = 1
        return self

    def inverse_hint(self) -> "Signal":
        """A signal that the witness sets to the inverse, or to 0 for 0. Nothing constrains it."""
        if (value := self.constant) is not None:
            return as_signal(value and pow(value, -1, self.tracer.r))
        return Signal(self.tracer, {self.tracer.hint(Operation.INVERSE, self.linear()): 1})

    def is_zero(self) -> "Signal":
        """Returns z = 1 - x·hint, and requires x·z = 0.

        So z is 1 where x is 0, whatever the hint is, and z must be 0 elsewhere.
        """
        result = _bit(1 - self * self.inverse_hint())
        (self * result).require_zero()
        return result

    def _pending(self) -> _Product | None:
        """Returns the pending product. One whose value a constraint gives joins the sum instead."""
        if self._product is not None and self._product.known is not None:
            k, rest, value = self._product.known
            r = self.tracer.r
            scale = self._scale * pow(k, -1, r)
            self._sum = combined(self._sum, scale, combined(value, -1, rest, r), r)
            self._product = None
        return self._product

    def _scaled(self, k: int, terms: Sum) -> Sum:
        return terms if k == 1 else copied({}, k, terms, self.tracer.r)

    def _with(self, terms: AnySum, product: _Product | None, scale: int) -> "Signal":
        """Makes the signal terms + scale·product, in this signal's circuit."""
        result = Signal(self.tracer, terms)
        if product is not None and scale % self.tracer.r:
            result._product, result._scale = product, scale % self.tracer.r
        return result

    def _plus(self, k: int, other: "Signal") -> "Signal":
        """Returns self + k·other."""
        mine = self._pending()
        theirs = other._pending()
        if mine is not None and theirs is not None and mine is not theirs:
            other.linear()
            theirs = None
        scale = (self._scale if mine else 0) + (k * other._scale if theirs else 0)
        terms = combined(self._sum, k, other._sum, self.tracer.r)
        return self._with(terms, mine or theirs, scale)._inherit_zeroed(self, other)

    def _times(self, other: "Signal") -> "Signal":
        # Asking a long sum whether it is constant would work it off, so a short one is asked first.
        first, second = (other, self) if isinstance(other._sum, dict) else (self, other)
        for factor, signal in ((first, second), (second, first)):
            if (k := factor.constant) is not None:
                product = signal._pending()
                terms = signal._sum if k == 1 else combined({}, k, signal._sum, self.tracer.r)
                return self._with(terms, product, k * signal._scale)
        product = _Product(self.linear(), other.linear(), self.tracer.paying_line())
        return self._with({}, product, 1)

    def _times_noting_zero(self, other: "Signal") -> "Signal":
        """Multiplies. A product that is the constant 0 remembers its factors."""
        result = self._times(other)
        if result._product is None and not result._sum and self.tracer.is_users_code:
            result._zeroed = [self, other]
        return result._inherit_zeroed(self, other)

    def _inherit_zeroed(self, first: "Signal", second: "Signal") -> "Signal":
        """Takes over the signals that were multiplied by 0 on the way to this result's operands.

        In a lookup such as `sum((x == i) * table[i])`, an entry of 0 leaves a comparison unused,
        which is no mistake. So it counts as used once its 0 goes into a value that is not constant.
        """
        if first._zeroed or second._zeroed:
            lists = {id(x._zeroed): x._zeroed for x in (self, first, second) if x._zeroed}
            longest, *others = sorted(lists.values(), key=len, reverse=True)
            for other in others:
                longest += other  # Copying the longest would make a sum of many zeros quadratic.
            if isinstance(self._sum, dict) and self.constant is not None:
                self._zeroed = longest
            else:
                while longest:
                    longest.pop().asserted()
        return self

    def _over(self, other: "Signal") -> "Signal":
        """Divides. It requires the divisor to have an inverse, or 0 / 0 could be any value."""
        inverse = other.asserted().inverse_hint()
        (other * inverse - 1).require_zero("the divisor must not be 0")
        return self._times(inverse)

    def _logic(self, other: "Signal", linear: int, quadratic: int) -> "Signal":
        """Computes &, | or ^ of the bits a and b, as linear·(a + b) + quadratic·a·b."""
        a, b = self.as_bit(), other.as_bit()
        terms = self._scaled(linear, copied(a.linear(), 1, b.linear(), self.tracer.r))
        # `0 & bit` loses its bit. `0 | bit` keeps it, so that one must still be used.
        product = a._times(b) if linear else a._times_noting_zero(b)
        return _bit(Signal(self.tracer, terms)._plus(quadratic, product)._inherit_zeroed(a, b))

    __add__ = __radd__ = _binary(lambda a, b: a._plus(1, b))
    __sub__ = _binary(lambda a, b: a._plus(-1, b))
    __rsub__ = _binary(lambda a, b: b._plus(-1, a))
    __mul__ = __rmul__ = _binary(_times_noting_zero)
    __truediv__ = _binary(_over)
    __rtruediv__ = _binary(lambda a, b: b._over(a))
    __and__ = __rand__ = _binary(lambda a, b: a._logic(b, 0, 1))
    __or__ = __ror__ = _binary(lambda a, b: a._logic(b, 1, -1))
    __xor__ = __rxor__ = _binary(lambda a, b: a._logic(b, 1, -2))
    __eq__ = _compared
    __hash__ = refusing(
        "a signal has no value while the circuit is traced, so a set or a dictionary cannot look "
        "it up: compare with == and use cz.select, or use cz.lookup on a list"
    )

    def __ne__(self, other: object) -> Any:
        return ~_compared(self, other)

    def __neg__(self) -> "Signal":
        return as_signal(0)._plus(-1, as_signal(self))

    def __pos__(self) -> "Signal":
        return self

    def __invert__(self) -> "Signal":
        return _bit(1 - as_signal(self).as_bit())

    def __pow__(self, exponent: Any) -> "Signal":
        if not isinstance(exponent, int | np.integer):
            raise CircuitError("an exponent must be a Python integer")
        base = as_signal(1)._over(as_signal(self)) if exponent < 0 else as_signal(self)
        result = as_signal(1)
        for bit in f"{abs(exponent):b}":
            result = result._times(result)
            if bit == "1":
                result = result._times(base)
        return result

    __rpow__ = refusing("an exponent must be a Python integer, not a signal")
    __bool__ = refusing(
        "a circuit cannot branch on a signal: its constraints are the same for every input. "
        "In place of `if`, use cz.select(condition, if_true, if_false); in place of `assert`, "
        "cz.assert_equal(a, b); in place of `and`, `or` and `not`, the operators &, | and ~"
    )
    __lt__ = __le__ = __gt__ = __ge__ = refusing(
        "field elements have no order: use cz.less_than(a, b, bits), and cz.select to act on it"
    )
    __index__ = __int__ = __float__ = refusing(CANNOT_INDEX)
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = __rdivmod__ = refusing(
        "//, % and divmod are not field operations: use cz.divmod(a, b, bits), or take the value "
        "apart with cz.to_bits"
    )
    __rshift__ = __lshift__ = __rrshift__ = __rlshift__ = refusing(
        "<< and >> are not field operations: take the value apart with cz.to_bits"
    )

    def __repr__(self) -> str:
        return "<Signal>" if self.constant is None else f"<Signal: the constant {self.constant}>"


def _bit(signal: Signal) -> Signal:
    """Marks a result that the constraints already hold to 0 or 1."""
    signal.settled().width = 1
    return signal


def as_signal(value: Any) -> Signal:
    """A signal of the circuit being traced, or an integer as a constant in it."""
    tracer = active_tracer()
    if tracer is None:
        raise CircuitError("this works only inside a function decorated with @cz.circuit")
    if tracer.is_in_hint:
        raise CircuitError(NO_SIGNALS_IN_HINTS)
    if isinstance(value, Signal):
        if value.tracer is not tracer:
            raise CircuitError(
                "this signal belongs to another circuit: a sub-circuit must take every signal "
                "that it uses as an argument"
            )
        return value
    try:
        number = operator.index(bool(value) if isinstance(value, np.bool_) else value) % tracer.r
    except TypeError:
        raise CircuitError(f"expected one signal or integer, got {type(value).__name__}") from None
    return Signal(tracer, {0: number} if number else {}, number.bit_length())
