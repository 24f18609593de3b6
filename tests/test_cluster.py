"""A real scheduler and real worker processes, on loopback."""

import _thread
import gc
import json
import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace

import distributed
import pytest
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from support import FIXTURES, witness_values

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.cluster import flight, service, shipping
from cuzk_nb.cluster.roster import Roster
from cuzk_nb.cluster.service import Service
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.prover import run_jobs
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.console import Console
from cuzk_nb.views.panel import panel

PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Held(Statement):
    """On a Dask worker, its synthesis says that it has started, and waits until it is let go."""

    def __init__(self, inner, path, *, then_kills=False):
        self._inner, self._home, self._then_kills = inner, os.getpid(), then_kills
        self.name, self.wires, self.curve = inner.name, inner.wires, inner.curve
        self.started, self.let_go = path.with_suffix(".started"), path.with_suffix(".go")

    def synthesize(self, target, curve):
        if os.getpid() != self._home:
            self.started.touch()
            until(self.let_go.exists)
            if self._then_kills:
                os.kill(os.getpid(), signal.SIGKILL)
        return self._inner.synthesize(target, curve)


@contextmanager
def local_client(workers):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=1, scheduler_kwargs=scheduler, **options
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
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
def one_worker():
    with local_client(1) as client:
        yield client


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
    arrivals, ask = {"keys": [], "parts": []}, Roster.ask

    def spy(self, addresses, method, *given):
        if method is Service.unpack:
            arrivals[given[1]] += addresses
        return ask(self, addresses, method, *given)

    monkeypatch.setattr(Roster, "ask", spy)
    return arrivals


def inputs_of(run):
    return [proof.public[1] for proof in run.proofs]


def our_threads(client):
    def here():
        return [thread.name for thread in threading.enumerate() if "cuzk-nb" in thread.name]

    return here() + [name for some in client.run(here).values() for name in some]


@contextmanager
def altered_reports(client, alter):
    """Has the Dask workers pass each report of a proof through `alter`."""

    def apply():
        def prove(*arguments):
            report = Service.honest(*arguments)
            return alter(report) if report.proof else report

        Service.honest, Service.prove = Service.prove, prove

    client.run(apply)
    try:
        yield
    finally:
        client.run(lambda: setattr(Service, "prove", Service.honest))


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
    until(lambda: not our_threads(client))


def test_a_killed_worker_loses_and_duplicates_nothing(client, chain, key):
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(_, timeline):
        if victims and len(timeline().analysis.rows("window")) >= 4:
            os.kill(victims.pop(), signal.SIGKILL)

    prover = cz.Prover(key, "cpu", cluster=client)
    run = run_jobs(prover, split([chain(i, i) for i in range(60)]), on_tick=kill_one)
    assert not victims and run.verified and inputs_of(run) == list(range(60))
    assert all(cz.verify(key, proof) for proof in run.proofs)


def test_a_worker_that_joins_in_mid_run_gets_the_key_and_work(chain, key):
    with local_client(0) as client:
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


def test_one_timeline_with_lanes_and_a_diagnosis_for_each_worker(client, chain, key, tmp_path):
    def set_the_clock_ahead(seconds):
        from cuzk_nb.kernels import script

        real = time.monotonic  # On Linux it is the same clock as perf_counter.
        time.perf_counter = lambda: real() + seconds
        script._clock_offset.cache_clear()

    counts, one = [], list(client.nthreads())[:1]
    client.run(set_the_clock_ahead, 1000, workers=one)
    try:
        prover, start = cz.Prover(key, "cpu", cluster=client), time.perf_counter()
        jobs = split([chain(i, i) for i in range(16)])
        run = run_jobs(prover, jobs, on_tick=lambda _, so_far: counts.append(len(so_far().spans)))
    finally:
        client.run(set_the_clock_ahead, 0, workers=one)
    timeline, elapsed = run.timeline, time.perf_counter() - start
    assert all(0 <= span.start <= span.end < elapsed for span in timeline.spans)
    assert any(0 < count < len(timeline.spans) for count in counts)
    first = min(span.start for span in timeline.spans if span.name == "synthesize")
    assert 0 < run.seconds < elapsed - first + 0.05
    assert {sample.device for sample in timeline.samples if sample.metric == "cpu"} == {0, 1}
    assert timeline.tuning["concurrency"] == timeline.tuning["threads"] == 1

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


@pytest.fixture
def sizes(monkeypatch):
    """The size of each packed statement."""
    sizes, packed = [], flight.packed
    monkeypatch.setattr(flight, "packed", lambda x: sizes.append(len((y := packed(x))[0])) or y)
    return sizes


def test_a_key_and_a_witness_come_from_paths_that_the_workers_see(client, sent, sizes, tmp_path):
    case = FIXTURES[BLS12_381]
    key = cz.load_key(shutil.copy(case / "circuit.zkey", tmp_path))
    run = cz.Prover(key, "cpu", cluster=client).run([case / "witness.wtns"] * 3)
    assert run.verified and sent == {"keys": [], "parts": []}
    assert len(sizes) == 3 and max(sizes) < 32 * key.wires / 10


def test_other_contents_at_the_same_paths_are_not_used(client, sent, tmp_path):
    case = FIXTURES[BN254]
    key = cz.load_key(path := shutil.copy(case / "circuit.zkey", tmp_path))
    shutil.copy(example.KEY, path)
    run = cz.Prover(key, "cpu", cluster=client).run([case / "witness.wtns"] * 3)
    assert run.verified and sorted(sent["keys"]) == sorted(client.nthreads())


@pytest.mark.parametrize("theirs", ["another witness", "nothing"])
def test_a_witness_file_is_known_by_its_contents(client, chain, key, tmp_path, monkeypatch, theirs):
    """The path leads each process to its own folder, where the size and the time are the same."""
    for folder, x in [("ours", 1), ("another witness", 2)]:
        (tmp_path / folder).mkdir()
        cz.save_witness(chain(x, x), path := tmp_path / folder / "witness.wtns")
        os.utime(path, (1e9, 1e9))
    (tmp_path / "nothing").mkdir()
    [before] = set(client.run(os.getcwd).values())
    monkeypatch.chdir(tmp_path / "ours")
    client.run(os.chdir, tmp_path / theirs)
    try:
        run = cz.Prover(key, "cpu", cluster=client).run(["/proc/self/cwd/witness.wtns"] * 4)
    finally:
        client.run(os.chdir, before)
    assert run.verified and inputs_of(run) == [1] * 4


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("kind", ["file", "values", "small Python", "large Python"])
def test_a_valid_proof_of_another_statement_is_refused(
    client, chain, key, tmp_path, monkeypatch, kind, verify
):
    cz.save_witness(statement := chain(1, 1), tmp_path / "witness.wtns")
    sources = {"file": tmp_path / "witness.wtns", "values": statement.values(BN254)}
    if kind == "large Python":
        monkeypatch.setattr(shipping, "MOST_WIRES_RECOMPUTED", 0)
    prover, source = cz.Prover(key, "cpu", cluster=client), sources.get(kind, statement)
    assert prover.prove(source).public == statement.public
    other = prover.prove(chain(2, 2))
    with (
        altered_reports(client, lambda report: replace(report, proof=other)),
        pytest.raises(cz.CuzkError, match=r"worker \d \(tcp.* a proof that is not of"),
    ):
        prover.prove(source, verify=verify)


@pytest.mark.parametrize("is_small", [True, False])
def test_a_wrong_public_signal_of_a_wasm_is_refused(client, monkeypatch, is_small):
    """Of a large one, the client knows only the inputs, and which signals should be among them."""
    case = FIXTURES[BN254]
    key = cz.load_key(case / "circuit.zkey", r1cs=case / "circuit.r1cs")
    statement = cz.load_wasm(case / "circuit.wasm")(case.parent / "mixed.input.json")
    if not is_small:
        monkeypatch.setattr(shipping, "MOST_WASM_WIRES_RECOMPUTED", 0)
    prover = cz.Prover(key, "cpu", cluster=client)
    public = list((proof := prover.prove(statement)).public)
    public[0 if is_small else -1] += 1 << 100
    wrong = replace(proof, public=public)
    with (
        altered_reports(client, lambda report: replace(report, proof=wrong)),
        pytest.raises(cz.CuzkError, match="a proof that is not of"),
    ):
        prover.prove(statement, verify=False)


def test_the_reply_to_another_statement_is_refused(client, chain, key):
    with (
        altered_reports(client, lambda report: replace(report, digest="0" * 64)),
        pytest.raises(cz.CuzkError, match="a proof that is not of chain"),
    ):
        cz.Prover(key, "cpu", cluster=client).prove(chain(1, 1))


def test_the_client_verifies_each_proof_itself(client, chain, key):
    def damage(report):
        return replace(report, proof=replace(report.proof, c=report.proof.a))

    prover = cz.Prover(key, "cpu", cluster=client)
    with altered_reports(client, damage):
        assert not cz.verify(key, prover.prove(chain(1, 1), verify=False))
        with pytest.raises(cz.CuzkError, match=r"worker .* a proof that does not verify"):
            prover.prove(chain(1, 1))


def test_inputs_travel_and_witnesses_do_not(client, sizes):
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
    hog = Held(chain(0, 0), tmp_path / "hog")
    task = client.submit(
        lambda started, let_go: started.touch() or until(let_go.exists), hog.started, hog.let_go
    )
    until(hog.started.exists)
    run = cz.Prover(key, "cpu", cluster=client).run([chain(1, 1)] * 6)
    assert run.verified and not task.done()
    hog.let_go.touch()
    task.result()


def held_on(client):
    """How many partitions the Dask workers have given to their schedulers."""
    return sum(client.run(lambda dask_worker: len(service_of(dask_worker)._running)).values())


def service_of(dask_worker):
    return dask_worker.cuzk_nb_service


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
    hog = Held(chain(0, 0), tmp_path / "hog")
    task = one_worker.submit(
        lambda started, let_go: started.touch() or until(let_go.exists), hog.started, hog.let_go
    )
    until(hog.started.exists)
    with cz.Prover(key, "cpu", cluster=one_worker) as prover:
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
        hog.let_go.touch()
    assert [partition.priority for partition in arrivals] == [-1, -2, -3]
    task.result()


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


def test_more_provers_than_a_worker_keeps_keys_for(one_worker, chain):
    keys = [cz.setup(chain, backend="cpu") for _ in range(6)]
    provers = [cz.Prover(key, "cpu", cluster=one_worker) for key in keys]
    for _ in range(2):
        futures = [prover.submit(chain(1, 1)) for prover in provers]
        assert all(cz.verify(k, x.result(PATIENCE)) for k, x in zip(keys, futures, strict=True))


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
        from cuzk_nb.cluster import service, shipping
        from cuzk_nb.kernels import pages

        dask_worker.saved = (cuzk_nb, cuzk_nb.__version__, service._PAUSES_AT, service.pages)
        names = {"pages": pages, "shipping": shipping, "service": service, "cuzk_nb": cuzk_nb}
        exec(change, names | {"sys": sys, "dask_worker": dask_worker})

    def undo(dask_worker):
        package = sys.modules["cuzk_nb"] = dask_worker.saved[0]
        from cuzk_nb.cluster import service, shipping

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


def test_the_widgets_prove_again_on_the_cluster(client, chain, key):
    runs, prover = [], cz.Prover(key, "cpu", cluster=client)
    console = Console(prover, [chain(1, 1)] * 3, cz.Tuning(), "", lambda run, _: runs.append(run))
    console.start()
    console.controls.widgets["lock"].value = "none"
    console.wait()
    assert runs[-1].verified and runs[-1].tuning == cz.Tuning(lock="none")
    assert len(runs[-1].timeline.workers) == 2
    until(lambda: not our_threads(client))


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
