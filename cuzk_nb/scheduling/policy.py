"""Decides what may start. It is a pure function of the state: no thread, no clock, no change.

Every rule serves tickets by rank. A ticket that has to wait for something shared also keeps worse
ranks from taking it, so the best ticket always gets on, and only a higher priority can delay a
ticket without end.
"""

from collections.abc import Hashable

from cuzk_nb.scheduling.state import Line, Needs, Phase, Place, State, Step, Ticket, by_rank

Waits = dict[Ticket, str]
"""What each ticket at the front of a queue is waiting for."""

RECORDED_WAITS = ("host memory", "finalizer backlog", "full queue")
"""The waits that get a span of their own. The others are only named in `Span.waited_for`."""

MOST_UNFINISHED = 64
"""A key admits nothing while this many of its proofs have a finalizer, or are waiting for one."""

MOST_TOGETHER = 8
"""A worker or a finalizer takes at most this many proofs. More would save little, and would delay
the first."""


def decide(state: State) -> Step | Waits:
    """Returns one step that may start now. If there is none, it returns the reasons."""
    waits: Waits = {}
    for rule in (_finish, _use_devices, _enqueue, _synthesize, _admit):
        if (step := rule(state, waits)) is not None:
            return step
    return waits


def _finish(state: State, waits: Waits) -> Step | None:
    if not (proved := state.in_phase[Phase.PROVED]):
        return None
    if len(state.in_phase[Phase.FINISHING]) < state.finalizers:
        return Step(proved[0], Phase.FINISHING, companions=_companions(proved[0]))
    waits.update(dict.fromkeys(proved, "finalizer"))
    return None


def _companions(ticket: Ticket) -> tuple[Ticket, ...]:
    """Returns the proofs of the same key that are already waiting to be verified.

    One of a lower priority would delay the ticket, so it is left for another finalizer.
    """
    if not ticket.verifies:
        return ()
    proved = ticket.line.in_phase[Phase.PROVED]
    alike = [x for x in proved if x is not ticket and x.verifies and x.priority == ticket.priority]
    return tuple(alike[: MOST_TOGETHER - 1])


def _use_devices(state: State, waits: Waits) -> Step | None:
    """Gives workers to finished witnesses, and loads the keys that they will need.

    A ticket may load only what also serves the better ones of its line, or two settings could undo
    each other's loads for ever.
    """
    reserved: set[Hashable] = set()  # the places and devices that a better ticket is waiting for
    better_lines: list[Line] = []
    asked: dict[Line, set[Needs]] = {}
    refused: Ticket | None = None  # the latest ticket that got no worker
    reason = ""
    first_ready = Phase.HELD_BACK
    for ticket in sorted(_between(state, Phase.ADMITTED, Phase.QUEUED), key=by_rank):
        line, needs, is_ready = ticket.line, ticket.needs, ticket.phase >= first_ready
        if refused and refused.line is line and refused.needs == needs:
            if is_ready:  # It would be refused too. In a stream, most tickets end here.
                waits[ticket] = reason
            continue
        if needs not in (better_needs := asked.setdefault(line, set())):
            may_load = all(map(needs.covers, better_needs))
            if may_load and (step := _load(state, ticket, better_lines, reserved)) is not None:
                return step
            better_lines.append(line)
            better_needs.add(needs)
        if is_ready:
            serving = [place for place in line.places if place.serves(needs)]
            if (step := _claim_worker(state, ticket, serving, reserved)) is not None:
                return step
            refused, reason = ticket, "worker" if serving else "load"
            waits[ticket] = reason
    return None


def _claim_worker(
    state: State, ticket: Ticket, serving: list[Place], reserved: set[Hashable]
) -> Step | None:
    for place in _least_busy_first(state, serving):
        if reserved.isdisjoint((place, place.device)):
            if _has_room(_proving_on(state, place.device), ticket, ticket.limits.workers):
                return Step(ticket, Phase.PROVING, place, companions=_seated_with(ticket, place))
            reserved.add(place.device)
    return None


def _seated_with(ticket: Ticket, place: Place) -> tuple[Ticket, ...]:
    """Returns the finished witnesses of the same key that the ticket's worker takes along.

    With the ticket they are a power of two, because each count needs graphs of its own.
    """
    if place.seats == 1:
        return ()
    alike = [
        other
        for other in sorted(_between(ticket.line, Phase.HELD_BACK, Phase.QUEUED), key=by_rank)
        if other is not ticket
        and (other.priority, other.placement) == (ticket.priority, ticket.placement)
        and place.serves(other.needs)
    ]
    together = 1 << (min(1 + len(alike), place.seats).bit_length() - 1)
    return tuple(alike[: together - 1])


def _load(
    state: State, ticket: Ticket, better_lines: list[Line], reserved: set[Hashable]
) -> Step | None:
    """Loads the ticket's key onto as many devices as its line has work for."""
    line, settings = ticket.line, ticket.needs.settings
    if not [place for place in line.places if place.is_cramped or not place.serves(ticket.needs)]:
        return None
    places = [place for place in line.places if settings not in place.refused_for]
    if not places:
        return None if ticket.phase is Phase.SYNTHESIZING else Step(ticket, Phase.DONE)
    serving = sum(place.is_loading or place.serves(ticket.needs) for place in places)
    has_room_nowhere = not serving and all(settings in place.lacks_room_for for place in places)

    for place in _least_busy_first(state, [place for place in places if not place.is_loading]):
        is_served = place.serves(ticket.needs)
        if is_served and not place.is_cramped:
            continue
        in_use = _other_keys_in_use(state, line, place.device)
        takes_over = has_room_nowhere and bool(in_use)
        if is_served:  # The key is planned again once the keys that cramped it have left.
            is_wanted = not in_use
        elif settings in place.lacks_room_for and in_use:
            is_wanted = takes_over
        else:
            is_wanted = serving < line.count
        if not is_wanted or place.device in reserved:
            continue

        proving = _proving_on(state, place.device)
        if takes_over:  # Every other key must leave, so the device has to fall idle first.
            devices_ahead = (other.device for better in better_lines for other in better.places)
            must_wait = bool(proving) or place.device in devices_ahead
        else:
            must_wait = any(other.place is place for other in proving)
        if not must_wait and not _is_loading(state, place.device):
            return Step(ticket, None, place, () if takes_over else in_use)
        reserved.add(place.device if takes_over else place)
    # While it takes a device over, no other key may start a proof there.
    reserved.update(x.device for x in places if x.is_loading and settings in x.lacks_room_for)
    return None


def _enqueue(state: State, waits: Waits) -> Step | None:
    for ticket in state.in_phase[Phase.HELD_BACK]:
        if len(ticket.line.in_phase[Phase.QUEUED]) < ticket.limits.queue_depth:
            return Step(ticket, Phase.QUEUED)
        waits[ticket] = "full queue"
    return None


def _synthesize(state: State, waits: Waits) -> Step | None:
    """No witness is made before its key has been found to fit somewhere."""
    for ticket in state.in_phase[Phase.ADMITTED]:
        if any(place.serves(ticket.needs) for place in ticket.line.places):
            return Step(ticket, Phase.SYNTHESIZING)
        waits[ticket] = "load"
    return None


def _admit(state: State, waits: Waits) -> Step | None:
    """Each key has its own synthesis threads and buffers, and all keys share the host's memory."""
    host_is_reserved = False
    for _, ticket in sorted(line.waiting[0] for line in state.lines if line.waiting):
        limits, line = ticket.limits, ticket.line
        synthesizing = _between(line, Phase.ADMITTED, Phase.HELD_BACK)
        if not _has_room(synthesizing, ticket, limits.concurrency):
            waits[ticket] = "concurrency"
            continue
        with_buffers = _between(line, Phase.ADMITTED, Phase.TRAILING)
        if (
            not _has_room(with_buffers, ticket, limits.buffers)
            or len(line.admitted) - len(with_buffers) >= MOST_UNFINISHED
        ):
            waits[ticket] = "finalizer backlog"
        elif buffer_bytes(line) + ticket.nbytes > limits.key_bytes:
            waits[ticket] = "host memory"
        elif host_is_reserved or buffer_bytes(state) + ticket.nbytes > limits.host_bytes:
            waits[ticket], host_is_reserved = "host memory", True
        else:
            return Step(ticket, Phase.ADMITTED)
    return None


def buffer_bytes(holder: State | Line) -> int:
    """Returns the bytes in the witness buffers that one line's tickets hold, or all tickets."""
    return sum([ticket.nbytes for ticket in _between(holder, Phase.ADMITTED, Phase.TRAILING)])


def _has_room(holders: list[Ticket], ticket: Ticket, limit: int) -> bool:
    """Whether a count allows one more. Lower priorities count only towards twice the limit."""
    if len(holders) < limit:
        return True
    peers = [holder for holder in holders if holder.priority >= ticket.priority]
    return len(peers) < limit and len(holders) < 2 * limit


def _between(holder: State | Line, first: Phase, last: Phase) -> list[Ticket]:
    """Returns the tickets in these phases and those between them, phase by phase."""
    tickets: list[Ticket] = []
    for some in holder.in_phase[first : last + 1]:
        tickets += some
    return tickets


def _proving_on(state: State, device: Hashable) -> list[Ticket]:
    proving = state.in_phase[Phase.PROVING]
    return [ticket for ticket in proving if ticket.place and ticket.place.device == device]


def _is_loading(state: State, device: Hashable) -> bool:
    return any(x.is_loading and x.device == device for line in state.lines for x in line.places)


def _other_keys_in_use(state: State, line: Line, device: Hashable) -> tuple[Place, ...]:
    """Returns the places on the device that hold a key with admitted tickets, except `line`'s."""
    others = (other for other in state.lines if other is not line and other.admitted)
    places = (place for other in others for place in other.places if place.device == device)
    return tuple(place for place in places if place.is_loading or place.loaded_for is not None)


def _least_busy_first(state: State, places: list[Place]) -> list[Place]:
    if len(places) == 1:
        return places
    return sorted(places, key=lambda place: len(_proving_on(state, place.device)))
