"""Shapes a timeline into a panel: the plain data that the live plots and the still picture draw."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from cuzk_nb.timeline.analysis import CAUSES, Intervals
from cuzk_nb.timeline.spans import WORK, Kind, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.trace import lanes
from cuzk_nb.views.labels import IDLE_STYLES, LINE_COLOURS, STAGES, STYLES

Panel = dict[str, Any]
"""`title`, `end`, `lanes`, `groups` of bars that share a lane and a look, `jobs` and `counters`."""

_MOST_POINTS = 1000
_MOST_SYNTHESIS_LANES = 8
_UTILISATION_STEPS = 60

_DEVICE_LANES: dict[Kind, str] = {
    "host": "host stages",
    "hold": "locks",
    "copy": "copies",
    "kernel": "kernels",
}

_COUNTERS: dict[str, dict[str, tuple[str, float]]] = {
    "Utilisation, %": {
        "held": ("held", 100),
        "busy": ("busy", 100),
        "NVML": ("nvml", 100),
        "CPU": ("cpu", 100),
    },
    "Queue depth": {"partitions": ("queue", 1)},
    "Power, W": {"GPU": ("power_w", 1)},
    "Memory, GiB": {"GPU": ("device_bytes", 2**-30), "witnesses": ("host_bytes", 2**-30)},
    "PCIe, GB/s": {
        "to GPU": ("pcie_in_bytes_per_s", 1e-9),
        "from GPU": ("pcie_out_bytes_per_s", 1e-9),
    },
}

Place = tuple[tuple[int, ...], str]
"""A lane's rank from the top, and its name."""


def panel(timeline: Timeline, label: str = "", *, by_stage: bool | None = None) -> Panel:
    """`by_stage` gives each stage a lane, which by default is done for a single proof."""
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
    return {
        "title": f"{label}: " * (label != "" and not timeline.origin) + timeline.title,
        "start": 0 if groups or not timeline.samples else timeline.samples[0].time,
        "end": max(ends, default=0),
        "lanes": list(dict.fromkeys(lane for (_, lane), _ in groups)),
        "groups": [group | {"lane": lane} for (_, lane), group in groups],
        "jobs": list(jobs),
        "counters": {} if by_stage else _counters(timeline),
    }


def _by_stage(timeline: Timeline) -> Iterator[tuple[Place, Span]]:
    ranks: dict[str, int] = {}
    for span in timeline.spans:
        if span.kind in WORK:
            yield ((ranks.setdefault(span.name, len(ranks)),), span.name), span


def _by_role(timeline: Timeline) -> Iterator[tuple[Place, Span]]:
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
    if timeline.workers:
        return f"[{timeline.workers[device]}] {lane}"
    return f"{lane} {device}" if len(timeline.devices) > 1 else lane


def _on_host(timeline: Timeline, device: int, rank: tuple[int, ...], lane: str) -> Place:
    """One host serves all of its devices, but each worker of a cluster has its own such lanes."""
    if not timeline.workers:
        return rank, lane
    is_above = rank[0] <= 0
    return (1, device, rank[0] - is_above, *rank[1:]), _on(timeline, device, lane)


def _meaning(kind: Kind, name: str) -> str:
    what = {"wait": f"waiting: {name}", "hold": f"holding the {name}"}.get(kind, name)
    return f"{what}: {STAGES[name]}" if name in STAGES else what


def _group(style: str, what: str, times: Any) -> dict[str, Any]:
    starts, ends = np.array(times, np.float64).round(7).T.tolist()
    legend, colour = STYLES[style]
    height = {"window": 0.8, "wait": 0.35}.get(style, 0.7)
    return {"legend": legend, "colour": colour, "height": height, "what": what} | {
        "start": starts,
        "end": ends,
    }


def _facts(spans: list[Span], jobs: dict[str, int]) -> dict[str, Any]:
    return {
        "job": [jobs.setdefault(span.job, len(jobs)) for span in spans],
        "partition": [span.partition for span in spans],
        "bytes": [span.nbytes for span in spans] if spans[0].nbytes is not None else None,
    }


def _counters(timeline: Timeline) -> dict[str, list[dict[str, Any]]]:
    """Lines that hold each value until the next. A metric with no samples has no line."""
    analysis = timeline.analysis
    series: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    for sample in timeline.samples:
        series[sample.metric, sample.device].append((sample.time, sample.value))
    series["queue", 0] = list(zip(*analysis.depth("queue"), strict=True))
    for device in analysis.devices:
        edges = np.linspace(
            analysis.extents.starts[0], analysis.extents.ends[-1], _UTILISATION_STEPS
        )
        shown: dict[str, Intervals] = {"held": analysis.of("window", device=device)}
        if analysis.busy is not None:
            shown["busy"] = analysis.of("kernel", device=device)
        for name, intervals in shown.items() if analysis.span else ():
            shares = intervals.shares_between(edges)
            series[name, device] = list(zip(edges, [*shares, shares[-1]], strict=True))

    plots: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for title, lines in _COUNTERS.items():
        for (label, (metric, scale)), colour in zip(lines.items(), LINE_COLOURS, strict=False):
            for (name, device), points in series.items():
                if name == metric and points:
                    kept = np.array(sorted(points[:: 1 + len(points) // _MOST_POINTS]))
                    times, values = kept.round(7).T
                    named = label + f" {device}" * bool(device)
                    if timeline.workers and metric != "queue":
                        named = _on(timeline, device, label)
                    line = {"time": times.tolist(), "value": (scale * values).round(9).tolist()}
                    plots[title].append({"legend": named, "colour": colour, **line})
    memory = plots.get("Memory, GiB", [])
    if memory and max(max(line["value"]) for line in memory) < 0.5:
        small = [line | {"value": [1024 * x for x in line["value"]]} for line in memory]
        return {t.replace("GiB", "MiB"): small if x is memory else x for t, x in plots.items()}
    return plots
