"""Patterns in a timeline other than the causes of its idle time."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cuzk_nb.timeline.analysis import Analysis
from cuzk_nb.timeline.words import counted, duration

DECISIVE = ("Pageable uploads", "Prep-bound")
"""Findings from a log's durations that name the bottleneck even without a clock."""

WORTH_NAMING = 0.03
"""The least share of the span that a cause of idle time must have, to be a finding."""

_SLOWDOWN = 1.25
"""Work that slows by this factor when more of it runs at once is contended."""

CONTENTION = "Memory-bandwidth contention"

_LEAST_CONTENDED_SECONDS = 0.05
"""Shorter syntheses differ that much by the system's scheduling alone."""

_PILE = 8
"""A queue that would fill this many windows is a pile-up."""


@dataclass(frozen=True)
class Finding:
    name: str
    bottleneck: str | None
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.name}: {self.evidence}. Try {self.advice}."


def from_timings(analysis: Analysis) -> Iterator[Finding]:
    """Yields the findings in the durations of cuzk's `CUZK_TIMING` and `CUZK_NTT_H` lines."""
    timings, counts = analysis.record.timings, analysis.record.counts

    def typical(name: str) -> float:
        return statistics.median(timings.get(name) or [0]) / 1e3

    ntt, msm, barrier, prep, total = map(
        typical, ("ntt_kernels", "msm_invoke", "barrier_wait", "prep_msm", "gpu_total")
    )
    if ntt > max(1, msm):
        evidence = f"ntt_kernels, which includes uploading a, b and c, takes {duration(ntt)}"
        if timings.get("msm_invoke"):
            evidence += f" beside {duration(msm)} for the H MSM"
        yield Finding("Pageable uploads", "transfer", evidence, "pinned buffers for a, b and c")
    if barrier > 0.1 * total:
        evidence = f"the GPU waits about {duration(barrier)} for prep_msm"
        if timings.get("gpu_total"):
            evidence = f"of {duration(total)} a partition, {evidence}"
        if timings.get("prep_msm"):
            evidence += f", which takes {duration(prep)} on the CPU"
        yield Finding("Prep-bound", "host", evidence, "prep on the GPU, or more --threads")
    first, *rest = timings.get("d_b_alloc") or [0]
    if first > 200 and first > 5 * statistics.median(rest or [0]):
        evidence = f"the first partition spent {duration(first / 1e3)} allocating device memory"
        yield Finding("Cold start", None, evidence, "leaving the first partition out of timings")
    if refused := counts.get("prestage_refused"):
        evidence = f"pre-staging was skipped or fell back {counted(refused, 'time')}"
        yield Finding("Device memory shortage", "memory", evidence, "fewer --gpu-workers")


def from_spans(analysis: Analysis) -> Iterator[Finding]:
    for signature in (
        _herding,
        _contention,
        _surplus_workers,
        _pile_up,
        _plateau,
        _backlog,
        _faults,
        _short_of_room,
    ):
        yield from signature(analysis)


def _is_starved(analysis: Analysis) -> bool:
    return analysis.idle_by_cause.get("synthesis", 0) > WORTH_NAMING * analysis.device_seconds > 0


def _herding(analysis: Analysis) -> Iterator[Finding]:
    """Finds syntheses that end in bursts, and so starve the GPU between the bursts."""
    synthesis = analysis.of("synthesis", "synthesize")
    most = analysis.depth("synthesis")[1].max(initial=0)
    if most < 4 or len(synthesis) < 2 * most or not _is_starved(analysis):
        return
    # Evenly spread, the ends would be this far apart. In a herd most follow far more closely.
    even = float(np.median(synthesis.lengths)) / most
    apart = np.diff(np.sort(synthesis.ends))
    if np.median(apart) < even / 4:
        evidence = (
            f"syntheses end in bursts, typically {duration(float(np.median(apart)))} apart where "
            f"{duration(even)} would be even, with pauses of up to {duration(apart.max())}"
        )
        yield Finding("Herding", None, evidence, "a deeper --queue-depth, or staggering the jobs")


def _contention(analysis: Analysis) -> Iterator[Finding]:
    synthesis = analysis.of("synthesis", "synthesize")
    if len(synthesis) < 6:
        return
    moments = (synthesis.starts + share * synthesis.lengths for share in (0.1, 0.5, 0.9))
    at_once = sum(synthesis.count_at(times) for times in moments) / 3
    order = np.argsort(at_once, kind="stable")
    few, many = order[: max(2, len(order) // 5)], order[-max(2, len(order) // 5) :]
    alone, crowded = (float(np.median(synthesis.lengths[rows])) for rows in (few, many))
    low, high = (float(np.median(np.take(at_once, rows))) for rows in (few, many))
    yield from contention(alone, low, crowded, high)


def contention(alone: float, few: float, crowded: float, many: float) -> Iterator[Finding]:
    """Yields a finding if syntheses slow each other down.

    One takes `alone` seconds while `few` run at once, and `crowded` seconds while `many` do.
    """
    if many >= 1.5 * few and crowded >= max(_SLOWDOWN * alone, _LEAST_CONTENDED_SECONDS):
        evidence = (
            f"synthesis takes {duration(alone)} with {few:.0f} running and {duration(crowded)} "
            f"with {many:.0f}, so they compete for memory bandwidth or for cores"
        )
        advice = "a lower --concurrency, or fewer --threads"
        yield Finding(CONTENTION, None, evidence, advice)


def contention_matters(analysis: Analysis, bottleneck: str | None) -> bool:
    """Whether syntheses that slow each other down are worth a finding.

    In our own runs a lone synthesis takes the idle cores, so company always slows it. That costs
    nothing while something else is the bottleneck.
    """
    return bottleneck in ("synthesis", None) or analysis.record.estimated


def _surplus_workers(analysis: Analysis) -> Iterator[Finding]:
    waiting = analysis.of("wait", "compute lock").lengths.sum()
    if analysis.span and (mean := waiting / analysis.device_seconds) > 1.3:
        evidence = f"on average {mean:.1f} workers were waiting for the lock, where one is enough"
        yield Finding("Surplus workers", None, evidence, "fewer --gpu-workers")


def _pile_up(analysis: Analysis) -> Iterator[Finding]:
    _, depths = analysis.depth("queue")
    if (most := depths.max(initial=0)) >= _PILE * analysis.most_in_a_window:
        evidence = f"up to {most} synthesised partitions were waiting, each holding its memory"
        yield Finding("Pile-up", None, evidence, "a smaller --queue-depth")


def _plateau(analysis: Analysis) -> Iterator[Finding]:
    """Finds a memory budget that holds synthesis back, in a log.

    A log records no waits for the budget. But the number of syntheses then stays below its peak.
    """
    times, depths = analysis.depth("synthesis")
    if not analysis.record.estimated or len(times) < 20 or not _is_starved(analysis):
        return
    seconds_at = np.bincount(depths[:-1], np.diff(times))
    usual, most = int(seconds_at.argmax()), int(depths.max())
    if 0 < usual <= 0.7 * most and seconds_at[usual] > 0.6 * seconds_at.sum():
        evidence = (
            f"while the GPU starved, {usual} syntheses ran at once, though {most} had been allowed"
        )
        yield Finding("Budget-limited", None, evidence, "a larger memory budget")


def _backlog(analysis: Analysis) -> Iterator[Finding]:
    workers = len({window.worker for window in analysis.spans("window")})
    most = analysis.depth("window")[1].max(initial=0)
    if most > 2 * workers * analysis.most_in_a_window:
        evidence = f"{most} windows were open at once for {counted(workers, 'worker')}"
        yield Finding("Finalizer backlog", None, evidence, "more --threads for the host's G2 MSM")


def _faults(analysis: Analysis) -> Iterator[Finding]:
    record = analysis.record
    if unpaired := record.counts.get("unpaired"):
        evidence = f"{counted(unpaired, 'start')} had no end: a failure, or a log that stops early"
        yield Finding("Unfinished work", None, evidence, "the daemon's error messages")
    if record.restarts:
        evidence = f"the clock began again {counted(len(record.restarts), 'time')}"
        yield Finding("Restarts", None, evidence, "the system's log, for an out-of-memory kill")
    if analysis.overfull:
        evidence = "the log has more kernel time than one GPU could have run"
        yield Finding("Several GPUs", None, evidence, "giving --workers-per-device")


def _short_of_room(analysis: Analysis) -> Iterator[Finding]:
    waits = analysis.of("wait", "device memory")
    if len(waits):
        evidence = (
            f"a worker waited for room on the device {counted(len(waits), 'time')}, "
            f"{duration(waits.lengths.sum())} in all"
        )
        advice = "more --device-memory, or fewer --gpu-workers"
        yield Finding("Device memory shortage", None, evidence, advice)
