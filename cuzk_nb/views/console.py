"""`%%prove --widgets`: knobs that prove again, live plots, and a history of the runs."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

import ipywidgets as w

from cuzk_nb.errors import CuzkError
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.pipeline.run import Run
from cuzk_nb.prover import Prover, automatic_counts, run_jobs
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import NO_MATHS, flags_unbroken, percent
from cuzk_nb.views.card import Card
from cuzk_nb.views.controls import Controls, column_of, line_to_copy, message_html, row_of
from cuzk_nb.views.live import Plots
from cuzk_nb.views.markup import table
from cuzk_nb.views.timelines import TimelineView

_HISTORY_ROWS = 12
_COLUMNS = ["run", "settings", "result", "proofs/s", "held", "busy", "NVML", "bottleneck"]


class Console:
    def __init__(
        self,
        prover: Prover,
        jobs: list[Any],
        tuning: Tuning,
        line_for: Callable[[Tuning], str],
        starting: Callable[[], None],
        finished: Callable[[Run | None, dict[str, Any]], None],
        *,
        verify: bool = True,
    ) -> None:
        """`line_for` gives the magic's line for a tuning, and `starting` is called before each run.

        `finished` gets each run with its still copy, or None with an error that left no run.
        """
        self._line_for, self._starting, self._finished = line_for, starting, finished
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
        self.public = w.HTML()
        self.run_button = w.Button(description="Run", icon="play", button_style="primary")
        self.stop_button = w.Button(description="Stop", icon="stop", disabled=True)
        self.run_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.stop())
        self.status.add_class("cuzk-status")
        buttons = row_of([self.run_button, self.stop_button, self.status])
        parts = [self.controls.box, buttons, self.public, self._line, self.plots, self._table]
        self.box = column_of(parts)

    def start(self) -> None:
        """Cancels the run in flight, and proves with the knobs as they stand."""
        self._starting()
        earlier, self._stopping = self._stopping, threading.Event()
        earlier.set()
        self.public.value = self._line.value = ""
        try:
            tuning = self.controls.tuning()
        except CuzkError as error:
            self._show(None, str(error), was_stopped=False)
            return
        self._line.value = line_to_copy(self._line_for(tuning))
        self.stop_button.disabled = False
        self._say("starting")
        arguments = (tuning, self._stopping, self._thread)
        self._thread = threading.Thread(
            None, self._prove, "cuzk-nb widgets", arguments, daemon=True
        )
        self._thread.start()
        self.plots.ask_while_running(self._thread, [self.status, self.stop_button, self._table])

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
                run = run_jobs(
                    self.prover,
                    split(self._jobs),
                    tuning,
                    verify=self._verify,
                    on_tick=partial(self._tick, stopping),
                    stop=stopping,
                )
        except CuzkError as error:
            run, message = error.run, str(error)
        except Exception as error:  # A thread's traceback would reach no cell.
            message = f"{type(error).__name__}: {error}"
        was_stopped = stopping.is_set() and (run is None or run.unfinished > 0)
        is_newest = stopping is self._stopping
        if run is not None and (run.proofs or is_newest):
            ending = "failed: " if message else "stopped: " if was_stopped else ""
            self._record(run, ending + run.verdict)
        if is_newest:
            self._show(run, message, was_stopped)

    def _say(self, text: str, *, is_error: bool = False) -> None:
        self.status.value = message_html(text, is_error=is_error)

    def _tick(
        self, stopping: threading.Event, message: str, timeline: Callable[[], Timeline]
    ) -> None:
        if stopping is self._stopping:  # An earlier run must not overwrite a later message.
            self.stop_button.disabled = False
            self._say(message)
            self.plots.follow(timeline)

    def _show(self, run: Run | None, error: str, was_stopped: bool) -> None:
        error_html = message_html(error, is_error=True) if error else ""
        if run is not None:
            view, card = TimelineView({"": run.timeline}), Card(run)
            self.plots.frame = view.frame()
            self.public.value = card.public_html() if run.proofs else ""
            self._finished(run, view.still(self.plots.still, error_html + card._repr_html_()))
        elif error:  # A saved notebook must not show an earlier success in its place.
            html = f'<div class="{self.plots.still} {NO_MATHS}">{error_html}</div>'
            self._finished(None, {"text/plain": error, "text/html": html})
            if self.history:
                error += "\nThe plots are those of an earlier run."
        self.stop_button.disabled = True
        verdict = run.verdict if run else "no proof was made"
        verdict = f"stopped: {verdict}" if was_stopped else verdict
        self._say(error or verdict, is_error=bool(error))

    def _record(self, run: Run, result: str) -> None:
        self._count += 1
        summary = run.timeline.summary()
        speed = f"{len(run.proofs) / run.seconds:,.2f}"
        shares = (
            percent(summary[key]) if summary[key] is not None else "–"
            for key in ("held", "busy", "nvml")
        )
        bottleneck = summary["bottleneck"] or "–"
        if bottleneck in ("gpu", "cpu"):
            bottleneck = "device"
        self.history.appendleft(
            [str(self._count), run.tuning.flags(), result, speed, *shares, bottleneck]
        )
        cells = [
            [f"<b>{name}</b>" for name in _COLUMNS],
            *([flags_unbroken(escape(cell)) for cell in row] for row in self.history),
        ]
        self._table.value = (
            f'<div class="cuzk-history" style="line-height:1.4">{table(cells)}</div>'
        )
