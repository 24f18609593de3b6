"""Sorts a recording's spans into its partitions and their windows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.spans import CANCELLED, Kind, Record, Span

BARRIER = "prep barrier"
_WAITS_AMONG_KERNELS = (BARRIER, "batch sync")


@dataclass(eq=False)
class Partition:
    """The spans of one partition, each list in order of their starts."""

    by_kind: dict[Kind, list[Span]] = field(default_factory=lambda: defaultdict(list))
    company: Sequence["Partition"] = ()
    """All the partitions that shared its window, itself included."""

    def of(self, kind: Kind, name: str | None = None) -> list[Span]:
        spans = self.by_kind.get(kind, [])
        return spans if name is None else [span for span in spans if span.name == name]

    @property
    def window(self) -> Span:
        return self.of("window")[0]

    @property
    def began(self) -> float:
        return self.of("synthesis")[0].start

    @property
    def first_start(self) -> float:
        """When its first span starts, whichever spans it has."""
        return min(spans[0].start for spans in self.by_kind.values() if spans)

    @property
    def uploads(self) -> list[Span]:
        return self.of("copy", "upload")

    @property
    def device_spans(self) -> list[Span]:
        """Its kernels, and the copies and waits that lie among them."""
        copies = [span for span in self.of("copy") if span.name != "upload"]
        waits = [span for span in self.of("wait") if span.name in _WAITS_AMONG_KERNELS]
        return [*self.of("kernel"), *copies, *waits]

    @property
    def is_whole(self) -> bool:
        needed = (self.of("synthesis", "synthesize"), self.of("window"), self.of("kernel"))
        return all(needed) and not self.of("wait", CANCELLED)


def partitions_of(record: Record) -> list[Partition]:
    """Returns every partition that has a span, in the order of their first spans."""
    found: list[Partition] = []
    latest: dict[tuple[str, int | None], Partition] = {}
    # A log's clock is coarse, so a synthesis may start together with what follows it.
    for span in sorted(record.spans, key=lambda span: (span.start, span.kind != "synthesis")):
        if not span.job:
            continue
        partition = latest.get((span.job, span.partition))
        # In a log, a retry has the same name as the attempt before it.
        if partition is None or (span.name == "synthesize" and partition.of("synthesis")):
            partition = latest[span.job, span.partition] = Partition()
            found.append(partition)
        partition.by_kind[span.kind].append(span)
    sharing: dict[object, list[Partition]] = defaultdict(list)
    for partition in found:
        if partition.is_whole:
            window = partition.window
            partition.company = company = sharing[window.worker, window.start, window.end]
            company.append(partition)
    return found


def spans_of(partitions: Iterable[Partition], kind: Kind, name: str | None = None) -> list[Span]:
    return [span for partition in partitions for span in partition.of(kind, name)]


def most_at_once(spans: Sequence[Span]) -> int:
    intervals = Intervals.of(spans)
    return int(np.max(intervals.count_at(intervals.starts), initial=0))


def covered(spans: Iterable[Span], start: float, end: float) -> float:
    """The seconds between two times in which one of the spans is open.

    It is called a few times for each window, where `Intervals` would take ten times as long.
    """
    total = 0.0
    for first, last in sorted([(span.start, span.end) for span in spans]):
        first, last = max(first, start), min(last, end)
        if last > first:
            total, start = total + last - first, last
    return total
