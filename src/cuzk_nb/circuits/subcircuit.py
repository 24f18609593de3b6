"""`@cz.subcircuit`: trace a function once, and include it any number of times."""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cuzk_nb.circuits.signal import Signal, SignalArray, as_signal
from cuzk_nb.circuits.template import Template
from cuzk_nb.circuits.tracer import Tracer, active_tracer
from cuzk_nb.curves import Curve
from cuzk_nb.errors import CircuitError

P = ParamSpec("P")
R = TypeVar("R")

Layout = tuple[Any, ...]
"""Nested containers with their signals taken out, in a form that can be a dictionary's key."""

Trace = tuple[Template, Layout, list[int]]
"""With the layout of its results, and their wires."""

_TRACES_KEPT = 64


def subcircuit(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a call cost time in proportion to its arguments and results, not to its constraints.

    Signals may come and go in lists, tuples, dictionaries and arrays. Within a circuit the function
    is traced once for each arrangement of them and each value of any other argument. So it must
    take every signal that it uses as an argument, and have no effect but its result.
    """

    def trace(curve: Curve, layout: Layout, inputs: int) -> Trace:
        traces = as_signal(0).tracer.traces
        if (function, curve, layout) not in traces:
            traces[function, curve, layout] = _trace(function, curve, layout, inputs)
        found: Trace = traces[function, curve, layout]
        return found

    return _calling(function, trace)


def fixed_subcircuit(function: Callable[P, R]) -> Callable[P, R]:
    """For our own functions, which read nothing that can change: circuits share their traces."""
    return _calling(
        function, functools.lru_cache(_TRACES_KEPT)(functools.partial(_trace, function))
    )


def _trace(function: Callable[..., Any], curve: Curve, layout: Layout, inputs: int) -> Trace:
    tracer = Tracer(curve, inputs)
    with tracer.tracing():
        given = _put_back(layout, tracer, iter(range(1, inputs + 1)))
        before = list(_leaves(given))
        results: list[Signal] = []
        result_layout = take_signals(function(*given[0], **given[1]), results)
        if list(map(id, _leaves(given))) != list(map(id, before)):
            raise CircuitError(
                f"{function.__name__} changes an argument in place, which its caller would not "
                "see: a sub-circuit must return its results"
            )
        outputs = [signal.wire() for signal in results]
    return tracer.finished(outputs), result_layout, outputs


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield value
    elif isinstance(value, np.ndarray | dict | list | tuple):
        items = value.values() if isinstance(value, dict) else getattr(value, "flat", value)
        for item in items:
            yield from _leaves(item)
    else:
        yield value


def _calling(
    function: Callable[P, R], trace: Callable[[Curve, Layout, int], Trace]
) -> Callable[P, R]:
    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        tracer = active_tracer()
        if tracer is None:
            return function(*arguments, **keywords)
        signals: list[Signal] = []
        layout = take_signals((arguments, keywords), signals)
        template, result_layout, outputs = trace(tracer.curve, layout, len(signals))
        passed: dict[int, None] = {}
        for signal in signals:
            wire = signal.wire()
            passed[signal.new_wire() if wire in passed else wire] = None
        wires = [0, *passed]
        offset = tracer.call(template, wires[1:]) - len(wires)
        outside = (wires[w] if w < len(wires) else w + offset for w in outputs)
        result: R = _put_back(result_layout, tracer, outside)
        return result

    return call


def take_signals(value: Any, signals: list[Signal]) -> Layout:
    """Appends the signals in `value` that are not constants, and returns the rest of it."""
    if isinstance(value, Signal):
        if (constant := as_signal(value).constant) is not None:
            return "constant", constant
        signals.append(value)
        return "signal", value.width
    if isinstance(value, np.ndarray):
        return "array", value.shape, value.dtype, take_signals(list(value.flat), signals)
    if isinstance(value, dict):
        return "dict", tuple(value), take_signals(list(value.values()), signals)
    if isinstance(value, list | tuple):
        return "items", type(value), tuple([take_signals(item, signals) for item in value])
    hash_of: object = type(value).__hash__
    by_identity = hash_of is object.__hash__ and not (value is None or callable(value))
    if by_identity or not isinstance(value, Hashable):
        raise CircuitError(
            f"a sub-circuit cannot take or return a {type(value).__name__}, which could change "
            "between calls: pass numbers, text, signals and containers of those"
        )
    return "static", type(value), value


def _put_back(layout: Layout, tracer: Tracer, wires: Iterator[int]) -> Any:
    match layout:
        case "signal", width:
            return Signal(tracer, {next(wires): 1}, width)
        case "constant", constant:
            return as_signal(constant)
        case "array", shape, dtype, items:
            array = np.fromiter(_put_back(items, tracer, wires), dtype).reshape(shape)
            return array.view(SignalArray) if array.dtype == object else array
        case "dict", names, items:
            return dict(zip(names, _put_back(items, tracer, wires), strict=True))
        case "items", kind, items:
            make: Any = getattr(kind, "_make", kind)  # A named tuple takes no iterable itself.
            return make([_put_back(item, tracer, wires) for item in items])
    return layout[2]
