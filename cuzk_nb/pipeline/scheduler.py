"""The process's one scheduler, which serves every key on every device.

It has no thread of its own. Whichever thread changes the state then asks the policy what may start,
and hands each step to a thread. A thread that ends a step takes the same task's next step itself if
that may start at once, so a proof that never has to wait stays on one thread. Otherwise it takes
another task's step if there is one, which saves waking a thread.
"""

import atexit
import copy
import operator
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import cast

from cuzk_nb import progress
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.errors import BackendError, without_locals
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.interrupts import deferred_interrupts
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.library import Cancellation, Stopped
from cuzk_nb.machine import usable_cpus
from cuzk_nb.pipeline.buffers import SpareBuffers
from cuzk_nb.pipeline.device import Device, Residence
from cuzk_nb.pipeline.task import Order, Task
from cuzk_nb.pipeline.threads import Threads
from cuzk_nb.pipeline.window import Window
from cuzk_nb.scheduling.policy import buffer_bytes, decide
from cuzk_nb.scheduling.state import Line, Phase, State, Step
from cuzk_nb.timeline.spans import Span

_ON_A_THREAD = (
    Phase.SYNTHESIZING,
    Phase.PROVING,
    Phase.SEATED,
    Phase.TRAILING,
    Phase.FINISHING,
    Phase.ACCOMPANYING,
)

_PHASE_AFTER = {
    Phase.SYNTHESIZING: Phase.HELD_BACK,
    Phase.PROVING: Phase.PROVED,
    Phase.FINISHING: Phase.DONE,
}

_QUICK_SWITCH_INTERVAL = 2e-4
"""Python's thread switch interval while a GPU is being fed. A worker needs the GIL some dozens of
times between proofs, and beside a busy thread each time costs a whole interval, 5 ms by default."""


class Scheduler:
    def __init__(self) -> None:
        cpus = usable_cpus()
        self._state = State(finalizers=max(min(4, cpus), cpus // 2))
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._threads = Threads()
        self._devices = weakref.WeakKeyDictionary[Backend, Device]()
        self._spare_buffers = weakref.WeakSet[SpareBuffers]()
        self._loads: dict[Residence, Cancellation] = {}
        self._shared_windows: dict[tuple[Task, ...], Cancellation] = {}
        """Each of them stops only once all of its tasks have been cancelled."""
        self._unsettled: list[Task] = []
        self._discarded: list[object] = []
        """Memory to free once the lock is released, since CUDA may first wait for the device."""
        self._usual_switch_interval: float | None = None
        self._is_shut_down = False

    # These methods are for callers.

    def enrol(self, key: ProvingKey, backends: Sequence[Backend]) -> tuple[Line, SpareBuffers]:
        """Returns a new line for the key. The scheduler keeps it only while it has work."""
        with self._lock:
            line, spare_buffers = Line([]), SpareBuffers()
            self._spare_buffers.add(spare_buffers)
            for backend in backends:
                device = self._devices.setdefault(backend, Device())
                device.residences.add(residence := Residence(key, backend, device))
                line.places.append(residence)
        return line, spare_buffers

    def buffer_bytes(self) -> int:
        """Returns the bytes in all witness buffers, whether in use or spare."""
        with self._lock:
            spare = sum(buffers.nbytes for buffers in self._spare_buffers)
            return spare + buffer_bytes(self._state)

    def submit(self, tasks: Sequence[Task], *, may_run_here: bool = False) -> None:
        """With `may_run_here`, the caller takes the first task's steps until one has to wait."""
        for task in tasks:
            task.future.add_done_callback(partial(self._hear_of_end, weakref.ref(task)))
        with self._lock:
            if self._is_shut_down and threading.current_thread() is not threading.main_thread():
                raise BackendError("Python is exiting, so nothing more can be proved")
            for task in tasks:
                self._state.add(task)
            if tasks and tasks[0].order.backend.has_own_memory:
                self._switch_quickly()
        self._perform(self._dispatch(tasks[0] if may_run_here else None), takes_any=False)

    def change_order(self, order: Order) -> None:
        """Gives this order to all the tasks of its key that have not been admitted yet."""
        with self._lock:
            for _, task in order.line.waiting:
                if task.phase is Phase.WAITING:
                    cast(Task, task).change_order(order)
            self._trim_spare_buffers(order.limits.host_bytes)
        self._dispatch()

    def unload(self, line: Line, spare_buffers: SpareBuffers) -> None:
        """Waits until the line has no work, and frees its memory."""
        with deferred_interrupts() as hear_interrupt, self._changed:
            while not self._changed.wait_for(lambda: line not in self._state.lines, timeout=0.1):
                hear_interrupt()
            discarded = [spare_buffers.shrink_to(0), *(x.unload() for x in residences_of(line))]
        del discarded

    def shut_down(self) -> None:
        """Cancels all work and waits for it, since no native call may outlive the interpreter."""
        with self._lock:
            self._is_shut_down = True
            waiting = [ticket for line in self._state.lines for _, ticket in sorted(line.waiting)]
            tasks = cast(list[Task], self._state.admitted + waiting)
            for cancellation in self._loads.values():
                cancellation.cancel()
        for task in reversed(tasks):
            task.future.cancel()
        with self._changed:
            self._changed.wait_for(
                lambda: not self._loads and all(x.phase is Phase.DONE for x in tasks)
            )

    def switch_as_usual(self) -> None:
        if self._usual_switch_interval is not None:
            sys.setswitchinterval(self._usual_switch_interval)
            self._usual_switch_interval = None

    # These methods change the state. Those that do not take the lock are called with it held.

    def _dispatch(self, followed: Task | None = None, *, takes_any: bool = False) -> Step | None:
        """Starts all that the policy allows, but for one step that it returns to its caller.

        That is the next step of `followed`, or failing that and with `takes_any`, any other.
        """
        own_step = None
        while True:
            with self._lock:
                steps = self._start_steps()
                unsettled, self._unsettled = self._unsettled, []
                discarded, self._discarded = self._discarded, []
            del discarded
            if own_step is None:
                own = [x for x in steps if x.ticket is followed and x.phase is not None]
                own_step = next(iter(own or (steps if takes_any else ())), None)
            unstarted = []
            for step in steps:
                if step is own_step:
                    continue
                try:
                    self._threads.start(partial(self._perform, step))
                except RuntimeError as error:
                    unstarted.append((step, BackendError(f"the system refused a thread: {error}")))
            # The callbacks of `followed` may run here, and may wait for the other futures.
            unsettled.sort(key=partial(operator.is_, followed))
            while unsettled:
                self._settle(unsettled.pop(0), followed if own_step is None else None)
            if not unstarted:
                return own_step
            for step, refusal in unstarted:
                self._end_step(step, refusal)

    def _settle(self, task: Task, followed: Task | None) -> None:
        """A user's callbacks may block, so they run on no thread that has other work to do."""
        if not (task is followed or task.order.is_run or task.future.cancelled()):
            with suppress(RuntimeError):
                self._threads.start(task.settle)
                return
        task.settle()

    def _start_steps(self) -> list[Step]:
        """Applies the policy's steps. Returns those that need a thread."""
        steps = []
        while isinstance(decision := decide(self._state), Step):
            task, phase = cast(Task, decision.ticket), decision.phase
            if phase is None:
                self._state.start(decision)
                self._loads[cast(Residence, decision.place)] = Cancellation()
            else:
                if phase is Phase.DONE:  # Every device has refused its key.
                    refusal = task.line.places[0].refused_for[task.needs.settings]
                    task.outcome = copy.copy(refusal).with_traceback(refusal.__traceback__)
                self._state.start(decision)
                for each in _tasks_of(decision):
                    self._has_moved(each)
                if phase is Phase.PROVING and decision.companions:
                    self._shared_windows[_tasks_of(decision)] = Cancellation()
            if phase is None or phase in _ON_A_THREAD:
                steps.append(decision)
        for task, reason in cast("dict[Task, str]", decision).items():
            if reason != task.waits_for:
                task.wait_for(reason)
        return steps

    def _move(self, task: Task, phase: Phase) -> None:
        self._state.move(task, phase)
        self._has_moved(task)

    def _has_moved(self, task: Task) -> None:
        """Gives the task what its new phase needs, and takes back what it no longer does."""
        phase, order, now = task.phase, task.order, time.perf_counter()
        task.wait_for(None)
        task.announce_move(now)
        if phase is Phase.ADMITTED:
            self._lend_buffer(task)
        elif phase is Phase.SYNTHESIZING:
            task.is_reading = not isinstance(task.source, Statement)
            order.recorder.began = order.recorder.began or now
        elif phase is Phase.QUEUED:
            task.queued_at = now
        elif phase is Phase.PROVING or phase is Phase.SEATED:
            task.record([Span("queue", "queue", task.queued_at or now, now)])
            task.claimed_at = now
            if phase is Phase.PROVING:
                _sample_device(order, cast(Residence, task.place))
        elif phase > Phase.TRAILING and task.buffer is not None:
            order.spare_buffers.give(task.buffer)
            task.buffer = task.witness = None
            self._sample_buffers(order)
        if phase is Phase.DONE:
            self._unsettled.append(task)
            self._tidy_if_idle(task.line)

    def _lend_buffer(self, task: Task) -> None:
        """The policy has counted only the buffers in use, so spare ones may have to go."""
        order, limits, own = task.order, task.limits, buffer_bytes(task.line)
        spares = order.spare_buffers
        task.buffer, unfit = spares.take(task.nbytes, pins=order.placement.pins_witness)
        of_use = min(limits.key_bytes, limits.buffers * task.nbytes)
        self._discarded += unfit + spares.shrink_to(of_use - own)
        self._trim_spare_buffers(limits.host_bytes)
        self._sample_buffers(order)

    def _sample_buffers(self, order: Order) -> None:
        """A run's timeline has its own key's buffers, and a daemon's has those of all keys."""
        if order.recorder.is_on:
            holder = self._state if order.standing else order.line
            order.recorder.sample("host_bytes", buffer_bytes(holder))

    def _trim_spare_buffers(self, budget: int) -> None:
        room = budget - buffer_bytes(self._state)
        for spare_buffers in self._spare_buffers:
            self._discarded += spare_buffers.shrink_to(room)
            room -= spare_buffers.nbytes

    def _tidy_if_idle(self, line: Line) -> None:
        self._changed.notify_all()
        if line in self._state.lines:
            return
        self._discarded += [x.unload() for x in residences_of(line) if x.is_spoiled]
        if not self._state.lines:
            self.switch_as_usual()

    def _switch_quickly(self) -> None:
        if self._usual_switch_interval is None:
            self._usual_switch_interval = sys.getswitchinterval()
            sys.setswitchinterval(min(_QUICK_SWITCH_INTERVAL, self._usual_switch_interval))

    def _hear_of_end(self, task_if_alive: Callable[[], Task | None], future: Future[Proof]) -> None:
        """Stops the task if its future was cancelled."""
        if not future.cancelled() or (task := task_if_alive()) is None:
            return
        with deferred_interrupts():
            task.cancellation.cancel()
            with self._lock:
                statement = task.statement if task.phase is Phase.SYNTHESIZING else None
                if task.line.count == 1 and task.phase is not Phase.DONE:
                    for residence in self._loads.keys() & task.line.places:
                        self._loads[residence].cancel()
                for tasks, cancellation in self._shared_windows.items():
                    if all(each.future.cancelled() for each in tasks):
                        cancellation.cancel()
                # A thread that is blocked on a source has not touched the buffer, so it is left.
                if task.is_reading or task.phase not in (*_ON_A_THREAD, Phase.DONE):
                    task.is_reading = False
                    self._move(task, Phase.DONE)
            if statement is not None:
                statement.interrupt()
            self._dispatch()

    def _end_step(self, step: Step, error: BaseException | None) -> None:
        task, place = cast(Task, step.ticket), cast(Residence, step.place)
        failure = None if isinstance(error, Stopped) else error
        if step.phase is None:
            self._end_load(task, place, failure)
            return
        tasks = _tasks_of(step)
        if step.phase is Phase.PROVING and error is None:
            for each in tasks:
                each.keep()
        with self._lock:
            if task.phase is Phase.DONE:  # It was left behind while it read its source.
                return
            task.is_reading = False
            self._shared_windows.pop(tasks, None)
            if step.phase is Phase.PROVING and isinstance(error, BackendError):
                place.spoil()
            for each in tasks:
                each.outcome = each.outcome or failure
                goes_on = error is None and not each.future.cancelled()
                self._move(each, _PHASE_AFTER[step.phase] if goes_on else Phase.DONE)

    def _end_load(self, task: Task, residence: Residence, failure: BaseException | None) -> None:
        with self._lock:
            if failure is not None:
                residence.refused_for[task.needs.settings] = failure
                task.order.recorder.note(f"{residence.backend.device} was not used: {failure}")
            del self._loads[residence]
            self._state.end_load(task.line, residence)
            self._tidy_if_idle(task.line)

    # These methods do the work of a step, and hold the lock only for moments.

    def _perform(self, step: Step | None, *, takes_any: bool = True) -> None:
        while step is not None:
            self._end_step(step, self._attempt(step))
            step = self._dispatch(cast(Task, step.ticket), takes_any=takes_any)

    def _attempt(self, step: Step) -> BaseException | None:
        task, place = cast(Task, step.ticket), cast(Residence, step.place)
        try:
            if step.phase is None:
                self._load(task, place, step)
                return None
            cancellation = self._shared_windows.get(_tasks_of(step), task.cancellation)
            # A finalizer takes milliseconds, and cannot be cancelled.
            with (Cancellation() if step.phase is Phase.FINISHING else cancellation).watching():
                if step.phase is Phase.SYNTHESIZING:
                    task.synthesize(partial(self._end_reading, task))
                elif step.phase is Phase.PROVING:
                    self._prove(_tasks_of(step), place)
                else:
                    task.finish(*_tasks_of(step)[1:])
        except BaseException as error:
            return without_locals(error)
        return None

    def _end_reading(self, task: Task) -> None:
        with self._lock:
            task.is_reading = False

    def _load(self, task: Task, residence: Residence, step: Step) -> None:
        order, recorder, start = task.order, task.order.recorder, time.perf_counter()
        with self._lock:
            others = [x for x in residence.device.residences if x is not residence and x.nbytes]
            cancellation = self._loads[residence]
        with cancellation.watching(), progress.reporting_to(partial(setattr, recorder, "status")):
            if residence.load(
                order.tuning, task.needs, order.demand, others, step.kept, self._evict
            ):
                span = Span("load", "load", start, time.perf_counter())
                recorder.add([span], device=task.line.places.index(residence))

    def _evict(self, residences: list[Residence]) -> bool:
        with self._lock:
            proving = (x.place for x in self._state.in_phase[Phase.PROVING])
            if any(place in residences for place in proving):
                return False
            discarded = [residence.unload() for residence in residences]
        del discarded
        return True

    def _prove(self, tasks: tuple[Task, ...], residence: Residence) -> None:
        def release_worker() -> None:
            with self._lock:
                self._move(tasks[0], Phase.TRAILING)
            self._dispatch()

        window = Window(tasks, residence, self._threads)
        try:
            window.run(release_worker)
        finally:
            with self._lock:
                orders = {x.order for x in cast("list[Task]", self._state.admitted)}
            window.record([order for order in orders if order.recorder.is_on])


def _sample_device(order: Order, residence: Residence) -> None:
    """A run's timeline has its own key's memory, and a daemon's has that of all keys."""
    if order.recorder.is_on:
        counted = residence.device.residences if order.standing else [residence]
        device = order.line.places.index(residence)
        order.recorder.sample("reserved_bytes", sum(each.nbytes for each in counted), device)


def _tasks_of(step: Step) -> tuple[Task, ...]:
    return cast("tuple[Task, ...]", (step.ticket, *step.companions))


def residences_of(line: Line) -> list[Residence]:
    return cast(list[Residence], line.places)


_scheduler = Scheduler()


def the_scheduler() -> Scheduler:
    return _scheduler


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, so it leaves their work and locks alone."""
    global _scheduler
    _scheduler.switch_as_usual()
    _scheduler = Scheduler()


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(lambda: _scheduler.shut_down())
