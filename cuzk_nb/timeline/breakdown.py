"""Divides the whole wait, from the first recorded work to the last, into parts that add up.

The result card shows this for every run, so it does without the rest of the analysis.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.spans import WALL_KINDS, Record, Span

PARTS = ("loading", "synthesis", "queue", "device", "finishing", "other")

_RULES: list[tuple[str, Callable[[Span], bool]]] = [
    ("device", lambda span: span.kind == "kernel"),
    ("loading", lambda span: span.kind == "load" and span.name != "pin"),
    ("device", lambda span: span.kind == "window"),
    ("synthesis", lambda span: span.kind == "synthesis"),
    ("loading", lambda span: span.kind == "load"),
    ("queue", lambda span: span.kind == "queue"),
    ("finishing", lambda span: span.kind == "finalize"),
]
"""A moment belongs to the first part that has a span open. So work counts only for as long as the
device was not hiding it."""


def breakdown(record: Record, *, outside: Intervals | None = None) -> dict[str, float]:
    """Returns the seconds of each part. With `outside`, it leaves those intervals out."""
    parts = dict.fromkeys(PARTS, 0.0)
    alike: dict[tuple[str, str], list[Span]] = defaultdict(list)
    for span in record.spans:
        alike[span.kind, span.name].append(span)
    # The rules look only at a span's kind and name, so one span answers for all that are alike.
    sets = [(x[0], Intervals.of(x)) for x in alike.values() if x[0].kind in WALL_KINDS]
    nothing = Intervals.of([])
    groups = [
        Intervals.joined([nothing, *(times for span, times in sets if holds(span))]).merged()
        for _, holds in _RULES
    ]
    whole = Intervals.joined([nothing, *(times for _, times in sets)]).extents(record.restarts)
    skipped = outside or nothing
    ends = [side for x in (*groups, whole, skipped) for side in (x.starts, x.ends)]
    cuts = np.sort(np.concatenate(ends))
    middles, lengths = (cuts[:-1] + cuts[1:]) / 2, np.diff(cuts)
    left = (whole.count_at(middles) > 0) & (skipped.count_at(middles) == 0)
    for (part, _), intervals in zip(_RULES, groups, strict=True):
        is_open = intervals.count_at(middles) > 0
        parts[part] += float(lengths[left & is_open].sum())
        left &= ~is_open
    parts["other"] = float(lengths[left].sum())
    return parts
