"""`@cz.subcircuit`: trace a function once, and include it any number of times."""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cuzk_nb.circuits.signal import Signal, as_signal
from cuzk_nb.circuits.template import Template
from cuzk_nb.circuits.tracer import Tracer, active_tracer
from cuzk_nb.curves import Curve
from cuzk_nb.errors import CircuitError

P = ParamSpec("P")
R = TypeVar("R")

Layout = tuple[Any, ...]
"""Nested containers with their signals taken out, in a form that can be a dictionary's key."""

_TRACES_KEPT = 64


def subcircuit(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a call cost time in proportion to its arguments and results, not to its constraints.

    Signals may come and go in lists, tuples, dictionaries and arrays. The function is traced again
    for each new arrangement of them and each new value of any other argument. It must take every
    signal that it uses as an argument.
    """

    @functools.lru_cache(_TRACES_KEPT)
    def trace(curve: Curve, layout: Layout, inputs: int) -> tuple[Template, Layout, list[int]]:
        tracer = Tracer(curve, inputs)
        with tracer.tracing():
            arguments, keywords = _put_back(layout, tracer, iter(range(1, inputs + 1)))
            results: list[Signal] = []
            result_layout = take_signals(function(*arguments, **keywords), results)
            outputs = [signal.wire() for signal in results]
        return tracer.finished(), result_layout, outputs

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
    if not isinstance(value, Hashable):
        raise CircuitError(f"a sub-circuit cannot take or return a {type(value).__name__}")
    return "static", type(value), value


def _put_back(layout: Layout, tracer: Tracer, wires: Iterator[int]) -> Any:
    match layout:
        case "signal", width:
            return Signal(tracer, {next(wires): 1}, width)
        case "constant", constant:
            return as_signal(constant)
        case "array", shape, dtype, items:
            return np.fromiter(_put_back(items, tracer, wires), dtype).reshape(shape)
        case "dict", names, items:
            return dict(zip(names, _put_back(items, tracer, wires), strict=True))
        case "items", kind, items:
            make: Any = getattr(kind, "_make", kind)  # A named tuple takes no iterable itself.
            return make([_put_back(item, tracer, wires) for item in items])
    return layout[2]
