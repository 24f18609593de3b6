"""Shapes a timeline's samples and utilisations into the line plots under its bars."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from cuzk_nb.timeline.intervals import Floats
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.labels import LINE_COLOURS, on_worker

Line = dict[str, Any]
"""A line has `legend`, `colour`, and lists `time` and `value`. A value lasts until the next."""

Points = list[tuple[float, float]]

_MOST_POINTS = 1000
_UTILISATION_STEPS = 60

_PLOTS: dict[str, dict[str, tuple[str, float]]] = {
    "Utilisation, %": {
        "held": ("held", 100),
        "busy": ("busy", 100),
        "NVML": ("nvml", 100),
        "CPU": ("cpu", 100),
    },
    "Queue depth": {"partitions": ("queue", 1)},
    "Power, W": {"GPU": ("power_w", 1)},
    "Memory, GiB": {
        "GPU": ("device_bytes", 2**-30),
        "witnesses": ("host_bytes", 2**-30),
        "reserved for proving": ("reserved_bytes", 2**-30),
    },
    "PCIe, GB/s": {
        "to GPU": ("pcie_in_bytes_per_s", 1e-9),
        "from GPU": ("pcie_out_bytes_per_s", 1e-9),
    },
}
"""For each plot's title and each line's label: the metric, and its scale."""


def counters(timeline: Timeline, end: float) -> dict[str, list[Line]]:
    """Returns each plot's lines by its title. A metric with no samples has no line."""
    series = _series(timeline, end)
    plots: dict[str, list[Line]] = defaultdict(list)
    for title, lines in _PLOTS.items():
        for (label, (metric, scale)), colour in zip(lines.items(), LINE_COLOURS, strict=False):
            for (name, device), points in series.items():
                if name == metric and points:
                    look = {"legend": _legend(timeline, label, metric, device), "colour": colour}
                    plots[title].append(look | _thinned(points, scale))
    return dict(_in_fitting_unit(*plot) for plot in plots.items())


def _series(timeline: Timeline, end: float) -> dict[tuple[str, int], Points]:
    """Collects the times and values to plot for each metric and device."""
    analysis = timeline.analysis
    series: dict[tuple[str, int], Points] = defaultdict(list)
    for sample in timeline.samples:
        series[sample.metric, sample.device].append((sample.time, sample.value))
    for (metric, _), points in series.items():
        if metric == "reserved_bytes":  # It is sampled once, and lasts for the run.
            points.append((end, points[-1][1]))
    series["queue", 0] = list(zip(*analysis.depth("queue"), strict=True))
    for device in analysis.devices if analysis.span else ():
        extents = analysis.extents
        edges = np.linspace(extents.starts[0], extents.ends[-1], _UTILISATION_STEPS)
        shown = {"held": analysis.of("window", device=device)}
        if analysis.busy is not None:
            shown["busy"] = analysis.of("kernel", device=device)
        for name, intervals in shown.items():
            shares = intervals.shares_between(edges)
            series[name, device] = list(zip(edges, [*shares, shares[-1]], strict=True))
    return series


def _legend(timeline: Timeline, label: str, metric: str, device: int) -> str:
    if timeline.workers and metric != "queue":
        return on_worker(timeline.workers[device], label)
    return f"{label} {device}" if device else label


def _thinned(points: Points, scale: float) -> Line:
    times, values = np.array(sorted(points)).T
    if len(times) > _MOST_POINTS:
        times, values = np.array(list(_in_three_levels(times, values))).T
    return {"time": times.round(7).tolist(), "value": (scale * values).round(9).tolist()}


def _in_three_levels(times: Floats, values: Floats) -> Iterator[tuple[float, float]]:
    """Cuts the time into equal parts, and draws each with at most three steps.

    The steps are the part's highest value, the mean of those between, and its lowest, each for as
    long as it really lasted. So the line keeps its peaks, its mean, and its time at zero.
    """
    edges = np.linspace(times[0], times[-1], _MOST_POINTS // 3)
    cuts = np.union1d(times, edges)
    levels, lengths = values[np.searchsorted(times, cuts[:-1], "right") - 1], np.diff(cuts)
    for start, (first, end) in zip(edges, pairwise(np.searchsorted(cuts, edges)), strict=False):
        if first == end:
            continue
        level, length = levels[first:end], lengths[first:end]
        highest, lowest = level == level.max(), (level == level.min()) & (level != level.max())
        for chosen in (highest, ~highest & ~lowest, lowest):
            if chosen.any():
                yield start, float(np.average(level[chosen], weights=length[chosen]))
                start += length[chosen].sum()
    yield times[-1], values[-1]


def _in_fitting_unit(title: str, lines: list[Line]) -> tuple[str, list[Line]]:
    if not title.endswith("GiB") or max(max(line["value"]) for line in lines) >= 0.5:
        return title, lines
    in_mib = [line | {"value": [1024 * x for x in line["value"]]} for line in lines]
    return title.replace("GiB", "MiB"), in_mib
