"""`Prover.submit`, and what provers and threads share through the process's one scheduler."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import weakref
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest
from test_engine import (
    PATIENCE,
    Hooked,
    before_proving,
    key,
    no_thread_is_left,
    prover,
    share_no_windows,
    spans_of,
    square,
    until,
)

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.kernels import library
from cuzk_nb.kernels.script import Gate
from cuzk_nb.pipeline import run as run_module
from cuzk_nb.pipeline.scheduler import Scheduler, the_scheduler
from cuzk_nb.pipeline.task import Task
from cuzk_nb.scheduling.state import Phase
from cuzk_nb.timeline import recorder

__all__ = ["key", "no_thread_is_left", "prover"]  # These are fixtures.

ONE_AT_A_TIME = cz.Tuning(concurrency=1, gpu_workers=1, queue_depth=1)


@pytest.fixture
def stall(monkeypatch):
    """Holds the window of the proof of 1 until `release` is set, and lists all that are proved."""
    state = SimpleNamespace(proved=[], release=threading.Event())

    def hook(task):
        state.proved.append(public := task.witness.public(1)[0])
        assert public != 1 or state.release.wait(PATIENCE)

    before_proving(monkeypatch, hook)
    yield state
    state.release.set()


def test_a_future_gives_the_proof_or_the_error(prover):
    good, bad, absent = map(prover.submit, [square(3, 9), square(3, 10), "absent.wtns"])
    assert isinstance(good, Future) and good.result().public == [9]
    assert cz.verify(prover.key, good.result()) and prover.last_run is None
    assert "constraint 0" in str(bad.exception()) and "absent.wtns" in str(absent.exception())
    assert not cz.verify(prover.key, prover.submit([1, 10, 3], verify=False).result())
    assert isinstance(prover.submit([1, 10, 3]).exception(), cz.CuzkError)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"priority": "high"}, "priority: expected an integer"),
        ({"tuning": "fast"}, "expected a cz.Tuning"),
        ({"statement": cz.Job([Hooked(1), Hooked(2)])}, "has 2 partitions"),
        ({"tuning": cz.Tuning(host_memory=1)}, "one partition needs"),
    ],
)
def test_a_wrong_call_is_refused_at_once(prover, arguments, message):
    with pytest.raises(cz.CuzkError, match=message):
        prover.submit(**{"statement": Hooked(2)} | arguments)


def test_threads_and_keys_get_their_own_proofs(prover, backend_name):
    other = cz.Prover(cz.load_key(example.KEY), backend_name)

    def client(first):
        pairs = [(x, prover.submit(square(x, x * x), x % 3)) for x in range(first, first + 10)]
        assert cz.verify(other.key, other.submit(example.WITNESS).result())
        assert prover.prove(square(first, first**2)).public == [first**2]
        assert all(future.result().public == [x * x] for x, future in pairs)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(client, range(0, 80, 10)))


@pytest.mark.parametrize("is_same_prover", [True, False])
def test_a_late_urgent_proof_overtakes_a_run(prover, key, stall, is_same_prover):
    urgent = prover if is_same_prover else cz.Prover(key, prover.backend)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(prover.run, [Hooked(x) for x in range(1, 20)], ONE_AT_A_TIME)
        until(lambda: stall.proved)
        future = urgent.submit(Hooked(100), priority=9, tuning=ONE_AT_A_TIME)
        until(lambda: len(stall.proved) == 2)
        stall.release.set()
    assert stall.proved[:3] == [1, 10_000, 4] and future.result() and run.result().verified


def test_provers_on_one_device_share_its_lock(key, backend_name):
    provers = [cz.Prover(key, backend_name) for _ in range(2)]
    lock = provers[0]._site.residences[0].device.locks["compute lock"]
    with ThreadPoolExecutor(2) as pool:
        with lock.held([]):
            runs = [pool.submit(prover.run, [Hooked(2)]) for prover in provers]
            until(lambda: all(Phase.PROVING in phases(prover) for prover in provers))
            assert not wait(runs, timeout=0.3).done
        assert all(run.result().verified for run in runs)


def phases(prover):
    return [ticket.phase for ticket in list(prover._site._line.admitted)]


def test_a_timeline_says_when_other_work_had_the_device(prover, key, stall):
    other = cz.Prover(key, prover.backend).submit(Hooked(1), tuning=ONE_AT_A_TIME)
    until(lambda: stall.proved)
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(prover.run, [Hooked(2)], ONE_AT_A_TIME)
        until(lambda: phases(prover) == [Phase.QUEUED])
        stall.release.set()
    [window], [theirs] = (spans_of(run.result(), *x) for x in (["window"], ["wait", "other work"]))
    assert other.result() and window.waited_for == ("worker",) and theirs.end <= window.start


def test_cancelling_in_every_phase(prover, stall):
    made = []
    statements = [Hooked(x, lambda x=x: made.append(x)) for x in range(1, 7)]
    futures = [prover.submit(statement, tuning=ONE_AT_A_TIME) for statement in statements]
    until(lambda: phases(prover) == [Phase.PROVING, Phase.QUEUED, Phase.HELD_BACK])
    assert all(futures[i].cancel() for i in (3, 2, 1, 0))
    assert wait(futures[:4], timeout=0.1).not_done == {futures[0]}  # Its window is still open.
    stall.release.set()
    assert not wait(futures, timeout=PATIENCE).not_done
    assert [future.result().public for future in futures[4:]] == [[25], [36]]
    assert made == [1, 2, 3, 5, 6] and stall.proved == [1, 25, 36] and not futures[5].cancel()
    with pytest.raises(CancelledError):
        futures[0].result()


def test_a_proof_that_has_left_the_device_is_kept(prover, monkeypatch):
    release, finish = threading.Event(), Task.finish
    monkeypatch.setattr(Task, "finish", lambda task: release.wait(PATIENCE) and finish(task))
    future = prover.submit(Hooked(2))
    until(future.running)
    assert not future.cancel()
    release.set()
    assert future.result().public == [4]


def test_random_cancellations_leave_the_scheduler_sound(prover, rng):
    tunings = [cz.Tuning(lock=lock, concurrency=2) for lock in ("narrow", "coarse", "two-lock")]
    futures = []
    for x in range(200):
        futures.append(
            prover.submit(square(x, x * x), rng.randrange(3), tuning=rng.choice(tunings))
        )
        if rng.random() < 0.5:
            rng.choice(futures[-4:]).cancel()
        if rng.random() < 0.3:
            wait([rng.choice(futures[-4:])])
    assert not wait(futures, timeout=PATIENCE).not_done
    kept = [x for x, future in enumerate(futures) if not future.cancelled()]
    assert 0 < len(kept) < 200 and all(futures[x].result().public == [x * x] for x in kept)


def test_a_callback_may_submit_wait_and_close(prover):
    results = Future()

    def then(_):
        proof = prover.submit(Hooked(3)).result()
        prover.close()
        results.set_result(proof)

    prover.submit(Hooked(2)).add_done_callback(then)
    assert results.result(PATIENCE).public == [9]


def test_a_callback_may_wait_for_a_proof_that_ended_a_step_just_after(prover, monkeypatch):
    """The first proof ends, but the second one's thread is the next to ask the policy."""
    first_may_go, first_has_ended, result = threading.Event(), threading.Event(), Future()
    end_step, tuning = Scheduler._end_step, cz.Tuning(concurrency=2)

    def slowly(scheduler, step, error):
        end_step(scheduler, step, error)
        if step.phase is Phase.FINISHING and not first_has_ended.is_set():
            first_has_ended.set()
            wait([result], timeout=5)

    prover.run([Hooked(2)] * 2)
    monkeypatch.setattr(Scheduler, "_end_step", slowly)
    first = prover.submit(Hooked(2, lambda: first_may_go.wait(PATIENCE)), tuning=tuning)
    second = prover.submit(Hooked(3, lambda: first_has_ended.wait(PATIENCE)), tuning=tuning)
    first.add_done_callback(lambda _: result.set_result(wait([second], timeout=5).done))
    first_may_go.set()
    assert result.result(PATIENCE) == {second}


def test_a_callback_may_wait_for_a_proof_that_was_verified_with_its_own(prover, monkeypatch):
    finish, release, result = Task.finish, threading.Event(), Future()
    monkeypatch.setattr(Task, "finish", lambda *tasks: (release.wait(PATIENCE), finish(*tasks))[1])
    monkeypatch.setattr(the_scheduler()._state, "finalizers", 1)
    in_phase = prover._site._line.in_phase
    prover.submit(Hooked(1))
    until(lambda: in_phase[Phase.FINISHING])
    first, second = (prover.submit(Hooked(x)) for x in (2, 3))
    first.add_done_callback(lambda _: result.set_result(wait([second], timeout=5).done))
    until(lambda: len(in_phase[Phase.PROVED]) == 2)
    release.set()
    assert result.result(PATIENCE) == {second}


@pytest.mark.parametrize("earlier", [0, 30])
def test_a_slow_source_holds_up_no_proof_that_needs_more_of_the_key(prover, earlier):
    """The second proof needs another slot, or is the first for which tables are considered."""
    if earlier:
        prover.run([Hooked(2)] * earlier)
    release, tuning = threading.Event(), cz.Tuning(concurrency=2)
    slow = prover.submit(Hooked(2, lambda: release.wait(PATIENCE)), tuning=tuning)
    overtook = wait([prover.submit(Hooked(3), tuning=tuning)], timeout=5).done
    release.set()
    assert overtook and slow.result().public == [4]


def test_closing_waits_and_an_interrupt_cancels(key, backend_name, stall):
    with cz.Prover(key, backend_name) as prover:
        futures = [prover.submit(Hooked(x)) for x in range(2, 12)]
    assert all(future.done() and future.result() for future in futures)
    with pytest.raises(cz.CuzkError, match="closed"):
        prover.submit(Hooked(2))
    with pytest.raises(KeyboardInterrupt), cz.Prover(key, backend_name) as prover:
        futures = [prover.submit(Hooked(x), tuning=ONE_AT_A_TIME) for x in range(1, 12)]
        futures[0].add_done_callback(lambda _: stall.release.set())
        raise KeyboardInterrupt
    assert all(future.cancelled() for future in futures)


def test_a_finished_future_keeps_neither_its_statement_nor_its_prover(key, backend_name):
    gc.disable()
    try:
        prover, statement = cz.Prover(key, backend_name), square(3, 9)
        future = prover.submit(statement)
        alive = [weakref.ref(x) for x in (statement, prover._site.residences[0])]
        del prover, statement
        assert future.result().public == [9]
        until(lambda: not any(reference() for reference in alive))
    finally:
        gc.enable()


def test_a_long_run_keeps_few_futures_and_its_last_spans(prover, monkeypatch):
    monkeypatch.setattr(run_module, "_MOST_OUTSTANDING", 8)
    monkeypatch.setattr(recorder, "MOST_SPANS", 300)
    counts = []
    jobs = [Hooked(x, lambda: counts.append(prover._site._line.count)) for x in range(60)]
    run = prover.run([*jobs, cz.Job(Hooked(60), priority=1)])
    assert run.verified and len(run.proofs) == 61 and max(counts) <= 8
    assert run.notes == ("the timeline has only the last 300 spans",)
    windows = spans_of(run, "window")
    assert 5 < len(windows) == len(spans_of(run, "kernel", "ntt")) < 25
    assert "job 61 (x60)" not in {window.job for window in windows}


def test_a_run_can_be_replayed_from_its_trace(prover, tmp_path, monkeypatch):
    share_no_windows(monkeypatch)
    jobs = [cz.Job(Hooked(x), name=str(x), priority=x % 3 - 1) for x in range(9)]
    run = prover.run(jobs, ONE_AT_A_TIME)
    cz.save_timeline(run, tmp_path / "trace.json")
    timeline = cz.load_timeline(tmp_path / "trace.json")
    assert cz.Tuning(**timeline.tuning).changes(ONE_AT_A_TIME).keys() == {"host_memory"}
    first, *later = (span.waited_for for span in timeline.spans if span.name == "synthesize")
    assert first == ("load",) and all("concurrency" in waits for waits in later)

    replayed = [span.job for span in timeline.what_if().spans if span.kind == "window"]
    assert replayed == [span.job for span in spans_of(run, "window")]


def test_a_gate_serves_priorities_and_outlives_cancelled_waiters():
    gate, served, threads = Gate("lock"), [], []
    cancellations = {name: library.Cancellation() for name in "abcde"}

    def waiter(name, priority):
        try:
            with cancellations[name].watching(), gate.held([], priority):
                served.append(name)
        except library.Stopped:
            served.append(name.upper())

    def waiters():
        """Follows the gate's list. A waiter is its priority, and then the address of the next."""
        count, address = 0, int(gate.state.owner[1])
        while address:
            count, address = count + 1, library.ctypes.c_uint64.from_address(address + 8).value
        return count

    with gate.held([]):
        for name, priority in zip("abcde", [0, -(10**30), 5, 0, 10**30], strict=True):
            threads.append(threading.Thread(target=waiter, args=(name, priority)))
            threads[-1].start()
            until(lambda: waiters() == len(threads))
        cancellations["c"].cancel()
        threads[2].join()
    for thread in threads:
        thread.join()
    assert served == list("Ceadb") and gate.state.owner.tolist() == [1, 0]


def in_a_process(program, *arguments):
    setting = "import cuzk_nb as cz, os, sys, threading\nfrom cuzk_nb.example import KEY, WITNESS\n"
    setting += "prover = cz.Prover(cz.load_key(KEY), 'cpu')\n"
    command = [sys.executable, "-c", setting + textwrap.dedent(program), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def ended(process):
    try:
        return (*process.communicate(timeout=PATIENCE), process.returncode)
    finally:
        process.kill()


def test_ctrl_c_is_heard_while_a_witness_blocks(tmp_path):
    os.mkfifo(pipe := tmp_path / "witness.wtns")
    program = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            prover.prove(sys.argv[1])
        except KeyboardInterrupt:
            print("heard", prover.run(WITNESS).verdict)
    """
    process = in_a_process(program, pipe)
    with pipe.open("wb"):  # This returns once the prover has opened it too.
        process.send_signal(signal.SIGINT)
        assert ended(process) == ("heard 1 proof verified\n", "", 0)


def test_a_child_can_prove_though_it_was_forked_in_mid_proof():
    program = """
        import signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        stream = threading.Thread(target=lambda: [prover.run([WITNESS] * 4) for _ in range(9)])
        futures = [prover.submit(WITNESS) for _ in range(30)]
        stream.start()
        for future in futures[::6]:
            future.result()
            if os.fork() == 0:
                signal.alarm(50)
                with prover:
                    proofs = [prover.prove(WITNESS), cz.Prover(prover.key, "cpu").prove(WITNESS)]
                os._exit(not all(cz.verify(prover.key, proof) for proof in proofs))
            print(os.wait()[1], end="", flush=True)
        stream.join()
    """
    assert ended(in_a_process(program)) == ("00000", "", 0)


def test_the_end_of_the_program_cancels_what_is_left():
    program = """
        futures = [prover.submit(WITNESS) for _ in range(3000)]
        futures[-1].add_done_callback(lambda future: print(future.cancelled()))
    """
    assert ended(in_a_process(program)) == ("True\n", "", 0)


@pytest.mark.gpu
def test_a_forked_child_is_told_that_cuda_cannot_follow():
    program = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        prover = cz.Prover(prover.key, "cuda")
        future = prover.submit(WITNESS)
        if os.fork() == 0:
            for attempt in (lambda: prover.prove(WITNESS), lambda: cz.Prover(prover.key, "cuda")):
                try:
                    attempt()
                except cz.CuzkError as error:
                    print("spawn" in str(error), flush=True)
            os._exit(0)
        print(os.wait()[1], cz.verify(prover.key, future.result()))
    """
    output, errors, status = ended(in_a_process(program))
    assert (output, status) == ("True\nTrue\n0 True\n", 0), errors
