"""`%%prove --widgets`: knobs that prove again, live plots, and a history of the runs."""

import threading
from collections import deque
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as w

from cuzk_nb.errors import CuzkError
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.pipeline.run import Run
from cuzk_nb.prover import Prover, automatic_counts, run_jobs
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import percent
from cuzk_nb.views.card import Card
from cuzk_nb.views.controls import Controls
from cuzk_nb.views.live import Plots
from cuzk_nb.views.markup import NO_MATHS, table
from cuzk_nb.views.timelines import TimelineView

_HISTORY_ROWS = 12
_COLUMNS = ["run", "settings", "result", "proofs/s", "held", "busy", "NVML", "bottleneck"]


class Console:
    def __init__(
        self,
        prover: Prover,
        jobs: list[Any],
        tuning: Tuning,
        command: str,
        finished: Callable[[Run, dict[str, Any]], None],
        *,
        verify: bool = True,
    ) -> None:
        """`command` is the magic's line without knobs. `finished` gets each run and its still."""
        self._command, self._finished = command, finished
        self.history: deque[list[str]] = deque(maxlen=_HISTORY_ROWS)
        self._count = 0
        self.prover, self._jobs, self._verify = prover, jobs, verify
        self._stopping = threading.Event()
        """Setting it stops the newest run."""
        self._thread: threading.Thread | None = None
        self.controls = Controls(
            tuning, automatic_counts(prover), prover.backend == "cpu", self.start
        )
        self.plots, self.status, self._line, self._table = Plots(), w.HTML(), w.HTML(), w.HTML()
        self.run_button = w.Button(description="Run", icon="play", button_style="primary")
        self.stop_button = w.Button(description="Stop", icon="stop", disabled=True)
        self.run_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())
        self.status.add_class("cuzk-status")
        buttons = w.Box(
            [self.run_button, self.stop_button, self.status], layout=w.Layout(flex_flow="row wrap")
        )
        self.box = w.VBox([self.controls.box, buttons, self._line, self.plots, self._table])
        for name in NO_MATHS.split():
            self.box.add_class(name)

    def start(self) -> None:
        """Cancels the run in flight, and proves with the knobs as they stand."""
        try:
            tuning = self.controls.tuning()
        except CuzkError as error:
            self._say(str(error))
            return
        line = escape(f"{self._command} {tuning.flags()}")
        self._line.value = f'<code title="Click, then copy" style="user-select:all">{line}</code>'
        self.stop_button.disabled = False
        self._say("starting")
        earlier, self._stopping = self._stopping, threading.Event()
        earlier.set()
        arguments = (tuning, self._stopping, self._thread)
        self._thread = threading.Thread(
            None, self._prove, "cuzk-nb widgets", arguments, daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def wait(self) -> None:
        """Waits until the newest run has been shown."""
        if self._thread is not None:
            self._thread.join()

    def _prove(
        self, tuning: Tuning, stopping: threading.Event, earlier: threading.Thread | None
    ) -> None:
        """Runs on a thread of its own, after the earlier run has stopped and been recorded."""
        if earlier is not None:
            earlier.join()
        run, message = None, ""
        try:
            if not stopping.is_set():
                options: dict[str, Any] = {"on_tick": self._tick, "stop": stopping}
                run = run_jobs(
                    self.prover, split(self._jobs), tuning, verify=self._verify, **options
                )
        except CuzkError as error:
            run, message = error.run, str(error)
        except Exception as error:  # A thread's traceback would reach no cell.
            message = f"{type(error).__name__}: {error}"
        was_stopped = stopping.is_set() and (run is None or run.unfinished > 0)
        is_newest = stopping is self._stopping
        if run is not None and (run.proofs or is_newest):
            self._record(run, "stopped" if was_stopped else "failed" if message else run.verdict)
        if is_newest:
            self._show(run, message, was_stopped)

    def _say(self, text: str) -> None:
        style = "white-space:pre-wrap;line-height:1.4;padding:5px 8px"
        self.status.value = f'<div style="{style}">{escape(text)}</div>'

    def _tick(self, message: str, timeline: Callable[[], Timeline]) -> None:
        self.stop_button.disabled = False
        self._say(message)
        self.plots.follow(timeline)

    def _show(self, run: Run | None, error: str, was_stopped: bool) -> None:
        if run is not None:
            view = TimelineView({"": run.timeline})
            self.plots.frame = view.frame()
            self._finished(run, view.still(self.plots.still, Card(run)._repr_html_()))
        self.stop_button.disabled = True
        verdict = run.verdict if run else "no proof was made"
        self._say(error or (f"stopped: {verdict}" if was_stopped else verdict))

    def _record(self, run: Run, result: str) -> None:
        self._count += 1
        summary = run.timeline.summary()
        speed = f"{len(run.proofs) / run.seconds:,.2f}"
        shares = (
            percent(summary[key]) if summary[key] is not None else "–"
            for key in ("held", "busy", "nvml")
        )
        row = [
            str(self._count),
            run.tuning.flags(),
            result,
            speed,
            *shares,
            {"gpu": "device", "cpu": "device", None: "–"}.get(
                summary["bottleneck"], summary["bottleneck"]
            ),
        ]
        self.history.appendleft(row)
        cells = [
            [f"<b>{name}</b>" for name in _COLUMNS],
            *([*map(escape, r)] for r in self.history),
        ]
        self._table.value = (
            f'<div class="cuzk-history" style="line-height:1.4">{table(cells)}</div>'
        )
