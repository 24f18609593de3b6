"""`%%prove --widgets`: knobs that prove again, live plots, and a history of the runs."""

from collections import deque
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as w

from cuzk_nb.errors import CuzkError
from cuzk_nb.pipeline.run import Run
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.pipeline.watch import Watch
from cuzk_nb.prover import Prover, automatic_counts
from cuzk_nb.timeline.words import percent
from cuzk_nb.views.card import Card
from cuzk_nb.views.controls import Controls
from cuzk_nb.views.live import Plots
from cuzk_nb.views.markup import NO_MATHS, table
from cuzk_nb.views.rerun import Outcome, Rerunner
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
        self.rerunner = Rerunner(prover, jobs, self._tick, self._done, verify=verify)
        self.controls = Controls(
            tuning, automatic_counts(prover), prover.backend == "cpu", self.start
        )
        self.plots, self.status, self._line, self._table = Plots(), w.HTML(), w.HTML(), w.HTML()
        self.run_button = w.Button(description="Run", icon="play", button_style="primary")
        self.stop_button = w.Button(description="Stop", icon="stop", disabled=True)
        self.run_button.on_click(lambda _: self.start())
        self.stop_button.on_click(lambda _: self.rerunner.stop())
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
        self.rerunner.start(tuning)

    def _say(self, text: str) -> None:
        style = "white-space:pre-wrap;line-height:1.4;padding:5px 8px"
        self.status.value = f'<div style="{style}">{escape(text)}</div>'

    def _tick(self, watch: Watch) -> None:
        self.stop_button.disabled = False
        self._say(watch.progress)
        self.plots.follow(watch.timeline)

    def _done(self, outcome: Outcome) -> None:
        run = outcome.run
        if run is not None and (run.proofs or not outcome.superseded):
            self._record(run, outcome)
        if outcome.superseded:
            return
        if run is not None:
            view = TimelineView({"": run.timeline})
            self.plots.frame = view.frame()
            self._finished(run, view.still(self.plots.still, Card(run)._repr_html_()))
        self.stop_button.disabled = True
        verdict = run.verdict if run else ""
        self._say(outcome.error or (f"stopped: {verdict}" if outcome.stopped else verdict))

    def _record(self, run: Run, outcome: Outcome) -> None:
        self._count += 1
        summary = run.timeline.summary()
        result = "stopped" if outcome.stopped else "failed" if outcome.error else run.verdict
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
            {"gpu": "device", None: "–"}.get(summary["bottleneck"], summary["bottleneck"]),
        ]
        self.history.appendleft(row)
        cells = [
            [f"<b>{name}</b>" for name in _COLUMNS],
            *([*map(escape, r)] for r in self.history),
        ]
        self._table.value = (
            f'<div class="cuzk-history" style="line-height:1.4">{table(cells)}</div>'
        )
