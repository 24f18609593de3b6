"""Follows the partitions through the scheduler, for the status, the log and the timeline."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

from cuzk_nb.pipeline.standing import Move
from cuzk_nb.scheduling.state import Phase
from cuzk_nb.serve.devices import Devices
from cuzk_nb.serve.history import History
from cuzk_nb.serve.jobs import Job, PartitionRecord, milliseconds
from cuzk_nb.serve.log import TimelineLines
from cuzk_nb.timeline.cuzk_log import CANCEL
from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.spans import Kind, Span

T = TypeVar("T")

_WORKERS_NUMBERED = 100
"""In the log of a cluster, each Dask worker has this many numbers for its own workers."""

_STATES = {
    Phase.SYNTHESIZING: "synthesizing",
    Phase.HELD_BACK: "synth_done",
    Phase.PROVING: "gpu",
    Phase.SEATED: "gpu",
}


class Tracker:
    def __init__(self, devices: Devices) -> None:
        self.started = time.perf_counter()
        self.history, self._lines = History(devices.recorder), TimelineLines(self.started)
        self._loop, self._is_remote = asyncio.get_running_loop(), devices.is_remote
        self._jobs: dict[str, Job] = {}
        self._phase_starts: dict[tuple[str, int], tuple[Phase, float]] = {}
        """For each partition in synthesis or in a window, that phase and when it began."""

    def follow(self, job: Job) -> None:
        self._jobs[job.label] = job
        self.history.add_job(job.label, job.priority)

    def forget(self, job: Job) -> None:
        """Stops following the job's attempt. Its unfinished partitions count as cancelled."""
        self.catch_up()
        self._jobs.pop(job.label, None)
        for index, record in enumerate(job.partitions):
            self._phase_starts.pop((job.label, index), None)
            if record.is_open_in_log:
                self._lines.event(time.perf_counter(), CANCEL, job, partition=index)
            if record.state != "done":
                job.partitions[index] = PartitionRecord()
        self._write_lines()

    def open_spans(self, now: float) -> Iterator[Span]:
        """The syntheses and the waits in the queue that have not ended, up to now.

        An open window is left out, because its kernels are not known until it closes.
        """
        looks: dict[str, tuple[str, Kind]] = {
            "synthesizing": ("unfinished", "synthesis"),
            "synth_done": ("queue", "queue"),
        }
        for label, job in self._jobs.items():
            for index, record in enumerate(job.partitions):
                if record.state in looks:
                    yield Span(*looks[record.state], record.since, now, label, index)

    def on_move(self, move: Move) -> None:
        self.on_the_loop(self._hear, move)

    def on_the_loop(self, call: Callable[[T], object], argument: T) -> None:
        """Has the loop make this call, after all earlier moves. Any thread may use this."""
        with suppress(RuntimeError):  # The loop has closed, and the daemon is exiting.
            self._loop.call_soon_threadsafe(call, argument)

    def catch_up(self) -> None:
        """Takes in the spans that have been recorded since the last time."""
        spans = [span for span in self.history.collect() if span.job in self._jobs]
        kernels: dict[tuple[str, int], list[Span]] = defaultdict(list)
        for span in spans:
            if span.kind == "kernel" and span.partition is not None:
                kernels[span.job, span.partition].append(span)
        for (label, index), own in kernels.items():
            self._jobs[label].partitions[index].kernel_seconds = Intervals.of(own).covered
        if self._is_remote:
            for move in _moves_in(spans):
                self._log(move)
            self._write_lines()

    def _hear(self, move: Move) -> None:
        if (job := self._jobs.get(move.job)) is None:
            return
        record = job.partitions[move.partition]
        # A Dask worker says nothing until it has finished, so all its time counts as the GPU's.
        if state := "gpu" if self._is_remote else _STATES.get(move.phase):
            record.state, record.since = state, move.time
            job.began = job.began or move.time
        record.worker_on = move.device if move.phase is Phase.PROVING else None
        if move.phase is Phase.PROVED:
            self.catch_up()
        self._log(move)
        self._write_lines()

    def _log(self, move: Move) -> None:
        label, index, phase, now, worker, _ = move
        job, event = self._jobs[label], self._lines.event
        record = job.partitions[index]
        before, since = self._phase_starts.get((label, index), (None, now))
        if phase is Phase.SYNTHESIZING:
            record.is_open_in_log = True
            event(now, "SYNTH_START", job, partition=index)
        elif phase is Phase.HELD_BACK:
            record.synthesis_seconds = now - since
            event(now, "SYNTH_END", job, partition=index, synth_ms=milliseconds(now - since))
            event(now, "GPU_QUEUE", job, partition=index)
        elif phase in (Phase.PROVING, Phase.SEATED):
            event(now, "GPU_PICKUP", job, worker=worker, partition=index)
            event(now, "GPU_START", job, worker=worker, partition=index)
        elif phase is Phase.PROVED:
            record.window_seconds, record.is_open_in_log = now - since, False
            if before is Phase.PROVING:  # Those that were seated with it had the same kernels.
                self._lines.kernel_time(now, record.kernel_seconds)
            held_ms = milliseconds(now - since)
            event(now, "GPU_END", job, worker=worker, partition=index, gpu_ms=held_ms)
        if phase in (Phase.SYNTHESIZING, Phase.PROVING, Phase.SEATED):
            self._phase_starts[label, index] = phase, now

    def _write_lines(self) -> None:
        """Writes the lines that no earlier one can still precede.

        A partition that is with a Dask worker may yet report any time since it was sent.
        """
        records = (record for job in self._jobs.values() for record in job.partitions)
        away = (x.since for x in records if x.state == "gpu") if self._is_remote else ()
        self._lines.write(until=min(away, default=math.inf))


def _moves_in(spans: list[Span]) -> Iterator[Move]:
    """Works out the moves from a Dask worker's spans."""
    windows = set()
    for span in spans:
        if span.partition is None:
            continue
        whose = span.job, span.partition
        if span.name == "synthesize":
            yield Move(*whose, Phase.SYNTHESIZING, span.start)
            yield Move(*whose, Phase.HELD_BACK, span.end)
        elif span.kind == "window":
            worker = span.device * _WORKERS_NUMBERED + (span.worker or 0)
            is_shared = (worker, span.start) in windows
            windows.add((worker, span.start))
            yield Move(*whose, Phase.SEATED if is_shared else Phase.PROVING, span.start, worker)
            yield Move(*whose, Phase.PROVED, span.end, worker)
