"""`%gpu_timeline --what-if`: knobs over a recording, and the timeline that they predict."""

from collections.abc import Callable
from dataclasses import replace
from html import escape
from typing import Any

import ipywidgets as w

from cuzk_nb.errors import CuzkError
from cuzk_nb.timeline.recorder import whole_partitions
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import duration
from cuzk_nb.views.controls import (
    column_of,
    knob_widget,
    labelled,
    line_to_copy,
    message_html,
    row_of,
)
from cuzk_nb.views.live import Plots
from cuzk_nb.views.timelines import TimelineView

_KNOBS = ("concurrency", "gpu_workers", "queue_depth", "prestage", "lock", "finalizer")
_LEAST_REACH = {"concurrency": 16, "gpu_workers": 4, "queue_depth": 16}
"""A slider reaches this far, or to twice the recorded value if that is more."""


class WhatIf:
    def __init__(self, recording: Timeline, shown: Callable[[dict[str, Any]], None]) -> None:
        """`shown` gets a still copy of each prediction. Nothing is predicted before `update`."""
        recording = _since_last_change(recording)
        self._recording, self._shown, predictor = recording, shown, recording.predictor
        self._recorded = {name: getattr(predictor.tuning, name) for name in _KNOBS}
        self.knobs = {name: knob_widget(name, predictor.why_not(name)) for name in _KNOBS}
        for name, reach in _LEAST_REACH.items():
            self.knobs[name].max = max(reach, 2 * self._recorded[name])
        for name, value in self._recorded.items():
            self.knobs[name].value = value
        self.stage = w.Dropdown(options=predictor.stages, **labelled("stage", is_menu=True))
        self.factor = w.FloatSlider(
            1, min=1, max=8, step=0.25, continuous_update=False, **labelled("times as fast")
        )
        self.verdict, self._line, self.plots = w.HTML(), w.HTML(), Plots()
        self.verdict.add_class("cuzk-prediction")
        controls = [*self.knobs.values(), self.stage, self.factor]
        for control in controls:
            control.observe(lambda _: self.update(), "value")
        rows = [row_of(controls[:3]), row_of(controls[3:6]), row_of(controls[6:])]
        self.box = column_of([*rows, self.verdict, self._line, self.plots])

    def update(self) -> None:
        """Predicts with the controls as they stand, and shows that beside the recording."""
        values = {name: widget.value for name, widget in self.knobs.items()}
        question = {name: x for name, x in values.items() if x != self._recorded[name]}
        if self.factor.value != 1:
            question["faster"] = {self.stage.value: self.factor.value}
        arguments = ", ".join(f"{name}={value!r}" for name, value in question.items())
        self._line.value = line_to_copy(f"timeline.what_if({arguments})")
        try:
            predicted = self._recording.what_if(**question)
        except CuzkError as error:
            self.verdict.value = message_html(str(error), is_error=True)
            return
        view = TimelineView({"recorded": self._recording, "predicted": predicted})
        self.verdict.value = _verdict_html(predicted)
        self.plots.frame = view.frame()
        self._shown(view.still(self.plots.still, self.verdict.value))


def _since_last_change(recording: Timeline) -> Timeline:
    """Returns the part of a daemon's timeline that a prediction covers, for a fair comparison."""
    if not recording.changes:
        return recording
    change = recording.changes[-1]
    spans = whole_partitions([span for span in recording.spans if span.start >= change.time])
    samples = [sample for sample in recording.samples if sample.time >= change.time]
    return replace(recording, spans=spans, samples=samples, changes=[change])


def _verdict_html(predicted: Timeline) -> str:
    prediction = predicted.prediction
    assert prediction is not None
    seconds = duration(sum(predicted.breakdown.values()))
    headline = (
        f"Predicted for {prediction.question}: {seconds}, "
        f"where the recording took {duration(prediction.measured_s)}"
    )
    check = message_html(f"{prediction.check}.", is_error=not prediction.is_reliable)
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in prediction.assumptions)
    return (
        f'<div style="line-height:1.4"><b style="font-size:1.15em">{escape(headline)}</b>'
        f'{check}<ul style="margin:0">{items}</ul></div>'
    )
