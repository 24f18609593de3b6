"""The engine: synthesis threads, a bounded queue, workers on each device, and finalizers.

A partition is admitted when a host buffer is free, and gives the buffer back once the device and
the host stages have read it. An error that belongs to a job fails that job. Any other error, or an
interrupt, cancels the run; either way every thread has ended before `run` returns.
"""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from cuzk_nb.circuits.statement import Statement
from cuzk_nb.errors import BackendError, CuzkError
from cuzk_nb.formats.circuits import as_statement
from cuzk_nb.groth16 import host_stages
from cuzk_nb.groth16.checks import check_fits, explain_failure
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.groth16.verify import objection
from cuzk_nb.interrupts import deferred_interrupts
from cuzk_nb.kernels import library
from cuzk_nb.kernels.library import Cancellation, Stopped
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.machine import usable_cpus
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.memory import HostBuffer, Residence
from cuzk_nb.pipeline.queues import Feed, Pool, ReadyQueue
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.pipeline.watch import Watch
from cuzk_nb.pipeline.worker import Device, Task
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.spans import Span, timing

T = TypeVar("T")

_MOST_FINALIZERS = 4
_BRIEF_DOMAIN = 1 << 22


def is_brief(residence: Residence, tuning: Tuning, feed: Feed[Partition]) -> bool:
    """Whether this is one small proof on a GPU. Threads would then add milliseconds, with nothing
    to overlap and no time for an interrupt to matter."""
    return (
        feed.has_ended
        and feed.given == 1
        and residence.backend.name == "cuda"
        and residence.key.domain_size <= _BRIEF_DOMAIN
        and not tuning.host_stages
        and getattr(feed.waiting[0].source, "always_ends", True)
    )


class _ThisThread(Executor):
    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = Future[T]()
        future.set_result(fn(*args, **kwargs))
        return future


class Engine:
    def __init__(
        self,
        residences: Sequence[Residence],
        buffers: Sequence[HostBuffer],
        tuning: Tuning,
        recorder: Recorder,
        *,
        verify: bool,
        buffer_wait: str,
        brief: bool,
    ) -> None:
        """`buffer_wait` names a wait for a buffer, after what limits their number. A `brief` run
        takes its steps one after another on the calling thread."""
        self._brief = brief
        self._key, self._backend = residences[0].key, residences[0].backend
        self._tuning, self._recorder, self._verify = tuning, recorder, verify
        self._buffers, self._buffer_wait = Pool(buffers), buffer_wait
        self._cancellation = Cancellation()
        self._fatal: list[BaseException] = []
        self._synthesising: dict[int, Statement] = {}
        self._feed = Feed[Partition]()
        self._producers = tuning.concurrency or 1
        self._queue = ReadyQueue[Task](tuning.queue_depth, self._producers)

        workers = tuning.gpu_workers * len(residences)
        self._pools = {
            "stage": self._pool("stage", self._producers + workers),
            "prep": self._pool("prep", workers),
            "g2": self._pool("g2", workers),
            "finalize": self._pool("finalize", min(_MOST_FINALIZERS, usable_cpus())),
        }
        self._finalizing: list[Future[None]] = []
        prep, g2 = (partial(self._submit, name) for name in ("prep", "g2"))
        self._devices = [Device(r, tuning, prep, g2, timed=recorder.is_on) for r in residences]

    def run(self, feed: Feed[Partition], watch: Watch) -> None:
        """Proves the partitions into their jobs."""
        self._feed = feed
        with deferred_interrupts() as hear:
            try:
                self._supervise(watch, hear)
            except BaseException:
                self._cancel()
                raise
            finally:
                for pool in self._pools.values():
                    pool.shutdown()
                self._cancel()  # Drops what refers to the device, which a traceback would keep.
                self._devices.clear()
        if self._fatal:
            raise self._fatal[0]

    def _supervise(self, watch: Watch, hear_interrupt: Callable[[], None]) -> None:
        loops: list[Callable[[], None]] = [self._synthesis_loop] * self._producers
        for worker in range(self._tuning.gpu_workers):
            loops += [partial(self._worker_loop, d, worker) for d in range(len(self._devices))]
        running = [self._submit("stage", partial(self._guarded, loop)) for loop in loops]
        for futures in (running, self._finalizing):
            while wait(futures, timeout=0.1).not_done:
                hear_interrupt()
                if watch.stopped:
                    self._cancel()
                done = f"{self._feed.finished} of {self._feed.given}"
                watch.tick(f"proving on {self._backend.device}: {done}")

    def _pool(self, name: str, threads: int) -> Executor:
        if self._brief:
            return _ThisThread()
        return ThreadPoolExecutor(threads, thread_name_prefix=f"cuzk-nb {name}")

    def _submit(self, pool: str, work: Callable[[], None]) -> Future[None]:
        def cancellable() -> None:
            with self._cancellation.watching():
                work()

        return self._pools[pool].submit(cancellable)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            with suppress(Stopped):
                work()
        except BaseException as error:
            self._fatal.append(_without_locals(error))
            self._cancel()

    def _cancel(self) -> None:
        self._cancellation.cancel()
        self._feed.end()
        self._queue.close()
        self._buffers.close()
        for device in list(self._devices):
            device.slots.close()
        for statement in list(self._synthesising.values()):
            statement.interrupt()

    @contextmanager
    def _failing_only(self, partition: Partition) -> Iterator[None]:
        try:
            yield
        except BackendError:
            raise
        except CuzkError as error:
            if not self._cancellation.is_set:
                error.__context__ = None  # The frames would keep the witness alive.
                partition.job.error = partition.job.error or error.with_traceback(None)

    def _synthesis_loop(self) -> None:
        try:
            while self._feed.has_more():
                start = time.perf_counter()
                inputs, waited = self._buffers.take()
                if (partition := self._feed.take()) is None:
                    self._buffers.give(inputs)
                    continue
                self._note_buffers(inputs)
                spans = [Span(self._buffer_wait, "wait", start, time.perf_counter())] * waited
                task = None
                with self._failing_only(partition), self._recording(spans, partition):
                    if partition.job.error is None:
                        task = self._synthesize(partition, inputs, spans)
                if task is None:
                    self._give_back(inputs)
                    self._feed.done(partition)
                else:
                    entering = partial(self._enter_queue, task, time.perf_counter())
                    self._queue.put(partition.rank, task, entering)
        finally:
            self._queue.producer_done()

    def _synthesize(self, partition: Partition, inputs: HostBuffer, spans: list[Span]) -> Task:
        key, tuning = self._key, self._tuning
        with self._backend.annotate("synthesize"), timing(spans, "synthesize", "synthesis"):
            statement = self._synthesising[id(inputs)] = as_statement(partition.source)
            try:
                if self._cancellation.is_set:
                    raise Stopped
                check_fits(key, statement)
                dense = statement.synthesize(inputs.words[: key.wires], key.curve)
            finally:
                del self._synthesising[id(inputs)]
        if "evaluate" in tuning.host_stages:
            with timing(spans, "evaluate", "synthesis"):
                library.run(host_stages.evaluate(key, inputs.words), tuning.threads)
        if tuning.prestage != "off" and self._backend.has_own_memory and not inputs.has_tried_pin:
            with timing(spans, "pin", "load"):
                inputs.pin(self._backend)
        public = to_ints(inputs.words[1 : 1 + key.public_count])
        return Task(partition, statement, inputs, dense, public)

    def _enter_queue(self, task: Task, ready_at: float, waited: bool) -> None:
        task.queued_at = time.perf_counter()
        if waited:
            self._record([Span("full queue", "wait", ready_at, task.queued_at)], task.partition)

    def _leave_queue(self, task: Task) -> None:
        self._record([Span("queue", "queue", task.queued_at, time.perf_counter())], task.partition)

    def _worker_loop(self, device: int, worker: int) -> None:
        place = {"device": device, "worker": device * self._tuning.gpu_workers + worker}
        while (task := self._queue.get(self._leave_queue)) is not None:
            start = time.perf_counter()
            try:
                if task.partition.job.error is None:
                    with self._failing_only(task.partition), self._backend.annotate("prove"):
                        self._devices[device].prove(task)
            finally:
                end_window = partial(self._end_window, task, start, place)
                if task.g2 is None:
                    end_window()
                else:
                    task.g2.add_done_callback(end_window)
            # Not cancellable: what has come this far takes milliseconds more, and is kept.
            finalize = partial(self._guarded, partial(self._finalize, task, place))
            self._finalizing.append(self._pools["finalize"].submit(finalize))

    def _end_window(
        self, task: Task, start: float, place: dict[str, int], _: object = None
    ) -> None:
        """As in cuzk, a window stays open for the host's G2 MSM, though its worker moves on."""
        window = Span("window", "window", start, time.perf_counter())
        spans, task.spans = task.spans, []
        self._record([window, *spans], task.partition, **place)
        task.window_ended.set()
        self._give_back(task.inputs)

    def _finalize(self, task: Task, place: dict[str, int]) -> None:
        partition = task.partition
        task.window_ended.wait()
        with self._failing_only(partition), self._recording(task.spans, partition, **place):
            if partition.job.error is None:
                partition.job.finished[partition.index] = self._checked_proof(task)
        self._feed.done(partition)

    def _checked_proof(self, task: Task) -> Proof:
        proof = task.finish(self._key)
        if self._verify:
            with self._backend.annotate("verify"), timing(task.spans, "verify", "finalize"):
                valid = objection(self._key.vk, proof) is None
            if not valid:
                raise explain_failure(self._key, task.statement)
        return proof

    def _give_back(self, inputs: HostBuffer) -> None:
        self._buffers.give(inputs)
        self._note_buffers(inputs)

    def _note_buffers(self, one: HostBuffer) -> None:
        if not self._cancellation.is_set:
            self._recorder.sample("host_bytes", self._buffers.in_use * one.words.nbytes)

    @contextmanager
    def _recording(self, spans: list[Span], partition: Partition, **place: int) -> Iterator[None]:
        try:
            yield
        finally:
            self._record(spans, partition, **place)

    def _record(self, spans: list[Span], partition: Partition, **place: int) -> None:
        self._recorder.add(spans, job=partition.job.name, partition=partition.index, **place)


def _without_locals(error: BaseException) -> BaseException:
    """The frames of a kept error would keep witnesses and device memory alive."""
    cause: BaseException | None = error
    while cause is not None:
        traceback.clear_frames(cause.__traceback__)
        cause = cause.__context__
    return error
