"""Shapes a timeline into a panel: the plain data that the live plots and the still picture draw."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.recorder import in_order
from cuzk_nb.timeline.spans import CANCELLED, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views import lanes
from cuzk_nb.views.counters import counters
from cuzk_nb.views.labels import CAUSE_COLOURS, KERNEL_COLOURS, STAGES, STYLES, span_colour
from cuzk_nb.views.lanes import Lane

Panel = dict[str, Any]
"""A panel has `title`, `start`, `end`, `height`, `lanes`, `groups`, `partitions` and `counters`.

A lane has a `name`, a `top` and a `height` in pixels, and a count of `rows`. One without rows is
the heading of those below it. `partitions` lists the partitions' names.
"""

Group = dict[str, Any]
"""A group holds the `bars` that share a `lane` and a look.

A bar is `(start, end, row, owners, bytes)`, and its owners are indices into the panel's
`partitions`. The legend lists a group under its `family`. Bars are tuples because the garbage
collector stops visiting those, and there may be hundreds of thousands.
"""

_LANE_PIXELS, _ROW_PIXELS, _MOST_LANE_PIXELS, _GAP_PIXELS = 15, 7, 168, 4


def panel(timeline: Timeline, label: str = "", *, by_stage: bool | None = None) -> Panel:
    """Shapes a timeline. `by_stage` gives each stage a lane, as is the default for one proof."""
    if by_stage is None:
        by_stage = not timeline.estimated and len(timeline.analysis.rows("window")) == 1
    owned = ((span.job, span.partition) for span in timeline.spans if span.job)
    owners = {owner: index for index, owner in enumerate(dict.fromkeys(owned))}
    spans: dict[Lane, list[Span]] = defaultdict(list)
    for lane, span in lanes.by_stage(timeline) if by_stage else lanes.by_role(timeline):
        spans[lane].append(span)
    groups = {lane: _span_groups(spans[lane], owners) for lane in spans}
    if not by_stage:
        for lane, group in _idle_groups(timeline):
            groups.setdefault(lane, []).append(group)
    ends = [bar[1] for lane in groups.values() for group in lane for bar in group["bars"]]
    end = max([*ends, *(sample.time for sample in timeline.samples[-1:])], default=0)
    start = 0 if groups or not timeline.samples else timeline.samples[0].time
    if timeline.arrivals or timeline.changes:  # A daemon's timeline rolls on, and loses its start.
        starts = (x[0].time for x in (timeline.samples, timeline.changes) if x)
        start = min([*starts, *(span.start for span in timeline.spans[:1])], default=0)
    if timeline.changes:
        end = max(end, timeline.changes[-1].time)
        groups[lanes.CHANGES] = _change_groups(timeline, end)
    title = timeline.title
    if label and not timeline.origin:
        title = f"{label}: {title}"
    return {
        "title": title,
        "start": start,
        "end": end,
        **_laid_out(groups),
        "partitions": [job if i is None else f"{job}, partition {i}" for job, i in owners],
        "counters": {} if by_stage else counters(timeline, end),
    }


def _span_groups(spans: list[Span], owners: dict[tuple[str, int | None], int]) -> list[Group]:
    """Groups a lane's spans. The equal spans of partitions that shared a window become one bar."""
    distinct: list[Span] = []
    whose: list[tuple[int, ...]] = []
    first_equal: dict[object, int] = {}
    for span in in_order(spans):  # A window comes before a wait that starts with it.
        index = len(distinct)
        if span.kind in ("window", "kernel"):
            index = first_equal.setdefault((span.name, span.start, span.end, span.worker), index)
        if index == len(distinct):
            distinct.append(span)
            whose.append(())
        if span.job:
            whose[index] += (owners[span.job, span.partition],)
    groups: dict[tuple[str, str], Group] = {}
    sizes = (span.nbytes for span in distinct)
    bars = zip(*_rounded(Intervals.of(distinct)), lanes.rows(distinct), whose, sizes, strict=True)
    for span, bar in zip(distinct, bars, strict=True):
        if (look := (span.kind, span.name)) not in groups:
            groups[look] = _look(span) | {"bars": []}
        groups[look]["bars"].append(bar)
    return sorted(groups.values(), key=lambda group: group["inset"])


def _rounded(intervals: Intervals) -> tuple[list[float], list[float]]:
    """The starts and the ends to a tenth of a microsecond, which keeps their JSON short."""
    return intervals.starts.round(7).tolist(), intervals.ends.round(7).tolist()


def _look(span: Span) -> Group:
    kind: str = span.kind
    name, inset = span.name, lanes.is_inset(span)
    style = "held back" if kind == "wait" and not inset else kind
    if name == CANCELLED:
        kind = style = CANCELLED
    legend, family = STYLES[style][0], ""
    if kind == "kernel" and name in KERNEL_COLOURS:
        legend, family = name, "Kernels"
    meanings = {
        "wait": f"waiting: {name}",
        "hold": f"holding the {name}",
        "queue": "in the queue, waiting for a worker",
    }
    what = meanings.get(kind, f"{name}: {STAGES[name]}" if name in STAGES else name)
    words = {"what": what, "legend": legend, "family": family}
    return words | {"colour": span_colour(style, name), "inset": inset}


def _change_groups(timeline: Timeline, end: float) -> list[Group]:
    """Gives each change of the knobs a bar that lasts until the next. They alternate in rows."""
    legend, colour = STYLES["change"]
    look = {"legend": legend, "family": "", "colour": colour, "inset": False}
    ends = [*(change.time for change in timeline.changes[1:]), end]
    return [
        look | {"what": f"{legend}: {text}", "bars": [(time, until, index % 2, (), None)]}
        for index, ((time, text), until) in enumerate(zip(timeline.changes, ends, strict=True))
    ]


def _idle_groups(timeline: Timeline) -> Iterator[tuple[Lane, Group]]:
    bars: dict[tuple[int, str], list[tuple[Any, ...]]] = defaultdict(list)
    for idle in timeline.analysis.idle:
        sides = _rounded(idle.intervals)
        bars[idle.device, idle.cause] += ((*x, 0, (), None) for x in zip(*sides, strict=True))
    for (device, cause), found in bars.items():
        legend = cause.replace("_", " ")
        words = {"what": f"idle: {legend}", "legend": legend, "family": "Idle"}
        group = words | {"colour": CAUSE_COLOURS[cause], "inset": False, "bars": sorted(found)}
        yield lanes.on_device(timeline, device, "idle"), group


def _laid_out(groups: dict[Lane, list[Group]]) -> dict[str, Any]:
    """Stacks the lanes, and gives the panel's `height`, `lanes` and `groups`."""
    stacked: list[dict[str, Any]] = []
    placed: list[Group] = []
    top, section = 0, ""

    def add_lane(name: str, rows: int) -> None:
        nonlocal top
        height = min(max(_LANE_PIXELS, _ROW_PIXELS * rows), _MOST_LANE_PIXELS)
        stacked.append({"name": name, "top": top, "height": height, "rows": rows})
        top += height + _GAP_PIXELS

    for lane in sorted(groups):
        if lane.section != section:
            add_lane(section := lane.section, rows=0)
        placed += (group | {"lane": len(stacked)} for group in groups[lane])
        add_lane(lane.name, 1 + max(bar[2] for group in groups[lane] for bar in group["bars"]))
    return {"height": top, "lanes": stacked, "groups": placed}
