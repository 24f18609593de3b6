"""The settings that a recording was made with, and when its work arrived.

A run records its knobs. A log or a trace of version 1 does not, so they are read from its spans.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from cuzk_nb.scheduling.placement import COMPUTE_LOCK, MEMORY_LOCK
from cuzk_nb.scheduling.tuning import HOST_STAGES, KNOBS, MOST_COUNT, Tuning
from cuzk_nb.timeline.spans import Record, Span
from cuzk_nb.timeline.what_if.partitions import Partition, most_at_once, spans_of

_PROMPTLY = 0.05
"""A job that starts within this many seconds of room being made had been waiting for that room."""


def recorded_tuning(record: Record, partitions: Sequence[Partition]) -> Tuning:
    knobs: dict[str, Any] = {name: x for name, x in record.tuning.items() if name in KNOBS}
    if "concurrency" not in knobs:
        knobs = _inferred_knobs(record, partitions) | knobs
    return Tuning(**knobs)


def _inferred_knobs(record: Record, partitions: Sequence[Partition]) -> dict[str, Any]:
    held_back = spans_of(partitions, "wait", "full queue")
    queued = most_at_once(spans_of(partitions, "queue"))
    counts = {
        "concurrency": most_at_once([_time_in_synthesis(x) for x in partitions]),
        "gpu_workers": _workers(partitions),
        "queue_depth": queued if held_back else max(queued, Tuning().queue_depth),
    }
    on_host = {x.name for x in spans_of(partitions, "host") + spans_of(partitions, "synthesis")}
    return {name: min(max(1, count), MOST_COUNT) for name, count in counts.items()} | {
        "lock": "narrow" if record.estimated else _lock(partitions),
        "prestage": _prestage(partitions),
        "finalizer": _finalizer(record, partitions),
        "host_stages": [stage for stage in HOST_STAGES if stage in on_host],
    }


def _time_in_synthesis(partition: Partition) -> Span:
    """A partition counts towards `concurrency` until there is room for it in the queue."""
    spans = [*partition.of("synthesis"), *partition.of("wait", "full queue")]
    return spans[0]._replace(end=max(span.end for span in spans))


def _workers(partitions: Sequence[Partition]) -> int:
    """One worker alone may mean that a second, which is the default, was never needed."""
    on_device: dict[int, set[int | None]] = defaultdict(set)
    for partition in partitions:
        on_device[partition.window.device].add(partition.window.worker)
    seen = max(map(len, on_device.values()))
    wanting = [x.window._replace(start=(x.of("queue") or [x.window])[0].start) for x in partitions]
    had_to_wait = most_at_once(wanting) > len(on_device)
    return seen if had_to_wait else max(seen, Tuning().gpu_workers)


def _is_locked(partition: Partition, spans: Sequence[Span]) -> bool:
    """Whether the middle of one of these spans lies within a hold of a lock."""
    middles = [(span.start + span.end) / 2 for span in spans]
    return any(hold.start < x < hold.end for hold in partition.of("hold") for x in middles)


def _lock(partitions: Sequence[Partition]) -> str:
    if spans_of(partitions, "hold", MEMORY_LOCK):
        return "two-lock"
    if any(_is_locked(x, x.of("finalize", "blind")) for x in partitions):
        return "coarse"
    return "narrow" if spans_of(partitions, "hold", COMPUTE_LOCK) else "none"


def _prestage(partitions: Sequence[Partition]) -> str:
    if any(span.pinned is False for span in spans_of(partitions, "copy", "upload")):
        return "off"
    return "pinned" if any(_is_locked(x, x.uploads) for x in partitions) else "async"


def _finalizer(record: Record, partitions: Sequence[Partition]) -> str:
    if record.estimated:  # A worker that leaves the end to a finalizer has overlapping windows.
        windows = sorted((x.window for x in partitions), key=lambda x: (x.worker or 0, x.start))
        moves_on = any(a.worker == b.worker and b.start < a.end for a, b in pairwise(windows))
    else:
        blindings = ((x, span) for x in partitions for span in x.of("finalize", "blind"))
        moves_on = any(span.start >= partition.window.end for partition, span in blindings)
    return "background" if moves_on else "inline"


def arrivals(record: Record, partitions: Sequence[Partition]) -> list[float]:
    """Returns when each partition was submitted. They are given in the order of their syntheses.

    A run submits everything at once, and a daemon's timeline has the times. A log does not say when
    a job came. If its first synthesis began just as other work had made room, it is taken to have
    come with the job before it.
    """
    arrival = partitions[0].began
    if not record.estimated:
        return [max(arrival, record.arrivals.get(x.window.job, 0)) for x in partitions]
    moments = [(x.of("synthesis")[-1].end, x.window.start, x.window.end) for x in partitions]
    moments += [(x.of("kernel")[-1].end,) * 3 for x in partitions]
    room_made = np.sort(np.append(moments, -np.inf))
    began = np.array([partition.began for partition in partitions])
    since_room = began - room_made[np.searchsorted(room_made, began + 1e-6) - 1]
    found = []
    seen: dict[str, set[int | None]] = defaultdict(set)  # each job's partitions so far
    for partition, seconds in zip(partitions, since_room.tolist(), strict=True):
        numbers, number = seen[partition.window.job], partition.window.partition
        is_new_job = not numbers or number in numbers  # A retry is a new job.
        if is_new_job and seconds > _PROMPTLY:
            arrival = partition.began
        numbers.add(number)
        found.append(arrival)
    return found
