"""Reads a cuzk daemon's log.

`TIMELINE,<ms>,<EVENT>,<job>,<detail>` lines have a clock. `CUZK_TIMING` and `CUZK_NTT_H` lines have
durations only, with no time, job or device. So a partition's kernels are placed by inference:
in the open window without any that could have had its GPU first, as early as that GPU was free.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from cuzk_nb.errors import InputError
from cuzk_nb.timeline.log_stages import PendingStages
from cuzk_nb.timeline.spans import CANCELLED, Kind, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.trace import MAX_DEVICES

_COLOUR = re.compile(r"(?:\x1b|#033|\^\[)\[[0-9;]*[A-Za-z]")
_MARKER = re.compile(r"(TIMELINE,|CUZK_TIMING: |CUZK_NTT_H: )")
_EVENT = re.compile(
    r"(\d{1,15}),([A-Z_]+),([^,]*),?"
    r"(?:worker=(\d{1,6}),?)?(?:(?:snap_)?partition=(\d{1,9}),?)?(.*)",
    re.ASCII,
)
_DURATION = re.compile(r"\b(\w{1,40}+)=(\d{1,12})(ms)?\b", re.ASCII)
_STARTS = frozenset(["SYNTH_START", "GPU_QUEUE", "CHAN_SEND", "GPU_PICKUP", "GPU_START"])
CANCEL = "CANCEL"
"""Only our own daemon logs this event. It ends whichever phase its partition was in."""
_KNOWN_PROSE = ("d_a_cache", "set pool", "prestage_", "host_register")

_MOST_TIMING_NAMES = 64
_MOST_WINDOWS_COMPARED = 64

_PartitionId = tuple[str, int | None]
"""A job's name, and the number of the partition if the job has several."""


@dataclass(slots=True)
class _Window:
    """A worker's time with one partition. `kernels` holds its stages' milliseconds, once known."""

    partition_id: _PartitionId
    worker: int
    start: float
    end: float | None = None
    kernels: dict[str, int] | None = None


@functools.lru_cache(1 << 14)  # Durations in whole milliseconds come again and again.
def _durations(text: str) -> tuple[dict[str, int], bool]:
    """A line's durations, and whether it says that pre-staging was refused."""
    found = {
        "ntt_h_total" if name == "total" else name.removesuffix("_ms"): int(ms)
        for name, ms, unit in _DURATION.findall(text)
        if unit or name.endswith("_ms")
    }
    return found, "=skip_vram" in text or "=fallback" in text


def read_log(lines: Iterable[str], name: str, workers_per_device: int | None) -> Timeline:
    reader = _LogReader(workers_per_device)
    for line in lines:
        reader.line(line)
    reader.end_epoch()
    if not reader.spans and not reader.timings:
        raise InputError("expected a trace, or a cuzk log with TIMELINE or CUZK_TIMING lines")
    reader.spans.sort(key=lambda span: span.start)
    devices = 1 + max((span.device for span in reader.spans), default=0)
    if devices > MAX_DEVICES:
        raise InputError(
            f"expected at most {MAX_DEVICES:,} GPUs, but its workers' numbers make {devices:,}"
        )
    return Timeline(
        reader.spans,
        devices=[f"GPU {index}" for index in range(devices)],
        clock="the log's clock",
        estimated=True,
        restarts=reader.restarts,
        timings=reader.timings,
        counts={"skipped_lines": 0, **reader.counts},
        origin=name,
    )


class _LogReader:
    def __init__(self, workers_per_device: int | None) -> None:
        self._workers_per_device = workers_per_device
        self.spans: list[Span] = []
        self.timings: dict[str, list[float]] = {}
        self.counts = Counter[str]()
        self.restarts: list[float] = []
        self._jobs: dict[str, str] = {}
        self._offset_ms: int | None = None
        self._latest_ms = 0
        self._longest_synthesis = 0.0
        self._synthesising: dict[_PartitionId, float] = {}
        self._queued: dict[_PartitionId, float] = {}
        self._open: dict[_PartitionId, _Window] = {}
        self._without_kernels: dict[int, _Window] = {}
        self._served: list[_Window] = []
        self._stages = PendingStages()
        self._free_at: dict[int, float] = {}
        """For each GPU seen, about when the kernels that it has been given so far end."""

    def line(self, line: str) -> None:
        if "\x1b" in line or "#033" in line or "^[" in line:
            line = _COLOUR.sub("", line)
        # Nearly every line has one marker, which `partition` finds far sooner than a pattern does.
        before, marker, text = line.partition("CUZK_TIMING: ")
        if not marker:
            before, marker, text = line.partition("TIMELINE,")
        if marker and "CUZK_" not in (rest := before + text) and "TIMELINE," not in rest:
            self._entry(marker, text, line[-1] == "\n")
            return
        parts = _MARKER.split(line)  # Threads' lines can be spliced.
        if len(parts) == 1:
            self.counts["skipped_lines"] += not line.isspace()
        for i in range(1, len(parts), 2):
            self._entry(parts[i], parts[i + 1], i + 2 < len(parts) or line[-1] == "\n")

    def _entry(self, marker: str, text: str, whole: bool) -> None:
        """Reads one entry. If it is not `whole`, it had no line end and may have lost digits."""
        text = text.strip()
        if not (self._event(text, whole) if marker[0] == "T" else whole and self._timing(text)):
            self.counts["skipped_lines"] += 1
            self.counts["damaged_lines"] += 1

    def _event(self, text: str, whole: bool) -> bool:
        """Reads a TIMELINE entry, and returns whether it was understood."""
        if (event := _EVENT.fullmatch(text)) is None:
            return False
        ms, name, job, worker, partition, rest = event.groups()
        if name == "SYNTH_END" or name == "GPU_END":
            if "_ms=" not in rest:
                return False
        elif not whole or (name not in _STARTS and name != CANCEL):
            return False
        if worker is None and name in ("GPU_START", "GPU_END"):
            return False
        number = None if partition is None else int(partition)
        partition_id = (self._jobs.setdefault(job, job), number)
        now = self._clock(int(ms))

        if name == "SYNTH_START":
            if partition_id in self._synthesising:
                self.counts["unpaired"] += 1
            self._synthesising[partition_id] = now
        elif name == "SYNTH_END":
            if (start := self._synthesising.pop(partition_id, None)) is not None:
                self._longest_synthesis = max(self._longest_synthesis, now - start)
            elif stated := _DURATION.search(rest):  # It began before the log does.
                start = max(now - int(stated[2]) / 1e3, self.restarts[-1] if self.restarts else 0)
            self._add("synthesize", "synthesis", now if start is None else start, now, partition_id)
        elif name == "GPU_QUEUE" or name == "CHAN_SEND":
            # Within one millisecond, this line may follow the start of the partition's window.
            if (window := self._open.get(partition_id)) is None or window.start != now:
                self._queued[partition_id] = now
        elif name == CANCEL:
            self._cancel(partition_id, now)
        elif name == "GPU_END":
            if partition_id not in self._open and number == 0:
                # A job without partitions starts with no number, and ends with 0.
                partition_id = (partition_id[0], None)
            if (window := self._open.pop(partition_id, None)) is not None:
                window.end = max(now, window.start)
                if self._without_kernels.get(window.worker) is window:
                    del self._without_kernels[window.worker]
                    self._overtake(window)
                self._add_in(window, "window", "window", window.start, window.end)
        else:
            if (start := self._queued.pop(partition_id, None)) is not None:
                self._add("queue", "queue", start, now, partition_id)
            if name == "GPU_START":
                if partition_id in self._open:
                    self.counts["unpaired"] += 1
                self._open[partition_id] = window = _Window(partition_id, int(worker), now)
                self._without_kernels.pop(window.worker, None)
                self._without_kernels[window.worker] = window
                self._free_at.setdefault(self._device(window), 0)
        return True

    def _cancel(self, partition_id: _PartitionId, now: float) -> None:
        if (start := self._synthesising.pop(partition_id, None)) is not None:
            self._add("synthesize", "synthesis", start, now, partition_id)
        elif (start := self._queued.pop(partition_id, None)) is not None:
            self._add("queue", "queue", start, now, partition_id)
        elif (window := self._open.pop(partition_id, None)) is not None:
            if self._without_kernels.get(window.worker) is window:
                del self._without_kernels[window.worker]
            start = window.start
            self._add_in(window, "window", "window", start, max(start, now))
        self._add(CANCELLED, "wait", now if start is None else start, now, partition_id)

    def _next_to_run(self) -> _Window:
        """The open window without kernels that could have had its GPU first."""
        if len(self._free_at) == 1:
            return next(iter(self._without_kernels.values()))
        oldest_on_each_gpu: dict[int, _Window] = {}
        for window in itertools.islice(self._without_kernels.values(), _MOST_WINDOWS_COMPARED):
            oldest_on_each_gpu.setdefault(self._device(window), window)
        return min(oldest_on_each_gpu.values(), key=self._earliest_start)

    def _earliest_start(self, window: _Window) -> float:
        return max(window.start, self._free_at[self._device(window)])

    def _serve(self, window: _Window, kernels: dict[str, int]) -> None:
        """Gives kernel times to a window, and notes how long its GPU is then busy."""
        window.kernels = kernels
        end = self._earliest_start(window) + kernels["gpu_total"] / 1e3
        self._free_at[self._device(window)] = end

    def _overtake(self, ended: _Window) -> None:
        """Gives kernel times to a window that has ended without any.

        Timing lines name no job, so they may have gone to the wrong window. This takes them back
        from a window that is still open, looking at one recent window for each GPU.
        """
        for back in range(1, 1 + min(len(self._served), len(self._free_at), MAX_DEVICES)):
            other = self._served[-back]
            is_open = self._open.get(other.partition_id) is other and other.worker != ended.worker
            if is_open and other.kernels and other.worker not in self._without_kernels:
                self._free_at[self._device(other)] -= other.kernels["gpu_total"] / 1e3
                self._serve(ended, other.kernels)
                other.kernels, self._served[-back] = None, ended
                self._without_kernels = {other.worker: other} | self._without_kernels
                return

    def _clock(self, ms: int) -> float:
        """Converts a line's time to seconds on the timeline.

        Threads print slightly out of order, so only a long step back counts as a restart.
        """
        if self._offset_ms is None:
            self._offset_ms = -ms
        elif (back := self._latest_ms - ms) > 250 and back > min(5000, self._latest_ms // 2):
            self.end_epoch()
            self._offset_ms += self._latest_ms + 2 - ms
            self.restarts.append((ms + self._offset_ms - 1) / 1e3)
            self._latest_ms = ms
        if ms > self._latest_ms:
            self._latest_ms = ms
        return (ms + self._offset_ms) / 1e3

    def _timing(self, text: str) -> bool:
        """Reads an entry of durations, and returns whether it was understood."""
        found, refused = _durations(text)
        if refused:
            self.counts["prestage_refused"] += 1
        if text.startswith("gpu_tid=") and not text.startswith("gpu_tid=0 "):
            return bool(found)  # Another thread of the same call repeats the same time.
        self._stages.add(found, gpus=len(self._free_at) or 1)
        if "gpu_total" in found:
            locked = self._stages.take(found)
            stages = [locked.get(name) for name in ("ntt_msm_h", "batch_add", "tail_msm")]
            if "barrier_wait" not in locked and None not in stages:  # as in logs before March 2026
                unaccounted = found["gpu_total"] - sum(ms or 0 for ms in stages)
                locked["barrier_wait"] = max(0, unaccounted)
                found = found | {"barrier_wait": locked["barrier_wait"]}
            if self._without_kernels:
                window = self._without_kernels.pop(self._next_to_run().worker)
                self._serve(window, locked)
                self._served.append(window)
        for name, ms in found.items():
            if name in self.timings:
                self.timings[name].append(ms)
            elif len(self.timings) < _MOST_TIMING_NAMES:
                self.timings[name] = [ms]
        return bool(found) or text.startswith(_KNOWN_PROSE)

    def end_epoch(self) -> None:
        """Turns what is still pending into spans, at a restart or at the log's end."""
        free_at: dict[int, float] = {}
        for window in self._served:
            if window.end is not None:
                device = self._device(window)
                free_at[device] = self._place(window, window.end, free_at.get(device, 0))
        end = (self._latest_ms + (self._offset_ms or 0)) / 1e3
        for partition_id, start in self._synthesising.items():
            likely_end = min(end, start + self._longest_synthesis)
            self._add("unfinished", "synthesis", start, likely_end, partition_id)
        for partition_id, start in self._queued.items():
            self._add("queue", "queue", start, end, partition_id)
        self.counts["unpaired"] += len(self._open) + len(self._synthesising)
        for state in (self._synthesising, self._queued, self._open, self._without_kernels):
            state.clear()
        self._served, self._stages, self._free_at = [], PendingStages(), {}

    def _place(self, window: _Window, end: float, free_at: float) -> float:
        """Lays a window's locked stages out from when it could have had the lock."""
        ms = window.kernels or {}
        total = ms["gpu_total"]
        barrier = min(ms.get("barrier_wait", 0), total)
        before = min(ms.get("ntt_msm_h", 0), total - barrier) if barrier else 0
        start = max(window.start, free_at)
        marks = [start + offset / 1e3 for offset in (0, before, before + barrier, total)]
        self._add_in(window, "compute lock", "wait", window.start, start)
        self._add_in(window, "kernels", "kernel", marks[0], marks[1])
        self._add_in(window, "prep barrier", "wait", marks[1], marks[2])
        self._add_in(window, "kernels", "kernel", marks[2], marks[3])
        self._add_in(window, "what follows the kernels", "host", marks[3], end)
        return marks[3]

    def _device(self, window: _Window) -> int:
        return window.worker // self._workers_per_device if self._workers_per_device else 0

    def _add(
        self, name: str, kind: Kind, start: float, end: float, partition_id: _PartitionId
    ) -> None:
        self.spans.append(Span(name, kind, start, max(start, end), *partition_id))

    def _add_in(self, window: _Window, name: str, kind: Kind, start: float, end: float) -> None:
        if end > start or kind == "window":
            place = (self._device(window), window.worker)
            self.spans.append(Span(name, kind, start, end, *window.partition_id, *place))
