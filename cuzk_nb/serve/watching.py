"""The two calls by which a notebook watches and tunes a daemon. They are ours, and not cuzk's.

They travel over gRPC as JSON. The version is in the service's name. Times are on the daemon's
clock of `time.perf_counter`.
"""

from msgspec import Raw, Struct

from cuzk_nb.timeline.spans import Change, Sample, Span

SERVICE = "cuzk_nb.v1.Notebook"

KEPT_SECONDS = 600
"""The timeline reaches this far back."""

KEPT_BYTES = 8 << 20
"""The timeline's batches take at most this many bytes, which hold about 2,500 partitions."""

MAY_NOT_TUNE = "knobs can be changed only through the Unix socket, or with a client certificate"

KnobValues = dict[str, str | int]


class Batch(Struct):
    """What a daemon recorded in about a quarter of a second."""

    time: float
    spans: list[Span]
    samples: list[Sample]
    changes: list[Change]
    jobs: dict[str, tuple[float, int]]
    """For each job that has spans here, when it was submitted and its priority."""


class Knobs(Struct):
    """`Tune` takes `KnobValues`, and answers with this."""

    revision: int
    """It counts the changes."""
    values: KnobValues
    automatic: dict[str, int]
    on_cpu: bool


class Question(Struct):
    """`Watch` takes this. For another `daemon` than the one that answers, it gets every batch."""

    daemon: str = ""
    next_batch: int = 0


class News(Struct):
    daemon: str
    """It differs after a restart."""
    now: float
    batches: list[Raw]
    next_batch: int
    open_spans: list[Span]
    """The work in progress, as far as it has come."""
    devices: list[str]
    clock: str
    workers: list[str]
    knobs: Knobs
    may_tune: bool
    activity: str
    """Its jobs and keys, in words."""
