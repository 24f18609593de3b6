"""What a timeline is made of: intervals and samples on one clock."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

if TYPE_CHECKING:
    from cuzk_nb.timeline.prediction import Prediction

Kind = Literal[
    "synthesis",  # making a partition's inputs
    "queue",  # a partition waits for a worker
    "window",  # a worker has a partition, from start to end
    "wait",  # something waits for what the name says
    "hold",  # a worker holds the lock that the name says
    "copy",
    "kernel",  # on the CPU backend the threads are the device
    "host",  # a stage that the CPU runs in the device's place
    "finalize",
    "load",  # done once: loading, planning, pinning
]
KINDS: tuple[Kind, ...] = get_args(Kind)

WORK: tuple[Kind, ...] = ("synthesis", "copy", "kernel", "host", "finalize", "load")
"""The kinds that are stages of work, and not waits or frames around other spans."""

WALL_KINDS: tuple[Kind, ...] = (*WORK, "queue", "window")
"""A run's whole wait, its `wall_s`, lasts from the first span of these kinds to the last."""

CANCELLED = "cancelled"
"""A wait of this name covers the last phase of a partition that had begun and was cancelled."""

READ_PAYLOAD, READ_KEY = "read_payload", "read_key"
"""A daemon reads a request's payload, which counts as synthesis, and loads a key from its file."""


class Span(NamedTuple):
    name: str
    kind: Kind
    start: float
    """In seconds."""
    end: float
    job: str = ""
    partition: int | None = None
    device: int = 0
    worker: int | None = None
    nbytes: int | None = None
    pinned: bool | None = None
    """Whether a copy's host memory was page-locked."""
    waited_for: tuple[str, ...] = ()
    """What had to happen before it could start: the names of its partition's stages, or of the
    limits that held it back, such as "concurrency"."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Sample(NamedTuple):
    metric: str
    time: float
    value: float
    device: int = 0


class Change(NamedTuple):
    """A daemon's knobs were changed while it ran."""

    time: float
    text: str
    """The knobs that changed, as flags."""


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """The facts of a timeline. Its clock starts at 0."""

    spans: Sequence[Span]
    samples: Sequence[Sample] = ()
    devices: Sequence[str] = ()
    clock: str = ""
    """What timed the device's spans."""
    estimated: bool = False
    """Whether the kernels' places were worked out from a log, and not measured."""
    restarts: Sequence[float] = ()
    """When the source's clock began again. The time that it was down is unknown, and left out."""
    timings: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """A log's durations in milliseconds, which have no place on the clock."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Skipped lines, unpaired events and the like. A run that was stopped has "kept" and
    "cancelled", which count its partitions."""
    origin: str = ""
    """The file that it was loaded from. Empty if it was measured just now."""
    workers: Sequence[str] = ()
    """On a cluster, the worker that holds each device. Each has its own synthesis and queue."""
    tuning: Mapping[str, str | int] = field(default_factory=dict)
    """The knobs that the run had, with the automatic ones worked out. Empty if they are unknown."""
    priorities: Mapping[str, int] = field(default_factory=dict)
    """The priority of each job whose priority was not 0."""
    prediction: "Prediction | None" = None
    """What was changed and assumed, if the spans were predicted. It is None if they happened."""
    arrivals: Mapping[str, float] = field(default_factory=dict)
    """When a daemon submitted each job. It is empty for a run, which submits all at its start."""
    changes: Sequence[Change] = ()
    """In order of time. `tuning` has the knobs after the last."""

    @property
    def on_cpu(self) -> bool:
        return bool(self.devices) and all(device.startswith("CPU") for device in self.devices)


@contextmanager
def timing(spans: list[Span], name: str, kind: Kind) -> Iterator[None]:
    """Appends to `spans` the time that the block took."""
    start = time.perf_counter()
    try:
        yield
    finally:
        spans.append(Span(name, kind, start, time.perf_counter()))
