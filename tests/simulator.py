"""Runs the scheduler's own policy on a made-up clock, with made-up keys, devices and durations."""

import heapq
import itertools
from dataclasses import dataclass, field

from cuzk_nb.scheduling.policy import decide
from cuzk_nb.scheduling.state import Limits, Line, Needs, Phase, Place, State, Step, Ticket

PLENTY = 1 << 60


def limits(concurrency=1, queue_depth=2, workers=2, key_bytes=PLENTY, host_bytes=PLENTY):
    buffers = concurrency + queue_depth + 2 * workers
    return Limits(concurrency, queue_depth, workers, buffers, key_bytes, host_bytes)


@dataclass(eq=False)
class Card:
    capacity: int = PLENTY
    keys: dict = field(default_factory=dict)
    """The bytes that each place holds."""
    kernels_until: float = 0


@dataclass(eq=False)
class Key(Line):
    best_bytes: int = 1
    least_bytes: int = 1
    load_seconds: float = 1
    seats: int = 1

    @classmethod
    def on(cls, cards, **facts):
        return cls([Place(card) for card in cards], **facts)


@dataclass(eq=False)
class Work(Ticket):
    synthesis: float = 1
    kernels: float = 1
    g2: float = 0
    finishing: float = 0.1
    times: dict = field(default_factory=dict)
    """When it entered each phase."""
    is_cancelled: bool = False


def work(key, priority=0, *, within=None, settings="fast", nbytes=1, wants=(2, 0), **durations):
    """`wants` has the slots and the stage of tables that it needs."""
    needs = Needs(settings, wants[0], (wants[1], False))
    return Work(key, priority, within or limits(), needs, nbytes, **durations)


class Simulation:
    def __init__(self, check=lambda state, step: None, on_done=lambda ticket: None):
        """`check` sees each step before it starts."""
        self.state, self.now, self.loads = State(finalizers=2), 0.0, []
        self._check, self._on_done = check, on_done
        self._events, self._order = [], itertools.count()

    def at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._order), action, arguments))

    def submit(self, tickets, time=None):
        def arrive():
            for ticket in tickets:
                ticket.times[Phase.WAITING] = self.now
                self.state.add(ticket)

        self.at(self.now if time is None else time, arrive)
        return list(tickets)  # What the caller adds to it must not arrive with them.

    def cancel(self, ticket):
        if ticket.times and ticket.phase < Phase.PROVED:
            ticket.is_cancelled = True
            in_window = Phase.PROVING <= ticket.phase <= Phase.TRAILING
            if not in_window and ticket.phase is not Phase.SYNTHESIZING:
                self._move(ticket, Phase.DONE)

    def run(self, until=1e6):
        while self._events and self._events[0][0] <= until:
            self.now, _, action, arguments = heapq.heappop(self._events)
            action(*arguments)
            while isinstance(step := decide(self.state), Step):
                self._check(self.state, step)
                self.state.start(step)
                self._begin(step)
        return self

    def _begin(self, step):
        ticket, phase, place, _, companions = step
        if phase is None:
            self._load(step)
            return
        ticket.times[phase] = self.now
        if phase is Phase.SYNTHESIZING:
            self.at(self.now + ticket.synthesis, self._move, ticket, Phase.HELD_BACK)
        elif phase is Phase.PROVING:
            card = place.device
            end = card.kernels_until = max(self.now, card.kernels_until) + ticket.kernels
            g2 = ticket.g2 if place.seats == 1 else 0
            if g2:
                self.at(end, self.state.move, ticket, Phase.TRAILING)
            for each in (ticket, *companions):
                each.times[phase] = self.now
            self.at(end + g2, self._move_all, (ticket, *companions), Phase.PROVED)
        elif phase is Phase.FINISHING:
            for each in (ticket, *companions):
                each.times[phase] = self.now
            self.at(self.now + ticket.finishing, self._move_all, (ticket, *companions), Phase.DONE)
        elif phase is Phase.DONE:
            self._on_done(ticket)

    def _move_all(self, tickets, phase):
        for ticket in tickets:
            self._move(ticket, phase)

    def _move(self, ticket, phase):
        phase = Phase.DONE if ticket.is_cancelled else phase
        ticket.times[phase] = self.now
        self.state.move(ticket, phase)
        if phase is Phase.DONE:
            self._on_done(ticket)

    def _load(self, step):
        """Follows `Residence.load`, with two layouts: the best and the least."""
        ticket, _, place, kept, _ = step
        key, card, settings = ticket.line, place.device, ticket.needs.settings
        best = key.best_bytes if key.best_bytes <= card.capacity else key.least_bytes
        room = card.capacity - sum(card.keys.get(other, 0) for other in kept)
        size = best if best <= room else key.least_bytes
        if size <= room:
            card.keys[place] = size
            for other in [other for other in card.keys if other not in (place, *kept)]:
                if sum(card.keys.values()) > card.capacity:
                    assert not [x for x in self.state.admitted if is_proving_at(x, other)]
                    del card.keys[other]
                    other.loaded_for = None
            assert sum(card.keys.values()) <= card.capacity
            self.loads.append((key, card, size))

        def end():
            if size <= room:
                place.loaded_for, place.is_cramped = ticket.needs, size != best
                place.seats = key.seats
                place.lacks_room_for.discard(settings)
            elif best <= card.capacity:
                place.lacks_room_for.add(settings)
            else:
                place.refused_for[settings] = MemoryError()
            self.state.end_load(key, place)

        self.at(self.now + (key.load_seconds if size <= room else 0.01), end)


def is_proving_at(ticket, place):
    return ticket.phase in (Phase.PROVING, Phase.SEATED) and ticket.place is place


def replay(timeline):
    """Runs a trace of one device again, from its tuning, its priorities and its durations."""
    tuning, key = timeline.tuning, Key.on([Card()], load_seconds=0)
    within = limits(tuning["concurrency"], tuning["queue_depth"], tuning["gpu_workers"])
    tickets = {}
    for span in timeline.spans:
        duration = {"synthesis": "synthesis", "kernel": "kernels", "finalize": "finishing"}
        if name := duration.get(span.kind):
            priority = timeline.priorities.get(span.job, 0)
            new = work(key, priority, within=within, synthesis=0, kernels=0, finishing=0)
            ticket = tickets.setdefault((span.job, span.partition), new)
            setattr(ticket, name, getattr(ticket, name) + span.seconds)
    simulation = Simulation()
    simulation.submit([tickets[name] for name in sorted(tickets)])
    simulation.run()
    return tickets
