"""The widgets' Python side. test_browser.py has them in a real page."""

import gc
import threading

import pytest
from test_engine import Hooked, our_threads, square, until

import cuzk_nb as cz
from cuzk_nb.pipeline.run import Run
from cuzk_nb.scheduling.tuning import KNOBS
from cuzk_nb.views.console import Console


@pytest.fixture
def opened(backend_name):
    prover = cz.Prover(cz.setup(square, backend="cpu"), backend_name)

    def opened(jobs, finished=lambda run, still: None):
        return Console(prover, jobs, cz.Tuning(), "%%prove --key k", finished)

    return opened


def test_a_change_cancels_the_run_in_flight_and_proves_again(opened):
    runs, second = [], threading.Event()
    endless = [Hooked(3, lambda: second.is_set() or until(second.is_set))]
    console = opened(endless + [Hooked(2)] * 40, lambda run, still: runs.append(run))
    console.start()
    until(lambda: "proving" in console.status.value)
    console.controls.widgets["lock"].value = "coarse"
    second.set()
    console.wait()
    assert [(run.verified, run.tuning) for run in runs] == [(True, cz.Tuning(lock="coarse"))]
    assert console.history[0][1:3] == ["--preset fast --lock coarse", "41 proofs verified"]
    assert "%%prove --key k --preset fast --lock coarse" in console._line.value


def test_a_preset_sets_every_knob_and_a_bad_value_is_a_message(opened):
    console = opened([Hooked(2)])
    widgets = console.controls.widgets
    assert set(widgets) == set(KNOBS)
    widgets["preset"].value = "phase10"
    console.wait()
    assert console.controls.tuning() == cz.Tuning(preset="phase10") and len(console.history) == 1
    widgets["host_memory"].value = "<lots>"
    assert "expected a size" in console.status.value and "<lots>" not in console.status.value
    assert widgets["prestage"].disabled == (console.prover.backend == "cpu")


def test_a_failed_job_is_shown(opened):
    console = opened([Hooked(2), cz.Job(Hooked(2, y=5), name="<i>bad")])
    console.start()
    console.wait()
    assert "&lt;i&gt;bad" in console.status.value and console.history[0][2] == "failed"


def test_fifty_changes_leave_no_thread_and_no_run(opened):
    console = opened([Hooked(2)] * 3)

    def change(times):
        for i in range(times):
            console.controls.widgets["gpu_workers"].value = 3 + i % 2
            if i % 2:  # Half of the changes land in mid-run.
                console.wait()
        until(lambda: not our_threads())
        gc.collect()
        return threading.active_count(), len(gc.get_objects())

    threads, objects = change(30)
    after = change(50)
    assert after[0] == threads and after[1] - objects < 100
    assert sum(isinstance(x, Run) and x.key is console.prover.key for x in gc.get_objects()) == 1
