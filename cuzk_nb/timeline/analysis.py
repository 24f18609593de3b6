"""The three utilisations, and a cause for every interval without a kernel.

The spans' ends cut the clock into pieces in which nothing changes. Every question is then a mask
over the pieces. Nothing here knows the settings of the run.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.timeline.breakdown import breakdown
from cuzk_nb.timeline.intervals import Floats, Intervals
from cuzk_nb.timeline.spans import READ_KEY, READ_PAYLOAD, Kind, Record, Span

Mask = NDArray[np.bool_]

CAUSES = {
    "prep_barrier": "host",
    "batch_sync": "transfer",
    "pageable_upload": "transfer",
    "transfer": "transfer",
    "device_memory": "memory",
    "cold_start": "host",
    "lock": "lock",
    "host_work": "host",
    "handoff": "host",
    "finalizer_backlog": "host",
    "host_memory": "memory",
    "synthesis": "synthesis",
    "payload": "host",
    "dispatch": "host",
    "other_work": None,
    "no_work": None,
    "cancelled": None,
    "unexplained": None,
}
"""Each cause, and the bottleneck that it points to."""

_LONGEST_HANDOFF = 0.002
"""A gap with nothing recorded in it counts as launch and thread latency only up to this long."""


@dataclass(frozen=True)
class Idle:
    device: int
    cause: str
    intervals: Intervals


@dataclass(frozen=True)
class IdleGap:
    """An unbroken time without a kernel on one device, which may have had several causes."""

    device: int
    start: float
    seconds: float
    main_cause: str


class Analysis:
    def __init__(self, record: Record) -> None:
        self.record = record
        spans = record.spans
        self._starts = np.array([span.start for span in spans], np.float64)
        self._ends = np.array([span.end for span in spans], np.float64)
        self._devices = np.array([span.device for span in spans], np.intp)
        rows: dict[tuple[Kind, str], list[int]] = defaultdict(list)
        for row, span in enumerate(spans):
            rows[span.kind, span.name].append(row)
        self._rows = {key: np.array(found, np.intp) for key, found in rows.items()}
        self.devices: list[int] = np.unique(self._devices[self.rows("window")]).tolist()

    def rows(
        self, kind: Kind, name: str | None = None, device: int | None = None
    ) -> NDArray[np.intp]:
        """The indices in `record.spans` of the spans that match."""
        found = [rows for (k, n), rows in self._rows.items() if k == kind and name in (None, n)]
        rows = np.sort(np.concatenate([np.zeros(0, np.intp), *found]))
        return rows if device is None else rows[self._devices[rows] == device]

    def spans(self, kind: Kind, name: str | None = None) -> list[Span]:
        """The spans that match, in the record's order."""
        return [self.record.spans[row] for row in self.rows(kind, name)]

    def of(self, kind: Kind, name: str | None = None, device: int | None = None) -> Intervals:
        """The intervals of the spans that match."""
        return self._at(self.rows(kind, name, device))

    def syntheses(self, device: int | None = None) -> Intervals:
        """The partitions' work before the queue. Reading a job's payload is no part of that."""
        rows = self.rows("synthesis", device=device)
        return self._at(np.setdiff1d(rows, self.rows("synthesis", READ_PAYLOAD)))

    def _at(self, rows: NDArray[np.intp]) -> Intervals:
        return Intervals(self._starts[rows], self._ends[rows])

    def _epochs(self, times: Floats) -> NDArray[np.intp]:
        """For each time, how many restarts came before it."""
        return np.searchsorted(self.record.restarts, times, "right")

    @cached_property
    def extents(self) -> Intervals:
        """For each stretch between restarts, the time from its first window to its last."""
        return self.of("window").extents(self.record.restarts)

    @cached_property
    def outside_span(self) -> dict[str, float]:
        """The breakdown of the wait before the first window and after the last."""
        return breakdown(self.record, outside=self.extents)

    @property
    def span(self) -> float | None:
        """The seconds that `extents` cover, or None if no window was recorded."""
        return float(self.extents.lengths.sum()) or None

    @property
    def device_seconds(self) -> float:
        return (self.span or 0) * len(self.devices)

    def _share(self, kind: Kind) -> float | None:
        if not self.span or not len(self.rows(kind)):
            return None
        return sum(self.of(kind, device=d).covered for d in self.devices) / self.device_seconds

    @cached_property
    def spans_by_window(self) -> list[list[Span]]:
        """The spans of each window. Partitions that shared one have an equal span each."""
        spans = defaultdict(list)
        for span in self.spans("window"):
            spans[span.device, span.worker, span.start, span.end].append(span)
        return list(spans.values())

    @property
    def most_in_a_window(self) -> int:
        return max(map(len, self.spans_by_window), default=1)

    @cached_property
    def held(self) -> float | None:
        """The share of the devices' time in which a worker had a window open."""
        return self._share("window")

    @cached_property
    def overfull(self) -> bool:
        """Whether a log has more kernel time than its devices could have run."""
        return (self._share("kernel") or 0) > 1.02

    @cached_property
    def busy(self) -> float | None:
        """The share of the devices' time in which a kernel ran, or None if that is unknown."""
        share = self._share("kernel")
        return None if share is None or self.overfull else min(share, 1.0)

    @property
    def nvml(self) -> float | None:
        return self.mean("nvml")

    def mean(self, metric: str) -> float | None:
        """The mean of a metric's samples within the span, or None if there are none."""
        samples = [sample for sample in self.record.samples if sample.metric == metric]
        inside = self.extents.count_at(np.array([sample.time for sample in samples])) > 0
        values = np.array([sample.value for sample in samples])[inside]
        return float(values.mean()) if len(values) else None

    @cached_property
    def gaps(self) -> Floats:
        """The lengths in seconds of the gaps during which a device had no open window."""
        gaps = [np.zeros(0)]
        for device in self.devices:
            windows = self.of("window", device=device).merged()
            same_epoch = np.diff(self._epochs(windows.starts)) == 0
            gaps.append((windows.starts[1:] - windows.ends[:-1])[same_epoch])
        return np.concatenate(gaps)

    @cached_property
    def idle(self) -> list[Idle]:
        """Each device's idle intervals, by their cause.

        Without kernel times, only the gaps between windows are known to be idle.
        """
        return [idle for device in self.devices for idle in self._explain(device)]

    @cached_property
    def idle_by_cause(self) -> dict[str, float]:
        totals = dict.fromkeys(CAUSES, 0.0)
        for idle in self.idle:
            totals[idle.cause] += float(idle.intervals.lengths.sum())
        return {cause: s for cause, s in totals.items() if s > 1e-9 or cause == "unexplained"}

    @cached_property
    def longest_idle(self) -> IdleGap | None:
        """The longest time for which a device was idle, or None if none ever was."""
        longest = []
        for device in {idle.device for idle in self.idle}:
            own = [idle for idle in self.idle if idle.device == device]
            gaps = Intervals.joined([idle.intervals for idle in own]).merged()
            start, end = (float(side[gaps.lengths.argmax()]) for side in (gaps.starts, gaps.ends))
            shares: dict[str, float] = defaultdict(float)
            for idle in own:
                shares[idle.cause] += idle.intervals.shares_between(np.array([start, end]))[0]
            longest.append(IdleGap(device, start, end - start, max(shares, key=shares.__getitem__)))
        return max(longest, key=lambda gap: gap.seconds, default=None)

    def _explain(self, device: int) -> list[Idle]:
        """Gives each of a device's idle pieces its cause."""
        sync_losses = self._sync_losses(device)
        cuts = np.unique(np.concatenate([self._starts, self._ends, sync_losses.ends]))
        middles, is_remote = (cuts[:-1] + cuts[1:]) / 2, bool(self.record.workers)

        def here(kind: Kind, name: str | None = None) -> Mask:
            """Marks the pieces in which such a span is open on this device."""
            return self.of(kind, name, device).count_at(middles) > 0

        def anywhere(kind: Kind, name: str | None = None) -> Mask:
            """Marks the pieces in which such a span is open anywhere on this device's host."""
            return self.of(kind, name, device if is_remote else None).count_at(middles) > 0

        def pieces(mask: Mask) -> Intervals:
            return Intervals(cuts[:-1][mask], cuts[1:][mask]).merged()

        copies = self.rows("copy", device=device)
        pageable = copies[[self.record.spans[row].pinned is False for row in copies]]
        window, copying, locked = here("window"), here("copy"), here("hold", "compute lock")
        host_work = anywhere("host") | here("finalize", "blind")
        syntheses = self.syntheses(device if is_remote else None)
        starved = (syntheses.count_at(middles) > 0) | anywhere("load", "pin")
        may_lack_work = self.record.estimated or is_remote or bool(self.record.arrivals)
        has_more = middles < self.of("window", device=device).ends.max()
        # The first rule that holds names the cause.
        rules: list[tuple[str, Any]] = [
            ("batch_sync", sync_losses.count_at(middles) > 0),
            ("pageable_upload", self._at(pageable).count_at(middles) > 0),
            ("transfer", copying & (locked | ~here("wait", "device memory"))),
            ("prep_barrier", here("wait", "prep barrier")),
            ("cold_start", here("load", "plan") | here("load", "load")),
            ("other_work", here("wait", "other work")),
            ("device_memory", here("wait", "device memory")),
            (
                "lock",
                host_work & locked & here("wait", "compute lock") & ~here("wait", "batch sync"),
            ),
            ("finalizer_backlog", anywhere("wait", "finalizer backlog") & ~anywhere("queue")),
            ("host_work", host_work & window),
            ("cold_start", window & anywhere("load", "pin")),  # It holds up other CUDA calls.
            ("handoff", anywhere("queue") & ~window),
            ("host_memory", anywhere("wait", "host memory") & ~window),
            ("synthesis", starved & ~window),
            ("cold_start", (self.of("load", READ_KEY).count_at(middles) > 0) & ~window),
            ("payload", (self.of("synthesis", READ_PAYLOAD).count_at(middles) > 0) & ~window),
            ("dispatch", ~window & self._is_awaited(middles) & has_more & is_remote),
            ("no_work", ~window & may_lack_work),
            ("cancelled", window & here("wait", "cancelled")),
        ]
        in_use = window if self.busy is None else here("kernel")
        left = (self.extents.count_at(middles) > 0) & ~in_use
        found = []
        for cause, holds in rules:
            found.append(Idle(device, cause, pieces(left & holds)))
            left &= ~holds
        rest = pieces(left)
        short = rest.lengths <= _LONGEST_HANDOFF
        for cause, chosen in (("handoff", short), ("unexplained", ~short)):
            found.append(Idle(device, cause, Intervals(rest.starts[chosen], rest.ends[chosen])))
        return [idle for idle in found if len(idle.intervals)]

    def _is_awaited(self, times: Floats) -> Mask:
        """Marks the times at which a submitted job still had a partition to begin."""
        if not (arrivals := self.record.arrivals):
            return np.ones(len(times), np.bool_)
        spans = self.spans("synthesis", "synthesize")
        waits = [x._replace(start=arrivals[x.job], end=x.start) for x in spans if x.job in arrivals]
        return Intervals.of([x for x in waits if x.seconds > 0]).count_at(times) > 0

    def _sync_losses(self, device: int) -> Intervals:
        """The idle intervals that come from the host's waiting for each batch of kernels.

        After such a wait, the next copy starts late by that batch's length. That much of the
        following gap is the wait's doing, and the rest would be a transfer's anyway.
        """
        waits, kernels = self.of("wait", "batch sync", device), self.of("kernel", device=device)
        order = np.argsort(kernels.ends)
        last = np.searchsorted(kernels.ends[order], waits.ends + 1e-4, "right") - 1
        batches = order[last[last >= 0]]
        return Intervals(kernels.ends[batches], kernels.ends[batches] + kernels.lengths[batches])

    def depth(self, kind: Kind) -> tuple[Floats, NDArray[np.intp]]:
        """The times at which the number of open spans of this kind changes, and that number."""
        intervals = self.syntheses() if kind == "synthesis" else self.of(kind)
        times = np.unique(np.concatenate([intervals.starts, intervals.ends]))
        return times, intervals.count_at(times)
