"""A timeline as text: our own trace format, Chrome's, and cuzk's `TIMELINE` lines."""

import json
import math
import re
from collections import defaultdict
from typing import Any

from cuzk_nb.errors import InputError
from cuzk_nb.timeline.spans import KINDS, Sample, Span
from cuzk_nb.timeline.timeline import Timeline

FORMAT, VERSION = "cuzk-nb trace", 1

MAX_DEVICES = 1024

# The first of a field's types is the one that text is converted to.
_NUMBER, _NOTHING = (float, int), type(None)
_TEXT, _COUNT, _COUNT_IF_ANY = (str,), (int,), (int, _NOTHING)
_SPAN_TYPES = (
    *(_TEXT, _TEXT, _NUMBER, _NUMBER, _TEXT),
    *(_COUNT_IF_ANY, _COUNT, _COUNT_IF_ANY, _COUNT_IF_ANY, (bool, _NOTHING)),
)
_SAMPLE_TYPES = (_TEXT, _NUMBER, _NUMBER, _COUNT)


def trace_text(timeline: Timeline) -> str:
    def rounded(row: tuple[Any, ...]) -> list[Any]:
        return [round(x, 7) if isinstance(x, float) else x for x in row[:10]]

    document = {
        "format": FORMAT,
        "version": VERSION,
        "devices": timeline.devices,
        "clock": timeline.clock,
        "estimated": timeline.estimated,
        "restarts": timeline.restarts,
        "timings": timeline.timings,
        "counts": timeline.counts,
        "workers": timeline.workers,
        "spans": list(map(rounded, timeline.spans)),
        "samples": list(map(rounded, timeline.samples)),
    }
    return json.dumps(document, separators=(",", ":")) + "\n"


def read_trace(document: Any, name: str) -> Timeline:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("expected a trace from cuzk-nb or a cuzk log, but this is other JSON")
    if document.get("version") not in (VERSION, str(VERSION)):
        raise InputError(
            f"expected trace version {VERSION}, got {document.get('version')!r:.20}: "
            "it may need a newer cuzk-nb"
        )
    try:
        spans = [Span(*_checked(row, _SPAN_TYPES)) for row in document["spans"]]
        workers = _all(document.get("workers", []), _TEXT)
        if workers and len(workers) != len(document["devices"]):
            raise ValueError
        if not all(_is_possible(span, len(workers) or MAX_DEVICES) for span in spans):
            raise ValueError
        return Timeline(
            spans,
            [Sample(*_checked(row, _SAMPLE_TYPES)) for row in document["samples"]],
            _all(document["devices"], _TEXT),
            _value(document["clock"], _TEXT),
            bool(document["estimated"]),
            sorted(_all(document["restarts"], _NUMBER)),
            {_value(k, _TEXT): _all(v, _NUMBER) for k, v in document["timings"].items()},
            {_value(k, _TEXT): _value(v, _COUNT) for k, v in document["counts"].items()},
            name,
            workers,
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError("the trace is damaged: a part is missing or of the wrong kind") from None


def _is_possible(span: Span, devices: int) -> bool:
    in_place = 0 <= span.device < devices and (span.kind != "queue" or span.worker is None)
    return span.kind in KINDS and span.start <= span.end and in_place


def _value(value: Any, types: Any) -> Any:
    if isinstance(value, str):
        if types[0] is str:  # A file's name can bring lone surrogates, which do not print.
            return value if value.isascii() else value.encode(errors="replace").decode()
        value = types[0](value) if types[0] is not bool else value
    if not isinstance(value, types) or (isinstance(value, _NUMBER) and not abs(value) < 1e18):
        raise ValueError
    if types is _NUMBER:  # A share of a far shorter time would overflow.
        return float(value) if abs(value) > 1e-12 else 0.0
    return value


def _checked(row: list[Any], types: tuple[tuple[type, ...], ...]) -> list[Any]:
    if not isinstance(row, list):
        raise TypeError
    return [_value(*field) for field in zip(row, types, strict=True)]


def _all(values: list[Any], types: tuple[type, ...]) -> list[Any]:
    return _checked(values, (types,) * len(values))


def lanes(spans: list[Span]) -> list[int]:
    """For spans in order of their starts, the lowest lane in which each overlaps no other."""
    free_at: list[float] = []
    chosen = []
    for span in spans:
        lane = next((i for i, end in enumerate(free_at) if end <= span.start), len(free_at))
        free_at[lane : lane + 1] = [span.end]
        chosen.append(lane)
    return chosen


def chrome_text(timeline: Timeline) -> str:
    """For Perfetto and chrome://tracing. Spans that overlap get tracks of their own."""
    if not timeline.spans and not timeline.samples:
        raise _cannot_hold("chrome", "spans and samples")
    tracks: dict[tuple[int, str], list[Span]] = defaultdict(list)
    for span in timeline.spans:
        tracks[0 if span.worker is None else span.device + 1, span.kind].append(span)
    for idle in timeline.analysis.idle:
        for start, end in zip(
            idle.intervals.starts.tolist(), idle.intervals.ends.tolist(), strict=True
        ):
            tracks[idle.device + 1, "idle"].append(Span(idle.cause, "wait", start, end))

    def named(what: str, name: str, **ids: int) -> dict[str, Any]:
        return {"ph": "M", "name": f"{what}_name", **ids, "args": {"name": name}}

    events = [named("process", name, pid=i) for i, name in enumerate(["host", *timeline.devices])]
    threads: dict[tuple[int, str, int], int] = {}
    for (pid, track), spans in tracks.items():
        spans.sort(key=lambda span: span.start)
        for span, lane in zip(spans, lanes(spans), strict=True):
            if (pid, track, lane) not in threads:
                threads[pid, track, lane] = len(threads) + 1
                events.append(named("thread", f"{track} {lane}", pid=pid, tid=len(threads)))
            facts = {k: v for k, v in list(span._asdict().items())[4:] if v not in (None, "")}
            times = {"ts": 1e6 * span.start, "dur": 1e6 * span.seconds}
            ids = {"pid": pid, "tid": threads[pid, track, lane]}
            events.append(
                {"ph": "X", "name": span.name, "cat": track, **times, **ids, "args": facts}
            )
    for metric, time, value, device in timeline.samples:
        counter = {"ph": "C", "name": metric, "ts": 1e6 * time, "pid": device + 1}
        events.append(counter | {"args": {"value": value}})
    return json.dumps({"traceEvents": events, "otherData": {"source": timeline.title}}) + "\n"


def log_text(timeline: Timeline) -> str:
    """cuzk's lines, to the millisecond. A window's kernels become one `gpu_total_ms`.

    `file_kinds.py` tells these lines from a daemon's own by their exact form.
    """
    kernels: dict[object, list[Span]] = defaultdict(list)
    for span in timeline.spans:
        if span.kind == "kernel":
            kernels[span.job, span.partition].append(span)
    logged = [s for s in timeline.spans if s.name == "synthesize" or s.kind in ("queue", "window")]
    if not logged:
        raise _cannot_hold("log", "the times of syntheses, queues and windows")
    # Without a line for kernels, only a clock that starts at 0 shows that no daemon wrote this.
    origin = 0.0 if kernels else min(span.start for span in logged)
    lines: list[tuple[float, str]] = []

    def event(time: float, name: str, span: Span, *details: str) -> None:
        job = re.sub(r"[,\s]", " ", span.job)
        job = re.sub("TIMELINE|CUZK_", lambda marker: marker[0].lower(), job)
        partition = [f"partition={span.partition}"] * (span.partition is not None)
        worker = [f"worker={span.worker or 0}"] * (span.kind == "window")
        detail = ",".join([*worker, *partition, *details])
        clock_ms = max(0, round(1e3 * (time - origin)))
        lines.append((time, f"TIMELINE,{clock_ms},{name},{job},{detail}"))

    for span in logged:
        ms = round(1e3 * span.seconds)
        if span.name == "synthesize":
            event(span.start, "SYNTH_START", span)
            event(span.end, "SYNTH_END", span, f"synth_ms={ms}")
        elif span.kind == "queue":
            event(span.start, "GPU_QUEUE", span)
        elif span.kind == "window":
            event(span.start, "GPU_PICKUP", span)
            event(span.start, "GPU_START", span)
            own = [
                k for k in kernels[span.job, span.partition] if span.start <= k.start <= span.end
            ]
            if own:
                total = round(1e3 * math.fsum(k.seconds for k in own))
                text = f"CUZK_TIMING: gpu_tid=0 gpu_total_ms={total}"
                lines.append((min(own[-1].end, span.end), text))
            event(span.end, "GPU_END", span, f"gpu_ms={ms}")
    return "".join(f"{text}\n" for _, text in sorted(lines, key=lambda line: line[0]))


def _cannot_hold(format: str, what_it_holds: str) -> InputError:
    return InputError(
        f"the {format} format holds only {what_it_holds}, and this timeline has none; "
        "save it as a trace or as html"
    )
