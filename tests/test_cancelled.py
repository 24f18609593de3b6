"""What a run that was stopped keeps, and what it says of the rest."""

import ctypes
import threading

import pytest
from test_cuda_script import driver, lane, script_of
from test_engine import Hooked, share_no_windows, spans_of, square, until

import cuzk_nb as cz
from cuzk_nb.kernels.library import Cancellation, Stopped
from cuzk_nb.kernels.script import Gate, Script
from cuzk_nb.kernels.steps import Launch
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.prover import run_jobs
from cuzk_nb.views.card import Card
from cuzk_nb.views.panel import panel

__all__ = ["driver", "lane"]  # These are fixtures.


def stopped_spans(script, cancellation):
    with cancellation.watching(), pytest.raises(Stopped):
        script.run()
    return script.spans_until_stopped()


def test_a_stopped_script_has_the_steps_that_began_and_no_others():
    script, cancellation = Script(), Cancellation()
    cancel = Launch("stamp", None, 1, ctypes.addressof(cancellation._flag))
    with script.holding(Gate("lock")):
        for name, launches in [("first", []), ("second", [cancel]), ("third", [])]:
            script.kernels(name, launches)
    spans = stopped_spans(script, cancellation)
    assert [span.name for span in spans] == ["lock", "first", "second", "lock"]
    _, first, second, hold = spans
    assert hold.start <= first.start <= first.end <= second.start < second.end == hold.end


def test_a_stopped_cuda_script_reads_only_the_events_that_it_recorded(lane, driver, monkeypatch):
    script_of(lane, [7, 7, 7], gate=Gate("lock")).run()  # It leaves its times in the lane.
    calls, perform, counts = len(driver.calls), driver._perform, set()
    for last_call in range(1, calls + 1):
        cancellation = Cancellation()

        def perform_and_cancel(*call, cancellation=cancellation, last_call=last_call):
            status = perform(*call)
            if len(driver.calls) == last_call:
                cancellation.cancel()
            return status

        monkeypatch.setattr(driver, "_perform", perform_and_cancel)
        driver.calls.clear()
        spans = stopped_spans(script_of(lane, [3, 1, 2], gate=Gate("lock")), cancellation)
        launched = [call[1] for call in driver.calls if call[0] == "cuGraphLaunch"]
        kernels = [1e3 * span.seconds for span in spans if span.kind == "kernel"]
        assert len(kernels) == len(launched) and all(span.seconds >= 0 for span in spans)
        whole = len(launched) if driver.calls[-1][0] == "cuEventSynchronize" else len(launched) - 1
        assert kernels[:whole] == pytest.approx(launched[:whole], abs=1e-3)
        counts.add(len(kernels))
    assert counts == {0, 1, 2, 3}


def test_a_stopped_run_keeps_the_kernels_in_flight_and_counts_what_it_cancelled(
    backend, monkeypatch, tmp_path
):
    """The third partition hangs after its NTTs, until the fourth is in the queue."""
    share_no_windows(monkeypatch)
    script_type = type(backend.lane().script())
    kernels, ntts, hanging, synthesised = script_type.kernels, [], Gate("never", room=0), []

    def kernels_that_hang(script, name, *arguments, **options):
        mark = kernels(script, name, *arguments, **options)
        if name == "ntt" and (ntts.append(1) or len(ntts) == 3):
            script.sync()
            script.wait_for(hanging)
        return mark

    def stop_when_it_hangs(message, _timeline):
        if "2 of 9" in message:
            until(lambda: hanging.state.owner[1] and len(synthesised) == 5)
            stop.set()

    monkeypatch.setattr(script_type, "kernels", kernels_that_hang)
    jobs, stop = [Hooked(x, lambda: synthesised.append(1)) for x in range(9)], threading.Event()
    with cz.Prover(cz.setup(square, backend="cpu"), backend) as prover:
        tuning = cz.Tuning(concurrency=1, gpu_workers=1, queue_depth=1)
        run = run_jobs(prover, split(jobs), tuning, on_tick=stop_when_it_hangs, stop=stop)

    assert len(spans_of(run, "kernel", "ntt")) == 3 and len(spans_of(run, "kernel", "msm_h")) == 2
    cancelled = {span.job[:5]: span.worker for span in spans_of(run, "wait", "cancelled")}
    assert cancelled == {"job 3": 0, "job 4": None, "job 5": None}
    assert "job 4" in [span.job[:5] for span in spans_of(run, "queue")]
    assert run.verdict == "2 proofs verified, 7 cancelled" and run.verdict in repr(Card(run))

    cz.save_timeline(run, tmp_path / "trace.json")
    timeline = cz.load_timeline(tmp_path / "trace.json")
    assert timeline.title.endswith("Stopped early: 2 proofs kept, 7 cancelled")
    assert [timeline.summary()[x] for x in ("partitions", "cut_short", "cancelled")] == [3, 1, 7]
    assert timeline.summary()["idle_by_cause"]["cancelled"] > 0
    for by_stage in (False, True):
        drawn = panel(timeline, by_stage=by_stage)
        [group] = [x for x in drawn["groups"] if x["what"].startswith("cancelled")]
        assert len(group["bars"]) == 3 and drawn["lanes"][group["lane"]]["name"] == "cancelled"
    whole_ntts = [span.seconds for span in timeline.spans if span.name == "ntt"][:2]
    assert timeline.stages_ms()["ntt"] == pytest.approx(1e3 * sum(whole_ntts) / 2)
    predicted = timeline.what_if()
    assert predicted.summary()["partitions"] == 2
    assert "leaves out 3 partitions" in str(predicted.prediction)
