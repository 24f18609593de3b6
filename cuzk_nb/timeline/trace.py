"""A timeline as text: our own trace format, Chrome's, and cuzk's `TIMELINE` lines."""

import json
import re
from collections import defaultdict
from dataclasses import asdict
from typing import Any

from cuzk_nb.errors import InputError
from cuzk_nb.timeline.intervals import Intervals, lowest_free_rows
from cuzk_nb.timeline.prediction import Prediction
from cuzk_nb.timeline.spans import KINDS, Change, Sample, Span
from cuzk_nb.timeline.timeline import Timeline

FORMAT, VERSION = "cuzk-nb trace", 2

PREDICTED_VERSION = 3
"""Only a prediction has this version, so that no older reader can show one as a measurement."""

MAX_DEVICES = 1024

_CHROME_ARGS = [name for name in Span._fields if name not in ("name", "kind", "start", "end")]
"""The fields of a span for which Chrome's events have no place of their own."""


def trace_text(timeline: Timeline) -> str:
    """The timeline in the newest version of our own format. `trace_schema.py` describes it."""

    def rounded(row: tuple[Any, ...]) -> list[Any]:
        return [round(x, 7) if isinstance(x, float) else x for x in row]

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
        "tuning": dict(timeline.tuning),
        "priorities": {job: int(priority) for job, priority in timeline.priorities.items()},
        "arrivals": {job: round(time, 7) for job, time in timeline.arrivals.items()},
        "changes": list(map(rounded, timeline.changes)),
        "spans": list(map(rounded, timeline.spans)),
        "samples": list(map(rounded, timeline.samples)),
    }
    if timeline.prediction is not None:
        document |= {"version": PREDICTED_VERSION, "prediction": asdict(timeline.prediction)}
    return json.dumps(document, separators=(",", ":")) + "\n"


def read_trace(document: Any, name: str) -> Timeline:
    """The timeline in a trace of any version, given as parsed JSON. `name` becomes its origin."""
    from cuzk_nb.timeline import trace_schema  # Only reading a trace pays for importing msgspec.

    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("expected a trace from cuzk-nb or a cuzk log, but this is other JSON")
    schema = trace_schema.BY_VERSION.get(str(document.get("version")))
    if schema is None:
        raise InputError(
            f"expected trace version {' or '.join(trace_schema.BY_VERSION)}, "
            f"got {document.get('version')!r:.20}: it may need a newer cuzk-nb"
        )
    parts = trace_schema.validated(document, schema)
    spans = [Span(*row) for row in parts.pop("spans")]
    samples = [Sample(*row) for row in parts.pop("samples")]
    if "prediction" in parts:
        parts["prediction"] = Prediction(**parts["prediction"])
    parts["changes"] = sorted(Change(*row) for row in parts["changes"])
    restarts = sorted(parts.pop("restarts"))
    timeline = Timeline(spans, samples, restarts=restarts, origin=name, **parts)
    if timeline.workers and len(timeline.workers) != len(timeline.devices):
        raise trace_schema.damaged("it does not name one Dask worker for each device")
    device_count = len(timeline.workers) or MAX_DEVICES
    for index, span in enumerate(spans):
        if not _is_possible(span, device_count):
            raise trace_schema.damaged(f"span {index} has impossible times, device or worker")
    for index, sample in enumerate(samples):
        if not 0 <= sample.device < device_count:
            raise trace_schema.damaged(f"sample {index} has an impossible device")
    return timeline


def _is_possible(span: Span, device_count: int) -> bool:
    if span.kind == "queue" and span.worker is not None:  # A queued partition has no worker yet.
        return False
    return span.start <= span.end and 0 <= span.device < device_count


def chrome_text(timeline: Timeline) -> str:
    """The timeline for Perfetto and chrome://tracing. Overlapping spans get separate tracks."""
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

    names = ["host", *timeline.devices]
    if timeline.prediction is not None:
        names = [f"{name} (predicted)" for name in names]
    events = [named("process", name, pid=i) for i, name in enumerate(names)]
    threads: dict[tuple[int, str, int], int] = {}
    for (pid, track), spans in tracks.items():
        spans.sort(key=lambda span: span.start)
        for span, lane in zip(spans, lowest_free_rows(spans), strict=True):
            if (pid, track, lane) not in threads:
                threads[pid, track, lane] = len(threads) + 1
                events.append(named("thread", f"{track} {lane}", pid=pid, tid=len(threads)))
            facts = _without_empty({name: getattr(span, name) for name in _CHROME_ARGS})
            times = {"ts": 1e6 * span.start, "dur": 1e6 * span.seconds}
            ids = {"pid": pid, "tid": threads[pid, track, lane]}
            events.append(
                {"ph": "X", "name": span.name, "cat": track, **times, **ids, "args": facts}
            )
    for metric, time, value, device in timeline.samples:
        counter = {"ph": "C", "name": metric, "ts": 1e6 * time, "pid": device + 1}
        events.append(counter | {"args": {"value": value}})
    for time, text in timeline.changes:
        events.append({"ph": "i", "name": text, "ts": 1e6 * time, "pid": 0, "s": "g"})
    about_the_run = {
        "source": timeline.title,
        "prediction": timeline.prediction and str(timeline.prediction),
        "tuning": dict(timeline.tuning),
        "priorities": dict(timeline.priorities),
    }
    return json.dumps({"traceEvents": events, "otherData": _without_empty(about_the_run)}) + "\n"


def _without_empty(facts: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the facts that are unknown or empty. Zero and False stay."""
    return {name: value for name, value in facts.items() if value not in (None, "", (), {})}


def log_text(timeline: Timeline) -> str:
    """The timeline as the lines of cuzk's log, to the millisecond.

    A window's kernels become one `gpu_total_ms`. `file_kinds.py` tells these lines from a daemon's
    own by their exact form.
    """
    if timeline.prediction is not None:
        raise InputError("a log cannot say that it is a prediction; save it as a trace or as html")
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
    timed_windows = set()  # Partitions that share a window share its kernels too.

    def event(time: float, name: str, span: Span, *details: str) -> None:
        job = re.sub(r"[,\s]", " ", span.job)
        job = re.sub("TIMELINE|CUZK_", lambda marker: marker[0].lower(), job)
        partition = [] if span.partition is None else [f"partition={span.partition}"]
        worker = [f"worker={span.worker or 0}"] if span.kind == "window" else []
        detail = ",".join([*worker, *partition, *details])
        clock_ms = max(0, round(1e3 * (time - origin)))
        lines.append((time, f"TIMELINE,{clock_ms},{name},{job},{detail}"))

    # A partition that did not wait is queued and picked up at one instant, and in that order.
    for span in sorted(logged, key=lambda span: (span.start, KINDS.index(span.kind))):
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
            if own and (window := (span.worker, span.start)) not in timed_windows:
                timed_windows.add(window)
                total = round(1e3 * Intervals.of(own).covered)
                text = f"CUZK_TIMING: gpu_tid=0 gpu_total_ms={total}"
                lines.append((min(max(k.end for k in own), span.end), text))
            event(span.end, "GPU_END", span, f"gpu_ms={ms}")
    return "".join(f"{text}\n" for _, text in sorted(lines, key=lambda line: line[0]))


def _cannot_hold(format: str, what_it_holds: str) -> InputError:
    return InputError(
        f"the {format} format holds only {what_it_holds}, and this timeline has none; "
        "save it as a trace or as html"
    )
