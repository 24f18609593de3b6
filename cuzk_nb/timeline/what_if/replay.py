"""Takes recorded costs through the policy and a placement, and notes the spans that result.

It is to the simulation what `pipeline/scheduler.py` and `pipeline/window.py` are to a real run.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import cast

from cuzk_nb.scheduling.limits import limits_for
from cuzk_nb.scheduling.placement import Placement
from cuzk_nb.scheduling.policy import RECORDED_WAITS, Waits
from cuzk_nb.scheduling.simulation import Action, Pool, Process, Simulation, Turns
from cuzk_nb.scheduling.state import Limits, Line, Needs, Phase, Place, Step, Ticket
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.spans import Kind, Span
from cuzk_nb.timeline.what_if.costs import HOST, Cost, Costs

_NEEDS = Needs(settings=None, slots=1, table_stage=(0, False))
"""The key is on every device before a replay starts, so the policy never asks for a load."""

_NO_BUDGET = 1 << 62


@dataclass(frozen=True)
class Scene:
    """What a replay takes from the recording besides the costs, whichever knobs are changed."""

    devices: Sequence[int]
    finalizers: int
    buffer_bytes: int
    """What one witness counts towards `host_memory`, or 0 if that is unknown."""
    seconds_by_company: Sequence[float]
    """The usual seconds of a window's kernels, for each number of partitions that can share it."""
    arrivals: Sequence[float]
    priorities: Sequence[int]


class _Work(Ticket):
    """A ticket with its costs."""

    def __init__(self, line: Line, priority: int, limits: Limits, nbytes: int, costs: Costs):
        super().__init__(line, priority, limits, _NEEDS, nbytes, verifies=bool(costs.verifying))
        self.costs = costs
        self.queued_at: float | None = None
        self.waits_for: str | None = None
        self.waiting_since = 0.0


class _Beside:
    """The stages that the host runs beside a window's kernels."""

    def __init__(self) -> None:
        self.is_running = False
        self.when_done: Action | None = None

    def wait(self) -> Process:
        if self.is_running:
            yield partial(setattr, self, "when_done")


class Replay(Simulation):
    def __init__(self, scene: Scene, tuning: Tuning, costs: Sequence[Costs]) -> None:
        super().__init__(scene.finalizers)
        self.spans: list[Span] = []
        self._scene, self._workers = scene, tuning.gpu_workers
        self._placement = Placement.of(tuning)
        self._locks: dict[tuple[str, int], Turns] = defaultdict(partial(Turns, self))
        self._pools: dict[tuple[str, int], Pool] = defaultdict(partial(Pool, self))
        self._g2_turns = Turns(self, len(scene.devices) * tuning.gpu_workers)
        seats, budget = len(scene.seconds_by_company) - 1, tuning.host_memory or _NO_BUDGET
        limits = limits_for(
            tuning,
            concurrency=tuning.concurrency or 1,
            devices=len(scene.devices),
            seats=seats,
            key_bytes=budget,
            host_bytes=budget,
        )
        line = Line([Place(device, _NEEDS, seats) for device in scene.devices])
        terms = zip(scene.arrivals, scene.priorities, costs, strict=True)
        for time, together in groupby(terms, lambda term: term[0]):
            works = [
                _Work(line, priority, limits, scene.buffer_bytes, own)
                for _, priority, own in together
            ]
            self.at(time, partial(self.arrive, works))

    def perform(self, step: Step) -> None:
        self.state.start(step)
        works = cast(list[_Work], [step.ticket, *step.companions])
        for work in works:
            self._wait_for(work, None)
        if step.phase is Phase.SYNTHESIZING:
            self.start(self._synthesize(works[0]))
        elif step.phase is Phase.QUEUED:
            works[0].queued_at = self.now
        elif step.phase is Phase.PROVING:
            self.start(self._window(works))
        elif step.phase is Phase.FINISHING:
            self.start(self._finish(works))

    def note(self, waits: Waits) -> None:
        for work, reason in cast("dict[_Work, str]", waits).items():
            if reason != work.waits_for:
                self._wait_for(work, reason)

    def _wait_for(self, work: _Work, reason: str | None) -> None:
        if work.waits_for in RECORDED_WAITS and self.now > work.waiting_since:
            self._add(work, work.waits_for, "wait", work.waiting_since, on_worker=False)
        work.waits_for, work.waiting_since = reason, self.now

    def _synthesize(self, work: _Work) -> Process:
        yield from self._spend(work, work.costs.synthesis)
        self.state.move(work, Phase.HELD_BACK)

    def _window(self, works: list[_Work]) -> Process:
        first, opened, beside = works[0], self.now, _Beside()
        for work in works:
            queued_at = opened if work.queued_at is None else work.queued_at
            self._add(work, "queue", "queue", queued_at, on_worker=False)
        yield self.sleep(first.costs.opening)
        for work in works:
            yield from self._spend(work, work.costs.plans)
        for lock, steps in self._placement.sections:
            yield from self._section(works, lock, steps, beside)
        if not self._blinds_in_window and (first.costs.beside_kernels or first.costs.after_kernels):
            self.state.move(first, Phase.TRAILING)
            yield from self._end_on_host(first, beside)
        yield self.sleep(first.costs.closing)
        for work in works:
            self._add(work, "window", "window", opened)
            self.state.move(work, Phase.PROVED)

    def _section(
        self, works: list[_Work], lock: str | None, steps: tuple[str, ...], beside: _Beside
    ) -> Process:
        """Performs the steps that one lock covers, or that none does."""
        first, turns = works[0], None
        # The host's stages start before the wait for the lock, unless it also covers the blinding.
        if "kernels" in steps and "blind" not in steps:
            self.start(self._beside_kernels(first, beside))
        if lock is not None:
            turns = self._locks[lock, _device(first)]
            asked = self.now
            yield turns.take(first.priority)
            self._add(first, lock, "wait", asked)
        if "kernels" in steps and "blind" in steps:
            self.start(self._beside_kernels(first, beside))
        entered = self.now
        if "upload" in steps:
            for work in works:
                yield from self._spend(work, work.costs.uploads)
        if "kernels" in steps:
            yield from self._kernels(works)
        if "blind" in steps:
            yield from self._end_on_host(first, beside)
            for work in works:
                yield from self._spend(work, work.costs.blinding)
        if lock is not None and turns is not None:
            self._add(first, lock, "hold", entered)
            turns.give_back()

    def _kernels(self, works: list[_Work]) -> Process:
        costs, usual, start = works[0].costs, self._scene.seconds_by_company, self.now
        seconds = costs.device.seconds * usual[len(works)] / usual[costs.company]
        yield self._pool(works[0], costs.device).use(seconds, costs.device.share)
        recorded = costs.device.span
        stretch = (self.now - start) / (recorded.seconds or 1)
        for work in works:
            for span in costs.device_spans:
                if work is works[0] or span.kind != "wait":
                    begins = start + stretch * max(0, span.start - recorded.start)
                    ends = start + stretch * max(0, span.end - recorded.start)
                    self._add_like(work, span, min(begins, self.now), min(ends, self.now))

    def _beside_kernels(self, work: _Work, beside: _Beside) -> Process:
        beside.is_running = True
        for cost in work.costs.beside_kernels:
            if takes_turns := cost.span.name == "g2":
                yield self._g2_turns.take(work.priority)
            yield from self._spend(work, [cost])
            if takes_turns:
                self._g2_turns.give_back()
        beside.is_running = False
        if beside.when_done is not None:
            beside.when_done()

    def _end_on_host(self, work: _Work, beside: _Beside) -> Process:
        yield from beside.wait()
        yield from self._spend(work, work.costs.after_kernels)

    def _finish(self, works: list[_Work]) -> Process:
        if not self._blinds_in_window:
            for work in works:
                yield from self._spend(work, work.costs.blinding)
        for work in works:
            yield from self._spend(work, work.costs.verifying)
        yield self.sleep(0)  # As on a real thread, the step cannot end inside `perform`.
        for work in works:
            self.state.move(work, Phase.DONE)

    @property
    def _blinds_in_window(self) -> bool:
        return "blind" in self._placement.sections[-1][1]

    def _spend(self, work: _Work, costs: Iterable[Cost]) -> Process:
        for cost in costs:
            start = self.now
            yield self._pool(work, cost).use(cost.seconds, cost.share)
            self._add_like(work, cost.span, start, self.now)

    def _pool(self, work: _Work, cost: Cost) -> Pool:
        return self._pools[cost.pool, 0 if cost.pool == HOST else _device(work)]

    def _add(
        self, work: _Work, name: str, kind: Kind, start: float, *, on_worker: bool = True
    ) -> None:
        """Adds a span that ends now."""
        self._add_like(work, Span(name, kind, 0, 0), start, self.now, on_worker=on_worker)

    def _add_like(
        self, work: _Work, like: Span, start: float, end: float, *, on_worker: bool = True
    ) -> None:
        """Adds a span with the name and the bytes of `like`."""
        own, device, worker = work.costs.device.span, 0, None
        if on_worker and work.place is not None:
            device = _device(work)
            worker = device * self._workers + work.worker
        place = (own.job, own.partition, device, worker)
        self.spans.append(Span(like.name, like.kind, start, end, *place, like.nbytes, like.pinned))


def _device(work: Ticket) -> int:
    assert work.place is not None
    return cast(int, work.place.device)
