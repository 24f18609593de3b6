"""Decides in which lane of the plot each span is drawn, and in which row of that lane."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuzk_nb.timeline.intervals import lowest_free_rows
from cuzk_nb.timeline.spans import CANCELLED, WORK, Kind, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.labels import device_name

_ORDER = (
    "loading",
    "held back",
    "synthesis",
    "queue",
    "worker",
    "host stages",
    "locks",
    "copies",
    "kernels",
    "idle",
    "finalizing",
    CANCELLED,
)

_DEVICE_LANES: dict[Kind, str] = {
    "host": "host stages",
    "hold": "locks",
    "copy": "copies",
    "kernel": "kernels",
}

_CLOCK_ERROR = 2e-6
"""Spans that overlap by fewer seconds than this are taken to follow each other."""


class Lane(NamedTuple):
    rank: tuple[int, ...]
    """The lanes are drawn from the top in this order."""
    section: str
    """The heading above it, where there are several devices."""
    name: str


CHANGES = Lane((-1,), "", "knobs")
"""The lane that marks when a daemon's knobs were changed."""


def by_stage(timeline: Timeline) -> Iterator[tuple[Lane, Span]]:
    """Places each span of work, and the wait in the queue, in a lane named after its stage."""
    ranks: dict[str, int] = {}
    for span in timeline.spans:
        if span.kind in (*WORK, "queue") or span.name == CANCELLED:
            yield Lane((ranks.setdefault(span.name, len(ranks)),), "", span.name), span


def by_role(timeline: Timeline) -> Iterator[tuple[Lane, Span]]:
    """Places each span in the lane of what had the partition: the host, a worker or the device."""
    lane_of = functools.cache(functools.partial(_lane_of, timeline))
    for span in timeline.spans:
        if lane := lane_of(span.kind, span.name, span.device, span.worker):
            yield lane, span


def _lane_of(
    timeline: Timeline, kind: Kind, name: str, device: int, worker: int | None
) -> Lane | None:
    if kind in _DEVICE_LANES:
        return on_device(timeline, device, _DEVICE_LANES[kind])
    if name == CANCELLED:
        return _on_host(timeline, device, CANCELLED)
    if kind == "finalize":
        return _on_host(timeline, device, "finalizing")
    if kind == "synthesis" or name == "pin":
        return _on_host(timeline, device, "synthesis")
    if kind == "queue" or name == "full queue":
        return _on_host(timeline, device, "queue")
    if worker is not None or kind == "window":
        lane = on_device(timeline, device, "worker")
        return Lane((*lane.rank, worker or 0), lane.section, f"worker {worker or 0}")
    if kind == "load":
        return _on_host(timeline, device, "loading")
    # Other work on the device is no wait of a partition. It shows as a cause of idle time.
    return None if name == "other work" else _on_host(timeline, device, "held back")


def on_device(timeline: Timeline, device: int, name: str) -> Lane:
    has_sections = timeline.workers or len(timeline.devices) > 1
    section = device_name(timeline, device) if has_sections else ""
    return Lane((1, device, _ORDER.index(name)), section, name)


def _on_host(timeline: Timeline, device: int, name: str) -> Lane:
    """A lane of the host's work. A host's devices share it, but Dask workers do not."""
    if timeline.workers:
        return on_device(timeline, device, name)
    order = _ORDER.index(name)
    side = 0 if order < _ORDER.index("worker") else 2
    return Lane((side, order), "host" if len(timeline.devices) > 1 else "", name)


def is_inset(span: Span) -> bool:
    """Whether a span is drawn as a thin bar inside its partition's window."""
    is_in_window = span.worker is not None and span.kind in ("wait", "load")
    return is_in_window and span.name not in ("pin", CANCELLED)


def rows(spans: Sequence[Span]) -> list[int]:
    """Gives a lane's spans, which are in order of their starts, rows in which none hides another.

    An inset span gets the row of its partition's window.
    """
    solid = [span for span in spans if not is_inset(span)]
    solid_rows = lowest_free_rows(solid, _CLOCK_ERROR)
    if len(solid) == len(spans):
        return solid_rows
    free_rows = iter(solid_rows)
    latest: dict[tuple[str, int | None], int] = {}
    chosen = []
    for span in spans:
        if not is_inset(span):
            latest[span.job, span.partition] = next(free_rows)
        chosen.append(latest.get((span.job, span.partition), 0))
    return chosen
