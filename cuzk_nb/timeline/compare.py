"""Two or more runs, stage by stage."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cuzk_nb.errors import InputError
from cuzk_nb.timeline import tables
from cuzk_nb.timeline.signatures import Finding, contention, contention_matters
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import percent


@dataclass(frozen=True, repr=False)
class Comparison:
    names: list[str]
    rows: dict[str, list[Any]]
    """For each figure and each stage, its value in every run; None where a run has none."""
    findings: list[Finding]
    _done_once: frozenset[str] = frozenset()
    """The rows of stages that are no part of each partition's work."""

    def cells(self) -> list[list[str]]:
        """The table as text: the runs' names, and then a labelled row for each figure."""
        table = [["", *self.names]]
        for label, values in self.rows.items():
            heading = f"{label} (once)" if label in self._done_once else label
            table.append([heading, *(_cell(label, value) for value in values)])
        return table

    def __repr__(self) -> str:
        table = self.cells()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join(x.rjust(w) for x, w in zip(row, widths, strict=True)) for row in table)
        return "\n".join([*lines, *map(str, self.findings)])

    def _repr_html_(self) -> str:
        table = tables.of_text(self.cells(), numbers_from=1)
        return tables.block(table, tables.of_findings({"": self.findings}))


def _cell(label: str, value: Any) -> str:
    if label in ("held", "busy", "nvml"):
        return percent(value)
    if value is None:
        return "-"
    return f"{value:,.2f}" if isinstance(value, float) else str(value)


def as_timeline(given: Any) -> Timeline:
    if not isinstance(timeline := getattr(given, "timeline", given), Timeline):
        raise InputError(f"expected a run or a timeline, got {type(given).__name__}")
    return timeline


def compare(*runs: Any, **named: Any) -> Comparison:
    """A table of runs or timelines. Keywords name their columns."""
    return compare_named({f"run {i}": run for i, run in enumerate(runs, 1)} | named)


def compare_named(runs: Mapping[str, Any]) -> Comparison:
    timelines = [as_timeline(run) for run in runs.values()]
    if len(timelines) < 2:
        raise InputError(f"expected at least two runs to compare, got {len(timelines)}")
    summaries = [timeline.summary() for timeline in timelines]
    speeds = [s["span_s"] and (s["partitions"] - s["cut_short"]) / s["span_s"] for s in summaries]
    rows = {"partitions_per_s": speeds}
    for key in ("wall_s", "held", "busy", "nvml", "bottleneck"):
        rows[key] = [s[key] for s in summaries]
    for stage in dict.fromkeys(name for s in summaries for name in s["stages_ms"]):
        rows[f"{stage}_ms"] = [s["stages_ms"].get(stage) for s in summaries]
    names = [
        name if timeline.prediction is None or "predicted" in name else f"{name} (predicted)"
        for name, timeline in zip(runs, timelines, strict=True)
    ]
    done_once = frozenset(f"{stage}_ms" for x in timelines for stage in x.one_off_stages)
    return Comparison(names, rows, _contention(dict(zip(names, timelines, strict=True))), done_once)


def _contention(timelines: Mapping[str, Timeline]) -> list[Finding]:
    """Compares the syntheses of the runs that had the fewest and the most of them at once."""
    measured = []
    for name, timeline in timelines.items():
        synthesis = timeline.analysis.of("synthesis", "synthesize")
        if len(synthesis):
            at_once = synthesis.count_at(synthesis.starts + synthesis.lengths / 2)
            measured.append((float(np.median(at_once)), float(np.median(synthesis.lengths)), name))
    if not measured:
        return []
    (few, alone, calmest), (many, crowded, fullest) = min(measured), max(measured)
    if not contention_matters(timelines[fullest].analysis, timelines[fullest].diagnosis.bottleneck):
        return []
    findings = contention(alone, few, crowded, many)
    return [replace(x, evidence=f"from {calmest} to {fullest}, {x.evidence}") for x in findings]
