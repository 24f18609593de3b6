"""The policy on a made-up clock: budgets hold, priorities are kept, and everything ends."""

import io
import pickle
import random
from functools import partial

import pytest
from simulator import Card, Key, MadeUp, is_proving_at, limits, work

from cuzk_nb.scheduling.policy import MOST_TOGETHER, MOST_UNFINISHED, decide
from cuzk_nb.scheduling.state import Phase

SEEDS = range(150)


def between(tickets, first, last):
    return [ticket for ticket in tickets if first <= ticket.phase <= last]


def check_count(holders, ticket, limit):
    assert sum(holder.priority >= ticket.priority for holder in holders) < limit
    assert len(holders) < 2 * limit


def check_budgets(state, step):
    ticket, phase, place, *_ = step
    own, within = ticket.line.admitted, ticket.limits
    if phase is Phase.ADMITTED:
        for tickets, budget in ((own, within.key_bytes), (state.admitted, within.host_bytes)):
            holders = between(tickets, Phase.ADMITTED, Phase.TRAILING)
            assert sum(holder.nbytes for holder in holders) + ticket.nbytes <= budget
        check_count(between(own, Phase.ADMITTED, Phase.HELD_BACK), ticket, within.concurrency)
        check_count(between(own, Phase.ADMITTED, Phase.TRAILING), ticket, within.buffers)
    elif phase is Phase.QUEUED:
        assert len(between(own, Phase.QUEUED, Phase.QUEUED)) < within.queue_depth
    elif phase is Phase.PROVING:
        assert place in place.device.keys and not place.is_loading
        assert place.loaded_for.settings == ticket.needs.settings
        proving = between(state.admitted, Phase.PROVING, Phase.PROVING)
        check_count([x for x in proving if x.place.device is place.device], ticket, within.workers)
    elif phase is Phase.FINISHING:
        assert len(between(state.admitted, Phase.FINISHING, Phase.FINISHING)) < state.finalizers
    elif phase is None:
        assert not any(is_proving_at(other, place) for other in own)
        others = [x for line in state.lines for x in line.places if x.device is place.device]
        assert not any(other.is_loading for other in others)


def check_priorities(state, step):
    ticket, phase, place, *_ = step
    better = [other for other in state.admitted if other.rank < ticket.rank]
    if phase is Phase.ADMITTED:
        waiting = (other for _, other in ticket.line.waiting if other.phase is Phase.WAITING)
        assert ticket.rank == min(other.rank for other in waiting)
    elif phase is Phase.QUEUED:
        held_back = between(better, Phase.HELD_BACK, Phase.HELD_BACK)
        depth = len(between(ticket.line.admitted, Phase.QUEUED, Phase.QUEUED))
        assert all(x.limits.queue_depth <= depth for x in held_back if x.line is ticket.line)
    elif phase is Phase.FINISHING:
        assert not between(better, Phase.PROVED, Phase.PROVED)
    elif phase is Phase.PROVING:
        for other in between(better, Phase.HELD_BACK, Phase.QUEUED):
            leader = between(other.line.admitted, Phase.ADMITTED, Phase.QUEUED)[0]
            for theirs in other.line.places:
                awaits_no_load = theirs.serves(leader.needs) and not theirs.is_cramped
                if theirs.device is place.device and awaits_no_load:
                    assert not theirs.serves(other.needs)


def check_companions(state, step):
    ticket, proved = step.ticket, between(step.ticket.line.admitted, Phase.PROVED, Phase.PROVED)
    alike = [other for other in proved if other.priority == ticket.priority]
    expected = alike[1:MOST_TOGETHER] if step.phase is Phase.FINISHING else []
    if step.phase is Phase.PROVING:
        ready = between(ticket.line.admitted, Phase.HELD_BACK, Phase.QUEUED)
        terms = (ticket.priority, ticket.placement)
        alike = [x for x in ready if (x.priority, x.placement) == terms and x is not ticket]
        alike = [x for x in alike if step.place.serves(x.needs)]
        sizes = [size for size in (1, 2, 4, 8) if size <= min(step.place.seats, 1 + len(alike))]
        expected = alike[: sizes[-1] - 1]
    assert list(step.companions) == expected


def random_world(rng, priorities):
    """Returns a function that makes work, for keys that compete for small cards and host."""
    cards = [Card(rng.choice([4, 10, 10, 30])) for _ in range(rng.choice([1, 1, 2, 3]))]
    host_bytes, keys = rng.choice([4, 6, 100]), []
    for _ in range(rng.randint(1, 4)):
        least = rng.randint(1, 11)
        some = rng.sample(cards, rng.randint(1, len(cards)))
        sizes = {"least_bytes": least, "best_bytes": least + rng.randint(0, 8)}
        sizes["seats"] = rng.choice([1, 1, 2, 8])
        keys.append((Key.on(some, load_seconds=rng.uniform(0.1, 3), **sizes), rng.randint(1, 4)))
    tunings = [
        (settings, limits(*(rng.randint(1, 3) for _ in range(3)), rng.choice([4, 100]), host_bytes))
        for settings in rng.choices(["fast", "fast", "streamed"], k=3)
    ]

    def make():
        (key, nbytes), (settings, within) = rng.choice(keys), rng.choice(tunings)
        durations = {name: rng.uniform(0.01, 2) for name in ("synthesis", "kernels", "finishing")}
        options = {"within": within, "settings": settings, "nbytes": nbytes}
        options["wants"] = (rng.randint(1, 2), rng.choice([0, 0, 0, 6, 7]))
        ticket = work(key, rng.choice(priorities), g2=rng.choice([0, 0, 2]), **options, **durations)
        ticket.placement = rng.choice("aaab")
        return ticket

    return make


def random_run(seed, check=lambda state, step: None):
    rng, simulation = random.Random(seed), MadeUp(check)
    make, tickets = random_world(rng, [0, 0, 0, -1, 9]), []
    for _ in range(12):
        tickets += simulation.submit([make() for _ in range(rng.randint(1, 6))], rng.uniform(0, 40))
    for ticket in rng.sample(tickets, 5):
        simulation.at(rng.uniform(0, 50), partial(simulation.cancel, ticket))
    return simulation.run(), tickets


def fits_somewhere(ticket):
    return any(ticket.line.least_bytes <= place.device.capacity for place in ticket.line.places)


@pytest.mark.parametrize("check", [check_budgets, check_priorities, check_companions])
def test_every_step_of_random_runs(check):
    for seed in SEEDS:
        random_run(seed, check)


def test_everything_ends_and_only_what_fits_nowhere_fails():
    outcomes = set()
    for seed in SEEDS:
        simulation, tickets = random_run(seed)
        assert not simulation.state.lines and not simulation.state.admitted, seed
        for ticket in tickets:
            assert ticket.phase is Phase.DONE and not ticket.line.waiting
            was_proved = Phase.FINISHING in ticket.times
            assert was_proved == (fits_somewhere(ticket) and not ticket.is_cancelled), seed
            outcomes.add((was_proved, ticket.is_cancelled))
    assert len(outcomes) == 3


def test_an_endless_stream_starves_nothing_of_its_own_priority():
    """Twelve clients each submit again as soon as they have an answer."""
    for seed in SEEDS[:60]:
        make, tickets = random_world(random.Random(seed), [0]), []

        def submit_another(ticket=None):
            if len(tickets) < 300:  # noqa: B023
                tickets.extend(simulation.submit([make()]))  # noqa: B023

        simulation = MadeUp(on_done=submit_another)
        for _ in range(12):
            submit_another()
        simulation.run()
        # At worst a ticket waits for the twelve one after another, each with a load of its own.
        assert max(x.times[Phase.DONE] - x.times[Phase.WAITING] for x in tickets) < 12 * 11, seed


def test_deciding_changes_nothing():
    def pickled(state):
        """With Dask imported, pickling an exception changes it, so those go by identity."""
        pickler = pickle.Pickler(file := io.BytesIO())
        pickler.dispatch_table = {MemoryError: lambda error: (int, (id(error),))}
        pickler.dump(state)
        return file.getvalue()

    def check(state, step):
        before = pickled(state)
        assert decide(state) == step and pickled(state) == before

    for seed in SEEDS[:3]:
        random_run(seed, check)


def order_of_proving(tickets):
    return sorted(range(len(tickets)), key=lambda i: tickets[i].times[Phase.PROVING])


def test_the_best_witness_goes_first_even_from_behind_a_full_queue():
    key, simulation, within = Key.on([Card()]), MadeUp(), limits(4, queue_depth=2, workers=1)
    tickets = simulation.submit([work(key, 20, within=within, kernels=100)])
    for time, priority in enumerate([3, 5, 1, 9], 5):
        tickets += simulation.submit([work(key, priority, within=within)], time)
    simulation.run(until=50)
    assert list(decide(simulation.state).values()).count("full queue") == 2
    simulation.run()
    assert [tickets[i].priority for i in order_of_proving(tickets)] == [20, 9, 5, 3, 1]


@pytest.mark.parametrize("same_key", [True, False])
def test_urgent_work_waits_for_no_synthesis_and_no_worker(same_key):
    card, simulation = Card(), MadeUp()
    key, other = Key.on([card], load_seconds=0), Key.on([card], load_seconds=0)
    simulation.submit([work(key, kernels=10) for _ in range(30)])
    [urgent] = simulation.submit([work(key if same_key else other, 9)], 55)
    simulation.run()
    assert urgent.times[Phase.PROVING] == 55 + urgent.synthesis


def test_a_cramped_key_is_planned_again_when_the_other_has_left():
    card, simulation = Card(10), MadeUp()
    first, second = (Key.on([card], best_bytes=7, least_bytes=2) for _ in range(2))
    simulation.submit([work(first) for _ in range(5)])
    simulation.submit([work(second) for _ in range(30)], 2)
    assert simulation.run().loads == [(first, card, 7), (second, card, 2), (second, card, 7)]


def test_a_key_with_no_room_waits_its_turn_and_an_urgent_one_does_not():
    def overtaken(priority):
        card, simulation = Card(10), MadeUp()
        first, second = (Key.on([card], best_bytes=7, least_bytes=7) for _ in range(2))
        stream = simulation.submit([work(first) for _ in range(20)])
        [late] = simulation.submit([work(second, priority)], 5.5)
        simulation.run()
        return sum(x.times[Phase.PROVING] > late.times[Phase.PROVING] for x in stream)

    assert overtaken(priority=0) == 0 and overtaken(priority=9) >= 15


def test_a_slow_load_holds_up_no_loaded_key_and_no_other_device():
    one, two, simulation = Card(), Card(), MadeUp()
    slow, beside, elsewhere = Key.on([one], load_seconds=1000), Key.on([one]), Key.on([two])
    simulation.submit([work(beside)])
    simulation.submit([work(slow)], 10)
    tickets = simulation.submit([work(beside), work(elsewhere)], 11)
    simulation.run(until=20)
    assert [ticket.phase for ticket in tickets] == [Phase.DONE] * 2


def test_a_single_proof_loads_one_device_and_a_stream_all_that_fit():
    cards = [Card(1), Card(10), Card(10), Card(10)]
    for count, used in [(1, cards[1:2]), (20, cards[1:])]:
        key, simulation = Key.on(cards, best_bytes=5, least_bytes=5), MadeUp()
        tickets = simulation.submit([work(key, synthesis=0.1) for _ in range(count)])
        assert [card for _, card, _ in simulation.run().loads] == used
        assert {ticket.place.device for ticket in tickets} == set(used)


def test_small_witnesses_do_not_keep_a_large_one_from_the_hosts_memory():
    small, large, simulation = Key.on([Card()]), Key.on([Card()]), MadeUp()
    within = limits(concurrency=4, host_bytes=4)
    simulation.submit([work(small, within=within) for _ in range(4)])
    [waiting] = simulation.submit([work(large, within=within, nbytes=4)], 0.5)
    later = simulation.submit([work(small, within=within) for _ in range(50)], 0.6)
    simulation.run()
    assert waiting.times[Phase.ADMITTED] < later[0].times[Phase.ADMITTED]


def test_slow_finalizers_hold_admission_back():
    key, simulation = Key.on([Card()]), MadeUp()
    simulation.submit([work(key, finishing=1e4) for _ in range(500)])
    simulation.run(until=1000)
    assert MOST_UNFINISHED <= len(key.admitted) <= MOST_UNFINISHED + limits().buffers
    assert "finalizer backlog" in decide(simulation.state).values()


def test_a_lone_proof_waits_for_no_companion_and_a_backlog_is_taken_together():
    key, sizes = Key.on([Card()]), []

    def count(state, step):
        if step.phase is Phase.FINISHING:
            sizes.append(1 + len(step.companions))

    simulation = MadeUp(count)
    first, *_ = simulation.submit([work(key, finishing=30) for _ in range(60)])
    simulation.run()
    assert first.times[Phase.FINISHING] == first.times[Phase.PROVED]
    assert sizes[:3] == [1, 1, MOST_TOGETHER] and sum(sizes) == 60


def test_nothing_later_gets_onto_a_device_that_is_being_taken_over():
    card, simulation = Card(10), MadeUp()
    busy, large = (Key.on([card], best_bytes=7, least_bytes=7) for _ in range(2))
    loaded, new = Key.on([card]), Key.on([card])
    simulation.submit([work(busy, kernels=20), work(loaded)])
    simulation.submit([work(large)], 10)
    [later, _] = simulation.submit([work(loaded), work(new)], 11)
    simulation.run()
    assert [key for key, _, _ in simulation.loads][2] is large
    taken_over = 23 + large.load_seconds
    assert later.times[Phase.PROVING] >= taken_over
