"""One partition's window: its way through a device, step by step as its placement says."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from cuzk_nb.groth16 import host_stages
from cuzk_nb.groth16.device_stages import Slot
from cuzk_nb.kernels.backend import PIN_REFUSED
from cuzk_nb.kernels.scalars import joined_words
from cuzk_nb.kernels.script import Gate, Mark, Script
from cuzk_nb.kernels.steps import Launch
from cuzk_nb.pipeline.device import Residence
from cuzk_nb.pipeline.task import Order, Task
from cuzk_nb.pipeline.threads import Threads
from cuzk_nb.timeline.spans import Span, timing

_SCRIPTED_STEPS = {"upload", "kernels"}
"""These steps only add to a script. A lock over them alone is taken and given back natively, so
that the device never waits for the GIL."""


class Window:
    def __init__(self, task: Task, residence: Residence, threads: Threads) -> None:
        assert task.witness is not None
        self._spans: list[Span] = []
        self._task, self._order, self._witness = task, task.order, task.witness
        self._residence, self._threads = residence, threads
        self._in_slot = ExitStack()
        self._slot: Slot | None = None
        self._script: Script | None = None
        self._uploads: list[Mark] = []
        self._prep_barrier: Gate | None = None
        self._g2: Future[None] | None = None

    def run(self, release_worker: Callable[[], None]) -> None:
        """As in cuzk, the window stays open for the host's G2 MSM, though its worker moves on."""
        try:
            with self._in_slot, self._residence.backend.annotate("prove"):
                for lock, steps in self._order.placement.sections:
                    with self._holding(lock, steps):
                        for step in steps:
                            getattr(self, f"_{step}")()
                self._run_script()
            if self._g2 is not None:
                self._slot = None  # From here on the key may be evicted, which must free it.
                release_worker()
                self._g2.result()
        finally:
            self._slot = self._script = None  # A traceback would keep the device's memory alive.
            self._uploads = []
            if self._g2 is not None:  # It reads the witness, whose buffer is about to be reused.
                wait([self._g2])

    def record(self, orders: Iterable[Order]) -> None:
        """Records the window and its spans, and tells the other `orders` that share the device.

        Their timelines would otherwise show a device that idled for no reason.
        """
        window = Span("window", "window", self._task.claimed_at, time.perf_counter())
        self._task.record_phase([window, *self._spans])
        for order in orders:
            for device, place in enumerate(order.line.places):
                if order is not self._order and place.device is self._residence.device:
                    other_work = window._replace(name="other work", kind="wait")
                    order.recorder.add([other_work], device=device)

    def _reserve(self) -> None:
        lending = self._residence.slot(self._spans, self._task.priority)
        self._slot = self._in_slot.enter_context(lending)
        device = self._task.line.places.index(self._residence)
        self._order.recorder.sample("reserved_bytes", self._residence.nbytes, device)
        if self._residence.backend.has_own_memory and self._slot.was_refused_a_pin:
            self._order.recorder.note(PIN_REFUSED)

    def _upload(self) -> None:
        assert self._slot is not None and self._task.buffer is not None
        inputs = self._task.buffer.buffer()
        self._uploads = self._slot.upload(self._open_script(), self._witness, inputs)

    def _kernels(self) -> None:
        slot, wide_count = self._slot, self._witness.wide_count
        assert slot is not None
        if not slot.is_planned(wide_count):
            with timing(self._spans, "plan", "load"):
                slot.program(wide_count)
        self._prep_barrier = Gate("prep barrier", room=0)
        slot.compute(
            self._open_script(),
            wide_count,
            self._uploads,
            self._prep_barrier,
            sync_batches=self._order.placement.syncs_each_batch,
        )

    def _blind(self) -> None:
        self._run_script()
        if self._g2 is not None:
            self._g2.result()
        self._task.blind(self._spans)

    @contextmanager
    def _holding(self, lock: str | None, steps: tuple[str, ...]) -> Iterator[None]:
        gate = None if lock is None else self._residence.device.locks[lock]
        if _SCRIPTED_STEPS.issuperset(steps):
            with self._open_script().holding(gate, self._task.priority):
                yield
        elif gate is None:
            yield
        else:
            self._run_script()
            with gate.held(self._spans, self._task.priority):
                yield
                self._run_script()

    def _open_script(self) -> Script:
        assert self._slot is not None
        if self._script is None:
            order = self._order
            self._script = self._slot.lane.script(order.tuning.threads, timed=order.recorder.is_on)
        return self._script

    def _run_script(self) -> None:
        """Performs the steps that have been scripted so far, if there are any."""
        script, barrier, slot = self._script, self._prep_barrier, self._slot
        if script is None or slot is None:
            return
        self._script, self._prep_barrier, self._uploads = None, None, []
        script.sync()
        if barrier is None:  # The script has no kernels.
            self._spans.extend(script.run())
            return
        prep = self._start_host_stages(slot, barrier)
        self._spans.extend(script.run())
        if prep:
            prep.result()
        sums = slot.program(self._witness.wide_count).sums
        for query, on_host in sums.items():  # NumPy's own copy would give up the GIL each time.
            self._task.sums[query] = joined_words([on_host.tobytes()]).reshape(on_host.shape)
        self._in_slot.close()

    def _start_host_stages(self, slot: Slot, barrier: Gate) -> Future[None] | None:
        """As in cuzk, `prep` and then `g2` run beside the NTTs and the H MSM."""
        prep = None
        if slot.prepared is not None:
            launches = slot.prepared.launches(self._witness)
            prep = self._threads.submit(partial(self._on_host, "prep", launches))
            prep.add_done_callback(lambda _: barrier.open())
            self._in_slot.callback(wait, [prep])  # It writes into the slot.
        if "g2" in self._order.placement.host_stages:
            self._g2 = self._threads.submit(partial(self._add_in_g2, prep))
        return prep

    def _add_in_g2(self, prep: Future[None] | None) -> None:
        wait([prep] if prep else [])
        key = self._order.key
        total = self._task.sums["b"] = np.empty((1, 2 * key.b_query.group.words), np.uint64)
        with self._task.cancellation.watching(), self._order.g2_turns.held([], self._task.priority):
            self._on_host("g2", host_stages.g2_msm(key, self._witness, total))

    def _on_host(self, name: str, launches: list[Launch]) -> None:
        script = Script(self._order.tuning.threads, timed=self._order.recorder.is_on)
        script.on_host(name, launches)
        with self._task.cancellation.watching():
            self._spans.extend(script.run())
