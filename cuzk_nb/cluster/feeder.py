"""One run on one worker: the ordinary engine, fed by Dask's tasks as they arrive."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from cuzk_nb.errors import BackendError, CuzkError
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.pipeline.jobs import JobResult, Partition
from cuzk_nb.pipeline.local import Local
from cuzk_nb.pipeline.queues import Feed
from cuzk_nb.pipeline.request import Request
from cuzk_nb.pipeline.watch import Watch
from cuzk_nb.timeline.spans import Sample, Span

IDLE_SECONDS = 60.0
"""An engine with nothing to do ends after this long, in case its client is gone."""


@dataclass
class Report:
    """What a worker has to tell: perhaps a partition's outcome, and its timeline's newest part."""

    worker: str
    proof: Proof | None = None
    error: CuzkError | None = None
    needs_contents: bool = False
    """The worker does not see the client's witness file."""
    needs_welcome: bool = False
    """The worker has joined or restarted since the client last told the workers of this run."""
    spans: list[Span] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)


class Feeder:
    def __init__(self, local: Local, request: Request, most: int) -> None:
        self._local, self._most = local, most
        self.request = request
        self._changed = threading.Condition()
        self._in_flight: set[JobResult] = set()
        self._last_active = time.monotonic()
        self._is_closed = False
        self._error: BackendError | None = None
        self._feed = Feed[Partition](())
        self._thread: threading.Thread | None = None

    @property
    def capacity(self) -> int:
        """How many partitions keep this worker busy. It leaves any more to the others."""
        if self._local.backend != "cpu":
            return len(self._local.buffers)
        return (self.request.tuning.concurrency or 1) + 1

    @property
    def is_running(self) -> bool:
        return self._thread is not None

    def start(self) -> None:
        """Returns once the key is on the device."""
        with self._changed:
            self._changed.wait_for(lambda: self._thread is None or not self._feed.has_ended)
            if self._thread is None and not self._is_closed:
                share = self.request.table_share * (not self.request.loaded.is_set())
                watch = Watch(self._end_if_idle)
                self.request = replace(self.request, watch=watch, table_share=share)
                self._feed, self._last_active = Feed(on_done=self._done), time.monotonic()
                self._thread = threading.Thread(target=self._run, name="cuzk-nb feeder")
                self._thread.start()
            while self._thread is not None and not self.request.loaded.is_set():
                self._changed.wait(0.002)
            if self._error is not None:
                raise self._error

    def prove(self, partition: Partition, make_room: Callable[[], None]) -> None:
        """Proves into the partition's job. Calls `make_room` as soon as another could follow."""
        job = partition.job

        def is_over() -> bool:
            return job not in self._in_flight

        with self._changed:
            self._changed.wait_for(lambda: len(self._in_flight) < max(1, self.capacity))
            self.start()
            if self._is_closed:
                return
            self._in_flight.add(job)
            self._feed.put(partition)
            self._changed.wait_for(lambda: is_over() or len(self._in_flight) < self.capacity)
            if not is_over():
                make_room()
                self._changed.wait_for(is_over)
            if self._error is not None and not job.finished:
                raise self._error

    def report(self, worker: str, **outcome: Any) -> Report:
        with self._changed:
            spans, samples = self.request.recorder.drain() if self.request.recorder else ([], [])
        return Report(worker, spans=spans, samples=samples, **outcome)

    def close(self) -> None:
        """Cancels what is in flight, and waits for the engine's threads."""
        with self._changed:
            self._is_closed = True
            if self._in_flight:
                self.request.watch.stop()
            self._feed.end()
            self._changed.wait_for(lambda: self._thread is None)

    def _run(self) -> None:
        error: BackendError | None = None
        try:
            self._local.run_from(self.request, self._feed, self._most)
        except Exception as cause:
            is_ours = isinstance(cause, CuzkError)
            error = BackendError(str(cause) if is_ours else f"{type(cause).__name__}: {cause}")
        with self._changed:
            self._error, self._thread = error, None
            self._is_closed |= error is not None
            self._in_flight.clear()
            self._changed.notify_all()

    def _done(self, partition: Partition) -> None:
        with self._changed:
            self._in_flight.discard(partition.job)
            self._last_active = time.monotonic()
            self._changed.notify_all()

    def _end_if_idle(self, _: Watch) -> None:
        with self._changed:
            if not self._in_flight and time.monotonic() - self._last_active > IDLE_SECONDS:
                self._feed.end()
