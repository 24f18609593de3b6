"""A run: jobs that are submitted together, and waited for."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, Queue

from cuzk_nb.errors import BackendError, CuzkError
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.pipeline.jobs import JobResult, Jobs, Partition
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import counted

TICK_SECONDS = 0.1

_MOST_OUTSTANDING = 4096
"""A longer run submits its partitions as earlier ones finish, so that futures do not pile up."""

_MOST_AT_ONCE = 256
"""The first partitions start as soon as this many have been submitted."""


@dataclass(frozen=True, repr=False)
class Run:
    jobs: list[JobResult]
    """The jobs' results, in the order of submission."""
    timeline: Timeline
    tuning: Tuning
    backend: str
    """Either "cuda" or "cpu"."""
    key: ProvingKey
    seconds: float
    """The time from the first synthesis to the last verdict. Loading the key comes before it."""
    checked: bool
    """False if verification was turned off."""
    notes: tuple[str, ...] = ()

    @property
    def proofs(self) -> list[Proof]:
        """A proof for each partition that finished, in the order of submission."""
        return [proof for job in self.jobs for proof in job.proofs]

    @property
    def verified(self) -> bool:
        """Whether every partition gave a proof, and every proof was verified."""
        return self.checked and not self.unfinished

    @property
    def unfinished(self) -> int:
        return sum(job.partitions - len(job.proofs) for job in self.jobs)

    @property
    def verdict(self) -> str:
        done = counted(len(self.proofs), "proof") + (" verified" if self.checked else ", unchecked")
        cancelled = self.timeline.counts.get("cancelled", 0)
        lost = {"cancelled": cancelled, "missing": self.unfinished - cancelled}
        return ", ".join([done, *(f"{count:,} {how}" for how, count in lost.items() if count)])

    def __repr__(self) -> str:
        return f"<Run: {self.verdict}>"


class Collector:
    """Submits a run's partitions, and puts each outcome into its job as it comes back."""

    def __init__(
        self, jobs: Jobs, submit: Callable[[list[Partition]], list[Future[Proof]]]
    ) -> None:
        self._jobs, self._submit = jobs, submit
        everything = ((job, partition) for job in jobs for partition in jobs[job])
        self._waiting = deque(sorted(everything, key=lambda pair: -pair[1].priority))
        self._outstanding: dict[Future[Proof], tuple[JobResult, int]] = {}
        self._stopping: list[Future[Proof]] = []
        self._arrivals = Queue[Future[Proof]]()  # A SimpleQueue's `get` can miss its timeout.
        self._fatal: BaseException | None = None
        self.finished = 0
        self.ended: float | None = None
        """When the last partition ended, on the clock of `time.perf_counter`."""

    def run(self, goes_on: Callable[[], bool], hear_interrupt: Callable[[], None]) -> None:
        """Asks `goes_on` ten times a second. However it ends, the rest of the run is cancelled.

        An error that is no job's fault ends the run, and is raised.
        """
        try:
            while self._collect(TICK_SECONDS):
                hear_interrupt()
                if not goes_on():
                    break
        finally:
            self._stop(hear_interrupt)
            self.ended = time.perf_counter()
        if self._fatal is not None:
            raise self._fatal

    def counts(self) -> dict[str, int]:
        """Returns how many proofs were kept and cancelled, if it was the user who ended the run."""
        sound = [job for job in self._jobs if job.error is None]
        kept = sum(len(job.finished) for job in sound)
        cancelled = sum(job.partitions for job in sound) - kept
        return {"kept": kept, "cancelled": cancelled} if cancelled and not self._fatal else {}

    def _collect(self, seconds: float) -> bool:
        """Goes on for this long. Returns False as soon as the run is over."""
        deadline = time.monotonic() + seconds
        while (self._waiting or self._outstanding) and self._fatal is None:
            if self._waiting and len(self._outstanding) <= _MOST_OUTSTANDING // 2:
                self._submit_more()
                continue
            if (left := deadline - time.monotonic()) <= 0:
                return True
            with suppress(Empty):
                self._take(self._arrivals.get(timeout=left))
        return False

    def _stop(self, hear_interrupt: Callable[[], None]) -> None:
        """Cancels what can still be cancelled, and waits for that to stop and the rest to end."""
        futures = list(self._outstanding)
        for future in reversed(futures):  # Otherwise each would let the next one start.
            future.cancel()
        try:
            while wait([*futures, *self._stopping], timeout=TICK_SECONDS).not_done:
                hear_interrupt()
        finally:
            for future in futures:
                if future.done():
                    self._take(future)

    def _submit_more(self) -> None:
        count = min(len(self._waiting), _MOST_OUTSTANDING - len(self._outstanding), _MOST_AT_ONCE)
        taken = (self._waiting.popleft() for _ in range(count))
        pairs = [(job, partition) for job, partition in taken if job.error is None]
        futures = self._submit([partition for _, partition in pairs])
        for future, (job, partition) in zip(futures, pairs, strict=True):
            self._outstanding[future] = job, partition.index
            future.add_done_callback(self._arrivals.put)

    def _take(self, future: Future[Proof]) -> None:
        job, index = self._outstanding.pop(future)
        self.finished += 1
        if future.cancelled():
            self._stopping.append(future)
        elif (error := future.exception()) is None:
            job.finished[index] = future.result()
        elif not isinstance(error, CuzkError) or (
            isinstance(error, BackendError) and error.ends_run
        ):
            self._fatal = self._fatal or error
        elif job.error is None:
            job.error = error
            if job.partitions > 1:
                for other in [x for x, place in self._outstanding.items() if place[0] is job][::-1]:
                    other.cancel()
