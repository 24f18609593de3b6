"""A real scheduler and real worker processes, on loopback."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import contextmanager

import distributed
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from support import FIXTURES, witness_values

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.cluster import dispatch, shipping
from cuzk_nb.cluster.client import Cluster
from cuzk_nb.cluster.worker import Host
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.pipeline.request import Request
from cuzk_nb.pipeline.watch import Watch
from cuzk_nb.prover import run_request
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.console import Console
from cuzk_nb.views.panel import panel


@contextmanager
def local_client(workers):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, scheduler_kwargs=scheduler, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def shared_client():
    with local_client(2) as client:
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=60)
    return shared_client


@pytest.fixture(scope="module")
def chain():
    @cz.circuit
    def chain(x: cz.Public, y: cz.Private):
        cz.assert_equal(x, y)
        for _ in range(500):
            y = y * y + 1
        return y

    return chain


@pytest.fixture(scope="module")
def key(chain):
    return cz.setup(chain, backend="cpu")


@pytest.fixture
def sent(monkeypatch):
    """The workers to which each key and each other part has been sent."""
    arrivals, ask = {"keys": [], "parts": []}, Cluster.ask

    def spy(self, addresses, method, *given):
        if method is Host.unpack:
            arrivals[given[1]] += addresses
        return ask(self, addresses, method, *given)

    monkeypatch.setattr(Cluster, "ask", spy)
    return arrivals


def inputs_of(run):
    return [proof.public[1] for proof in run.proofs]


def engine_threads(client):
    names = client.run(lambda: [thread.name for thread in threading.enumerate()])
    return [name for some in names.values() for name in some if name.startswith("cuzk-nb")]


def test_proofs_in_order_from_a_key_that_is_sent_once(
    client, chain, sent, backend_name, monkeypatch
):
    monkeypatch.setattr(shipping, "PIECE_BYTES", 50_000)
    key = cz.setup(chain, backend="cpu")
    for _ in range(2):
        with cz.Prover(key, backend_name, cluster=client) as prover:
            run = prover.run([chain(i, i) for i in range(12)], cz.Tuning(lock="coarse"))
            assert run.verified and inputs_of(run) == list(range(12))
            assert run.backend == backend_name
            assert cz.verify(key, prover.prove(chain(7, 7)))
    assert sorted(sent["keys"]) == sorted(client.nthreads())
    assert len(sent["parts"]) == len(set(sent["parts"]))
    assert not engine_threads(client)


def test_a_killed_worker_loses_and_duplicates_nothing(client, chain, key):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(watch):
        if victims and len(watch.timeline().analysis.rows("window")) >= 4:
            os.kill(victims.pop(), signal.SIGKILL)

    prover = cz.Prover(key, "cpu", cluster=client)
    request = Request(cz.Tuning(), watch=Watch(kill_one))
    run = run_request(prover, [chain(i, i) for i in range(60)], request)
    assert not victims and run.verified and inputs_of(run) == list(range(60))
    assert all(cz.verify(key, proof) for proof in run.proofs)


def test_a_worker_that_joins_in_mid_run_gets_the_key_and_work(chain, key):
    with local_client(0) as client:
        prover = cz.Prover(key, "cpu", cluster=client)
        request = Request(cz.Tuning(), watch=Watch(lambda _: client.cluster.scale(1)))
        run = run_request(prover, [chain(i, i) for i in range(3)], request)
    assert run.verified and len(run.timeline.workers) == 1
    with pytest.raises(cz.CuzkError, match="the Dask client is closed"):
        prover.prove(chain(1, 1))


def test_a_cluster_with_no_worker_gives_up(chain, key, monkeypatch):
    monkeypatch.setattr(dispatch, "NO_WORKER_SECONDS", 0.1)
    with local_client(0) as client, pytest.raises(cz.CuzkError, match="had no worker"):
        cz.Prover(key, "cpu", cluster=client).prove(chain(1, 1))


def test_one_timeline_with_lanes_and_a_diagnosis_for_each_worker(client, chain, key, tmp_path):
    def set_the_clock_ahead(seconds):
        from cuzk_nb.kernels import script

        real = time.monotonic  # On Linux it is the same clock as perf_counter.
        time.perf_counter = lambda: real() + seconds
        script._clock_offset.cache_clear()

    counts, one = [], list(client.nthreads())[:1]
    watch = Watch(lambda watch: counts.append(len(watch.timeline().spans)))
    client.run(set_the_clock_ahead, 1000, workers=one)
    try:
        prover, start = cz.Prover(key, "cpu", cluster=client), time.perf_counter()
        run = run_request(
            prover, [chain(i, i) for i in range(16)], Request(cz.Tuning(), watch=watch)
        )
    finally:
        client.run(set_the_clock_ahead, 0, workers=one)
    timeline, elapsed = run.timeline, time.perf_counter() - start
    assert all(0 <= span.start <= span.end < elapsed for span in timeline.spans)
    assert any(0 < count < len(timeline.spans) for count in counts)

    summary = timeline.summary()
    assert set(summary["workers"]) == {"0", "1"}
    assert sum(worker["partitions"] for worker in summary["workers"].values()) == 16
    for name, part in timeline.by_worker.items():
        assert part.analysis.busy > 0 and f"Worker {name} (CPU, 1 core)" in timeline.report()
        lanes = {f"[{name}] {lane}" for lane in ("synthesis 0", "kernels", "finalizing")}
        assert lanes <= set(panel(timeline)["lanes"])
    cz.save_timeline(run, tmp_path / "trace.json")
    assert list(cz.load_timeline(tmp_path / "trace.json").workers) == list(timeline.workers)


def test_a_workers_idle_time_is_explained_by_its_own_spans():
    def proving(device, start, end):
        return [Span(kind, kind, start, end, device=device) for kind in ("window", "kernel")]

    spans = [*proving(0, 0, 1), *proving(0, 3, 4), *proving(1, 0, 1), *proving(1, 3, 6)]
    spans.append(Span("synthesize", "synthesis", 1, 3, device=1))
    made_up = Timeline(spans, devices=["one", "two"], workers=["a", "b"])
    causes = {"dispatch": 2, "synthesis": 2, "no_work": 2, "unexplained": 0}
    assert made_up.summary()["idle_by_cause"] == causes
    assert [part.diagnosis.bottleneck for part in made_up.by_worker.values()] == [
        "host",
        "synthesis",
    ]
    assert "Waiting for Dask: on worker a" in made_up.report()


def test_a_key_and_a_witness_come_from_paths_that_the_workers_see(client, sent, tmp_path):
    case = FIXTURES[BLS12_381]
    key = cz.load_key(shutil.copy(case / "circuit.zkey", tmp_path))
    run = cz.Prover(key, "cpu", cluster=client).run([case / "witness.wtns"] * 3)
    assert run.verified and sent == {"keys": [], "parts": []}


def test_other_contents_at_the_same_paths_are_not_used(client, sent, tmp_path, monkeypatch):
    case = FIXTURES[BN254]
    key = cz.load_key(path := shutil.copy(case / "circuit.zkey", tmp_path))
    shutil.copy(example.KEY, path)
    theirs = shipping.SameFile(example.WITNESS, (1, 1))
    monkeypatch.setattr(shipping.SameFile, "at", lambda _: theirs)
    run = cz.Prover(key, "cpu", cluster=client).run([case / "witness.wtns"] * 3)
    assert run.verified and sorted(sent["keys"]) == sorted(client.nthreads())


def test_inputs_travel_and_witnesses_do_not(client, monkeypatch):
    sizes, packed = [], shipping.packed
    monkeypatch.setattr(shipping, "packed", lambda x: sizes.append(len(y := packed(x))) or y)
    statement = cz.load_wasm(example.KEY.with_suffix(".wasm"))(example.KEY.with_name("input.json"))
    run = cz.Prover(cz.load_key(example.KEY), "cpu", cluster=client).run([statement] * 2)
    assert run.verified and run.proofs[0].public == witness_values(example.WITNESS)[1:2]
    assert 0 < max(sizes) < 32 * statement.wires / 10


def test_a_bad_witness_fails_its_own_job_once(client, chain, key):
    unsatisfying = chain(3, 3).values(BN254)
    unsatisfying[5, 0] += 1
    jobs = [chain(0, 0), chain(1, 2), unsatisfying, "absent.wtns", [1, 2, 3], chain(5, 5)]
    with pytest.raises(cz.CuzkError, match="4 of 6 jobs failed") as raised:
        cz.Prover(key, "cpu", cluster=client).run(jobs)
    run = raised.value.run
    assert inputs_of(run) == [0, 5]
    errors = [str(job.error) for job in run.jobs[1:5]]
    causes = ["is violated", "is violated", "absent.wtns: cannot read", "but it has 3"]
    assert all(cause in error for cause, error in zip(causes, errors, strict=True))
    assert len(run.timeline.analysis.rows("synthesis", "synthesize")) == 4


def test_an_interrupt_cancels_the_outstanding_work(client, chain, key):
    def interrupt(watch):
        if watch.timeline().analysis.rows("window").size:
            raise KeyboardInterrupt

    prover = cz.Prover(key, "cpu", cluster=client)
    with pytest.raises(KeyboardInterrupt):
        run_request(prover, [chain(1, 1)] * 500, Request(cz.Tuning(), watch=Watch(interrupt)))
    assert 0 < len(prover.last_run.proofs) < 500
    assert not engine_threads(client) and not any(client.processing().values())
    assert prover.run(chain(2, 2)).verified


def test_a_run_that_was_never_closed_cannot_spoil_the_next(client, chain, key, monkeypatch):
    prover = cz.Prover(key, "cpu", cluster=client)
    with monkeypatch.context() as second_interrupt:
        second_interrupt.setattr(dispatch.Dispatch, "_close", lambda _: None)
        prover.run([chain(1, 1)] * 2)
    assert engine_threads(client)
    assert prover.run([chain(2, 2)] * 4).verified and not engine_threads(client)


def test_a_worker_that_restarts_at_the_same_address_is_welcomed_again(client, chain, key):
    def forget_everything(dask_worker):
        dask_worker.former_host = vars(dask_worker).pop("cuzk_nb_host")

    def end_former_engines(dask_worker):
        for run in list(dask_worker.former_host._runs):
            dask_worker.former_host.close(run)

    restarts = [lambda: client.run(forget_everything)]
    request = Request(cz.Tuning(), watch=Watch(lambda _: restarts and restarts.pop()()))
    run = run_request(cz.Prover(key, "cpu", cluster=client), [chain(1, 1)] * 30, request)
    client.run(end_former_engines)
    assert run.verified and len(run.timeline.workers) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("cuzk_nb.__version__ = '0.0.9'; shipping.build.cache_clear()", r"has cuzk-nb 0\.0\.9"),
        ("sys.modules['cuzk_nb'] = None", "cuzk-nb is not installed there"),
        (
            "dask_worker.memory_manager.memory_limit = 1 << 40; worker._PAUSES_AT = 0",
            "the key takes",
        ),
        ("worker.pages = lambda *_: pages.pages((1 << 60,), 'u1')", "no way to get chain"),
    ],
)
def test_a_worker_that_cannot_take_part_is_named(client, chain, change, message):
    def apply(dask_worker):
        import cuzk_nb
        from cuzk_nb.cluster import shipping, worker
        from cuzk_nb.kernels import pages

        dask_worker.saved = (cuzk_nb, cuzk_nb.__version__, worker._PAUSES_AT, worker.pages)
        names = {"pages": pages, "shipping": shipping, "worker": worker, "cuzk_nb": cuzk_nb}
        exec(change, names | {"sys": sys, "dask_worker": dask_worker})

    def undo(dask_worker):
        package = sys.modules["cuzk_nb"] = dask_worker.saved[0]
        from cuzk_nb.cluster import shipping, worker

        _, package.__version__, worker._PAUSES_AT, worker.pages = dask_worker.saved
        shipping.build.cache_clear()

    address = list(client.nthreads())[1]
    client.run(apply, workers=[address])
    try:
        with pytest.raises(cz.CuzkError, match=rf"worker.*{address}.*{message}"):
            cz.Prover(cz.setup(chain, backend="cpu"), "cpu", cluster=client).prove(chain(1, 1))
    finally:
        client.run(undo, workers=[address])


def test_an_idle_engine_ends_and_starts_again(chain, key, monkeypatch):
    from cuzk_nb.cluster import feeder
    from cuzk_nb.kernels.cpu.backend import CpuBackend
    from cuzk_nb.pipeline.jobs import split
    from cuzk_nb.pipeline.local import Local

    monkeypatch.setattr(feeder, "IDLE_SECONDS", 0.01)
    lonely = feeder.Feeder(Local(key, [CpuBackend()]), Request(cz.Tuning()), 2)
    jobs, partitions = split([chain(1, 1), chain(2, 2)])
    for partition in partitions:
        lonely.prove(partition, lambda: None)
        for thread in threading.enumerate():
            if thread.name == "cuzk-nb feeder":
                thread.join()
    lonely.close()
    assert [job.proofs[0].public[1] for job in jobs] == [1, 2]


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
        distributed.SpecCluster(specs, scheduler) as cluster,
        distributed.Client(cluster) as client,
    ):
        run = cz.Prover(key, cluster=client).run([chain(i, i) for i in range(100)])
    assert run.verified and inputs_of(run) == list(range(100))
    workers = run.timeline.by_worker
    assert workers["cpu"].on_cpu and not workers["gpu"].on_cpu and not run.timeline.on_cpu
    assert all(part.summary()["partitions"] for part in workers.values())


def test_the_widgets_prove_again_on_the_cluster(client, chain, key):
    runs, prover = [], cz.Prover(key, "cpu", cluster=client)
    console = Console(prover, [chain(1, 1)] * 3, cz.Tuning(), "", lambda run, _: runs.append(run))
    console.start()
    console.controls.widgets["lock"].value = "none"
    console.rerunner.wait()
    assert runs[-1].verified and runs[-1].tuning == cz.Tuning(lock="none")
    assert len(runs[-1].timeline.workers) == 2 and not engine_threads(client)


def test_the_magic(client, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path))
    shell = InteractiveShell.instance()
    shell.user_ns.update(cz=cz, client=client, other=json)
    shell.run_line_magic("load_ext", "cuzk_nb")
    cell = "@cz.circuit\ndef square(x: cz.Private):\n    return x * x\n\n[square(3), square(4)]"
    try:
        shell.run_cell_magic("prove", "--cluster client --backend cpu --prestage off -o run", cell)
        run = shell.user_ns["run"]
        assert [proof.public for proof in run.proofs] == [[9], [16]]
        assert run.notes == ("no effect on the CPU backend: prestage",)
        assert "2 workers with CPU, 1 core" in capsys.readouterr().out
        for name, message in [("absent", "no variable named absent"), ("other", "got module")]:
            with pytest.raises(UsageError, match=message):
                shell.run_cell_magic("prove", f"--cluster {name}", cell)
    finally:
        shell.run_line_magic("unload_ext", "cuzk_nb")
