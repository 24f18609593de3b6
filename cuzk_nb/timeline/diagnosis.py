"""Names a timeline's bottleneck in plain words, with the evidence and the knob to try."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from cuzk_nb.timeline import signatures, tables
from cuzk_nb.timeline.analysis import CAUSES, Analysis
from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.signatures import Finding
from cuzk_nb.timeline.what_if.advice import with_predictions
from cuzk_nb.timeline.words import duration, percent, size_text

_GPU_BOUND = 0.85
"""With kernels running for this share of the time that there was work, the device is the limit."""

_CPUS_FULL = 0.9

_LEAST_UNEXPLAINED_SECONDS = 0.02
"""The system's scheduling of threads alone can lose this much, so less gets no advice."""

_WORTH_NAMING_OUTSIDE_SPAN = 0.1
"""Every run starts with a synthesis and ends with a check, so a short one is no finding."""

_OUTSIDE_SPAN = {
    "loading": (
        "host",
        "Cold start",
        "went on loading the key, which happens once",
        "running it again",
    ),
    "synthesis": (
        "synthesis",
        "First witness",
        "passed before the first witness was ready",
        "more proofs in one run, so that the device hides their synthesis, or faster CPUs",
    ),
    "finishing": (
        "host",
        "Last proof",
        "went on blinding and verifying after the device had finished",
        "more proofs in one run, so that the device hides that work",
    ),
}
"""For a part of the wait outside the span: its bottleneck, a finding's name, words and advice."""

_HEADLINES = {
    "gpu": "The device is the bottleneck",
    "cpu": "The CPU, as the device, is the bottleneck",
    "synthesis": "Synthesis is the bottleneck",
    "host": "Work on the host is the bottleneck",
    "transfer": "Transfers are the bottleneck",
    "lock": "The lock is the bottleneck",
    "memory": "Memory is the bottleneck",
    None: "This source cannot tell what the bottleneck is",
}


@dataclass(frozen=True, repr=False)
class Diagnosis:
    bottleneck: str | None
    findings: list[Finding]
    """The finding that explains the bottleneck comes first."""

    @property
    def headline(self) -> str:
        return _HEADLINES[self.bottleneck]

    def __repr__(self) -> str:
        return "\n".join([f"{self.headline}.", *(f"- {finding}" for finding in self.findings)])

    def _repr_html_(self) -> str:
        return tables.block(f"<b>{self.headline}.</b>", tables.of_findings({"": self.findings}))


def diagnose(analysis: Analysis) -> Diagnosis:
    if not analysis.record.estimated and analysis.span is None:
        return Diagnosis(None, [])  # No partition has left the device yet.
    losses = list(_idle_findings(analysis))
    is_starved = any(finding.bottleneck == "synthesis" for _, finding in losses)
    outside = _findings_outside_span(analysis)
    losses += (x for x in outside if not (is_starved and x[1].bottleneck == "synthesis"))
    findings = [finding for _, finding in sorted(losses, key=lambda loss: -loss[0])]
    findings += signatures.from_timings(analysis)
    bottleneck = _bottleneck(analysis, findings)
    if bottleneck in ("gpu", "cpu") and analysis.busy is not None:
        evidence = f"kernels ran for {percent(analysis.busy)} of the span"
        on_cpu = bottleneck == "cpu"
        advice = f"{'a GPU' if on_cpu else 'a faster or a second GPU'}; no knob gains much"
        findings.append(
            Finding("CPU-bound" if on_cpu else "GPU-bound", bottleneck, evidence, advice)
        )
    findings += signatures.from_spans(analysis)
    if not signatures.contention_matters(analysis, bottleneck):
        findings = [x for x in findings if x.name != signatures.CONTENTION]
    named: dict[str, Finding] = {}
    for finding in findings:
        named.setdefault(finding.name, finding)
    leading_first = sorted(named.values(), key=lambda finding: finding.bottleneck != bottleneck)
    return Diagnosis(bottleneck, with_predictions(analysis, leading_first))


def diagnose_cluster(analysis: Analysis, workers: Mapping[str, Diagnosis]) -> Diagnosis:
    """Lists each Dask worker's findings apart, since each has its own syntheses and queue."""
    findings = [
        replace(finding, evidence=f"on worker {name}, {finding.evidence}")
        for name, diagnosis in workers.items()
        for finding in diagnosis.findings
    ]
    bottleneck = _bottleneck(analysis, [])
    return Diagnosis(bottleneck, sorted(findings, key=lambda x: x.bottleneck != bottleneck))


def _bottleneck(analysis: Analysis, findings: list[Finding]) -> str | None:
    # A log counts uploads as kernel time, and may have no clock at all.
    hidden = next((f.bottleneck for f in findings if f.name in signatures.DECISIVE), None)
    if analysis.span is None:
        return hidden
    lost: dict[str, float] = {}
    for cause, seconds in analysis.idle_by_cause.items():
        if (bottleneck := CAUSES[cause]) is not None:
            lost[bottleneck] = lost.get(bottleneck, 0) + seconds
    not_ours = sum(analysis.idle_by_cause.get(cause, 0) for cause in ("no_work", "other_work"))
    with_work = analysis.device_seconds - not_ours
    unexplained = analysis.idle_by_cause["unexplained"]
    idle = sum(lost.values()) + unexplained
    for part, (bottleneck, *_) in _OUTSIDE_SPAN.items():
        seconds = analysis.outside_span[part] * len(analysis.devices)
        lost[bottleneck] = lost.get(bottleneck, 0) + seconds
    # A device that was kept busy within the span is the limit, unless something else took longer.
    if idle > (1 - _GPU_BOUND) * with_work or max(lost.values()) > with_work - idle:
        return max(lost, key=lost.__getitem__) if sum(lost.values()) >= unexplained else None
    if analysis.record.estimated and hidden == "transfer":
        return hidden
    if analysis.busy is None:
        return None
    return "cpu" if analysis.record.on_cpu else "gpu"


def _findings_outside_span(analysis: Analysis) -> Iterator[tuple[float, Finding]]:
    """Yields the seconds that the devices lost before their first window or after their last."""
    if analysis.span is None:
        return
    wall = analysis.span + sum(analysis.outside_span.values())
    for part, (bottleneck, name, meanwhile, advice) in _OUTSIDE_SPAN.items():
        if (seconds := analysis.outside_span[part]) >= _WORTH_NAMING_OUTSIDE_SPAN * wall:
            evidence = f"{duration(seconds)} ({percent(seconds / wall)} of the wait) {meanwhile}"
            yield seconds * len(analysis.devices), Finding(name, bottleneck, evidence, advice)


def _idle_findings(analysis: Analysis) -> Iterator[tuple[float, Finding]]:
    for cause, seconds in sorted(analysis.idle_by_cause.items(), key=lambda item: -item[1]):
        if cause == "unexplained" and seconds < _LEAST_UNEXPLAINED_SECONDS:
            continue
        if analysis.span and seconds >= signatures.WORTH_NAMING * analysis.device_seconds:
            name, evidence, advice = _EXPLANATIONS[cause]
            share = percent(seconds / analysis.device_seconds)
            idle = f"no kernel ran for {duration(seconds)}"
            if (devices := len(analysis.devices)) > 1:
                idle += f" in all on {devices} devices ({share} of their time)"
            else:
                idle += f" ({share} of the span)"
            if cause == "synthesis" and (cpu := analysis.mean("cpu") or 0) >= _CPUS_FULL:
                advice = f"less work on the CPUs, which are already {cpu:.0%} busy, or more of them"
            yield seconds, Finding(name, CAUSES[cause], f"{idle} {evidence(analysis)}", advice)


def _mean(intervals: Intervals) -> str:
    return duration(float(intervals.lengths.mean()) if len(intervals) else 0)


def _open_seconds(analysis: Analysis) -> float:
    """The sum of the windows' lengths, in which a window that partitions shared counts once."""
    return sum(spans[0].seconds for spans in analysis.spans_by_window)


def _starved(analysis: Analysis) -> str:
    windows, synthesis = analysis.of("window"), analysis.syntheses()
    most = analysis.depth("synthesis")[1].max(initial=0)
    each = synthesis.lengths.sum() / max(1, len(analysis.rows("synthesis", "synthesize")))
    in_use = analysis.busy * analysis.device_seconds if analysis.busy else _open_seconds(analysis)
    service = in_use / len(windows)
    return (
        f"with the queue empty. A partition takes {duration(each)} to synthesise, at most {most} "
        f"at once, and {duration(service)} on the device, which would take about "
        f"{np.ceil(each * len(analysis.devices) / max(service, 1e-9)):.0f} at once"
    )


def _copying(pageable: bool) -> Callable[[Analysis], str]:
    def evidence(analysis: Analysis) -> str:
        copies = [span for span in analysis.spans("copy") if (span.pinned is False) == pageable]
        nbytes, seconds = sum(s.nbytes or 0 for s in copies), sum(s.seconds for s in copies)
        each = size_text(nbytes / len(analysis.rows("window")))
        source = "pageable" if pageable else "pinned"
        return f"during copies: {each} a partition at {nbytes / seconds / 1e9:.1f} GB/s, {source}"

    return evidence


def _syncing(analysis: Analysis) -> str:
    each = len(analysis.rows("wait", "batch sync")) / len(analysis.spans_by_window)
    return f"because the host waited for each of {each:.0f} batches before copying the next"


def _host_work(analysis: Analysis) -> str:
    totals: dict[str, float] = defaultdict(float)
    for span in analysis.spans("host") + analysis.spans("finalize", "blind"):
        totals[span.name] += span.seconds
    name, seconds = max(totals.items(), key=lambda item: item[1])
    detail = f"{name} takes {duration(seconds / len(analysis.rows('window')))} a partition"
    if g2 := analysis.record.timings.get("b_g2_msm"):
        detail += f", and b_g2_msm {duration(statistics.fmean(g2) / 1e3)}"
    shares = f"held {percent(analysis.held)} but busy {percent(analysis.busy)}"
    return f"while a worker's window was open for work on the CPU: {shares}; {detail}"


def _waiting(name: str, text: str) -> Callable[[Analysis], str]:
    return lambda analysis: f"{text}; a wait lasted {_mean(analysis.of('wait', name))} on average"


_EXPLANATIONS: dict[str, tuple[str, Callable[[Analysis], str], str]] = {
    "synthesis": ("Synthesis starvation", _starved, "a higher --concurrency"),
    "pageable_upload": ("Pageable uploads", _copying(True), "--prestage pinned or async"),
    "transfer": (
        "Exposed transfers",
        _copying(False),
        "a resident key, and --prestage async with --gpu-workers 2",
    ),
    "batch_sync": ("Per-batch syncs", _syncing, "--msm-sync deferred"),
    "host_work": (
        "Hidden host time",
        _host_work,
        "fewer --host-stages; or, with CPUs to spare, more --gpu-workers",
    ),
    "prep_barrier": (
        "Prep-bound",
        _waiting("prep barrier", "while the GPU waited for prep_msm"),
        "prep on the GPU, or more --threads",
    ),
    "lock": (
        "Lock held over host work",
        _waiting("compute lock", "while a worker waited for a lock whose holder was on the CPU"),
        "--lock narrow",
    ),
    "device_memory": (
        "Device memory shortage",
        _waiting("device memory", "while a worker waited for room on the device"),
        "more --device-memory, or fewer --gpu-workers",
    ),
    "host_memory": (
        "Budget-limited",
        _waiting("host memory", "while synthesis waited for the host's budget"),
        "more --host-memory",
    ),
    "finalizer_backlog": (
        "Finalizer backlog",
        _waiting(
            "finalizer backlog", "while every witness buffer was held by unfinished host work"
        ),
        "g2 on the GPU, or more --threads",
    ),
    "cold_start": (
        "Cold start",
        lambda _: "while a key was loaded, stages planned or buffers pinned, which happens once",
        "running it again",
    ),
    "handoff": (
        "Handoff overhead",
        lambda _: "with work at hand, between one step and the next",
        "more --gpu-workers, --lock none, or larger partitions",
    ),
    "payload": (
        "Reading payloads",
        lambda _: "while the only job at hand was still being read",
        "sending the next job before the last has ended",
    ),
    "dispatch": (
        "Waiting for Dask",
        lambda _: "between one partition's report and the next one's arrival",
        "a higher --concurrency, or larger partitions",
    ),
    "other_work": (
        "Shared device",
        lambda _: "for this run, while other work in this process had the device",
        "a higher priority",
    ),
    "no_work": ("No work", lambda _: "with nothing queued or in synthesis", "sending more jobs"),
    "cancelled": ("Stopping", lambda _: "while cancelled work wound down", "a longer run"),
    "unexplained": (
        "Unexplained",
        lambda _: "with nothing recorded that explains it",
        "looking for other users of the CPUs or the device",
    ),
}
