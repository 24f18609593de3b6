"""One daemon that feeds the workers of a real Dask scheduler."""

import distributed
from serve_support import WINDOW, WINNING, Daemon, Result, assert_proves, request
from test_engine import PATIENCE, until

import cuzk_nb as cz
from cuzk_nb.serve.client import DaemonClient


def test_the_workers_prove_and_their_work_reaches_the_timeline_and_the_log(params, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        Daemon(params, "--cluster", cluster.scheduler_address) as daemon,
    ):
        names = [WINDOW, WINDOW, WINNING]
        calls = [daemon.client.start_proving(request(name)) for name in names]
        for name, call in zip(names, calls, strict=True):
            assert_proves(result := call.result().result, params, name)
            assert result.gpu_compute_ms > 0
        client = DaemonClient(daemon.address)
        client.tune(cz.Tuning(lock="none"))
        assert_proves(daemon.client.prove(request(WINDOW, "unlocked")), params, WINDOW)
        assert daemon.client.prove(request(WINDOW, randomness=b"")).status == Result.FAILED
        client.refresh()
        timeline = client.timeline()
        counts = [part.summary()["partitions"] for part in timeline.by_worker.values()]
        assert len(counts) == 2 and sum(counts) == 7 and all(counts)
        assert {x.job[-10:] == "(unlocked)" for x in timeline.spans if x.kind == "hold"} == {False}

        until(lambda: daemon.log.count("GPU_END") == 7)
        (tmp_path / "log").write_text(daemon.log)
        logged = cz.load_timeline(tmp_path / "log", workers_per_device=100)
        assert (logged.summary()["partitions"], len(logged.devices), logged.restarts) == (7, 2, [])
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE) == 0
