"""What each version of the trace format holds, as types that msgspec checks.

The parts of a trace have the names of `Record`'s fields. A row has the fields of a `Span` or of a
`Sample`, in their order.
"""

from typing import Annotated, Any, Generic, TypeVar

import msgspec

from cuzk_nb.errors import InputError
from cuzk_nb.timeline.spans import Kind

# These bounds keep sums within 64 bits, and refuse NaN and infinity.
Number = Annotated[float, msgspec.Meta(gt=-1e18, lt=1e18)]
Count = Annotated[int, msgspec.Meta(gt=-(10**18), lt=10**18)]

SampleRow = tuple[str, Number, Number, Count]
SpanRow1 = tuple[
    str, Kind, Number, Number, str, Count | None, Count, Count | None, Count | None, bool | None
]
SpanRow2 = tuple[
    str, Kind, Number, Number, str, Count | None, Count, Count | None, Count | None, bool | None,
    tuple[str, ...],
]  # fmt: skip
"""Version 2 adds what the span waited for."""

SpanRow = TypeVar("SpanRow")


class Trace(msgspec.Struct, Generic[SpanRow]):
    spans: list[SpanRow]
    samples: list[SampleRow]
    devices: list[str]
    clock: str
    estimated: bool
    restarts: list[Number]
    timings: dict[str, list[Number]]
    counts: dict[str, Count]
    workers: list[str] = []
    # Version 2 adds these four.
    tuning: dict[str, str | int] = {}
    priorities: dict[str, int] = {}
    arrivals: dict[str, Number] = {}
    changes: list[tuple[Number, str]] = []


class PredictionPart(msgspec.Struct):
    changes: dict[str, str | int]
    faster: dict[str, Number]
    measured_s: Number
    replayed_s: Number
    assumptions: list[str]


class PredictedTrace(Trace[SpanRow2], kw_only=True):
    """Version 3 is version 2 with the mark of a prediction."""

    prediction: PredictionPart


BY_VERSION: dict[str, type[Trace[Any]]] = {
    "1": Trace[SpanRow1],
    "2": Trace[SpanRow2],
    "3": PredictedTrace,
}


def validated(document: dict[str, Any], schema: type[Trace[Any]]) -> dict[str, Any]:
    """The parts of a trace by their names, checked against `schema`. Numbers may be in quotes."""
    try:
        trace = msgspec.convert(document, schema, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise damaged(f"a part is missing or of the wrong kind ({error!s:.200})") from None
    return {name: _cleaned(part) for name, part in msgspec.structs.asdict(trace).items()}


def damaged(reason: str) -> InputError:
    return InputError(f"the trace is damaged: {reason}")


def _cleaned(value: Any) -> Any:
    """Replaces the values that are valid but would break a report or a plot."""
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):  # Dividing by a far shorter time would overflow.
        return value if abs(value) > 1e-12 else 0.0
    if isinstance(value, str):  # A file's name can bring lone surrogates, which do not print.
        return value.encode(errors="replace").decode()
    if isinstance(value, PredictionPart):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {_cleaned(name): _cleaned(item) for name, item in value.items()}
    return type(value)(map(_cleaned, value))  # a list or a tuple
