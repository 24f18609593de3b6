"""`Predictor`: a recording that has been made ready for any number of questions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

from cuzk_nb.errors import InputError
from cuzk_nb.scheduling.placement import Placement
from cuzk_nb.scheduling.tuning import KNOBS, Tuning, plain_values
from cuzk_nb.timeline.analysis import Analysis
from cuzk_nb.timeline.prediction import Prediction
from cuzk_nb.timeline.spans import WALL_KINDS, Span
from cuzk_nb.timeline.what_if import changes
from cuzk_nb.timeline.what_if.costs import Costs, cores_of, costs_of, seconds_by_company
from cuzk_nb.timeline.what_if.partitions import BARRIER, most_at_once, partitions_of, spans_of
from cuzk_nb.timeline.what_if.replay import Replay, Scene
from cuzk_nb.timeline.what_if.settings import arrivals, recorded_tuning
from cuzk_nb.timeline.words import counted, size_text

REPLAYED_KNOBS = (
    "concurrency",
    "gpu_workers",
    "queue_depth",
    "lock",
    "prestage",
    "finalizer",
    "host_memory",
)
"""These knobs change when the recorded work runs. The others change what the work is."""

_NOT_REPLAYED = ("load", "device memory", "other work")
"""Spans of these names are left out, except for the loads before the first synthesis."""

_FACTOR_RANGE = (0.001, 1000)

_FEWEST_FINALIZERS = 4
"""The scheduler has at least this many finalizers, unless the host has fewer cores."""


class Predictor:
    def __init__(self, analysis: Analysis, most: int | None = None) -> None:
        """With `most`, only that many of the first partitions are replayed."""
        self._record = record = analysis.record
        _check_source(analysis)
        since = record.changes[-1].time if record.changes else -math.inf
        everything = [x for x in partitions_of(record) if x.first_start >= since]
        whole = [partition for partition in everything if partition.is_whole]
        if not whole and record.changes:
            raise InputError("a prediction needs a partition that began after the knobs changed")
        if not whole:
            needed = "CUZK_TIMING and TIMELINE lines" if record.estimated else "kernels"
            raise InputError(f"a prediction needs a partition's synthesis and {needed}")
        self._partitions = partitions = sorted(whole, key=lambda x: x.began)[:most]
        self._left_out, self.is_partial = len(everything) - len(whole), len(partitions) < len(whole)
        self.tuning = recorded_tuning(record, whole)
        """The recording's knobs."""
        self.costs, self.synthesis_share = costs_of(record, partitions, self.tuning.threads)
        began = partitions[0].began
        loads = (span for span in record.spans if span.name == "load" and span.start >= since)
        self._loads = [span for span in loads if span.end <= began]
        buffer_totals = [
            x.value for x in record.samples if x.metric == "host_bytes" and x.value >= 1
        ]
        finalizers = min(_FEWEST_FINALIZERS, cores_of(record) or _FEWEST_FINALIZERS)
        self.scene = Scene(
            devices=sorted({partition.window.device for partition in whole}),
            finalizers=max(finalizers, most_at_once(spans_of(partitions, "finalize", "verify"))),
            buffer_bytes=int(min(buffer_totals, default=0)),
            seconds_by_company=seconds_by_company(self.costs, max(x.company for x in self.costs)),
            arrivals=arrivals(record, partitions),
            priorities=[record.priorities.get(x.window.job, 0) for x in partitions],
        )
        own = (span for x in partitions for spans in x.by_kind.values() for span in spans)
        self.measured_s = _wall_seconds([*self._loads, *own])

    @cached_property
    def stages(self) -> list[str]:
        """The names that `faster` takes."""
        names: dict[str, None] = {}
        for costs in self.costs:
            for span in (*(cost.span for cost in costs.each()), *costs.device_spans):
                if span.name == BARRIER or span.kind not in ("load", "wait"):
                    names["prep" if span.name == BARRIER else span.name] = None
        return list(names)

    def why_not(self, knob: str) -> str | None:
        """Returns the reason if this recording cannot tell what a change of the knob would do."""
        if knob not in REPLAYED_KNOBS:
            return "it changes the work itself, so it takes a real run"
        if knob == "prestage" and self._record.on_cpu:
            return "it has no effect on the CPU backend"
        if knob == "prestage" and not any(costs.uploads for costs in self.costs):
            return "this recording does not time the uploads apart from the kernels"
        if knob == "host_memory" and (self._record.arrivals or not self.scene.buffer_bytes):
            return "this recording does not have the size of a witness"
        return None

    def predict(
        self, knobs: Mapping[str, Any], faster: Any = None
    ) -> tuple[list[Span], dict[str, str | int], Prediction]:
        """Returns the predicted spans in order of their starts, their knobs, and a `Prediction`."""
        tuning, factors = self._tuning_with(knobs), self._checked_factors(faster)
        changed = plain_values(tuning, tuning.changes(self.tuning))
        costs, pins = self.costs, Placement.of(tuning).pins_witness
        if pins != Placement.of(self.tuning).pins_witness:
            costs = [changes.with_pinning(each, pins) for each in costs]
        if factors:
            costs = [changes.made_faster(each, factors) for each in costs]
        spans = self._replay(tuning, costs)
        assumptions = tuple(self._assumptions(tuning, factors))
        prediction = Prediction(changed, factors, self.measured_s, self._replayed_s, assumptions)
        return spans, plain_values(tuning) if self._record.tuning else {}, prediction

    @cached_property
    def _replayed_s(self) -> float:
        return _wall_seconds(self._replay(self.tuning, self.costs))

    def seconds_with(self, knobs: Mapping[str, Any]) -> tuple[float, Prediction]:
        spans, _, prediction = self.predict(knobs)
        return _wall_seconds(spans), prediction

    def _replay(self, tuning: Tuning, costs: Sequence[Costs]) -> list[Span]:
        if tuning.host_memory and tuning.host_memory < self.scene.buffer_bytes:
            needed, budget = size_text(self.scene.buffer_bytes), size_text(tuning.host_memory)
            raise InputError(f"one partition needs {needed}, but host_memory is {budget}")
        spans = self._loads + Replay(self.scene, tuning, costs).run().spans
        return sorted(spans, key=lambda span: (span.start, -span.end))

    def _tuning_with(self, knobs: Mapping[str, Any]) -> Tuning:
        for name in knobs:
            if name not in KNOBS:
                raise InputError(f"{name!r}: expected one of {', '.join(REPLAYED_KNOBS)}, faster")
            if reason := self.why_not(name):
                raise InputError(f"{name} cannot be predicted: {reason}")
        return replace(self.tuning, **{k: v for k, v in knobs.items() if v is not None})

    def _checked_factors(self, faster: Any) -> dict[str, float]:
        if faster is not None and not isinstance(faster, Mapping):
            example = '{"synthesize": 2}'
            raise InputError(f"faster: expected a dict such as {example}, got {faster!r:.50}")
        least, most = _FACTOR_RANGE
        for stage, factor in (faster or {}).items():
            if stage not in self.stages:
                raise InputError(f"faster: expected any of {', '.join(self.stages)}, got {stage!r}")
            is_number = isinstance(factor, Real) and not isinstance(factor, bool)
            if not (is_number and least <= factor <= most):
                raise InputError(
                    f"faster: expected a factor from {least} to {most} for {stage}, got {factor!r}"
                )
        return {stage: float(factor) for stage, factor in (faster or {}).items() if factor != 1}

    def _assumptions(self, tuning: Tuning, faster: Mapping[str, float]) -> Iterator[str]:
        record, changed = self._record, tuning.changes(self.tuning)
        if not record.tuning:
            known = [x for x in REPLAYED_KNOBS if not self.why_not(x)]
            knobs = ", ".join(f"{k} {v}" for k, v in plain_values(self.tuning, known).items())
            yield f"The recording does not state its knobs. Its spans suggest {knobs}."
        if record.estimated:
            yield (
                "A log does not say when jobs arrived. One that began as soon as there was room "
                "counts as having waited, and any other as arriving then. A client that sends "
                "each job after the last one's result will gain differently."
            )
            yield "The kernels' times are the log's estimates, and include the uploads."
        if record.arrivals:
            yield (
                "Jobs arrive when they did, and are taken to share one key. A client that sends "
                "each job after the last one's result will gain more."
            )
        if record.changes:
            yield "It has only the partitions that began after the knobs last changed."
        if self._left_out:
            count = counted(self._left_out, "partition")
            yield f"It leaves out {count} that did not finish, or that it has only in part."
        if sum(span.name in _NOT_REPLAYED for span in record.spans) > len(self._loads):
            yield "It leaves out loads in mid-run, and waits for device memory or for other runs."
        yield self._contention()
        if record.on_cpu:
            yield "Kernels are taken to keep all their threads busy, on cores that others share."
        elif any(costs.beside_kernels for costs in self.costs):
            yield "Host stages are taken to use every core, so they slow each other and synthesis."
        if any(costs.after_kernels for costs in self.costs):
            yield "The host's work around the kernels keeps its length, however many workers do it."
        if "lock" in changed and "none" in (tuning.lock, self.tuning.lock):
            yield "Without a lock, windows share the device evenly, and overlap gains no kernel."
        if (pins := Placement.of(tuning).pins_witness) != Placement.of(self.tuning).pins_witness:
            kind = "Pinned" if pins else "Pageable"
            rate = changes.PINNED_BYTES_PER_S if pins else changes.PAGEABLE_BYTES_PER_S
            yield f"{kind} uploads were not recorded. They get an H100's {rate / 1e9:g} GB/s."
        if changed.keys() & {"concurrency", "gpu_workers", "queue_depth", "lock"}:
            yield "The host and the device are taken to have the memory for these settings."
        if (seats := len(self.scene.seconds_by_company) - 1) > 1:
            yield f"Up to {seats} partitions share a window, at the recorded cost for their number."
        if faster:
            yield "Where stages overlap on the device, that time shrinks only as far as all do."
        if len(self.scene.devices) > 1:
            yield "The devices are taken to be equally fast."

    def _contention(self) -> str:
        if self.synthesis_share:
            count = math.floor(1 / self.synthesis_share + 1e-9)
            return (
                f"A synthesis seems to take {self.synthesis_share:.0%} of the host, so more than "
                f"{count} at once slow each other."
            )
        seen = most_at_once(spans_of(self._partitions, "synthesis", "synthesize"))
        return (
            "Syntheses are taken not to slow each other. The recording cannot show whether the "
            f"host has the cores for more than {seen} at once."
        )


def _wall_seconds(spans: Sequence[Span]) -> float:
    """The time from the first work to the last, as in a summary's `wall_s`."""
    work = [span for span in spans if span.kind in WALL_KINDS]
    return max(span.end for span in work) - min(span.start for span in work)


def _check_source(analysis: Analysis) -> None:
    record = analysis.record
    if record.prediction is not None:
        raise InputError("this timeline is a prediction already: ask the recording that it is from")
    if len(record.workers) > 1:
        raise InputError(
            "each worker of a cluster has a scheduler of its own: ask one in timeline.by_worker"
        )
    if analysis.overfull:
        raise InputError("this log has several GPUs: load it with workers_per_device")
