"""Workers that join, die, restart, are busy or cannot take part."""

import os
import signal
import sys

import distributed
import pytest
from cluster_support import Held, busy_worker, inputs_of, local_client

import cuzk_nb as cz
from cuzk_nb.cluster import service, shipping
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.prover import run_jobs


def test_a_killed_worker_loses_and_duplicates_nothing(client, chain, key):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(_, timeline):
        if victims and len(timeline().analysis.rows("window")) >= 4:
            os.kill(victims.pop(), signal.SIGKILL)

    prover = cz.Prover(key, "cpu", cluster=client)
    run = run_jobs(prover, split([chain(i, i) for i in range(60)]), on_tick=kill_one)
    assert not victims and run.verified and inputs_of(run) == list(range(60))
    assert all(cz.verify(key, proof) for proof in run.proofs)


def test_a_worker_that_is_slow_to_join_in_mid_run_gets_the_key_and_work(chain, key):
    with local_client(0, preload=["import time\ntime.sleep(3)"]) as client:
        prover = cz.Prover(key, "cpu", cluster=client)
        jobs = split([chain(i, i) for i in range(3)])
        run = run_jobs(prover, jobs, on_tick=lambda *_: client.cluster.scale(1))
    assert run.verified and len(run.timeline.workers) == 1
    with pytest.raises(cz.CuzkError, match="the Dask client is closed"):
        prover.prove(chain(1, 1))


def test_a_cluster_with_no_worker_gives_up(chain, key, monkeypatch):
    monkeypatch.setattr("cuzk_nb.cluster.client.NO_WORKER_SECONDS", 0.1)
    with local_client(0) as client, pytest.raises(cz.CuzkError, match="had no worker"):
        cz.Prover(key, "cpu", cluster=client).prove(chain(1, 1))


def test_a_worker_that_restarts_at_the_same_address_is_welcomed_again(client, chain, key):
    def forget_everything(dask_worker):
        dask_worker.former = vars(dask_worker).pop("cuzk_nb_service")

    def end_former_runs(dask_worker):
        for order in list(dask_worker.former._run_has_ended):
            dask_worker.former.end_run(order)

    def restart_once(_, timeline):
        if restarts and timeline().analysis.rows("window").size:
            client.run(restarts.pop())

    restarts, prover = [forget_everything], cz.Prover(key, "cpu", cluster=client)
    run = run_jobs(prover, split([chain(1, 1)] * 40), on_tick=restart_once)
    client.run(end_former_runs)
    assert run.verified and len(set(run.timeline.workers)) == 4


def test_a_job_that_kills_its_workers_fails_alone(chain, key, tmp_path):
    killer = Held(chain(1, 1), tmp_path / "killer", then_kills=True)

    def let_go_after_the_other(message, _):
        if message.endswith("1 of 2"):
            killer.let_go.touch()

    with local_client(1) as client, pytest.raises(cz.CuzkError, match="1 of 2 jobs") as raised:
        prover, jobs = cz.Prover(key, "cpu", cluster=client), split([killer, chain(2, 2)])
        run_jobs(prover, jobs, cz.Tuning(concurrency=2), on_tick=let_go_after_the_other)
    assert "workers died while they had this job" in str(raised.value)
    assert inputs_of(raised.value.run) == [2]


def test_a_worker_that_is_busy_with_other_tasks_holds_up_nothing(client, chain, key, tmp_path):
    with busy_worker(client, tmp_path) as task:
        run = cz.Prover(key, "cpu", cluster=client).run([chain(1, 1)] * 6)
        assert run.verified and not task.done()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("cuzk_nb.__version__ = '0.0.9'; shipping.build.cache_clear()", r"has cuzk-nb 0\.0\.9"),
        ("sys.modules['cuzk_nb'] = None", "cuzk-nb is not installed there"),
        (
            "dask_worker.memory_manager.memory_limit = 1 << 40; service._PAUSES_AT = 0",
            "the key takes",
        ),
        ("service.pages = lambda *_: pages.pages((1 << 60,), 'u1')", "no way to get chain"),
    ],
)
def test_a_worker_that_cannot_take_part_is_named(client, chain, change, message):
    def apply(dask_worker):
        import cuzk_nb
        from cuzk_nb.kernels import pages

        dask_worker.saved = (cuzk_nb, cuzk_nb.__version__, service._PAUSES_AT, service.pages)
        names = {"pages": pages, "shipping": shipping, "service": service, "cuzk_nb": cuzk_nb}
        exec(change, names | {"sys": sys, "dask_worker": dask_worker})

    def undo(dask_worker):
        package = sys.modules["cuzk_nb"] = dask_worker.saved[0]
        from cuzk_nb.cluster import service, shipping  # As globals they could not be unpickled.

        _, package.__version__, service._PAUSES_AT, service.pages = dask_worker.saved
        shipping.build.cache_clear()

    address = list(client.nthreads())[1]
    client.run(apply, workers=[address])
    try:
        with pytest.raises(cz.CuzkError, match=rf"worker.*{address}.*{message}"):
            cz.Prover(cz.setup(chain, backend="cpu"), "cpu", cluster=client).prove(chain(1, 1))
    finally:
        client.run(undo, workers=[address])


@pytest.mark.gpu
def test_gpu_and_cpu_workers_together(chain, key):
    specs = {
        name: {
            "cls": distributed.Nanny,
            "options": {"nthreads": 1, "host": "127.0.0.1", "env": env},
        }
        for name, env in {"gpu": {}, "cpu": {"CUDA_VISIBLE_DEVICES": ""}}.items()
    }
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    scheduler = {"cls": distributed.Scheduler, "options": options}
    with (
        distributed.SpecCluster(specs, scheduler) as mixed,
        distributed.Client(mixed) as client,
    ):
        run = cz.Prover(key, cluster=client).run([chain(i, i) for i in range(100)])
    assert run.verified and inputs_of(run) == list(range(100))
    workers = run.timeline.by_worker
    assert workers["cpu"].on_cpu and not workers["gpu"].on_cpu and not run.timeline.on_cpu
    assert all(part.summary()["partitions"] for part in workers.values())
