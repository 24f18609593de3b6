"""`cz.hint`: values that the witness program computes, and that the circuit must then constrain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cuzk_nb.circuits.hint_value import Hint, HintValue
from cuzk_nb.circuits.signal import Signal, as_signal, shaped
from cuzk_nb.errors import CircuitError
from cuzk_nb.kernels.constants import HintOperation, Operation


def hint(function: Callable[..., Any], /, *arguments: Any) -> Any:
    """Computes `function(*arguments)` for the witness, and gives its results as new signals.

    Nothing ties the results to the arguments. A dishonest prover may put any values there, so the
    circuit must go on to check them, and a result that reaches no assertion is an error.

    The function runs once, while the circuit is traced, and is compiled. It gets each signal as an
    integer from 0 to r - 1, and may use Python's operators, `divmod`, `cz.select` and `cz.lookup`.
    """
    wires: list[int] = []
    results = _computed(function, arguments, wires)
    if not wires:
        raise CircuitError("a hint's function returns nothing: return the values that it computes")
    as_signal(0).tracer.note_hint(wires)
    return results


def gadget_hint(function: Callable[..., Any], /, *arguments: Any) -> Any:
    """Like `hint`, for our gadgets. It spares the circuit the search for unconstrained hints."""
    return _computed(function, arguments, [])


def _computed(function: Callable[..., Any], arguments: tuple[Any, ...], wires: list[int]) -> Any:
    """Traces the function. Each result gets a new wire, which is appended to `wires`."""
    tracer = as_signal(0).tracer
    if not callable(function):
        raise CircuitError("expected a function first, as in cz.hint(lambda a, b: a // b, x, y)")
    call = Hint(tracer)

    def argument(value: Any) -> Any:
        if not isinstance(value, Signal):
            return value
        return call.compute_on_sums(HintOperation.MULTIPLY_ADD, *as_signal(value).formula())

    def result(value: Any) -> Signal | None:
        if value is None:
            return None
        wires.append(tracer.hint(Operation.SUM, call.value(value).terms))
        return Signal(tracer, {wires[-1]: 1})

    values = _mapped(argument, arguments, _plain_array)
    tracer.is_in_hint = True
    try:
        return _mapped(result, function(*values), shaped)
    except (TypeError, AttributeError) as error:
        if HintValue.__name__ not in str(error):
            raise
        advice = "a hint's values have only Python's operators and divmod: write it with those"
        raise CircuitError(f"{error}\n  {advice}").with_traceback(error.__traceback__) from None
    finally:
        tracer.is_in_hint = call.is_open = False


def _plain_array(items: list[HintValue], shape: tuple[int, ...]) -> Any:
    return np.fromiter(items, object).reshape(shape)


def _mapped(function: Callable[[Any], Any], value: Any, make_array: Callable[..., Any]) -> Any:
    """Applies the function to everything inside nested containers, and keeps their arrangement."""

    def inner(item: Any) -> Any:
        return _mapped(function, item, make_array)

    if isinstance(value, np.ndarray):
        return make_array([inner(item) for item in value.astype(object).flat], value.shape)
    if isinstance(value, dict):
        return {name: inner(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        make: Any = getattr(type(value), "_make", type(value))  # A named tuple takes no iterable.
        return make([inner(item) for item in value])
    return function(value)
