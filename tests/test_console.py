"""The widgets' Python side. test_browser.py has them in a real page."""

import gc
import re
import threading

import pytest
from test_engine import Hooked, our_threads, square, until
from test_magics import shell

import cuzk_nb as cz
from cuzk_nb.kernels.library import stop_if_cancelled
from cuzk_nb.pipeline.run import Run
from cuzk_nb.scheduling.placement import Placement
from cuzk_nb.scheduling.tuning import KNOBS
from cuzk_nb.views.console import Console

__all__ = ["shell"]  # It is a fixture.


@pytest.fixture
def opened(backend_name):
    prover = cz.Prover(cz.setup(square, backend="cpu"), backend_name)

    def opened(jobs, finished=lambda run, still: None):
        def line_for(tuning):
            return f"%%prove --key k {tuning.flags()}"

        return Console(prover, jobs, cz.Tuning(), line_for, lambda: None, finished)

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


def test_a_success_shows_its_public_signals_and_a_failure_looks_like_one(opened):
    stills, jobs = [], [Hooked(111)]
    console = opened(jobs, lambda run, still: stills.append(still["text/html"]))
    console.start()
    console.wait()
    assert ">12321<" in console.public.value and "✗" not in console.status.value + stills[-1]

    jobs.append(cz.Job(Hooked(2, y=5), name="<i>bad"))
    console.start()
    console.wait()
    assert "&lt;i&gt;bad" in console.status.value and 'role="alert"' in console.status.value
    assert console.history[0][2] == "failed: 1 proof verified, 1 missing"
    assert stills[-1].count("✗") == 2 and "<i>" not in stills[-1]  # the message and the card

    console.controls.widgets["host_memory"].value = "1"
    console.wait()
    assert "✗" in console.status.value and "an earlier run" in console.status.value
    assert console.public.value == "" and "verified" not in stills[-1]


def test_the_run_in_flight_does_not_overwrite_the_message_about_a_bad_value(opened):
    let_go = threading.Event()
    console = opened([Hooked(2, lambda: until(let_go.is_set))])
    console.start()
    until(lambda: "proving" in console.status.value)
    console.controls.widgets["host_memory"].value = "lots"
    let_go.set()
    console.wait()
    assert "expected a size" in console.status.value and console._line.value == ""


@pytest.fixture
def run_cell(shell, monkeypatch):
    """Runs a `%%prove --widgets` cell on the variable `jobs`, and returns its console."""
    consoles, create = [], Console.__init__
    monkeypatch.setattr(
        Console, "__init__", lambda *x, **y: consoles.append(x[0]) or create(*x, **y)
    )
    monkeypatch.setattr(shell, "kernel", None, raising=False)
    shell.user_ns["key"] = cz.setup(square, backend="cpu")

    def run_cell(jobs):
        shell.user_ns["jobs"] = jobs
        shell.run_cell_magic("prove", "--key key --backend cpu --widgets -o run", "jobs")
        consoles[-1].wait()
        return consoles[-1]

    return run_cell


def test_the_line_to_copy_gives_the_settings_shown_whatever_the_defaults(shell, run_cell):
    for default in ("lock = 'none'", "concurrency = 3", "host_memory = '1GiB'"):
        shell.run_line_magic("config", f"ProverMagics.{default}")
    console = run_cell([Hooked(2)])
    for name, value in [("lock", "narrow"), ("concurrency", 1), ("host_memory", "")]:
        console.controls.widgets[name].value = value
        console.wait()
        shown = shell.user_ns.pop("run").tuning
        shell.run_cell_magic("prove", re.search("%%prove (.*)<", console._line.value)[1], "jobs")
        assert shell.user_ns["run"].tuning == shown == console.controls.tuning()
    assert shown == cz.Tuning()


def test_a_new_cell_stops_the_run_of_an_older_console_and_keeps_its_own_result(shell, run_cell):
    is_slow, new_cell_ended = threading.Event(), threading.Event()
    older = run_cell([Hooked(2, lambda: is_slow.is_set() and until(stop_if_cancelled))] * 2)
    run_cell([Hooked(3)])
    is_slow.set()
    show = older._show
    older._show = lambda *arguments: until(new_cell_ended.is_set) or show(*arguments)
    older.run_button.click()
    until(lambda: "proving" in older.status.value)
    shell.run_cell_magic("prove", "--key key --backend cpu -o run", "jobs")
    new_cell_ended.set()
    older.wait()
    assert "stopped: 0 proofs verified, 2 cancelled" in older.status.value
    assert shell.user_ns["run"].proofs[0].public == [9]


def test_fifty_changes_leave_no_thread_and_no_run(opened):
    console = opened([Hooked(2)] * 3)

    def change(times):
        for i in range(times):
            console.controls.widgets["gpu_workers"].value = 3 + i % 2
            if i % 2:  # Half of the changes land in mid-run.
                console.wait()
        # These two keep caches of a bounded size, which fill at an uneven pace.
        console.prover._site.unload()
        Placement.of.cache_clear()
        until(lambda: not our_threads())
        gc.collect()
        return threading.active_count(), len(gc.get_objects())

    threads, objects = change(30)
    after = change(50)
    assert after[0] == threads and after[1] - objects < 100
    assert sum(isinstance(x, Run) and x.key is console.prover.key for x in gc.get_objects()) == 1
