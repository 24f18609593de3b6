"""Shapes a timeline's samples and utilisations into the line plots under its bars."""

from collections import defaultdict
from typing import Any

import numpy as np

from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.labels import LINE_COLOURS, STYLES, device_colour, device_name

Line = dict[str, Any]
"""A line has a `legend`, a `colour`, and all its `points`. The page thins them for what is in view.

A point is `(time, value)`, and its value lasts until the next. A line that `is_on_off` jumps
between 0 and 100, and is drawn as its mean where that happens too often to see.
"""

Points = list[tuple[float, float]]

_ON_OFF_METRICS = ("held", "busy")
_HOST_METRICS = ("cpu", "host_bytes")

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
    """Returns each plot's lines by its title. A metric with no samples has no line.

    With several devices, each metric has a plot of its own, and a colour stands for a device.
    """
    series = {key: points for key, points in sorted(_series(timeline, end).items()) if points}
    has_several_devices = any(device for _, device in series)
    plots: dict[str, list[Line]] = defaultdict(list)
    for title, lines in _PLOTS.items():
        for (label, (metric, scale)), colour in zip(lines.items(), LINE_COLOURS, strict=False):
            for device in (device for name, device in series if name == metric):
                line = _line(metric, series[metric, device], scale)
                if has_several_devices and metric != "queue":
                    own_title = title.replace(",", f" ({label}),") if len(lines) > 1 else title
                    plots[own_title].append(line | _device_look(timeline, metric, device))
                else:
                    plots[title].append(line | {"legend": label, "colour": colour})
    return dict(_in_fitting_unit(*plot) for plot in plots.items())


def _series(timeline: Timeline, end: float) -> dict[tuple[str, int], Points]:
    """Collects the times and values to plot for each metric and device."""
    analysis = timeline.analysis
    series: dict[tuple[str, int], Points] = defaultdict(list)
    for sample in sorted(timeline.samples, key=lambda sample: sample.time):
        series[sample.metric, sample.device].append((sample.time, sample.value))
    for (metric, _), points in series.items():
        if metric == "reserved_bytes":  # It is sampled once, and lasts for the run.
            points.append((end, points[-1][1]))
    series["queue", 0] = list(zip(*analysis.depth("queue"), strict=True))
    for device in analysis.devices if analysis.span else ():
        series["held", device] = _on_off(analysis.of("window", device=device), analysis.extents)
        if analysis.busy is not None:
            series["busy", device] = _on_off(analysis.of("kernel", device=device), analysis.extents)
    return series


def _on_off(intervals: Intervals, extents: Intervals) -> Points:
    """A line over the run's span, which is 1 inside the intervals and 0 outside them."""
    union, first, last = intervals.merged(), extents.starts[0], extents.ends[-1]
    times = np.unique(np.concatenate([[first, last], union.starts, union.ends]))
    return list(zip(times.tolist(), union.count_at(times).tolist(), strict=True))


def _line(metric: str, points: Points, scale: float) -> Line:
    times, values = np.array(points, np.float64).T
    scaled = zip(times.round(7).tolist(), (scale * values).round(9).tolist(), strict=True)
    return {"points": list(scaled), "is_on_off": metric in _ON_OFF_METRICS}


def _device_look(timeline: Timeline, metric: str, device: int) -> Line:
    if metric in _HOST_METRICS and not timeline.workers:
        return {"legend": "host", "colour": STYLES["other"][1]}
    return {"legend": device_name(timeline, device), "colour": device_colour(device)}


def _in_fitting_unit(title: str, lines: list[Line]) -> tuple[str, list[Line]]:
    if not title.endswith("GiB") or any(y >= 0.5 for line in lines for _, y in line["points"]):
        return title, lines
    in_mib = [line | {"points": [(x, 1024 * y) for x, y in line["points"]]} for line in lines]
    return title.replace("GiB", "MiB"), in_mib
