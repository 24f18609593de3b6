"""Intervals of work on one clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["host", "copy", "kernel"]
"""Host work, a transfer, or work on the device. On the CPU backend the threads are the device."""


@dataclass(frozen=True)
class Span:
    name: str
    kind: Kind
    start: float
    """Seconds on the clock of `time.perf_counter`."""
    end: float
    job: int = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start


@contextmanager
def host_span(spans: list[Span], name: str) -> Iterator[None]:
    """Appends to `spans` the time that the block took."""
    start = time.perf_counter()
    try:
        yield
    finally:
        spans.append(Span(name, "host", start, time.perf_counter()))


@dataclass(frozen=True, repr=False)
class Timeline:
    """The spans of one run, in the order in which they started."""

    spans: tuple[Span, ...]
    device: str
    clock: str
    """What timed the device's spans."""

    def summary(self) -> dict[str, Any]:
        """Plain values: `span_s`, from the device's first start to its last end, and `stages_ms`,
        each stage's total over the run."""
        on_device = [span for span in self.spans if span.kind != "host"]
        stages: dict[str, float] = {}
        for span in self.spans:
            stages[span.name] = stages.get(span.name, 0.0) + 1e3 * span.seconds
        return {"device": self.device, "span_s": extent(on_device), "stages_ms": stages}

    def __repr__(self) -> str:
        return f"<Timeline of {len(self.spans)} spans on {self.device}>"


def extent(spans: list[Span] | tuple[Span, ...]) -> float:
    """Seconds from the first start to the last end."""
    return max(s.end for s in spans) - min(s.start for s in spans) if spans else 0.0
