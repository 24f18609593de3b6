"""One run on a cluster: it readies each worker, submits the partitions, and merges the reports."""

import os
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import distributed

from cuzk_nb import progress
from cuzk_nb.cluster import shipping, worker
from cuzk_nb.cluster.feeder import Report
from cuzk_nb.cluster.shipping import Order, SameFile, parcel_of
from cuzk_nb.cluster.worker import Host, Opening
from cuzk_nb.errors import BackendError, CuzkError, ProofError
from cuzk_nb.formats.circuits import as_statement
from cuzk_nb.groth16.checks import check_fits, explain_failure
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.request import Request
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.words import counted

if TYPE_CHECKING:
    from cuzk_nb.cluster.client import Cluster

NO_WORKER_SECONDS = 120.0
_ROLL_CALL_SECONDS = 0.5
_CLOCK_READINGS = 5


@dataclass(frozen=True)
class _Member:
    """A worker that has been readied for a run."""

    device: int
    clock_offset: float
    appetite: int
    """How many partitions it can have in hand."""


class Dispatch:
    def __init__(
        self, cluster: "Cluster", request: Request, partitions: Sequence[Partition]
    ) -> None:
        self._cluster, self._request, self._id = cluster, request, uuid.uuid4().hex
        self._partitions, self._waiting = partitions, deque(partitions)
        self._futures: dict[Any, Partition] = {}
        self._members: dict[str, _Member] = {}
        self._reached: set[str] = set()
        self._submitted = self._finished = 0
        self._shares_files, self._news = True, threading.Event()
        self._recorder = Recorder([], "", is_on=request.record)
        request.watch.timeline = self._recorder.timeline

    def run(self) -> None:
        watch = self._request.watch
        try:
            self._welcome()
            with self._request.timed():
                called = staffed = time.monotonic()
                while self._submit() and not watch.stopped:
                    self._collect()
                    if time.monotonic() > called + _ROLL_CALL_SECONDS:
                        self._welcome()
                        called = time.monotonic()
                        staffed = called if self._cluster.workers else staffed
                    if called > staffed + NO_WORKER_SECONDS:
                        raise BackendError(
                            f"the cluster had no worker for {called - staffed:.0f} s"
                        )
                    done = f"{self._finished} of {len(self._partitions)}"
                    watch.tick(f"proving on {self._cluster.device}: {done}")
        finally:
            self._close()

    def _welcome(self) -> None:
        """Gives each new worker the key and the circuits, and starts its engine."""
        cluster, request, key = self._cluster, self._request, self._cluster.key
        cluster.roll_call()
        if not (new := [address for address in cluster.workers if address not in self._members]):
            return
        start = time.perf_counter()
        self._reached.update(new)
        progress.tick(f"loading {key.name} onto {counted(len(new), 'worker')}")
        digest = parcel_of(key).digest
        sent = self._send(
            key, cluster.ask(new, Host.find_key, self._id, digest, key.nbytes, key.paths)
        )
        sources = (partition.source for partition in self._partitions)
        for part in {part: None for source in sources for part in shipping.shared_parts(source)}:
            self._send(part, cluster.ask(new, Host.find_part, self._id, parcel_of(part).digest))
        opening = Opening(
            cluster.id,
            digest,
            cluster.asked,
            request.tuning,
            request.verify,
            request.record,
            request.table_share / len(cluster.workers),
            len(self._partitions),
            list(cluster.workers),
        )
        sending = Span("load", "load", start, time.perf_counter())
        answers = cluster.ask(new, Host.open, self._id, opening)
        for address in sorted(answers, key=lambda address: cluster.workers[address].name.zfill(9)):
            appetite, notes = answers[address]
            request.notes += notes
            self._enrol(address, appetite)
            self._recorder.add([sending] * (address in sent), device=self._members[address].device)
        gpus = [(x.host, x.bus_id) for x in cluster.workers.values() if x.bus_id]
        if len(set(gpus)) < len(gpus):
            request.notes.append("workers share a GPU: give each its own CUDA_VISIBLE_DEVICES")

    def _send(self, value: Any, found: dict[str, bool]) -> list[str]:
        """To the workers that have not found it, which it returns."""
        ask, parcel = self._cluster.ask, parcel_of(value)
        shelf = "keys" if isinstance(value, ProvingKey) else "parts"
        if lacking := [address for address, has_it in found.items() if not has_it]:
            try:
                sizes = [buffer.nbytes for buffer in parcel.buffers]
                alive = list(ask(lacking, Host.expect, self._id, sizes))
                for piece in parcel.pieces():
                    parts = [(index, offset, bytes(data)) for index, offset, data in piece]
                    alive = list(ask(alive, Host.receive, self._id, parts))
                ask(alive, Host.unpack, self._id, shelf, parcel.digest, parcel.header)
            except BackendError as error:
                what = getattr(value, "name", "the witness generator")
                raise BackendError(f"{error}; so it has no way to get {what}") from None
        return lacking

    def _enrol(self, address: str, appetite: int) -> None:
        """Aligns its clock by the quickest of a few round trips, to within half of that trip."""
        readings = []
        for _ in range(_CLOCK_READINGS):
            before = time.perf_counter()
            for theirs in self._cluster.ask([address], Host.clock).values():
                after = time.perf_counter()
                readings.append((after - before, (before + after) / 2 - theirs))
        described, taken = self._cluster.workers[address], self._recorder.workers
        name = described.name + f" #{len(taken)}" * (described.name in taken)  # if restarted
        device = self._recorder.add_worker(name, described.device, described.clock)
        self._members[address] = _Member(device, min(readings, default=(0, 0))[1], appetite)

    def _submit(self) -> bool:
        """Keeps Dask supplied, without holding every input at once. False when all is done."""
        present = (self._members.get(address) for address in self._cluster.workers)
        enough = 4 + 2 * sum(member.appetite for member in present if member)
        while self._waiting and len(self._futures) < enough:
            partition = self._waiting.popleft()
            if partition.job.error is not None:
                continue
            try:
                order = Order(self._id, partition.job.name, partition.rank, self._packed(partition))
            except CuzkError as error:
                partition.job.error = error.with_traceback(None)
                continue
            self._submitted += 1
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self._cluster.client.submit(
                    worker.prove,
                    order,
                    key=(f"prove-{self._id}", self._submitted),
                    priority=-self._submitted,
                    fifo_timeout="0 ms",
                )
            self._futures[future] = partition
            future.add_done_callback(lambda _: self._news.set())
        return bool(self._futures)

    def _packed(self, partition: Partition) -> bytes:
        source = partition.source
        is_a_path = isinstance(source, str | os.PathLike)
        if is_a_path and self._shares_files and (file := SameFile.at(source)):
            return shipping.packed(file)
        statement = as_statement(source)
        check_fits(self._cluster.key, statement)
        return shipping.packed(statement)

    def _collect(self) -> None:
        self._news.wait(0.1)
        self._news.clear()
        for future in [future for future in self._futures if future.done()]:
            try:
                report = future.result(timeout=2)
            except TimeoutError:  # Its worker has died since, and Dask computes it again.
                continue
            except distributed.KilledWorker as error:
                deaths = counted(error.allowed_failures + 1, "worker")
                job = self._futures.pop(future).job
                job.error = job.error or BackendError(f"{deaths} died while they had this job")
            except CancelledError:
                raise
            except Exception as error:
                self._cluster.roll_call()  # It names a newcomer that has other code.
                raise BackendError(f"a worker failed: {error!r}") from error
            else:
                self._take(report, self._futures.pop(future))

    def _take(self, report: Report, partition: Partition) -> None:
        self._record(report)
        job, key, error = partition.job, self._cluster.key, report.error
        if report.needs_welcome and not all(
            self._cluster.ask([report.worker], Host.is_open, self._id).values()
        ):
            self._members.pop(report.worker, None)
            self._cluster.workers.pop(report.worker, None)
        if report.needs_contents or report.needs_welcome:
            self._shares_files &= not report.needs_contents
            self._waiting.appendleft(partition)
            return
        self._finished += 1
        if report.proof is not None:
            job.finished[partition.index] = report.proof
        elif error is None or isinstance(error, BackendError):
            raise BackendError(f"{self._cluster.named(report.worker)}: {error or 'it stopped'}")
        elif job.error is None:
            job.error = error
            if isinstance(error, ProofError) and key.circuit:  # which only the client has
                with suppress(CuzkError):
                    job.error = explain_failure(key, as_statement(partition.source))

    def _record(self, report: Report) -> None:
        if member := self._members.get(report.worker):
            shift = member.clock_offset
            spans = (s._replace(start=s.start + shift, end=s.end + shift) for s in report.spans)
            self._recorder.add(spans, device=member.device)
            samples = (sample._replace(time=sample.time + shift) for sample in report.samples)
            self._recorder.add_samples(samples, member.device)

    def _close(self) -> None:
        """Cancels what is outstanding, and waits until the workers' engines have stopped."""
        cluster = self._cluster
        with suppress(BackendError), cluster.connected():
            cluster.client.cancel(list(self._futures))
            for report in filter(
                None, cluster.ask(list(self._reached), Host.close, self._id).values()
            ):
                self._record(report)
        self._futures.clear()
