"""Priorities, cancellation and interrupts, and that nothing is left behind."""

import _thread
import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from cluster_support import PATIENCE, Held, busy_worker, our_threads, service_of, until

import cuzk_nb as cz
from cuzk_nb.cluster import flight, service, shipping
from cuzk_nb.cluster.roster import Roster
from cuzk_nb.cluster.service import Service
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.prover import run_jobs


def test_an_interrupt_cancels_the_outstanding_work(client, chain, key):
    def interrupt(_, timeline):
        if timeline().analysis.rows("window").size:
            raise KeyboardInterrupt

    prover = cz.Prover(key, "cpu", cluster=client)
    with pytest.raises(KeyboardInterrupt):
        run_jobs(prover, split([chain(1, 1)] * 500), on_tick=interrupt)
    assert 0 < len(prover.last_run.proofs) < 500
    until(lambda: not our_threads(client) and not any(client.processing().values()))
    assert prover.run(chain(2, 2)).verified


def test_an_interrupt_is_heard_while_the_key_is_being_sent(client, chain, monkeypatch):
    ask, heard, pieces, messages = Roster.ask, threading.Event(), [], []

    def stall(self, addresses, method, *given):
        if method is Service.receive:
            pieces.append(given)
            assert heard.wait(PATIENCE)
        return ask(self, addresses, method, *given)

    def interrupt(message, _):
        if pieces:
            messages.append(message)
        if len(messages) == 2:
            _thread.interrupt_main()

    monkeypatch.setattr(shipping, "PIECE_BYTES", 50_000)
    monkeypatch.setattr(Roster, "ask", stall)
    key = cz.setup(chain, backend="cpu")
    with pytest.raises(KeyboardInterrupt), cz.Prover(key, "cpu", cluster=client) as prover:
        run_jobs(prover, split([chain(1, 1)]), on_tick=interrupt)
    assert messages[1] == "loading chain onto 2 workers" and prover.last_run is None
    heard.set()
    until(lambda: not our_threads(client))
    assert len(pieces) == 1
    assert not any(client.run(lambda dask_worker: len(service_of(dask_worker)._arriving)).values())


def test_a_source_that_blocks_holds_up_nothing(client, chain, key, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with cz.Prover(key, "cpu", cluster=client) as prover:
        blocked = prover.submit(pipe)
        with pipe.open("wb"):
            assert prover.prove(chain(1, 1)).public[1] == 1
            assert blocked.cancel() and wait([blocked], PATIENCE).done


def test_a_run_that_was_never_closed_cannot_spoil_the_next(client, chain, key, monkeypatch):
    prover, usual = cz.Prover(key, "cpu", cluster=client), service._ABANDONED_SECONDS
    client.run(lambda: setattr(service, "_ABANDONED_SECONDS", 0.5))
    with monkeypatch.context() as second_interrupt:
        second_interrupt.setattr(flight.ClusterOrder, "end", lambda _: None)
        prover.run([chain(1, 1)] * 2)
    assert prover.run([chain(2, 2)] * 4).verified
    until(lambda: not our_threads(client))
    client.run(lambda: setattr(service, "_ABANDONED_SECONDS", usual))


def held_on(client):
    """How many partitions the Dask workers have given to their schedulers."""
    return sum(client.run(lambda dask_worker: len(service_of(dask_worker)._running)).values())


@pytest.mark.parametrize("has_own_prover", [False, True])
def test_an_urgent_proof_overtakes(one_worker, chain, key, tmp_path, has_own_prover):
    """One Dask thread lets the worker hold three partitions, and the urgent one besides."""
    held = [Held(chain(i, i), tmp_path / str(i)) for i in range(6)]
    with cz.Prover(key, "cpu", cluster=one_worker) as prover:
        other = cz.Prover(key, "cpu", cluster=one_worker) if has_own_prover else prover
        futures = [prover.submit(statement) for statement in held]
        until(lambda: held_on(one_worker) == 3)
        assert other.submit(chain(9, 9), 9).result(PATIENCE).public[1] == 9
        assert sum(statement.started.exists() for statement in held) == 1
        for statement in held:
            statement.let_go.touch()
    assert [future.result(0).public[1] for future in futures] == list(range(6))


def test_priority_holds_in_the_clients_queue_and_in_dasks(one_worker, chain, key, tmp_path):
    with cz.Prover(key, "cpu", cluster=one_worker) as prover, busy_worker(one_worker, tmp_path):
        for priority in [1, 1, 1, 5, 5, 5]:  # These fill the Dask worker's queue.
            prover.submit(chain(1, 1), priority)
            count = len(prover._unfinished) + 1
            until(lambda n=count: sum(map(len, one_worker.processing().values())) == n)
        for priority in [-3, -1, -2]:
            prover.submit(chain(1, 1), priority)
        arrivals, submit = [], prover._site._roster.submit
        prover._site._roster.submit = lambda *given: arrivals.append(given[1]) or submit(*given)

        def queued(dask_worker):
            return [-task.priority[0] for task in dask_worker.state.ready.sorted()]

        until(lambda: [*one_worker.run(queued).values()] == [[5, 5, 5, 1, 1, 1]])
    assert [partition.priority for partition in arrivals] == [-1, -2, -3]


def test_a_cancelled_future_is_done_once_its_work_has_stopped(one_worker, chain, key, tmp_path):
    held = [Held(chain(i, i), tmp_path / str(i)) for i in range(5)]
    with cz.Prover(key, "cpu", cluster=one_worker) as prover:
        running = prover.submit(held[0])
        until(held[0].started.exists)
        waiting = [prover.submit(statement) for statement in held[1:]]
        until(lambda: held_on(one_worker) == 3)
        assert all(future.cancel() for future in [*waiting[::-1], running])
        assert not wait(waiting, PATIENCE).not_done
        assert wait([running], 0.3).not_done and held_on(one_worker) == 1
        held[0].let_go.touch()
        assert wait([running], PATIENCE).done and held_on(one_worker) == 0
        finished = prover.submit(chain(7, 7))
        assert finished.result(PATIENCE).public[1] == 7 and not finished.cancel()
    assert not any(statement.started.exists() for statement in held[1:])


def test_a_cancelled_future_is_done_once_its_worker_is_gone(client, chain, key, tmp_path):
    killer = Held(chain(1, 1), tmp_path / "killer", then_kills=True)
    before = set(client.nthreads())
    with cz.Prover(key, "cpu", cluster=client) as prover:
        future = prover.submit(killer)
        until(killer.started.exists)
        assert future.cancel() and wait([future], 0.3).not_done
        killer.let_go.touch()
        assert wait([future], PATIENCE).done
    assert len(before & set(client.nthreads())) == 1


def test_threads_submit_and_nothing_is_left_after_close(client, chain, key):
    def leftovers(dask_worker):
        kept = service_of(dask_worker)
        gc.collect()
        names = [name for name, x in kept._alive.items() if isinstance(x, service.Order)]
        return [*names, *kept._running, *dask_worker.state.tasks, prover_id in kept._alive]

    with cz.Prover(key, "cpu", cluster=client) as prover, ThreadPoolExecutor(4) as pool:
        futures = list(pool.map(lambda i: prover.submit(chain(i, i), i % 3), range(24)))
        bad, prover_id = prover.submit(chain(1, 2)), prover._site._roster.prover_id
    assert [future.result(0).public[1] for future in futures] == list(range(24))
    assert "is violated" in str(bad.exception(0))
    with pytest.raises(cz.CuzkError, match="is closed"):
        prover.submit(chain(1, 1))
    until(lambda: not our_threads(client))
    until(lambda: all(found == [False] for found in client.run(leftovers).values()))
    gc.collect()
    ours = (flight.Flight, flight.ClusterOrder)
    assert not any(type(x) in ours and is_of(prover, x) for x in gc.get_objects())


def is_of(prover, value):
    return getattr(value, "order", value).roster is prover._site._roster
