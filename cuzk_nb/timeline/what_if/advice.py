"""Puts a predicted figure on each finding whose advice a replay can try."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cuzk_nb.errors import InputError
from cuzk_nb.scheduling.tuning import flag
from cuzk_nb.timeline.analysis import Analysis
from cuzk_nb.timeline.signatures import Finding
from cuzk_nb.timeline.words import duration

if TYPE_CHECKING:  # Most diagnoses need no replay, so it is imported on first use.
    from cuzk_nb.timeline.what_if.predictor import Predictor

_MOST_PARTITIONS = 200
"""A diagnosis has to be quick, so it replays only this many of the first partitions."""

_LEAST_GAIN = 0.02

_ADVICE: dict[str, Callable[["Predictor"], dict[str, Any]]] = {
    "Synthesis starvation": lambda predictor: {"concurrency": _enough_syntheses(predictor)},
    "Pageable uploads": lambda _: {"prestage": "async"},
    "Exposed transfers": lambda predictor: {
        "prestage": "async",
        "gpu_workers": max(2, predictor.tuning.gpu_workers),
    },
    "Lock held over host work": lambda _: {"lock": "narrow"},
    "Hidden host time": lambda predictor: {"gpu_workers": predictor.tuning.gpu_workers + 1},
    "Handoff overhead": lambda predictor: {"gpu_workers": predictor.tuning.gpu_workers + 1},
    "Herding": lambda predictor: {"queue_depth": 2 * predictor.tuning.queue_depth},
}
"""For a finding's name, the knobs that follow its advice."""


def with_predictions(analysis: Analysis, findings: list[Finding]) -> list[Finding]:
    """Returns the findings, with a figure in the advice of those that can have a sound one.

    The findings of a timeline that is itself a prediction get one more instead, which says so.
    """
    if (prediction := analysis.record.prediction) is not None:
        evidence = (
            f"these figures were not measured, but predicted for {prediction.question}. "
            + prediction.check
        )
        return [*findings, Finding("Prediction", None, evidence, "a real run, to confirm them")]
    if not any(finding.name in _ADVICE for finding in findings):
        return findings
    from cuzk_nb.timeline.what_if.predictor import Predictor

    try:
        predictor = Predictor(analysis, _MOST_PARTITIONS)
    except InputError:
        return findings
    advised = []
    for finding in findings:
        if finding.name in _ADVICE:
            with suppress(InputError):
                figure = _figure(predictor, _ADVICE[finding.name](predictor))
                finding = replace(finding, advice=finding.advice + figure)
        advised.append(finding)
    return advised


def _enough_syntheses(predictor: "Predictor") -> int:
    """Returns the concurrency that keeps the devices fed, if that is not too large a step."""
    synthesis = sum(cost.seconds for costs in predictor.costs for cost in costs.synthesis)
    device = sum(costs.device.seconds / costs.company for costs in predictor.costs)
    needed = math.ceil(synthesis * len(predictor.scene.devices) / max(device, 1e-9))
    recorded = predictor.tuning.concurrency or 1
    return min(max(needed, recorded + 1), max(8, 2 * recorded))


def _figure(predictor: "Predictor", knobs: dict[str, Any]) -> str:
    """Returns the words to add to the advice, which are none if the replay cannot be relied on."""
    if all(getattr(predictor.tuning, name) == value for name, value in knobs.items()):
        return ""
    seconds, prediction = predictor.seconds_with(knobs)
    if not prediction.is_reliable:
        return ""
    flags = " ".join(f"{flag(name)} {value}" for name, value in prediction.changes.items())
    # The replay's own error must not count as a gain.
    if seconds >= (1 - _LEAST_GAIN) * min(prediction.replayed_s, prediction.measured_s):
        return f" (predicted for {flags}: little or no gain)"
    outcome = f"{duration(seconds)} instead of {duration(prediction.measured_s)}"
    if predictor.is_partial:
        outcome += f" for the first {_MOST_PARTITIONS} partitions"
    is_unknown = predictor.costs[0].after_kernels or not predictor.synthesis_share
    if is_unknown and prediction.changes.keys() & {"concurrency", "gpu_workers"}:
        outcome += ", if the host has cores to spare"
    return f" (predicted for {flags}: {outcome})"
