"""Shapes a timeline into a panel: the plain data that the live plots and the still picture draw."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cuzk_nb.timeline.analysis import CAUSES
from cuzk_nb.timeline.spans import WORK, Kind, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.trace import lanes
from cuzk_nb.views.counters import counters
from cuzk_nb.views.labels import IDLE_STYLES, STAGES, STYLES, on_worker

Panel = dict[str, Any]
"""A panel has `title`, `start`, `end`, `lanes`, `groups`, `jobs` and `counters`.

A group holds the bars that share a lane and a look.
"""

_MOST_SYNTHESIS_LANES = 8

_DEVICE_LANES: dict[Kind, str] = {
    "host": "host stages",
    "hold": "locks",
    "copy": "copies",
    "kernel": "kernels",
}

Place = tuple[tuple[int, ...], str]
"""A lane's rank from the top, and its name."""


def panel(timeline: Timeline, label: str = "", *, by_stage: bool | None = None) -> Panel:
    """Shapes a timeline. `by_stage` gives each stage a lane, as is the default for one proof."""
    if by_stage is None:
        by_stage = not timeline.estimated and len(timeline.analysis.rows("window")) == 1
    grouped: dict[tuple[Place, Kind, str], list[Span]] = defaultdict(list)
    for place, span in _by_stage(timeline) if by_stage else _by_role(timeline):
        grouped[place, span.kind, span.name].append(span)
    jobs: dict[str, int] = {"": 0}
    groups = [
        (place, _group(kind, _meaning(kind, name), [s[2:4] for s in spans]) | _facts(spans, jobs))
        for (place, kind, name), spans in grouped.items()
    ]
    for idle in [] if by_stage else timeline.analysis.idle:
        place = (1, idle.device, 2, 0), _on(timeline, idle.device, "idle, by cause")
        times = np.stack([idle.intervals.starts, idle.intervals.ends], axis=1)
        what = f"idle: {idle.cause.replace('_', ' ')}"
        groups.append((place, _group(IDLE_STYLES[CAUSES[idle.cause]], what, times)))
    groups.sort(key=lambda item: (item[0], -item[1]["height"]))
    ends = [max(group["end"]) for _, group in groups] + [s.time for s in timeline.samples[-1:]]
    end = max(ends, default=0)
    title = timeline.title
    if label and not timeline.origin:
        title = f"{label}: {title}"
    return {
        "title": title,
        "start": 0 if groups or not timeline.samples else timeline.samples[0].time,
        "end": end,
        "lanes": list(dict.fromkeys(lane for (_, lane), _ in groups)),
        "groups": [group | {"lane": lane} for (_, lane), group in groups],
        "jobs": list(jobs),
        "counters": {} if by_stage else counters(timeline, end),
    }


def _by_stage(timeline: Timeline) -> Iterator[tuple[Place, Span]]:
    """Places each span of work in a lane named after its stage."""
    ranks: dict[str, int] = {}
    for span in timeline.spans:
        if span.kind in WORK:
            yield ((ranks.setdefault(span.name, len(ranks)),), span.name), span


def _by_role(timeline: Timeline) -> Iterator[tuple[Place, Span]]:
    """Places each span in the lane of what ran it: a synthesis, a worker or the device."""
    hosts: dict[int, list[Span]] = defaultdict(list)
    for span in timeline.spans:
        if span.kind == "synthesis" or span.name == "pin":
            hosts[span.device if timeline.workers else 0].append(span)
    for device, synthesis in hosts.items():
        for span, lane in zip(synthesis, lanes(synthesis), strict=True):
            lane %= _MOST_SYNTHESIS_LANES
            yield _on_host(timeline, device, (0, lane), f"synthesis {lane}"), span
    place = functools.cache(functools.partial(_place, timeline))
    for span in timeline.spans:
        if found := place(span.kind, span.name, span.device, span.worker):
            yield found, span


def _place(
    timeline: Timeline, kind: Kind, name: str, device: int, worker: int | None
) -> Place | None:
    if kind in _DEVICE_LANES:
        rank = (1, device, 1, list(_DEVICE_LANES).index(kind))
        return rank, _on(timeline, device, _DEVICE_LANES[kind])
    if kind == "finalize":
        return _on_host(timeline, device, (3,), "finalizing")
    if worker is not None:
        lane = f"worker {worker}"
        return (1, device, 0, worker), _on(timeline, device, lane) if timeline.workers else lane
    return _on_host(timeline, device, (-1,), "loading") if name == "load" else None


def _on(timeline: Timeline, device: int, lane: str) -> str:
    """Adds the device or the Dask worker to a lane's name, if there are several."""
    if timeline.workers:
        return on_worker(timeline.workers[device], lane)
    return f"{lane} {device}" if len(timeline.devices) > 1 else lane


def _on_host(timeline: Timeline, device: int, rank: tuple[int, ...], lane: str) -> Place:
    """Places a lane of the host's work. A host's devices share it, but Dask workers do not."""
    if not timeline.workers:
        return rank, lane
    order = rank[0]
    if order <= 0:  # The lane goes above those of the GPU workers, which have the order 0.
        order -= 1
    return (1, device, order, *rank[1:]), _on(timeline, device, lane)


def _meaning(kind: Kind, name: str) -> str:
    what = {"wait": f"waiting: {name}", "hold": f"holding the {name}"}.get(kind, name)
    return f"{what}: {STAGES[name]}" if name in STAGES else what


def _group(style: str, what: str, times: Any) -> dict[str, Any]:
    starts, ends = np.array(times, np.float64).round(7).T.tolist()
    legend, colour = STYLES[style]
    height = {"window": 0.8, "wait": 0.35}.get(style, 0.7)
    look = {"legend": legend, "colour": colour, "height": height}
    return look | {"what": what, "start": starts, "end": ends}


def _facts(spans: list[Span], jobs: dict[str, int]) -> dict[str, Any]:
    return {
        "job": [jobs.setdefault(span.job, len(jobs)) for span in spans],
        "partition": [span.partition for span in spans],
        "bytes": [span.nbytes for span in spans] if spans[0].nbytes is not None else None,
    }
