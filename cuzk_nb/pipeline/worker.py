"""One partition's way through a device: what is uploaded when, and what each lock covers."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cuzk_nb.circuits.statement import Statement
from cuzk_nb.groth16 import host_stages
from cuzk_nb.groth16.assemble import assemble
from cuzk_nb.groth16.device import Slot
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.kernels.script import Gate, Script
from cuzk_nb.kernels.steps import Launch, Words
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.memory import HostBuffer, Residence
from cuzk_nb.pipeline.queues import Pool
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.timeline.spans import Span, timing

Submit = Callable[[Callable[[], None]], Future[None]]


@dataclass(eq=False)
class Task:
    """A synthesised partition, and what becomes of it."""

    partition: Partition
    statement: Statement
    inputs: HostBuffer
    dense: int
    public: list[int]
    queued_at: float = 0.0
    spans: list[Span] = field(default_factory=list)
    sums: dict[str, Words] = field(default_factory=dict)
    g2: Future[None] | None = None
    window_ended: threading.Event = field(default_factory=threading.Event)
    proof: Proof | None = None

    def finish(self, key: ProvingKey) -> Proof:
        """Waits for the host's G2 MSM, if there is one, and blinds. Once is enough."""
        if self.proof is None:
            if self.g2 is not None:
                self.g2.result()
            with timing(self.spans, "blind", "finalize"):
                self.proof = assemble(key.vk, self.sums, self.public)
        return self.proof


class Device:
    """A device for the length of one run. Its workers all call `prove`."""

    def __init__(
        self, residence: Residence, tuning: Tuning, prep: Submit, g2: Submit, *, timed: bool
    ) -> None:
        self._key, self._tuning, self._timed = residence.key, tuning, timed
        self._submit_prep, self._submit_g2 = prep, g2
        self.backend, self._demand = residence.backend, residence.demand
        self.slots = Pool(residence.slots)
        self._compute_lock, self._memory_lock = Gate("compute lock"), Gate("memory lock")

    def prove(self, task: Task) -> None:
        tuning, spans = self._tuning, task.spans
        self._demand.dense = max(self._demand.dense, task.dense)
        two_locks, coarse = tuning.lock == "two-lock", tuning.lock == "coarse"
        with ExitStack() as whole_proof:
            with ExitStack() as in_slot:
                with self._memory_lock.held(spans) if two_locks else nullcontext():
                    slot = self._take_slot(task)
                    in_slot.callback(self.slots.give, slot)
                    if two_locks and tuning.prestage != "async":
                        self._upload(slot, task)
                if coarse:
                    if tuning.prestage == "async":
                        self._upload(slot, task)
                    whole_proof.enter_context(self._compute_lock.held(spans))
                lock = self._compute_lock if tuning.lock == "narrow" or two_locks else None
                self._compute(slot, task, lock)
            if coarse or tuning.finalizer == "inline":
                task.finish(self._key)

    def _take_slot(self, task: Task) -> Slot:
        start = time.perf_counter()
        slot, waited = self.slots.take()
        if waited:
            task.spans.append(Span("device memory", "wait", start, time.perf_counter()))
        return slot

    def _upload(self, slot: Slot, task: Task) -> None:
        script = slot.lane.script(timed=self._timed)
        slot.upload(script, task.inputs.buffer())
        script.sync()
        task.spans += script.run()

    def _compute(self, slot: Slot, task: Task, lock: Gate | None) -> None:
        if not slot.is_planned(task.dense):
            with timing(task.spans, "plan", "load"):
                slot.program(task.dense)
        barrier = Gate("prep barrier", closed=True)
        script = slot.lane.script(self._tuning.threads, timed=self._timed)
        upload = partial(slot.upload, script, task.inputs.buffer())
        is_async = self._tuning.prestage == "async"
        if is_async and self._tuning.lock != "coarse":
            upload()
            script.sync()
        with script.holding(lock):
            uploads = [] if is_async or self._tuning.lock == "two-lock" else upload()
            per_batch = self._tuning.msm_sync == "per-batch"
            slot.compute(script, task.dense, uploads, barrier, sync_batches=per_batch)

        prep = self._start_host_stages(slot, task, barrier)
        try:
            spans = script.run()
        finally:
            wait([prep] if prep else [])  # It writes into the slot.
        task.spans += spans
        if prep:
            prep.result()
        task.sums.update({name: x.copy() for name, x in slot.program(task.dense).sums.items()})

    def _start_host_stages(self, slot: Slot, task: Task, barrier: Gate) -> Future[None] | None:
        """As in cuzk, `prep` and then `g2` run beside the NTTs and the H MSM."""

        def run(name: str, launches: list[Launch]) -> None:
            script = Script(self._tuning.threads, timed=self._timed)
            script.on_host(name, launches)
            task.spans.extend(script.run())

        def prepare(launches: list[Launch]) -> None:
            try:
                run("prep", launches)
            finally:
                barrier.open()

        def add_in_g2() -> None:
            wait([prep] if prep else [])
            task.sums["b"] = total = np.empty((1, 2 * self._key.b.group.words), np.uint64)
            run("g2", host_stages.g2_msm(self._key, task.inputs.words, total))

        prep = None
        if slot.prepared is not None:
            launches = slot.prepared.launches(task.inputs.words)
            prep = self._submit_prep(lambda: prepare(launches))
        if "g2" in self._tuning.host_stages:
            task.g2 = self._submit_g2(add_in_g2)
        return prep
