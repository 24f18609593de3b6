"""Made-up keys, devices and durations for the scheduler's simulation."""

from dataclasses import dataclass, field
from functools import partial

from cuzk_nb.scheduling.simulation import Simulation
from cuzk_nb.scheduling.state import Limits, Line, Needs, Phase, Place, Ticket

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


class MadeUp(Simulation):
    def __init__(self, check=lambda state, step: None, on_done=lambda ticket: None):
        """`check` sees each step before it starts."""
        super().__init__(finalizers=2)
        self.loads, self._check, self._on_done = [], check, on_done

    def submit(self, tickets, time=None):
        self.at(self.now if time is None else time, partial(self.arrive, tickets))
        return list(tickets)  # What the caller adds to it must not arrive with them.

    def arrive(self, tickets):
        super().arrive(tickets)
        for ticket in tickets:
            ticket.times[Phase.WAITING] = self.now

    def cancel(self, ticket):
        if ticket.times and ticket.phase < Phase.PROVED:
            ticket.is_cancelled = True
            in_window = Phase.PROVING <= ticket.phase <= Phase.TRAILING
            if not in_window and ticket.phase is not Phase.SYNTHESIZING:
                self._move(ticket, Phase.DONE)

    def perform(self, step):
        self._check(self.state, step)
        self.state.start(step)
        if step.phase is None:
            self._load(step)
        else:
            self.start(self._work(step))

    def _work(self, step):
        ticket, phase, place, _, companions = step
        tickets = (ticket, *companions)
        for each in tickets:
            each.times[phase] = self.now
        if phase is Phase.SYNTHESIZING:
            yield self.sleep(ticket.synthesis)
            self._move(ticket, Phase.HELD_BACK)
        elif phase is Phase.PROVING:
            card = place.device
            card.kernels_until = max(self.now, card.kernels_until) + ticket.kernels
            yield partial(self.at, card.kernels_until)
            if ticket.g2 and place.seats == 1:
                self.state.move(ticket, Phase.TRAILING)
                yield self.sleep(ticket.g2)
            for each in tickets:
                self._move(each, Phase.PROVED)
        elif phase is Phase.FINISHING:
            yield self.sleep(ticket.finishing)
            for each in tickets:
                self._move(each, Phase.DONE)
        elif phase is Phase.DONE:
            self._on_done(ticket)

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
