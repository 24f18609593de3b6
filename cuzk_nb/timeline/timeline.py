"""`Timeline`: a record of what happened, and what can be said of it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cuzk_nb.errors import InputError
from cuzk_nb.timeline.breakdown import breakdown
from cuzk_nb.timeline.spans import CANCELLED, READ_PAYLOAD, WORK, Record, Span
from cuzk_nb.timeline.words import counted, duration, hardware_text, percent

if TYPE_CHECKING:  # A single proof needs none of these, so they are imported on first use.
    from cuzk_nb.timeline.analysis import Analysis
    from cuzk_nb.timeline.diagnosis import Diagnosis
    from cuzk_nb.timeline.what_if.predictor import Predictor


class SourceFile(NamedTuple):
    """The file that a timeline was loaded from."""

    path: Path
    """The absolute path, with its links followed."""
    is_whole_trace: bool
    """Whether the file is a trace of just this timeline, so that saving one there loses nothing."""


@dataclass(frozen=True, repr=False, eq=False)
class Timeline(Record):
    """The spans and samples of a run or a log, with their analysis and diagnosis."""

    source_file: SourceFile | None = None
    """The file that it was loaded from, which saving it must not destroy."""

    @cached_property
    def analysis(self) -> "Analysis":
        from cuzk_nb.timeline.analysis import Analysis

        return Analysis(self)

    @cached_property
    def diagnosis(self) -> "Diagnosis":
        """The bottleneck in plain words, with its evidence and the knob to try."""
        from cuzk_nb.timeline.diagnosis import diagnose, diagnose_cluster

        if self.by_worker:
            parts = {name: part.diagnosis for name, part in self.by_worker.items()}
            return diagnose_cluster(self.analysis, parts)
        return diagnose(self.analysis)

    @cached_property
    def breakdown(self) -> dict[str, float]:
        """The seconds of the whole wait, in parts that add up."""
        return breakdown(self)

    @cached_property
    def one_off_stages(self) -> set[str]:
        """The names of the stages that a key, a buffer or a whole job needs only once."""
        return {x.name for x in self.spans if x.kind == "load" or x.name == READ_PAYLOAD}

    @cached_property
    def by_worker(self) -> dict[str, "Timeline"]:
        """Each Dask worker's own timeline, by its name. It is empty without a cluster."""
        return {
            name: _OneWorker(
                [span._replace(device=0) for span in self.spans if span.device == index],
                [sample._replace(device=0) for sample in self.samples if sample.device == index],
                self.devices[index : index + 1],
                self.clock,
                counts=self._counts_on(index),
                origin=self.origin,
                workers=[name],
                tuning=self.tuning,
                priorities=self.priorities,
                arrivals=self.arrivals,
                changes=self.changes,
                source_file=self._source_of_derived,
            )
            for index, name in enumerate(self.workers)
        }

    @property
    def _source_of_derived(self) -> SourceFile | None:
        """The source file of a timeline made from this one, which must never be saved over it."""
        return self.source_file and self.source_file._replace(is_whole_trace=False)

    def _counts_on(self, device: int) -> dict[str, int]:
        """For a stopped run, how many partitions one Dask worker finished and had to cancel."""
        if "cancelled" not in self.counts:
            return {}
        spans = [span for span in self.spans if span.device == device]
        proved = {self._identity(span) for span in spans if span.kind == "window"}
        cancelled = sum(span.name == CANCELLED for span in spans)
        return {"kept": len(proved - self._cancelled), "cancelled": cancelled}

    @cached_property
    def predictor(self) -> "Predictor":
        from cuzk_nb.timeline.what_if.predictor import Predictor

        return Predictor(self.analysis)

    def what_if(self, *, faster: Mapping[str, float] | None = None, **knobs: Any) -> "Timeline":
        """Predicts the timeline of the same work with other knobs, or with stages made faster.

        `knobs` are those of `Tuning` that decide when work runs, such as `concurrency=8`, and
        `faster={"synthesize": 2}` halves a stage. The result's `prediction` says what was assumed.
        """
        spans, tuning, prediction = self.predictor.predict(knobs, faster)
        return replace(
            self,
            spans=spans,
            tuning=tuning,
            prediction=prediction,
            source_file=self._source_of_derived,
            samples=(),
            restarts=(),
            timings={},
            counts={},
            workers=(),
            changes=(),
        )

    def summary(self) -> dict[str, Any]:
        """The figures that `docs/timeline.md` defines, with None where the source cannot tell."""
        analysis = self.analysis
        clocked, gaps = analysis.span is not None, 1e3 * analysis.gaps
        wall = round(sum(self.breakdown.values()), 9) or None
        longest_idle = analysis.longest_idle.seconds if analysis.longest_idle else 0
        return {
            "version": 1,
            "devices": list(self.devices),
            "estimated": self.estimated,
            "predicted": self.prediction is not None,
            "partitions": self._partition_count,
            "cut_short": self._cut_short_count,
            "cancelled": self.counts.get("cancelled", 0),
            "wall_s": wall,
            "breakdown_s": dict(self.breakdown) if wall else None,
            "span_s": analysis.span and round(analysis.span, 9),
            "held": analysis.held,
            "busy": analysis.busy,
            "nvml": analysis.nvml,
            "gaps": len(gaps) if clocked else None,
            "mean_gap_ms": round(float(gaps.sum()) / max(1, len(gaps)), 6) if clocked else None,
            "max_gap_ms": round(float(gaps.max(initial=0)), 6) if clocked else None,
            "max_idle_ms": round(1e3 * longest_idle, 6) if clocked else None,
            "idle_by_cause": dict(analysis.idle_by_cause) if clocked else None,
            "bottleneck": self.diagnosis.bottleneck,
            "findings": [dict(vars(finding)) for finding in self.diagnosis.findings],
            "stages_ms": self.stages_ms(),
            "restarts": len(self.restarts),
            "skipped_lines": self.counts.get("skipped_lines"),
            "workers": {name: part.summary() for name, part in self.by_worker.items()},
        }

    def stages_ms(self) -> dict[str, float]:
        """Each stage's mean for a partition that went through it, in the order of first use.

        A cancelled partition is left out, since it may have been through a stage only in part.
        """
        return dict(self._stage_means)

    @property
    def recurring_stages_ms(self) -> dict[str, float]:
        """`stages_ms` without the stages that are needed only once."""
        return {k: ms for k, ms in self._stage_means.items() if k not in self.one_off_stages}

    @cached_property
    def _stage_means(self) -> dict[str, float]:
        cancelled = self._cancelled
        totals: dict[str, float] = defaultdict(float)
        partitions: dict[str, set[object]] = defaultdict(set)
        for span in self.spans:
            if cancelled and span.kind != "load" and self._identity(span) in cancelled:
                continue
            if span.kind in WORK and (span.kind == "synthesis" or not self.estimated):
                totals[span.name] += span.seconds
                partitions[span.name].add(self._identity(span))
        stages = {name: 1e3 * total / len(partitions[name]) for name, total in totals.items()}
        return stages | {name: _mean(ms) for name, ms in self.timings.items() if ms}

    @cached_property
    def _cancelled(self) -> set[object]:
        """The identities of the partitions that had begun and were cancelled."""
        return {self._identity(span) for span in self.spans if span.name == CANCELLED}

    @property
    def _partition_count(self) -> int:
        """How many partitions reached a device."""
        return len(self.analysis.rows("window")) or len(self.timings.get("gpu_total", ()))

    @property
    def _cut_short_count(self) -> int:
        """How many partitions reached a device, and were then cancelled."""
        return sum(self._identity(x) in self._cancelled for x in self.analysis.spans("window"))

    @property
    def partitions_text(self) -> str:
        """The partitions that reached a device, as in "8 partitions and 1 cut short"."""
        cut_short = self._cut_short_count
        whole = counted(self._partition_count - cut_short, "partition")
        return f"{whole} and {cut_short:,} cut short" if cut_short else whole

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with a row for each span, and then for each idle interval.

        An idle row has the kind "idle", and its cause as its name. The `attrs` hold the tuning and
        the priorities.
        """
        try:
            import pandas
        except ImportError:
            raise InputError("a DataFrame needs pandas: run `pip install pandas`") from None
        idle_rows = sorted(
            (start, end, idle.device, idle.cause)
            for idle in self.analysis.idle
            for start, end in zip(idle.intervals.starts, idle.intervals.ends, strict=True)
        )
        rows: list[tuple[Any, ...]] = list(self.spans)
        for start, end, device, cause in idle_rows:
            rows.append((cause, "idle", start, end, "", None, device, None, None, None, ()))
        frame = pandas.DataFrame(rows, columns=Span._fields)
        frame["seconds"] = frame["end"] - frame["start"]
        frame["bytes_per_s"] = frame["nbytes"].astype(float) / frame["seconds"]
        frame.attrs = {"tuning": dict(self.tuning), "priorities": dict(self.priorities)}
        if self.prediction is not None:
            frame["predicted"], frame.attrs["prediction"] = True, str(self.prediction)
        return frame

    @property
    def hardware(self) -> str:
        return hardware_text(self.devices, bool(self.workers))

    @property
    def title(self) -> str:
        if self.prediction is not None:
            source = self.origin or "a run"
            return f"Predicted for {self.prediction.question}, from {source} on {self.hardware}"
        if self.estimated:
            return f"From the log {self.origin}; the kernels' times are estimated"
        recorded = f"Recorded ({self.origin}) on" if self.origin else "On"
        title = f"{recorded} {self.hardware}, timed by {self.clock}"
        if self.on_cpu:
            title += ". No GPU was used: the plots show the CPU as the device"
        if cancelled := self.counts.get("cancelled"):
            kept = counted(self.counts.get("kept", 0), "proof")
            title += f". Stopped early: {kept} kept, {cancelled:,} cancelled"
        return title

    @property
    def utilisations(self) -> str:
        shares = {
            "held": self.analysis.held,
            "busy": self.analysis.busy,
            "NVML": self.analysis.nvml,
        }
        return ", ".join(f"{name} {percent(share)}" for name, share in shares.items())

    def report(self) -> str:
        """The figures and the diagnosis, to go under `title`."""
        if not self.spans and not self.timings:
            return self._sample_report()
        summary, lines = self.summary(), []
        if self.prediction is not None:
            lines.append(str(self.prediction))
        partitions = self.partitions_text
        if summary["span_s"] is None:
            lines.append(f"{partitions}, with no clock for the device")
        else:
            parts = (f"{part} {duration(s)}" for part, s in self.breakdown.items() if s)
            lines.append(f"{partitions} in {duration(summary['wall_s'])}: {', '.join(parts)}")
            lines.append(f"In the span of {duration(summary['span_s'])}: {self.utilisations}")
            idle = sorted(summary["idle_by_cause"].items(), key=lambda item: -item[1])
            lines.append("Idle: " + ", ".join(f"{cause} {duration(s)}" for cause, s in idle))
            if gap := self.analysis.longest_idle:
                when = f"{duration(gap.seconds)} from {duration(gap.start)}"
                lines.append(f"Longest idle gap: {when}, mostly {gap.main_cause}")
        for name, part in self.by_worker.items():
            line = f"Worker {name} ({part.devices[0]}), {part.partitions_text}"
            if part.analysis.span:
                line += f": {part.utilisations}. {part.diagnosis.headline}."
            lines.append(line)
        lines += (f"At {duration(time)} the knobs changed: {text}" for time, text in self.changes)
        if skipped := summary["skipped_lines"]:
            damaged = self.counts.get("damaged_lines", 0)
            lines.append(f"Skipped {counted(skipped, 'line')}, {damaged:,} of them damaged events")
        stages = (f"{name} {ms:,.1f}" for name, ms in self.recurring_stages_ms.items())
        return "\n".join(
            [*lines, f"Stages, ms a partition: {', '.join(stages)}", repr(self.diagnosis)]
        )

    def _sample_report(self) -> str:
        values: dict[str, list[float]] = {}
        for sample in self.samples:
            values.setdefault(sample.metric, []).append(sample.value)
        labels = {"nvml": "NVML", "cpu": "CPU"}
        means = [f"{x} {percent(_mean(values[m]))}" for m, x in labels.items() if m in values]
        return f"Mean utilisation: {', '.join(means)}" if means else "Nothing has been recorded."

    def _identity(self, span: Span) -> object:
        """A value that the spans of one partition share.

        A span counts by itself if it belongs to no job, as loading a key does, or if it comes from
        a log, where a retry repeats its job's id.
        """
        return id(span) if self.estimated or not span.job else (span.job, span.partition)

    def __repr__(self) -> str:
        what = "Timeline" if self.prediction is None else "Predicted timeline"
        return f"<{what} of {counted(len(self.spans), 'span')}: {self.utilisations}>"


class _OneWorker(Timeline):
    """One Dask worker's part of a cluster's timeline, which is not divided any further."""

    @cached_property
    def by_worker(self) -> dict[str, Timeline]:
        return {}


def _mean(values: Sequence[float]) -> float:
    """Importing `statistics` for this would add milliseconds to every command."""
    return math.fsum(values) / len(values)
