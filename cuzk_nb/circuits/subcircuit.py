"""`@cz.subcircuit`: trace a function once, and include it any number of times."""

import functools
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cuzk_nb.circuits.signal import Signal, SignalArray, as_signal
from cuzk_nb.circuits.snapshot import Snapshot, snapshot
from cuzk_nb.circuits.template import Template, renumbering
from cuzk_nb.circuits.tracer import Tracer, active_tracer
from cuzk_nb.curves import Curve
from cuzk_nb.errors import CircuitError

P = ParamSpec("P")
R = TypeVar("R")

Arrangement = tuple[Any, ...]
"""Nested containers with their signals taken out, in a form that can be a dictionary's key."""

TracedFunction = tuple[Template, Arrangement]
"""A function's template, and the arrangement of its results."""

_TRACES_KEPT = 64

_SNAPSHOT_BYTES = 1 << 16
_SNAPSHOT_BYTES_PER_STEP = 1 << 10
"""A snapshot larger than these allow takes longer than tracing its sub-circuit again."""


def subcircuit(function: Callable[P, R]) -> Callable[P, R]:
    """Makes a call cost time in proportion to its arguments and results, not to its constraints.

    Signals may come and go in lists, tuples, dictionaries and arrays. Within a circuit the function
    is traced once for each arrangement of them, each value of any other argument, and each state
    of whatever it reads from outside. It must take every signal that it uses as an argument, and
    have no effect but its result.
    """

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if (tracer := active_tracer()) is None or tracer.is_in_hint:
            return function(*arguments, **keywords)
        signals: list[Signal] = []
        arrangement = _take_signals((arguments, keywords), signals)
        key = (function, tracer.curve, arrangement)
        earlier: _Traces = tracer.traces.setdefault(key, _Traces())
        before = snapshot(function, arrangement) if earlier.is_worth_a_snapshot else None
        if (trace := earlier.by_snapshot.get(before)) is None:
            trace = _trace(function, Tracer(tracer.curve, len(signals)), arrangement)
            # A function that changes what it reads must really run at every call.
            if before is not None and before == snapshot(function, arrangement):
                earlier.add(before, trace)
        result: R = _include(tracer, trace, signals)
        return result

    return call


def fixed_subcircuit(function: Callable[P, R]) -> Callable[P, R]:
    """Like `subcircuit`, for our gadgets. Nothing they read changes, so circuits share traces."""

    @functools.lru_cache(_TRACES_KEPT)
    def trace(curve: Curve, arrangement: Arrangement, inputs: int) -> TracedFunction:
        return _trace(function, Tracer(curve, inputs, is_users_code=False), arrangement)

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        if (tracer := active_tracer()) is None:
            return function(*arguments, **keywords)
        signals: list[Signal] = []
        arrangement = _take_signals((arguments, keywords), signals)
        result: R = _include(tracer, trace(tracer.curve, arrangement, len(signals)), signals)
        return result

    return call


class _Traces:
    """The traces of one function for one arrangement of its arguments."""

    def __init__(self) -> None:
        self.by_snapshot: dict[Snapshot | None, TracedFunction] = {}
        self.is_worth_a_snapshot = True

    def add(self, before: Snapshot, trace: TracedFunction) -> None:
        most = _SNAPSHOT_BYTES + _SNAPSHOT_BYTES_PER_STEP * len(trace[0].code)
        self.is_worth_a_snapshot = before.nbytes <= most
        if self.is_worth_a_snapshot:
            self.by_snapshot[before] = trace


def _trace(
    function: Callable[..., Any], tracer: Tracer, arrangement: Arrangement
) -> TracedFunction:
    """Runs the function on the inputs of a new tracer, arranged as its arguments were."""
    with tracer.tracing():
        given = _put_back(arrangement, tracer, count(1))
        before = list(_leaves(given))
        results: list[Signal] = []
        result_arrangement = _take_signals(function(*given[0], **given[1]), results)
        if not _are_the_same(before, list(_leaves(given))):
            raise CircuitError(
                f"{function.__name__} changes an argument in place, which its caller would not "
                "see: a sub-circuit must return its results"
            )
        outputs = [signal.wire() for signal in results]
    return tracer.finished(outputs), result_arrangement


def _leaves(value: Any) -> Iterator[Any]:
    """Yields everything inside nested containers. An array of numbers counts as its bytes."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield value.tobytes()
    elif isinstance(value, np.ndarray | dict | list | tuple):
        items = value.values() if isinstance(value, dict) else getattr(value, "flat", value)
        for item in items:
            yield from _leaves(item)
    else:
        yield value


def _are_the_same(first: list[Any], second: list[Any]) -> bool:
    """Compares by identity, since `==` on signals would add constraints."""
    return len(first) == len(second) and all(
        a is b or (type(a) is type(b) is bytes and a == b)
        for a, b in zip(first, second, strict=True)
    )


def _include(tracer: Tracer, trace: TracedFunction, arguments: list[Signal]) -> Any:
    """Adds a call of the traced function to the circuit, and returns what the function returned."""
    template, result_arrangement = trace
    passed: dict[int, None] = {}  # A call takes distinct wires, so one that repeats gets a copy.
    for signal in arguments:
        wire = signal.wire()
        passed[signal.new_wire() if wire in passed else wire] = None
    outer = renumbering(passed, tracer.call(template, list(passed)))
    return _put_back(result_arrangement, tracer, map(outer, template.uses.results))


def _take_signals(value: Any, signals: list[Signal]) -> Arrangement:
    """Appends the signals in `value` that are not constants, and returns the rest of it."""
    if isinstance(value, Signal):
        if (constant := as_signal(value).constant) is not None:
            return "constant", constant
        signals.append(value)
        return "signal", value.width
    if isinstance(value, np.ndarray):
        return "array", value.shape, value.dtype, _take_signals(list(value.flat), signals)
    if isinstance(value, dict):
        return "dict", tuple(value), _take_signals(list(value.values()), signals)
    if isinstance(value, list | tuple):
        return "items", type(value), tuple([_take_signals(item, signals) for item in value])
    hash_of: object = type(value).__hash__
    by_identity = hash_of is object.__hash__ and not (value is None or callable(value))
    if by_identity or not isinstance(value, Hashable):
        raise CircuitError(
            f"a sub-circuit cannot take or return a {type(value).__name__}, which could change "
            "between calls: pass numbers, text, signals and containers of those"
        )
    return "static", type(value), value


def _put_back(arrangement: Arrangement, tracer: Tracer, wires: Iterator[int]) -> Any:
    """Undoes `_take_signals`, with a signal for each of the next `wires`."""
    match arrangement:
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
    return arrangement[2]
