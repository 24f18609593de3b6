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
from dataclasses import dataclass
from functools import partial

from cachetools import TTLCache
from grpc import StatusCode

from cuzk_nb import filecoin
from cuzk_nb.errors import CuzkError, InputError, ProofError
from cuzk_nb.filecoin.sectors import TITLES
from cuzk_nb.filecoin.statement import FilecoinJob
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.scheduling.tuning import Tuning, flags_text
from cuzk_nb.serve.devices import Devices
from cuzk_nb.serve.jobs import Job, PartitionRecord, Result
from cuzk_nb.serve.keys import Key, Keys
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


@dataclass
class WaitingRoom:
    """Bounds the weight of the requests whose jobs have not ended."""

    most_bytes: int
    nbytes: int = 0
    is_open: bool = True
    """It closes for a shutdown."""


class Engine:
    def __init__(self, settings: Settings, devices: Devices) -> None:
        self.devices = devices
        self.rooms = WaitingRoom(settings.most_waiting_bytes), WaitingRoom(WINNING_BYTES)
        """The first is for every kind but WinningPoSt, and the second for that alone."""
        self.tracker = Tracker(devices)
        self.keys = Keys(settings, devices, self.tracker.on_move)
        self.jobs: dict[str, Job] = {}
        """The jobs that have not ended, by their ids."""
        self.outcomes = Counter[tuple[Kind, int]]()
        """How many jobs of each kind have ended with each status."""
        self.completed_seconds: dict[Kind, float] = defaultdict(float)
        self.refused = self.knob_changes = 0
        self._ended = TTLCache[str, Job](MOST_RESULTS, RESULT_SECONDS)
        self._readers, self._numbers = Readers(), itertools.count(1)

    async def submit(self, request: Request) -> Job:
        """Returns the job with this id and payload, or a new one if there is none or it has failed.

        A cancelled job counts as failed. If the id belongs to another payload, it gets a suffix.
        """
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
        self._room_of(job.kind).nbytes += job.weight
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
            self.tracker.history.add_change(text := flags_text(tuning, changed))
            self.knob_changes += 1
            _log.info("the knobs were changed: %s", text)

    def open_spans(self, now: float) -> list[Span]:
        """The work that is in progress, for a timeline that reaches up to now."""
        unread = (job for job in self.jobs.values() if not job.is_read)
        return [
            *(Span(READ_PAYLOAD, "synthesis", job.arrived, now) for job in unread),
            *(span._replace(end=now) for span in self.keys.being_read()),
            *self.tracker.open_spans(now),
        ]

    def tick(self) -> None:
        self.tracker.catch_up()
        self.tracker.history.close_batch()
        self._ended.expire()

    async def finish(self) -> None:
        """Finishes the jobs in hand. For as long as they take, a WinningPoSt may still come."""
        for room in self.rooms:
            room.is_open = False
            for job in list(self.jobs.values()):
                await job.ended.wait()

    def fail_all(self, reason: str) -> None:
        for room in self.rooms:
            room.is_open = False
        for job in reversed(list(self.jobs.values())):
            self._end(job, job.answer(Result.FAILED, error=reason), f"failed: {reason}")

    async def close(self) -> None:
        self._readers.close()
        await self.keys.close()

    def _find(self, job_id: str) -> Job | None:
        return self.jobs.get(job_id) or self._ended.get(job_id)

    def _room_of(self, kind: Kind) -> WaitingRoom:
        others, urgent = self.rooms
        return urgent if kind == WINNING else others

    def _check_room(self, request: Request) -> None:
        if not (room := self._room_of(request.kind)).is_open:
            raise Refusal(StatusCode.UNAVAILABLE, "the daemon is shutting down")
        if room.nbytes + request.weight > room.most_bytes:
            self.refused += 1
            raise Refusal(
                StatusCode.RESOURCE_EXHAUSTED,
                f"the queue has no room for a request of {size_text(request.weight)}: "
                f"it holds {size_text(room.nbytes)} of at most {size_text(room.most_bytes)}",
            )

    async def _prove(self, job: Job, box: list[Request]) -> bytes:
        """The request comes in a box, so that its payload is freed once it has been read."""
        try:
            with _blaming_the_payload(InputError):
                work = await self._readers.read(box.pop())
        finally:
            job.is_read = True
            reading = Span(READ_PAYLOAD, "synthesis", job.arrived, time.perf_counter())
            self.devices.recorder.add([reading])
        circuit, proofs = CircuitId(job.kind, work.circuit.size), dict[int, Proof]()
        while True:
            asked_at = time.perf_counter()
            async with self.keys.using(circuit, job.rank) as (key, recall):
                if key.reading is not None:
                    job.key_seconds += max(0, key.reading.end - max(key.reading.start, asked_at))
                with _blaming_the_payload(ProofError):
                    await self._attempt(job, work, key, recall, proofs)
            if len(proofs) == len(work.statements):
                return filecoin.proof_bytes([proofs[index] for index in sorted(proofs)])
            self.tracker.forget(job)
            job.attempt += 1
            _log.info(
                "%s: it waits, because a higher priority needs its key's room", logged_id(job)
            )

    async def _attempt(
        self, job: Job, work: FilecoinJob, key: Key, recall: asyncio.Event, proofs: dict[int, Proof]
    ) -> None:
        """Proves the partitions that `proofs` lacks, until all are there or the key is recalled."""
        job.partitions = job.partitions or [PartitionRecord() for _ in work.statements]
        self.tracker.follow(job)
        partitions = [
            Partition(job.label, index, job.priority, statement)
            for index, statement in enumerate(work.statements)
            if index not in proofs
        ]
        futures = dict(zip(key.submit(partitions), partitions, strict=True))
        ended = asyncio.Queue[Future[Proof] | None]()
        for future in futures:
            future.add_done_callback(partial(self.tracker.on_the_loop, ended.put_nowait))
        recalling = asyncio.create_task(recall.wait())
        recalling.add_done_callback(lambda _: ended.put_nowait(None))
        try:
            while futures and (done := await ended.get()) is not None:
                index = futures.pop(done).index
                proofs[index], job.partitions[index].state = done.result(), "done"
        finally:
            recalling.cancel()
            for future in reversed(futures):  # Otherwise each would let the next one start.
                future.cancel()

    def _hear_of_end(self, job: Job, work: asyncio.Task[bytes]) -> None:
        job.work = None
        if work.cancelled():
            self.cancel(job, "its work was cancelled")
            return
        self.tracker.catch_up()
        if (error := work.exception()) is None:
            result = job.answer(Result.COMPLETED, proof=work.result())
            self._end(job, result, f"proved in {duration(result.total_ms / 1e3)}")
        elif isinstance(error, _BadPayload):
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
        self._room_of(job.kind).nbytes -= job.weight
        self.outcomes[job.kind, result.status] += 1
        if result.status == Result.COMPLETED:
            self.completed_seconds[job.kind] += result.total_ms / 1e3
        level = logging.WARNING if result.status == Result.FAILED else logging.INFO
        _log.log(level, "%s: %s %s", logged_id(job), TITLES[job.kind.name], logged)
        job.ended.set()
        return True


class _BadPayload(CuzkError):
    """The payload is at fault. The message may quote it, so it goes to the client alone."""


@contextmanager
def _blaming_the_payload(kind: type[CuzkError]) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise _BadPayload(str(error)) from None
