"""Takes each request through its life: admission, reading, its key, the scheduler, the result.

All of the daemon's state belongs to one event loop, so none of it needs a lock.
"""

import asyncio
import itertools
import logging
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial

from cachetools import TTLCache
from grpc import StatusCode

from cuzk_nb import filecoin
from cuzk_nb.errors import CuzkError, InputError, ProofError
from cuzk_nb.filecoin.sectors import TITLES
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.scheduling.tuning import Tuning, flag, plain_values
from cuzk_nb.serve.devices import Devices
from cuzk_nb.serve.jobs import Job, PartitionRecord, Result
from cuzk_nb.serve.keys import Keys
from cuzk_nb.serve.log import logged_id
from cuzk_nb.serve.readers import LARGE_BYTES, Readers, on_a_thread
from cuzk_nb.serve.refusal import Refusal
from cuzk_nb.serve.requests import WINNING, CircuitId, Kind, Request
from cuzk_nb.serve.settings import Settings
from cuzk_nb.serve.tracker import Tracker
from cuzk_nb.timeline.spans import READ_PAYLOAD, Span
from cuzk_nb.timeline.words import duration, size_text

_log = logging.getLogger(__name__)

WINNING_BYTES = 64 << 20
"""The room for WinningPoSt's requests, which no other kind can take."""

RESULT_SECONDS, MOST_RESULTS = 3600, 4096
"""A result is kept for this long, unless this many newer ones come first."""


class Engine:
    def __init__(self, settings: Settings, devices: Devices) -> None:
        self.devices, self.most_waiting_bytes = devices, settings.most_waiting_bytes
        self.tracker = Tracker(devices)
        self.keys = Keys(settings, devices, self.tracker.on_move)
        self.jobs: dict[str, Job] = {}
        """The jobs that have not ended, by their ids."""
        self.outcomes = Counter[tuple[Kind, int]]()
        """How many jobs of each kind have ended with each status."""
        self.completed_seconds: dict[Kind, float] = defaultdict(float)
        self.refused = self.knob_changes = 0
        self._ended = TTLCache[str, Job](MOST_RESULTS, RESULT_SECONDS)
        self._waiting_bytes = Counter[bool]()
        """The weight of the unfinished jobs, by whether they are WinningPoSts."""
        self._readers, self._numbers = Readers(), itertools.count(1)
        self._refuses: set[bool] = set()
        """Which requests are turned away during a shutdown, by whether they are WinningPoSts."""

    @property
    def waiting_bytes(self) -> int:
        return self._waiting_bytes.total()

    async def submit(self, request: Request) -> Job:
        """Returns the job that already has this id and payload, or else a new one."""
        if self._find(request.id) is None:
            self._check_room(request)  # A refusal should not have to wait for the digest.
        is_large = request.weight >= LARGE_BYTES
        digest = await on_a_thread(request.digest) if is_large else request.digest()
        job_id = request.id or str(uuid.uuid4())
        while (known := self._find(job_id)) is not None and known.digest != digest:
            job_id += f"~{digest[:8]}"
        if known and (known.result is None or known.result.status == Result.COMPLETED):
            return known
        self._check_room(request)
        job = Job(
            job_id, next(self._numbers), request.kind, request.priority, digest, request.weight
        )
        self._ended.pop(job_id, None)
        self.jobs[job_id] = job
        self._waiting_bytes[job.kind == WINNING] += job.weight
        job.work = asyncio.create_task(self._prove(job, [request]))
        job.work.add_done_callback(partial(self._hear_of_end, job))
        _log.debug("%s: a %s has arrived", logged_id(job), TITLES[job.kind.name])
        return job

    def job_named(self, job_id: str) -> Job:
        if (job := self._find(job_id)) is None:
            raise Refusal(StatusCode.NOT_FOUND, "no job has this id, or its result has expired")
        return job

    async def result_of(self, job: Job, seconds: float | None = None) -> Result:
        """After `seconds` the status is TIMEOUT, and the job goes on."""
        with suppress(TimeoutError):
            await asyncio.wait_for(job.ended.wait(), seconds)
        return job.result or job.answer(Result.TIMEOUT, error="the job has not ended yet")

    @contextmanager
    def waited_for(self, job: Job) -> Iterator[None]:
        """Cancels the job if its last caller leaves."""
        job.callers += 1
        try:
            yield
        finally:
            job.callers -= 1
            if not (job.callers or job.is_detached):
                self.cancel(job, "its client left")

    def cancel(self, job: Job, reason: str) -> bool:
        """Returns False if the job had ended already."""
        return self._end(job, job.answer(Result.CANCELLED, error=reason), f"cancelled: {reason}")

    def retune(self, tuning: Tuning) -> None:
        if changed := tuning.changes(self.keys.tuning):
            self.keys.retune(tuning)
            values = plain_values(tuning)
            text = " ".join(f"{flag(name)} {values.get(name, 'auto')}" for name in changed)
            self.tracker.history.add_change(text)
            self.knob_changes += 1
            _log.info("the knobs were changed: %s", text)

    def tick(self) -> None:
        self.tracker.catch_up()
        self.tracker.history.close_batch()
        self._ended.expire()

    async def finish(self) -> None:
        """Finishes the jobs in hand. For as long as they take, a WinningPoSt may still come."""
        for refuses_winning in (False, True):
            self._refuses.add(refuses_winning)
            for job in list(self.jobs.values()):
                await job.ended.wait()

    def fail_all(self, reason: str) -> None:
        self._refuses |= {False, True}
        for job in reversed(list(self.jobs.values())):
            self._end(job, job.answer(Result.FAILED, error=reason), f"failed: {reason}")

    async def close(self) -> None:
        self._readers.close()
        await self.keys.close()

    def _find(self, job_id: str) -> Job | None:
        return self.jobs.get(job_id) or self._ended.get(job_id)

    def _check_room(self, request: Request) -> None:
        if (is_winning := request.kind == WINNING) in self._refuses:
            raise Refusal(StatusCode.UNAVAILABLE, "the daemon is shutting down")
        most = WINNING_BYTES if is_winning else self.most_waiting_bytes
        if (waiting := self._waiting_bytes[is_winning]) + request.weight > most:
            self.refused += 1
            raise Refusal(
                StatusCode.RESOURCE_EXHAUSTED,
                f"the queue has no room for a request of {size_text(request.weight)}: "
                f"it holds {size_text(waiting)} of at most {size_text(most)}",
            )

    async def _prove(self, job: Job, box: list[Request]) -> bytes:
        """The request comes in a box, so that its payload is freed once it has been read."""
        with _blaming_the_payload(InputError):
            work = await self._readers.read(box.pop())
        read_at = time.perf_counter()
        self.devices.recorder.add([Span(READ_PAYLOAD, "synthesis", job.arrived, read_at)])
        async with self.keys.using(CircuitId(job.kind, work.circuit.size), job.rank) as key:
            job.key_seconds = time.perf_counter() - read_at
            self.tracker.follow(job, len(work.statements))
            futures = key.submit(work, job.label, job.priority)
            try:
                with _blaming_the_payload(ProofError):
                    proofs = await asyncio.gather(*map(_outcome, futures, job.partitions))
            finally:
                for future in reversed(futures):  # Otherwise each would let the next one start.
                    future.cancel()
        return filecoin.proof_bytes(proofs)

    def _hear_of_end(self, job: Job, work: asyncio.Task[bytes]) -> None:
        job.work = None
        if work.cancelled():
            return
        self.tracker.catch_up()
        if (error := work.exception()) is None:
            result = job.answer(Result.COMPLETED, proof=work.result())
            self._end(job, result, f"proved in {duration(result.total_ms / 1e3)}")
        elif isinstance(error, _BadPayload):  # The reason may quote the payload.
            result = job.answer(Result.FAILED, error=str(error))
            self._end(job, result, "failed: no valid proof came of it, and its client is told why")
        else:
            reason = str(error) if isinstance(error, CuzkError) else type(error).__name__
            told = reason if isinstance(error, CuzkError) else f"{reason}: {error}"
            self._end(job, job.answer(Result.FAILED, error=told), f"failed: {reason}")

    def _end(self, job: Job, result: Result, logged: str) -> bool:
        if job.result is not None:
            return False
        job.result = result
        if job.work is not None:
            job.work.cancel()
        self.tracker.forget(job)
        job.partitions = []
        self._ended[job.id] = self.jobs.pop(job.id)
        self._waiting_bytes[job.kind == WINNING] -= job.weight
        self.outcomes[job.kind, result.status] += 1
        if result.status == Result.COMPLETED:
            self.completed_seconds[job.kind] += result.total_ms / 1e3
        level = logging.WARNING if result.status == Result.FAILED else logging.INFO
        _log.log(level, "%s: %s %s", logged_id(job), TITLES[job.kind.name], logged)
        job.ended.set()
        return True


class _BadPayload(CuzkError):
    """Its message goes to the client alone."""


@contextmanager
def _blaming_the_payload(kind: type[CuzkError]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise _BadPayload(str(error)) from None


async def _outcome(future: Future[Proof], record: PartitionRecord) -> Proof:
    """It leaves cancelling the future to its caller, which has to choose the order."""
    proof = await asyncio.shield(asyncio.wrap_future(future))
    record.state = "done"
    return proof
