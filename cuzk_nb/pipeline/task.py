"""One partition's work on the host: its synthesis before the device, and its verdict after."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from cuzk_nb.circuits.statement import Statement
from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import BackendError, without_locals
from cuzk_nb.formats.circuits import as_statement
from cuzk_nb.groth16 import host_stages
from cuzk_nb.groth16.checks import check_fits, explain_failure
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.groth16.prove import blind, blinding_scalars
from cuzk_nb.groth16.verify import which_are_valid
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import PIN_REFUSED, Backend
from cuzk_nb.kernels.script import Gate
from cuzk_nb.kernels.steps import Words
from cuzk_nb.pipeline.buffers import HostBuffer, SpareBuffers
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.memory import Demand
from cuzk_nb.pipeline.standing import Move, Standing
from cuzk_nb.scheduling.placement import Placement
from cuzk_nb.scheduling.policy import RECORDED_WAITS
from cuzk_nb.scheduling.state import Limits, Line, Needs, Ticket
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.spans import CANCELLED, Span, timing
from cuzk_nb.witness.values import Witness


@dataclass(frozen=True, eq=False)
class Order:
    """The terms on which the partitions of a `run`, a `submit` or a daemon's key are proved."""

    key: ProvingKey
    backend: Backend
    """The first of the key's backends. It pins the witnesses, for all of them."""
    line: Line
    spare_buffers: SpareBuffers
    demand: Demand
    tuning: Tuning
    placement: Placement
    limits: Limits
    needs: Needs
    buffer_bytes: int
    verify: bool
    is_run: bool
    """Whether its futures stay inside a run, so that no user can give them callbacks."""
    recorder: Recorder
    g2_turns: Gate = field(repr=False)
    """It lets as many G2 MSMs run on the host at once as there are workers."""
    standing: Standing | None = None


class Task(Ticket):
    """A ticket, together with the partition that it stands for and what has become of that."""

    def __init__(self, order: Order, partition: Partition) -> None:
        super().__init__(
            order.line,
            partition.priority,
            order.limits,
            order.needs,
            order.buffer_bytes,
            order.verify,
            order.placement,
        )
        self.order, self.source = order, partition.source
        self.future = Future[Proof]()
        self.cancellation = library.Cancellation()
        self.is_reading = False
        """Whether its thread is opening its source, which may block for ever."""
        self.statement: Statement | None = None
        self.buffer: HostBuffer | None = None
        self.witness: Witness | None = None
        self.sums: dict[str, Words] = {}
        self.outcome: Proof | BaseException | None = None
        """The finished proof, or why there is none. It stays None if the task is cancelled."""
        self._began_at: float | None = None
        self.queued_at: float | None = None
        self.claimed_at = 0.0
        self._job, self._index = partition.job, partition.index
        self._public: list[int] = []
        self._blinded: Proof | None = None
        self._waited_for: dict[str, None] = {}
        self.waits_for: str | None = None
        self._waiting_since = 0.0
        self._is_kept: bool | None = None

    def change_order(self, order: Order) -> None:
        """Gives it another order of the same key. That is safe only until it has been admitted."""
        self.order, self.limits, self.needs = order, order.limits, order.needs
        self.nbytes, self.verifies = order.buffer_bytes, order.verify
        self.placement = order.placement

    def synthesize(self, end_reading: Callable[[], None]) -> None:
        """Opens the source, calls `end_reading`, and then makes the witness in the buffer."""
        order, key, spans = self.order, self.order.key, list[Span]()
        self._began_at = time.perf_counter()
        try:
            with order.backend.annotate("synthesize"), timing(spans, "synthesize", "synthesis"):
                statement = self.statement = as_statement(self.source)
                end_reading()
                library.stop_if_cancelled()
                check_fits(key, statement)
                assert self.buffer is not None
                room = self.buffer.words[self.buffer.nbytes // SCALAR_BYTES - key.wires :]
                self.witness = statement.synthesize(room, key.curve)
            for note in self.witness.notes:
                order.recorder.note(note)
            self._public = self.witness.public(key.public_count)
            order.demand.wide_count = max(order.demand.wide_count, self.witness.wide_count)
            self._ready_for_upload(self.buffer, self.witness, spans)
        finally:
            self.record_phase(spans)

    def _ready_for_upload(self, buffer: HostBuffer, witness: Witness, spans: list[Span]) -> None:
        order, key = self.order, self.order.key
        vector_bytes = buffer.nbytes - key.wires * SCALAR_BYTES
        if "evaluate" in order.placement.host_stages:
            with timing(spans, "evaluate", "synthesis"):
                abc = buffer.words[: vector_bytes // SCALAR_BYTES]
                library.run(host_stages.evaluate(key, witness, abc), order.tuning.threads)
        pins = order.placement.pins_witness and order.backend.has_own_memory
        if pins and buffer.needs_pin(filled := vector_bytes + witness.nbytes):
            with timing(spans, "pin", "load"):
                buffer.pin(order.backend, filled)
        if buffer.was_refused_a_pin:
            order.recorder.note(PIN_REFUSED)

    def blind(
        self, spans: list[Span], randomness: tuple[int, int] | None = None, threads: int = 2
    ) -> Proof:
        if self._blinded is None:
            with timing(spans, "blind", "finalize"):
                self._blinded = blind(
                    self.order.key.vk, self.sums, self._public, randomness, threads
                )
        return self._blinded

    def finish(self, *companions: "Task") -> None:
        """Gives an outcome to this task and to its companions, which have the same key.

        It blinds each proof unless its worker has done so, and verifies them all together.
        """
        spans = {task: list[Span]() for task in (self, *companions)}
        try:
            proofs = {}
            drawn = blinding_scalars(self.order.key.curve.r, len(spans))
            threads = 1 if companions else 2  # Proofs wait for a finalizer only on a busy host.
            for task, randomness in zip(spans, drawn, strict=True):
                try:
                    proofs[task] = task.blind(spans[task], randomness, threads)
                except Exception as error:
                    task.outcome = without_locals(error)
            invalid = self._find_invalid(proofs, spans) if self.verifies else []
            for task, proof in proofs.items():
                task.outcome = task._explain_failure() if task in invalid else proof
        finally:
            for task in spans:
                task.record_phase(spans[task])

    def _find_invalid(
        self, proofs: dict["Task", Proof], spans: dict["Task", list[Span]]
    ) -> list["Task"]:
        """The tasks' spans divide the time of the check among them, in equal parts, end to end."""
        start = time.perf_counter()
        with self.order.backend.annotate("verify"):
            verdicts = which_are_valid(self.order.key.vk, list(proofs.values()))
        seconds = time.perf_counter() - start
        for task in proofs:
            end = start + seconds / len(proofs)
            spans[task].append(Span("verify", "finalize", start, end))
            start = end
        return [task for task, is_valid in zip(proofs, verdicts, strict=True) if not is_valid]

    def _explain_failure(self) -> BaseException:
        assert self.statement is not None
        try:
            return explain_failure(self.order.key, self.statement)
        except Exception as error:  # The statement ran again, and its error concerns no other task.
            return without_locals(error)

    def wait_for(self, reason: str | None) -> None:
        """Notes the policy's reason why the task waits. None means that it has gone on."""
        if reason == self.waits_for:
            return
        now = time.perf_counter()
        if self.waits_for in RECORDED_WAITS:
            self.record([Span(self.waits_for, "wait", self._waiting_since, now)])
        self.waits_for, self._waiting_since = reason, now
        if reason is not None:
            self._waited_for[reason] = None

    def record(self, spans: list[Span], device: int = 0, worker: int | None = None) -> None:
        add = self.order.recorder.add
        add(spans, device=device, job=self._job, partition=self._index, worker=worker)

    def record_phase(self, spans: list[Span]) -> None:
        """Records the spans of one phase. The first of them names what the phase waited for."""
        if not (spans and self.order.recorder.is_on):
            return
        spans[0], self._waited_for = spans[0]._replace(waited_for=tuple(self._waited_for)), {}
        device, worker = self._device_and_worker()
        self.record(spans, device=device, worker=worker)

    def announce_move(self, now: float) -> None:
        if (standing := self.order.standing) is not None:
            device, worker = self._device_and_worker()
            standing.on_move(Move(self._job, self._index, self.phase, now, worker, device))

    def _device_and_worker(self) -> tuple[int, int | None]:
        if self.place is None:
            return 0, None
        device = self.line.places.index(self.place)
        return device, device * self.limits.workers + self.worker

    def keep(self) -> bool:
        """Makes the future refuse cancellation from now on. Returns False if that is too late."""
        if self._is_kept is None:
            if self.future.cancelled():  # The next line lets the run end and take its timeline.
                self._record_cancellation()
            self._is_kept = self.future.set_running_or_notify_cancel()
        return self._is_kept

    def _record_cancellation(self) -> None:
        if (since := self.claimed_at or self.queued_at or self._began_at) is None:
            return
        spans = [Span(CANCELLED, "wait", since, time.perf_counter())]
        if self.queued_at and not self.claimed_at:
            spans.append(spans[0]._replace(name="queue", kind="queue"))
        self.record_phase(spans)

    def settle(self) -> None:
        """Gives the future its outcome, and lets go of the user's secrets."""
        outcome = self.outcome
        self.source = self.statement = self.witness = self.outcome = None
        if not self.keep():
            return
        if isinstance(outcome, Proof):
            self.future.set_result(outcome)
        else:
            self.future.set_exception(outcome or BackendError("a native call failed"))
