"""The way of one partition to a Dask worker, and of its proof and its spans back."""

import threading
import time
import uuid
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import distributed
from distributed.comm.addressing import get_address_host

from cuzk_nb.cluster.roster import Roster
from cuzk_nb.cluster.service import Member, Report, Service
from cuzk_nb.cluster.shipping import SharedWitness, could_have, digest_of, packed, ready_to_travel
from cuzk_nb.errors import BackendError, InputError, ProofError, without_locals
from cuzk_nb.formats.circuits import as_statement
from cuzk_nb.groth16.checks import explain_failure
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.groth16.verify import objection
from cuzk_nb.interrupts import deferred_interrupts
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.standing import Move, Standing
from cuzk_nb.scheduling.state import Phase
from cuzk_nb.scheduling.tuning import plain_values
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.words import counted

_MOST_DEATHS = 4
"""A partition fails once this many Dask workers have died while they had it."""


class ClusterOrder:
    """The terms of a `run`, a `submit` or a daemon's key, and the timeline of its reports."""

    def __init__(self, roster: Roster, standing: Standing | None, **terms: Any) -> None:
        """`terms` are `tuning`, `partitions`, `verify` and `record`, as `Tenant.open` takes them,
        and `demand`: how many proofs on each Dask worker count towards building tables so far.
        """
        self.roster, self.standing = roster, standing
        self.recorder = standing.recorder if standing else Recorder([], "", is_on=terms["record"])
        self.terms: dict[str, Any] = terms | {"order": uuid.uuid4().hex}
        self.terms["stays_on_device"] = standing is not None and standing.stays_on_device
        if self.recorder.is_on and standing is None:
            self.recorder.tuning = plain_values(terms["tuning"])
        self.shares_files = True
        """It becomes False once a Dask worker has not found one of the client's witness files."""
        self._places: dict[str, tuple[int, float]] = {}
        """Each member's device in the timeline and its clock's offset, by the member's id."""
        self._opened, self._lock = time.perf_counter(), threading.Lock()

    def enrol(self, members: list[Member]) -> None:
        """Gives a place in the timeline to those that have none yet."""
        with self._lock:
            new = [member for member in members if member.id not in self._places]
            for member in sorted(new, key=lambda member: member.name.zfill(9)):
                device = self.recorder.add_worker(
                    member.id, member.name, member.device, member.clock
                )
                self._places[member.id] = device, member.clock_offset
                if member.key_sent and member.key_sent.end > self._opened:
                    self.recorder.add([member.key_sent], device=device)
        gpus = [(get_address_host(x.address), x.bus_id) for x in members if x.bus_id]
        if len(set(gpus)) < len(gpus):
            self.recorder.note("workers share a GPU: give each its own CUDA_VISIBLE_DEVICES")

    def merge(self, report: Report) -> None:
        if (member := self.roster.members.get(report.address)) is None:
            return
        self.enrol([member])
        recorder, (device, shift) = self.recorder, self._places[member.id]
        if self.standing:  # It outlives the agreement of two clocks, so it follows their drift.
            shift = member.clock_offset
        spans = (s._replace(start=s.start + shift, end=s.end + shift) for s in report.spans)
        recorder.add(spans, device=device)
        recorder.add_samples((s._replace(time=s.time + shift) for s in report.samples), device)
        for note in report.notes:
            recorder.note(note)
        with self._lock:
            recorder.tuning = report.tuning | recorder.tuning
            if report.began is not None:
                began = max(self._opened, report.began + shift)
                recorder.began = min(recorder.began or began, began)

    def end(self) -> None:
        """Ends the Dask workers' sampling, and fetches their last spans."""
        roster = self.roster
        with suppress(BackendError), roster.connected():
            reports = roster.ask(roster.members, Service.end_run, self.terms["order"])
            for report in filter(None, reports.values()):
                self.merge(report)


class Flight:
    """One partition. Its future may be cancelled until the client has checked its proof."""

    def __init__(
        self, order: ClusterOrder, partition: Partition, arrival: int, on_end: Callable[[Any], None]
    ) -> None:
        self.order, self.rank, self.future = order, (-partition.priority, arrival), Future[Proof]()
        self._roster, self._partition, self._on_end = order.roster, partition, on_end
        self._lock, self._news = threading.Lock(), threading.Event()
        self._is_with_dask = self._is_settled = False
        self._why_aborted: Exception | None = None
        self._deaths = 0
        self.future.add_done_callback(partial(_abort_if_cancelled, weakref.ref(self)))

    def abort(self, reason: Exception) -> None:
        """Ends the future at once if Dask does not have the partition, and else once it stops."""
        with self._lock:
            self._why_aborted, is_with_dask = reason, self._is_with_dask
        self._news.set()
        if not is_with_dask:  # A thread that is blocked on its source is left behind.
            self._settle(reason)

    def carry(self, member: Member) -> bool:
        """Has the partition proved. Returns False if that has to be tried again."""
        outcome: Proof | BaseException | None
        if standing := self.order.standing:  # Only its report tells of any later phase.
            whose = self._partition.job, self._partition.index
            standing.on_move(Move(*whose, Phase.ADMITTED, time.perf_counter()))
        try:
            self.order.enrol(list(self._roster.ready.copy().values()))
            outcome = self._prove(member)
        except Exception as error:
            outcome = without_locals(error)
        if outcome := outcome or self._why_aborted:
            self._settle(outcome)
        return outcome is not None

    def _prove(self, member: Member) -> Proof | None:
        roster, key = self._roster, self._roster.key
        # It is kept, because a source such as a pipe can be read only once.
        statement = as_statement(self._partition.source)
        self._partition = replace(self._partition, source=statement)
        sent, public = ready_to_travel(statement, key, by_path=self.order.shares_files)
        data, parts = packed(sent)
        with roster.connected():
            roster.supply(member, parts)
            report = self._send_and_wait(member, replace(self._partition, source=data), [*parts])
        if report is None:
            return None
        self.order.merge(report)
        name, error, proof = roster.named(report.address), report.error, report.proof
        if isinstance(error, InputError) and isinstance(sent, SharedWitness):
            self.order.shares_files = False
            return None
        if isinstance(error, BackendError):
            raise BackendError(f"{name}: {error}")
        if isinstance(error, ProofError) and key.circuit and not statement.circuit:
            raise explain_failure(key, statement)  # Only the client has the key's constraints.
        if error is not None:
            raise error
        assert proof is not None
        agrees = (
            could_have(statement, key, proof.public) if public is None else public == proof.public
        )
        if not agrees or report.digest != digest_of(data):
            raise BackendError(f"{name} returned a proof that is not of {statement.name}")
        if self.order.terms["verify"] and (why := objection(key.vk, proof)) is not None:
            raise BackendError(f"{name} returned a proof that does not verify: {why}")
        return proof

    def _send_and_wait(
        self, member: Member, partition: Partition, parts: list[str]
    ) -> Report | None:
        """Returns None if it was aborted, or reached no Dask worker with the key and the parts."""
        roster, news = self._roster, self._news
        with self._lock:
            if self._why_aborted is not None:
                return None
            self._is_with_dask = True
        try:
            task = roster.submit(member, partition, parts, self.order.terms)
            task.add_done_callback(lambda _: news.set())
            while self._why_aborted is None:
                if task.done() and (report := self._report_of(task)) is not None:
                    if report.proof is not None or report.error is not None:
                        return report
                    roster.ready.pop(report.address, None)
                    break
                # Dask gives a newcomer no task that named another worker, so it is taken back.
                if member.address not in roster.members and roster.fate(task)[0]:
                    break
                news.wait(0.5)
                news.clear()
            if self._why_aborted is None:
                self._deaths += roster.fate(task)[1]  # Dask counts them for one attempt only.
            roster.recall(member, task)
            if self._deaths >= _MOST_DEATHS:
                raise _killed(self._deaths)
            return None
        finally:
            with self._lock:
                self._is_with_dask = False

    def _report_of(self, task: Any) -> Report | None:
        try:
            report: Report = task.result(timeout=2)
        except TimeoutError:  # Its Dask worker has died since, and Dask has it proved again.
            return None
        except distributed.KilledWorker as error:
            raise _killed(self._deaths + error.allowed_failures + 1) from None
        except CancelledError:
            raise
        except Exception as error:
            self._roster.check_builds(list(self._roster.client.nthreads()))
            raise BackendError(f"a worker failed: {error!r}") from error
        return report

    def _settle(self, outcome: Proof | BaseException) -> None:
        with self._lock:
            if self._is_settled:
                return
            self._is_settled = True
        self._on_end(self)
        if not self.future.set_running_or_notify_cancel():
            return
        if isinstance(outcome, Proof):
            self.future.set_result(outcome)
        else:
            self.future.set_exception(outcome)


def _abort_if_cancelled(flight_if_alive: Callable[[], Flight | None], future: Future[Any]) -> None:
    if future.cancelled() and (flight := flight_if_alive()) is not None:
        with deferred_interrupts():
            flight.abort(CancelledError())


def _killed(deaths: int) -> BackendError:
    error = BackendError(f"{counted(deaths, 'worker')} died while they had this job")
    error.ends_run = False
    return error
