"""Collects spans and samples from any thread while a run goes on."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter

from cuzk_nb.machine import machine_cpu_seconds, process_cpu_seconds
from cuzk_nb.timeline.nvml import Meter
from cuzk_nb.timeline.spans import Sample, Span
from cuzk_nb.timeline.timeline import Timeline

_PERIOD = 0.1
"""Seconds between samples, and before the first: a shorter run does not pay for NVML."""

_PCIE_EVERY = 5
"""Reading the PCIe traffic blocks for 40 ms, so only one sample in this many has it."""

MOST_SPANS = 200_000
"""A longer run keeps only its last spans. This many hold about 10,000 partitions, in 40 MiB."""


class Recorder:
    def __init__(
        self,
        devices: Sequence[str],
        clock: str,
        *,
        is_on: bool = True,
        most_samples: int = MOST_SPANS,
    ) -> None:
        self.devices, self.clock, self.is_on = tuple(devices), clock, is_on
        self.workers: tuple[str, ...] = ()
        self._processes: list[str] = []
        self._adding_worker = threading.Lock()
        self.tuning: dict[str, str | int] = {}
        self.priorities: dict[str, int] = {}
        self.status = ""
        """What the run is doing while it has not begun, in words."""
        self.began: float | None = None
        """When the first synthesis started, on the clock of `time.perf_counter`."""
        self._notes: dict[str, None] = {}
        self._origin = time.perf_counter()
        self._spans: deque[Span] = deque(maxlen=MOST_SPANS)
        self._samples: deque[Sample] = deque(maxlen=most_samples)

    def add(
        self,
        spans: Iterable[Span],
        *,
        device: int = 0,
        job: str = "",
        partition: int | None = None,
        worker: int | None = None,
    ) -> None:
        """Takes spans on the clock of `time.perf_counter`, and gives them these labels.

        A span keeps its own job, partition or worker where none is given.
        """
        if self.is_on:
            zero = self._origin
            # Each proof has about twenty spans, and `_replace` would take four times as long.
            self._spans += [
                Span(
                    span.name,
                    span.kind,
                    span.start - zero if span.start > zero else 0.0,
                    span.end - zero if span.end > zero else 0.0,
                    job or span.job,
                    span.partition if partition is None else partition,
                    device,
                    span.worker if worker is None else worker,
                    span.nbytes,
                    span.pinned,
                    span.waited_for,
                )
                for span in spans
            ]

    def note(self, text: str) -> None:
        """Keeps a remark for the user, once, even if spans are not being recorded."""
        self._notes[text] = None

    @property
    def notes(self) -> tuple[str, ...]:
        if len(self._spans) == self._spans.maxlen:
            return (*self._notes, f"the timeline has only the last {len(self._spans):,} spans")
        return tuple(self._notes)

    def sample(self, metric: str, value: float, device: int = 0) -> None:
        if self.is_on:
            self._samples.append(Sample(metric, time.perf_counter() - self._origin, value, device))

    @contextmanager
    def sampling(
        self, bus_ids: Sequence[str | None], *, whole_machine: bool = False
    ) -> Iterator[None]:
        """Samples these GPUs, and this process's or the machine's use of the CPUs, on a thread."""
        if not self.is_on:
            yield
            return
        stop = threading.Event()
        thread = threading.Thread(
            target=self._poll,
            args=(bus_ids, stop, machine_cpu_seconds if whole_machine else process_cpu_seconds),
            name="cuzk-nb sampler",
        )
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def drain(self) -> tuple[list[Span], list[Sample]]:
        """Removes what has been recorded, and gives it on the clock of `time.perf_counter`."""
        zero = self._origin
        spans = [self._spans.popleft() for _ in range(len(self._spans))]
        samples = [self._samples.popleft() for _ in range(len(self._samples))]
        return (
            [span._replace(start=span.start + zero, end=span.end + zero) for span in spans],
            [sample._replace(time=sample.time + zero) for sample in samples],
        )

    def add_samples(self, samples: Iterable[Sample], device: int) -> None:
        """Takes samples on the clock of `time.perf_counter`."""
        self._samples += [s._replace(time=s.time - self._origin, device=device) for s in samples]

    def add_worker(self, process: str, name: str, device: str, clock: str) -> int:
        """Returns the number of a Dask worker's device. It is added if its `process` is new."""
        with self._adding_worker:
            if process not in self._processes:
                if name in self.workers:  # It has restarted.
                    name += f" #{len(self.workers)}"
                self._processes.append(process)
                self.devices += (device,)
                self.workers += (name,)
                if clock not in self.clock:
                    self.clock = f"{self.clock} and {clock}" if self.clock else clock
            return self._processes.index(process)

    def timeline(self) -> Timeline:
        spans = in_order(self._spans.copy())
        samples = sorted(self._samples.copy(), key=lambda sample: sample.time)
        if len(spans) == self._spans.maxlen:
            spans = whole_partitions(spans)
        return Timeline(
            spans,
            samples,
            self.devices,
            self.clock,
            workers=self.workers,
            tuning=self.tuning,
            priorities=self.priorities,
        )

    def _poll(
        self, bus_ids: Sequence[str | None], stop: threading.Event, cpu_seconds: Callable[[], float]
    ) -> None:
        meters: dict[int, Meter] = {}
        wall, cpu = time.perf_counter(), cpu_seconds()
        try:
            for tick in itertools.count(1):
                if stop.wait(_PERIOD):
                    return
                wall_before, cpu_before = wall, cpu
                wall, cpu = time.perf_counter(), cpu_seconds()
                self.sample("cpu", min(1, (cpu - cpu_before) / (wall - wall_before)))
                meters = meters or {i: Meter(bus) for i, bus in enumerate(bus_ids) if bus}
                for device, meter in meters.items():
                    for metric, value in meter.read(pcie=tick % _PCIE_EVERY == 0):
                        self.sample(metric, value, device)
        finally:
            for meter in meters.values():
                meter.close()


def in_order(spans: Iterable[Span]) -> list[Span]:
    """Sorts spans by their starts. Of those that start together, the longest is first."""
    return sorted(sorted(spans, key=attrgetter("end"), reverse=True), key=attrgetter("start"))


def whole_partitions(spans: list[Span]) -> list[Span]:
    """Leaves out the oldest partitions, whose first spans have been dropped to make room."""
    whole = {(span.job, span.partition) for span in spans if span.name == "synthesize"}
    return [span for span in spans if span.partition is None or (span.job, span.partition) in whole]
