"""What the scheduler knows, as plain data. `policy.py` reads it, and only `State` changes it.

Nothing here holds a key, a witness, a thread or a clock, so the same state can be driven by real
threads or by a simulation.
"""

import heapq
from bisect import insort
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple


class Phase(IntEnum):
    """The phases of a partition, in order. It may skip some, and it may end in any."""

    WAITING = 0
    ADMITTED = 1
    """It has a witness buffer, and its key is not yet on a device."""
    SYNTHESIZING = 2
    HELD_BACK = 3
    """Its witness is ready, but the queue is full."""
    QUEUED = 4
    PROVING = 5
    """It has one of a device's workers."""
    SEATED = 6
    """Another partition's worker has taken it along, to run their kernels side by side."""
    TRAILING = 7
    """Its worker has moved on, but the host's G2 MSM still reads its witness."""
    PROVED = 8
    """It has given its buffer back, and waits for a finalizer."""
    FINISHING = 9
    """It has one of the finalizers."""
    ACCOMPANYING = 10
    """Another partition's finalizer has taken it along, to verify the proofs together."""
    DONE = 11


ByPhase = list[list["Ticket"]]
"""The admitted tickets in each phase, by rank. It spares the policy a search of them all."""

by_rank = attrgetter("rank")


def _no_tickets() -> ByPhase:
    return [[] for _ in Phase]


@dataclass(frozen=True)
class Limits:
    """A partition's tuning, as the counts and budgets that decide when it may go on."""

    concurrency: int
    queue_depth: int
    workers: int
    """How many workers one device has, for all keys together."""
    buffers: int
    """How many witness buffers one key has a use for."""
    key_bytes: int
    """The budget for the witness buffers of one key."""
    host_bytes: int
    """The budget for the witness buffers of all keys."""


class Needs(NamedTuple):
    """How a partition needs its key to be loaded."""

    settings: Hashable
    """The knobs that decide the key's layout on a device."""
    slots: int
    table_stage: tuple[int, bool]
    """It grows whenever the choice of tables has to be made again."""
    seats: int = 1

    def covers(self, other: "Needs") -> bool:
        return (
            self.slots >= other.slots
            and self.seats >= other.seats
            and self.table_stage >= other.table_stage
            and self.settings == other.settings
        )


@dataclass(eq=False)
class Place:
    """What is known of one key on one device."""

    device: Hashable
    loaded_for: Needs | None = None
    seats: int = 1
    """How many partitions a worker can prove at once here."""
    is_loading: bool = False
    is_cramped: bool = False
    """Whether it got a slower layout because other keys were in use."""
    lacks_room_for: set[Hashable] = field(default_factory=set)
    """The settings with which it fits only if other keys leave."""
    refused_for: dict[Hashable, BaseException] = field(default_factory=dict)
    """The settings with which it cannot be loaded at all, each with the reason."""

    def serves(self, needs: Needs) -> bool:
        return not self.is_loading and self.loaded_for is not None and self.loaded_for.covers(needs)


@dataclass(eq=False)
class Line:
    """The partitions of one prover, and the places where they can be proved."""

    places: list[Place]
    waiting: list[tuple[tuple[int, int], "Ticket"]] = field(default_factory=list)
    """A heap by rank. A cancelled ticket stays in it until it reaches the top."""
    admitted: list["Ticket"] = field(default_factory=list)
    in_phase: ByPhase = field(default_factory=_no_tickets)
    count: int = 0
    """How many tickets are waiting or admitted."""


@dataclass(eq=False)
class Ticket:
    """One partition, as the policy sees it."""

    line: Line
    priority: int
    limits: Limits
    needs: Needs
    nbytes: int
    """The size of its witness buffer."""
    verifies: bool = True
    """Whether its proof is to be verified."""
    placement: Hashable = None
    """Partitions can share a window only if this is equal."""
    rank: tuple[int, int] = (0, 0)
    """Its priority, negated, and then its order of arrival. The lowest rank goes first."""
    phase: Phase = Phase.WAITING
    place: Place | None = None
    worker: int = 0


class Step(NamedTuple):
    """Something that may start: a ticket enters a phase, or has its key loaded."""

    ticket: Ticket
    phase: Phase | None
    """None for a load."""
    place: Place | None = None
    """Where to prove or to load."""
    kept: tuple[Place, ...] = ()
    """The other keys that a load must leave on the device."""
    companions: tuple[Ticket, ...] = ()
    """The other tickets that a worker or a finalizer takes along."""


@dataclass(eq=False)
class State:
    finalizers: int
    lines: list[Line] = field(default_factory=list)
    """The lines that have tickets, or a load that has not ended."""
    admitted: list[Ticket] = field(default_factory=list)
    """The admitted tickets of all lines, by rank."""
    in_phase: ByPhase = field(default_factory=_no_tickets)
    arrivals: int = 0

    def add(self, ticket: Ticket) -> None:
        self.arrivals += 1
        ticket.rank = (-ticket.priority, self.arrivals)
        heapq.heappush(ticket.line.waiting, (ticket.rank, ticket))
        ticket.line.count += 1
        if ticket.line not in self.lines:
            self.lines.append(ticket.line)

    def start(self, step: Step) -> None:
        ticket, phase, place, _, companions = step
        if phase is None:
            assert place is not None
            place.is_loading = True
            return
        if phase is Phase.PROVING:
            taken = {other.worker for other in self.in_phase[phase] if other.place is place}
            ticket.place, ticket.worker = place, min(set(range(len(taken) + 1)) - taken)
        self.move(ticket, phase)
        for companion in companions:
            if phase is Phase.PROVING:
                companion.place, companion.worker = place, ticket.worker
            self.move(companion, Phase.SEATED if phase is Phase.PROVING else Phase.ACCOMPANYING)

    def move(self, ticket: Ticket, phase: Phase) -> None:
        line, before = ticket.line, ticket.phase
        ticket.phase = phase
        was_waiting, is_done = before is Phase.WAITING, phase is Phase.DONE
        while line.waiting and line.waiting[0][1].phase is not Phase.WAITING:
            heapq.heappop(line.waiting)
        for holder in (self, line):
            if not was_waiting:
                holder.in_phase[before].remove(ticket)
            if not is_done:
                insort(holder.in_phase[phase], ticket, key=by_rank)
            if was_waiting and not is_done:
                insort(holder.admitted, ticket, key=by_rank)
            elif is_done and not was_waiting:
                holder.admitted.remove(ticket)
        if is_done:
            line.count -= 1
            self._drop_if_idle(line)

    def end_load(self, line: Line, place: Place) -> None:
        """Follows a load, once the loader has written its outcome into the place."""
        place.is_loading = False
        self._drop_if_idle(line)

    def _drop_if_idle(self, line: Line) -> None:
        if line.count == 0 and not any(place.is_loading for place in line.places):
            self.lines.remove(line)
            for place in line.places:  # Another process may have freed memory by the next time.
                place.lacks_room_for.clear()
                place.refused_for.clear()
