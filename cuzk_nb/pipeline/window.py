"""A window: a partition's way through a device, step by step as its placement says.

Small partitions may share a window. Only a partition that is alone in one can have host stages.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle

import numpy as np

from cuzk_nb.groth16 import host_stages
from cuzk_nb.groth16.device_stages import Slot
from cuzk_nb.kernels.backend import PIN_REFUSED
from cuzk_nb.kernels.library import Stopped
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
    def __init__(self, tasks: Sequence[Task], residence: Residence, threads: Threads) -> None:
        task, self._tasks = tasks[0], tasks
        assert task.witness is not None
        self._wide_count = max(each.witness.wide_count for each in tasks if each.witness)
        self._is_timed = any(each.order.recorder.is_on for each in tasks)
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
                if not self._g2.done():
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
        for task, spans in zip(self._tasks, self._spans_of_each_task(), strict=True):
            task.record_phase([window, *spans])
        own = {task.order.recorder for task in self._tasks}
        for order in orders:
            for device, place in enumerate(order.line.places):
                if order.recorder not in own and place.device is self._residence.device:
                    other_work = window._replace(name="other work", kind="wait")
                    order.recorder.add([other_work], device=device)

    def _spans_of_each_task(self) -> list[list[Span]]:
        """Deals out the copies and blindings in turn, and gives every task the kernels.

        All other spans go to the first task.
        """
        shares: list[list[Span]] = [[] for _ in self._tasks]
        in_turn = cycle(shares)
        for span in self._spans:
            if span.kind == "kernel":
                for share in shares:
                    share.append(span)
            elif span.kind in ("copy", "finalize"):
                next(in_turn).append(span)
            else:
                shares[0].append(span)
        return shares

    # `run` calls the next four methods by the names of the placement's steps.

    def _reserve(self) -> None:
        lending = self._residence.slot(self._spans, self._task.priority)
        self._slot = self._in_slot.enter_context(lending)
        seats = self._slot.seats[: len(self._tasks)]
        if self._residence.backend.has_own_memory and any(x.was_refused_a_pin for x in seats):
            self._order.recorder.note(PIN_REFUSED)

    def _upload(self) -> None:
        assert self._slot is not None
        script = self._open_script()
        for task, seat in zip(self._tasks, self._slot.seats, strict=False):
            assert task.witness is not None and task.buffer is not None
            copies = seat.uploads(task.witness, task.buffer.buffer())
            self._uploads += [script.copy("upload", copy) for copy in copies]

    def _kernels(self) -> None:
        slot, proofs, wide_count = self._slot, len(self._tasks), self._wide_count
        assert slot is not None
        if not slot.is_planned(proofs, wide_count):
            with timing(self._spans, "plan", "load"):
                slot.graphs(proofs, wide_count)
        self._prep_barrier = Gate("prep barrier", room=0)
        slot.compute(
            self._open_script(),
            proofs,
            wide_count,
            self._uploads,
            self._prep_barrier,
            sync_batches=self._order.placement.syncs_each_batch,
        )

    def _blind(self) -> None:
        self._run_script()
        if self._g2 is not None:
            self._g2.result()
        for task in self._tasks:
            task.blind(self._spans)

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
            self._script = self._slot.lane.script(self._order.tuning.threads, timed=self._is_timed)
        return self._script

    def _run_script(self) -> None:
        """Performs the steps that have been scripted so far, if there are any."""
        script, barrier, slot = self._script, self._prep_barrier, self._slot
        if script is None or slot is None:
            return
        self._script, self._prep_barrier, self._uploads = None, None, []
        script.sync()
        if barrier is None:  # The script has no kernels.
            self._perform(script)
            return
        prep = self._start_host_stages(slot, barrier)
        self._perform(script)
        if prep:
            prep.result()
        for task, seat in zip(self._tasks, slot.seats, strict=False):
            for query, on_host in seat.program(self._wide_count).sums.items():
                # NumPy's own copy would give up the GIL each time.
                task.sums[query] = joined_words([on_host.tobytes()]).reshape(on_host.shape)
        self._in_slot.close()

    def _start_host_stages(self, slot: Slot, barrier: Gate) -> Future[None] | None:
        """As in cuzk, `prep` and then `g2` run beside the NTTs and the H MSM."""
        prep = None
        if (prepared := slot.seats[0].prepared) is not None:
            launches = prepared.launches(self._witness)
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
            self._perform(script)

    def _perform(self, script: Script) -> None:
        """Runs a script and keeps its spans, also those that it had when it was cancelled."""
        try:
            self._spans.extend(script.run())
        except Stopped:
            self._spans.extend(script.spans_until_stopped())
            raise
