"""Ordering, back-pressure and failure. Events, not clocks, hold the threads where a test wants."""

import _thread
import gc
import signal
import threading
import time

import pytest
from emulator import EmulatedGpu

import cuzk_nb as cz
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.errors import BackendError
from cuzk_nb.interrupts import deferred_interrupts
from cuzk_nb.kernels import library
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.script import Gate, Script
from cuzk_nb.kernels.steps import Launch
from cuzk_nb.pipeline import tenant, threads
from cuzk_nb.pipeline.window import Window

PATIENCE = 60


@cz.circuit
def square(x: cz.Private, y: cz.Public):
    cz.assert_equal(x * x, y)


class Hooked(Statement):
    """x² = y, with a function that runs inside its synthesis."""

    def __init__(self, x, hook=lambda: None, y=None):
        self._inner, self._hook = square(x, x * x if y is None else y), hook
        self.name, self.wires, self.curve = f"x{x}", square.wires, square.curve

    def synthesize(self, target, curve):
        self._hook()
        return self._inner.synthesize(target, curve)


@pytest.fixture(scope="module")
def key():
    return cz.setup(square, backend="cpu")


@pytest.fixture
def prover(key, backend_name):
    with cz.Prover(key, backend_name) as prover:
        yield prover


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    until(lambda: not our_threads())


def our_threads():
    return [thread for thread in threading.enumerate() if "cuzk-nb" in thread.name]


def squares(run):
    return [proof.public[0] for proof in run.proofs]


def spans_of(run, kind, name=None):
    return [s for s in run.timeline.spans if s.kind == kind and name in (None, s.name)]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def share_no_windows(monkeypatch):
    """Treats every key as a large one. test_side_by_side.py has the tests of shared windows."""
    monkeypatch.setattr(tenant, "seats_for", lambda *_: 1)


def before_proving(monkeypatch, hook):
    share_no_windows(monkeypatch)
    run = Window.run
    monkeypatch.setattr(Window, "run", lambda self, then: hook(self._task) or run(self, then))


def test_results_come_in_the_order_of_submission(prover, monkeypatch):
    proved = []
    before_proving(monkeypatch, lambda task: proved.append(task.witness.public(1)[0]))
    last_of_all = Hooked(1, lambda: until(lambda: len(proved) == 4))
    jobs = [last_of_all, cz.Job([Hooked(2), Hooked(3)]), Hooked(4), Hooked(5)]
    run = prover.run(jobs, cz.Tuning(concurrency=2))
    assert proved[-1] == 1 and squares(run) == [1, 4, 9, 16, 25] and run.verified
    assert [job.partitions for job in run.jobs] == [1, 2, 1, 1]


def test_priority_and_then_age(prover):
    jobs = [cz.Job([Hooked(1), Hooked(2)], name="a"), cz.Job(Hooked(3), name="b", priority=-1)]
    jobs += [cz.Job([Hooked(4), Hooked(5)], name="c", priority=5), cz.Job(Hooked(6), name="a")]
    run = prover.run(jobs, cz.Tuning(concurrency=1, gpu_workers=1))
    served = [(span.job, span.partition) for span in spans_of(run, "window")]
    assert served == [("c", 0), ("c", 1), ("a", 0), ("a", 1), ("a #2", 0), ("b", 0)]
    assert squares(run) == [1, 4, 9, 16, 25, 36]


def test_concurrency_is_reached_and_not_passed(prover):
    together = threading.Barrier(3, timeout=PATIENCE)
    run = prover.run([Hooked(x, together.wait) for x in range(9)], cz.Tuning(concurrency=3))
    assert run.verified and run.timeline.analysis.depth("synthesis")[1].max() == 3


def test_a_full_queue_holds_synthesis_back(prover, monkeypatch):
    started, seen = [], []

    def stall_the_first(task):
        if not seen:  # One is here, two are queued, and each of two threads holds another.
            until(lambda: len(started) >= 5)
            time.sleep(0.05)
            seen.append(len(started))

    before_proving(monkeypatch, stall_the_first)
    jobs = [Hooked(x, lambda: started.append(1)) for x in range(12)]
    run = prover.run(jobs, cz.Tuning(concurrency=2, gpu_workers=1, queue_depth=2))
    assert seen == [5] and run.verified and spans_of(run, "wait", "full queue")
    assert run.timeline.analysis.depth("queue")[1].max() == 2


def test_the_host_budget_admits_partitions(prover):
    one = 32 * square.wires
    run = prover.run([Hooked(x) for x in range(8)], cz.Tuning(concurrency=4, host_memory=2 * one))
    held = [sample.value for sample in run.timeline.samples if sample.metric == "host_bytes"]
    assert run.verified and max(held) == 2 * one and spans_of(run, "wait", "host memory")
    with pytest.raises(cz.CuzkError, match="needs 96 bytes, but host_memory is 95 bytes"):
        prover.run(Hooked(1), cz.Tuning(host_memory=one - 1))


@pytest.mark.parametrize("lock", ["coarse", "narrow", "two-lock", "none"])
def test_what_each_lock_covers(prover, lock, monkeypatch):
    together = threading.Barrier(3, timeout=PATIENCE)
    before_proving(monkeypatch, lambda task: together.wait() and None)
    tuning = cz.Tuning(concurrency=3, gpu_workers=3, lock=lock)
    run = prover.run([Hooked(x) for x in range(9)], tuning)
    holds, analysis = spans_of(run, "hold", "compute lock"), run.timeline.analysis

    def locked(span):
        return any(
            h.job == span.job and h.start <= (span.start + span.end) / 2 <= h.end for h in holds
        )

    assert analysis.depth("window")[1].max() == 3
    assert len(holds) == (0 if lock == "none" else 9)
    assert len(analysis.of("hold", "compute lock").merged()) == len(holds)  # none overlap
    assert {locked(span) for span in spans_of(run, "kernel", "msm_h")} == {lock != "none"}
    assert {locked(span) for span in spans_of(run, "finalize", "blind")} == {lock == "coarse"}
    assert len(spans_of(run, "hold", "memory lock")) == 9 * (lock == "two-lock")


def test_every_device_gets_workers(key, monkeypatch):
    together = threading.Barrier(2, timeout=PATIENCE)
    before_proving(monkeypatch, lambda task: together.wait() and None)
    prover = cz.Prover(key, [CpuBackend(1), CpuBackend(1)])
    run = prover.run([Hooked(x) for x in range(6)], cz.Tuning(gpu_workers=1))
    places = [(span.device, span.worker) for span in spans_of(run, "window")]
    assert sorted(places) == [(0, 0)] * 3 + [(1, 1)] * 3 and squares(run) == [0, 1, 4, 9, 16, 25]


def test_a_bad_witness_fails_its_own_job_by_name(prover):
    jobs = [Hooked(1), cz.Job([Hooked(2), Hooked(3, y=10), Hooked(4)], name="sector 7")]
    jobs += [cz.Job([1, 26, 5], name="unsatisfied"), "absent.wtns", Hooked(6)]
    with pytest.raises(
        cz.CuzkError, match=r"3 of 5 jobs failed \(2 proofs verified, 5 missing"
    ) as e:
        prover.run(jobs, cz.Tuning(concurrency=2))
    for name in ("sector 7: square: constraint 0", "unsatisfied: the wit", "job 4 (absent.wtns)"):
        assert name in str(e.value)
    run = e.value.run
    assert run is prover.last_run and squares(run) == [1, 36] and not run.verified
    assert [job.error is None for job in run.jobs] == [True, False, False, False, True]


def test_an_interrupt_keeps_finished_proofs_and_the_timeline(prover, monkeypatch):
    started, proved = [], []
    before_proving(monkeypatch, lambda task: proved.append(1) if len(proved) < 2 else hang())

    def hang():  # as a long native call does, until it is cancelled
        _thread.interrupt_main()
        script = Script()
        script.wait_for(Gate("never", room=0))
        script.run()

    jobs = [Hooked(x, lambda: started.append(1)) for x in range(1, 200)]
    with pytest.raises(KeyboardInterrupt):
        prover.run(jobs, cz.Tuning(concurrency=1, gpu_workers=1))
    run = prover.last_run
    assert squares(run) == [1, 4] and not run.verified and len(started) < 10
    assert len(spans_of(run, "window")) == 3 and run.timeline.summary()["busy"] > 0
    monkeypatch.undo()
    assert prover.run(jobs[:3]).verified


def test_cancelling_stops_native_synthesis_and_frees_a_lock():
    [statement], cancellation, lock = cz.dense(8).draw(), library.Cancellation(), Gate("lock")
    script = Script()
    with script.holding(lock):  # The flag is set from inside the script, so the lock is held.
        flag = cancellation._flag
        script.on_host("cancel", [Launch("stamp", None, 1, library.ctypes.addressof(flag))])
    with cancellation.watching():
        for work in (script.run, lambda: statement.values(statement.curve)):
            with pytest.raises(library.Stopped):
                work()
    with lock.held(spans := []):
        assert [span.kind for span in spans] == ["wait"]


@pytest.mark.parametrize("failure", [BackendError("the device is lost"), ZeroDivisionError()])
@pytest.mark.parametrize("preset", ["fast", "phase7", "phase10", "phase12"])
def test_no_device_memory_outlives_a_failure(key, emulated_gpu, monkeypatch, failure, preset):
    gpu, calls, run = EmulatedGpu(emulated_gpu.build_folder), [], Script.run
    share_no_windows(monkeypatch)

    def failing(script):
        if any(name == "upload" or kind == "host" for name, kind, *_ in script._spans):
            calls.append(1)
        if len(calls) == 6:
            raise type(failure)(*failure.args)
        return run(script)

    gc.collect()
    gc.disable()
    try:
        with cz.Prover(key, gpu) as prover:
            monkeypatch.setattr(Script, "run", failing)
            with pytest.raises(type(failure)) as kept:
                prover.run([Hooked(x) for x in range(8)], cz.Tuning(preset=preset))
            monkeypatch.undo()
            assert not prover.last_run.verified and prover.run(Hooked(2)).verified
        assert gpu.peak > 0 == gpu.used and kept.value
    finally:
        gc.enable()


def test_work_that_comes_as_a_thread_times_out_is_done_and_the_thread_ends(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 1e-6)
    pool = threads.Threads()
    for _ in range(2000):
        pool.submit(lambda: None).result(PATIENCE)
    until(lambda: not our_threads())


def test_without_recording_there_is_no_timeline(prover):
    run = prover.run([Hooked(2), Hooked(3)], record=False)
    assert run.verified and not run.timeline.spans and run.timeline.summary()["busy"] is None


def test_json_text_or_a_broken_iterable_fails_its_job_and_shows_nothing(prover):
    def broken():
        raise KeyError("31337")
        yield

    with pytest.raises(cz.CuzkError, match=r"(?s)2 of 3 jobs.*JSON text.*raised KeyError") as error:
        prover.run(['["1", "31337"]', [broken()], Hooked(2)])
    assert "31337" not in str(error.value) + repr(error.value.run.timeline.spans)


def test_an_interrupt_that_lands_in_a_finalizer_is_not_lost():
    class Unlucky:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt), deferred_interrupts():
        Unlucky()
    assert signal.getsignal(signal.SIGINT) is before
