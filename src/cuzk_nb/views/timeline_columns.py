"""Shapes a timeline into the columns that the plots draw."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cuzk_nb.timeline.analysis import CAUSES, Intervals
from cuzk_nb.timeline.spans import WORK, Kind, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.trace import lanes
from cuzk_nb.timeline.words import duration, size_text
from cuzk_nb.views.labels import COLOURS, KIND_BEHIND, KINDS, STAGES

MOST_BARS = 6000
MOST_POINTS = 2000
_MOST_SYNTHESIS_LANES = 8

_DEVICE_LANES: dict[Kind, str] = {
    "host": "host stages",
    "hold": "locks",
    "copy": "copies",
    "kernel": "kernels",
}

_COUNTERS: dict[str, dict[str, tuple[str, float]]] = {
    "queue depth": {"queued": ("", 1.0)},
    "utilisation, %": {"NVML": ("nvml", 100), "CPU": ("cpu", 100)},
    "power, W": {"GPU": ("power_w", 1)},
    "memory, GiB": {"GPU": ("device_bytes", 2**-30), "witnesses": ("host_bytes", 2**-30)},
    "PCIe, GB/s": {"in": ("pcie_in_bytes_per_s", 1e-9), "out": ("pcie_out_bytes_per_s", 1e-9)},
}


class Bar(NamedTuple):
    lane: str
    start: float
    end: float
    kind: Kind
    what: str
    whose: str = ""


def is_single(timeline: Timeline) -> bool:
    """One measured proof reads best with a lane for each stage."""
    return not timeline.estimated and len(timeline.analysis.rows("window")) <= 1


def bars(timeline: Timeline) -> list[Bar]:
    """Lane by lane, from the top."""
    if is_single(timeline):
        return [_bar(span.name, span) for span in timeline.spans if span.kind in WORK]
    by_lane: dict[tuple[Any, ...], list[Bar]] = defaultdict(list)
    for rank, bar in _pipeline_bars(timeline):
        by_lane[*rank, bar.lane].append(bar)
    return _thinned([bar for _, lane in sorted(by_lane.items()) for bar in lane])


def _pipeline_bars(timeline: Timeline) -> Iterator[tuple[tuple[int, ...], Bar]]:
    def on(device: int, lane: str) -> str:
        return f"GPU {device} {lane}" if len(timeline.devices) > 1 else lane

    synthesis = [s for s in timeline.spans if s.kind == "synthesis" or s.name == "pin"]
    for span, lane in zip(synthesis, lanes(synthesis), strict=True):
        yield (
            (0, lane % _MOST_SYNTHESIS_LANES),
            _bar(f"synthesis {lane % _MOST_SYNTHESIS_LANES}", span),
        )
    order = list(_DEVICE_LANES)
    for span in timeline.spans:
        if span.kind in _DEVICE_LANES:
            lane_name = on(span.device, _DEVICE_LANES[span.kind])
            yield (1, span.device, 1, order.index(span.kind)), _bar(lane_name, span)
        elif span.kind == "finalize":
            yield (2,), _bar("finalizing", span)
        elif span.worker is not None:
            yield (1, span.device, 0, span.worker), _bar(f"worker {span.worker}", span)
    for idle in timeline.analysis.idle:
        kind, what = KIND_BEHIND[CAUSES[idle.cause]], f"idle: {idle.cause.replace('_', ' ')}"
        for start, end in zip(idle.intervals.starts, idle.intervals.ends, strict=True):
            yield (
                (1, idle.device, 2, 0),
                Bar(on(idle.device, "idle, by cause"), start, end, kind, what),
            )


def _bar(lane: str, span: Span) -> Bar:
    what = f"waiting: {span.name}" if span.kind == "wait" else span.name
    what += f": {STAGES[span.name]}" if span.name in STAGES else ""
    if span.nbytes and span.seconds > 0:
        what += f" ({size_text(span.nbytes)} at {span.nbytes / span.seconds / 1e9:.1f} GB/s)"
    whose = span.job + f", partition {span.partition}" * (span.partition is not None)
    return Bar(lane, span.start, span.end, span.kind, what, whose)


def _thinned(shown: list[Bar]) -> list[Bar]:
    """Too many to draw become, for each lane, kind and step of time, one bar as long as they."""
    if len(shown) <= MOST_BARS:
        return shown
    groups: dict[tuple[str, Kind], list[Bar]] = defaultdict(list)
    for bar in shown:
        groups[bar.lane, bar.kind].append(bar)
    first, last = min(bar.start for bar in shown), max(bar.end for bar in shown)
    edges = np.linspace(first, last, 1 + max(1, MOST_BARS // len(groups)))
    joined = []
    for (lane, kind), group in groups.items():
        union = Intervals(*np.array([(bar.start, bar.end) for bar in group]).T).merged()
        times = np.stack([union.starts, union.ends], axis=1).reshape(-1)
        so_far = np.repeat(np.cumsum([0, *union.lengths]), 2)[1:-1]
        for start, covered in zip(edges, np.diff(np.interp(edges, times, so_far)), strict=False):
            if covered > 0:
                joined.append(Bar(lane, start, start + covered, kind, f"{KINDS[kind]}, joined"))
    return joined


def bar_columns(shown: list[Bar], scale: float) -> dict[str, list[Any]]:
    return {
        "lane": [bar.lane for bar in shown],
        "start": [float(scale * bar.start) for bar in shown],
        "end": [float(scale * bar.end) for bar in shown],
        "height": [0.4 if bar.kind == "wait" else 0.8 for bar in shown],
        "duration": [duration(bar.end - bar.start) for bar in shown],
        "kind": [KINDS[bar.kind] for bar in shown],
        "colour": [COLOURS[bar.kind] for bar in shown],
        "what": [bar.what for bar in shown],
        "whose": [bar.whose for bar in shown],
    }


def counters(timeline: Timeline) -> dict[str, dict[str, tuple[Any, Any]]]:
    """For each plot, its lines' times and values. A metric with no samples has no line."""
    series: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    for sample in timeline.samples:
        series[sample.metric, sample.device].append((sample.time, sample.value))
    if len((depth := timeline.analysis.depth("queue"))[0]):
        series["", 0] = list(zip(*depth, strict=True))
    plots: dict[str, dict[str, tuple[Any, Any]]] = defaultdict(dict)
    for title, lines in _COUNTERS.items():
        for label, (metric, scale) in lines.items():
            for (name, device), points in series.items():
                if name == metric:
                    times, values = np.array(sorted(points)[:: 1 + len(points) // MOST_POINTS]).T
                    plots[title][label + f" {device}" * bool(device)] = times, scale * values
    return plots
