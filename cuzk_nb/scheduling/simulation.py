"""Runs the scheduler's own policy on a made-up clock.

A subclass says what each step does, usually as a process: a generator that yields whatever it has
to wait for. `timeline/what_if` takes the steps' durations from a recording, and the tests invent
them.
"""

import heapq
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Self

from cuzk_nb.scheduling.policy import Waits, decide
from cuzk_nb.scheduling.state import State, Step, Ticket

Action = Callable[[], None]

Wait = Callable[[Action], None]
"""Something that a process waits for. It is given the action that resumes the process."""

Process = Iterator[Wait]


class Simulation(ABC):
    def __init__(self, finalizers: int) -> None:
        self.state, self.now = State(finalizers), 0.0
        self._events: list[tuple[float, int, Action]] = []
        self._order = itertools.count()

    @abstractmethod
    def perform(self, step: Step) -> None:
        """Starts a step that the policy has chosen, both in the state and on the clock."""

    def note(self, waits: Waits) -> None:  # noqa: B027 (A subclass need not care.)
        """Hears why the policy lets nothing more start for now."""

    def at(self, time: float, action: Action) -> None:
        """Schedules an action. Actions for the same time run in the order of scheduling."""
        heapq.heappush(self._events, (time, next(self._order), action))

    def sleep(self, seconds: float) -> Wait:
        return partial(self.at, self.now + seconds)

    def start(self, process: Process) -> None:
        """Runs a process until it first waits, and has it go on after each wait."""
        if (wait := next(process, None)) is not None:
            wait(partial(self.start, process))

    def arrive(self, tickets: Sequence[Ticket]) -> None:
        for ticket in tickets:
            self.state.add(ticket)

    def run(self, until: float = math.inf) -> Self:
        while self._events and self._events[0][0] <= until:
            self.now, _, action = heapq.heappop(self._events)
            action()
            while isinstance(decision := decide(self.state), Step):
                self.perform(decision)
            self.note(decision)
        return self


class Turns:
    """Stands for a `Gate`: it has room for some holders, and serves priorities and then age."""

    def __init__(self, simulation: Simulation, room: int = 1) -> None:
        self._simulation, self._room = simulation, room
        self._waiting: list[tuple[int, int, Action]] = []
        self._order = itertools.count()

    def take(self, priority: int) -> Wait:
        def join(resume: Action) -> None:
            heapq.heappush(self._waiting, (-priority, next(self._order), resume))
            self._admit()

        return join

    def give_back(self) -> None:
        self._room += 1
        self._admit()

    def _admit(self) -> None:
        if self._room and self._waiting:
            self._room -= 1
            self._simulation.at(self._simulation.now, heapq.heappop(self._waiting)[-1])


class Pool:
    """Hardware that its users share, such as a host's CPUs.

    Each user asks for a share of it. While the shares add up to more than the whole, every user
    slows down by that factor.
    """

    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self._progress = self._updated = self._shares = 0.0
        """Progress is the work that a user would have done by now, had it been there all along."""
        self._users: list[tuple[float, int, float, Action]] = []
        self._order = itertools.count()
        self._changes = 0

    def use(self, seconds: float, share: float) -> Wait:
        """`seconds` is how long the work would take with the pool to itself."""

        def join(resume: Action) -> None:
            self._catch_up()
            user = (self._progress + seconds, next(self._order), share, resume)
            heapq.heappush(self._users, user)
            self._shares += share
            self._plan_next_end()

        return join

    def _catch_up(self) -> None:
        self._progress += (self._simulation.now - self._updated) / max(1, self._shares)
        self._updated = self._simulation.now

    def _plan_next_end(self) -> None:
        self._changes += 1
        if self._users:
            left = max(0, self._users[0][0] - self._progress) * max(1, self._shares)
            self._simulation.at(self._simulation.now + left, partial(self._end, self._changes))

    def _end(self, changes: int) -> None:
        if changes != self._changes:  # Another user has come since this end was planned.
            return
        self._catch_up()
        _, _, share, resume = heapq.heappop(self._users)
        self._shares -= share
        self._plan_next_end()
        resume()
