"""The diagnosis as HTML: a verdict, figures and a bar above the plots, and tables below them.

`Timeline.report` gives the same facts as plain text.
"""

from collections.abc import Iterator, Mapping, Sequence
from html import escape

from cuzk_nb.timeline import tables
from cuzk_nb.timeline.compare import compare_named
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import counted, duration, percent
from cuzk_nb.views.labels import CAUSE_COLOURS, PART_STYLES, STYLES, device_name, span_colour

_SHARES = {
    "held": "The share of the span in which a worker had a window open",
    "busy": "The share of the span in which a kernel ran",
    "NVML": "The mean utilisation that the driver reported",
}
_ONE_DEVICE, _SEVERAL_DEVICES = ("device busy", "held but idle"), ("busy, mean", "idle, mean")
"""The names of the two pieces of the device's part of the wait."""

_BAR_PIXELS = 80
_LEAST_LISTED_SECONDS = 5e-5
"""A shorter time would be written as "0.0 ms"."""


def overview(timeline: Timeline, title: str, longest_wait: float) -> str:
    """The title, the verdict, the figures and the bar, which `longest_wait` seconds would fill."""
    heading = f"<div>{escape(title)}</div>"
    if not timeline.spans and not timeline.timings:
        return tables.block(heading, _verdict(timeline.report()))
    is_early = not timeline.estimated and timeline.analysis.span is None
    verdict = "No partition has left the device" if is_early else timeline.diagnosis.headline
    bar = _breakdown(timeline, longest_wait)
    return tables.block(heading, _verdict(verdict), _figures(timeline), bar)


def details(timelines: Mapping[str, Timeline]) -> str:
    """The findings, and the tables of one timeline or a comparison of several."""
    if len(timelines) > 1:
        comparison = compare_named(timelines)
        findings = {name: timeline.diagnosis.findings for name, timeline in timelines.items()}
        table = tables.of_text(comparison.cells(), numbers_from=1)
        return tables.block(
            tables.of_findings(findings | {"(compared)": comparison.findings}), table
        )
    [timeline] = timelines.values()
    findings_table = tables.of_findings({"": timeline.diagnosis.findings})
    side_by_side = _row(
        (_idle(timeline), _stages(timeline), _devices(timeline), _changes(timeline)), gap=32
    )
    return tables.block(findings_table, side_by_side, _notes(timeline))


def _verdict(text: str) -> str:
    return f'<div style="font-size:1.25em;font-weight:bold">{escape(text)}</div>'


def _row(parts: Sequence[str], gap: int) -> str:
    """Puts pieces of HTML side by side, on as many lines as they need."""
    items = "".join(f'<div style="margin-right:{gap}px">{part}</div>' for part in parts if part)
    return f'<div style="display:flex;flex-wrap:wrap">{items}</div>'


def _figures(timeline: Timeline) -> str:
    def figure(value: str, label: str, meaning: str) -> str:
        return (
            f'<div title="{escape(meaning)}" style="margin:4px 0">'
            f'<div style="font-size:1.25em">{value}</div>'
            f'<div style="opacity:.8;font-size:.9em">{label}</div></div>'
        )

    summary, analysis = timeline.summary(), timeline.analysis
    partitions = timeline.partitions_text
    if summary["span_s"] is None:
        return f"<div>{partitions}, with no clock for the device</div>" if timeline.timings else ""
    estimated = ", estimated" if timeline.estimated else ""
    wait = "From the first recorded work to the last"
    figures = [figure(duration(summary["wall_s"]), partitions, wait)]
    for name, meaning in _SHARES.items():
        if (share := summary[name.lower()]) is not None:
            label = name + estimated if name == "busy" else name
            figures.append(figure(percent(share), label, meaning))
    if gap := analysis.longest_idle:
        cause = gap.main_cause.replace("_", " ")
        where = f"From {duration(gap.start)} on {device_name(timeline, gap.device)}, mostly {cause}"
        figures.append(figure(duration(gap.seconds), f"longest idle gap{estimated}", where))
    return _row(figures, gap=20)


def _parts(timeline: Timeline) -> Iterator[tuple[str, float, str]]:
    """The name, the seconds and the style of each part of the whole wait.

    The device's part is divided, so that a window without a kernel does not look like work. With
    several devices it is divided by their mean, so that a busy one does not hide an idle one.
    """
    for part, seconds in timeline.breakdown.items():
        if part != "device":
            yield part, seconds, PART_STYLES[part]
        elif timeline.analysis.busy is None:
            yield part, seconds, "window"
        else:
            devices = timeline.analysis.devices
            each = [timeline.analysis.of("kernel", device=device).covered for device in devices]
            in_kernels = sum(each) / len(each)
            busy, idle = _ONE_DEVICE if len(devices) == 1 else _SEVERAL_DEVICES
            yield busy, in_kernels, "kernel"
            yield idle, round(seconds - in_kernels, 9), "window"


def _breakdown(timeline: Timeline, longest_wait: float) -> str:
    pieces, legend = "", []
    for part, seconds, style in _parts(timeline):
        if seconds >= _LEAST_LISTED_SECONDS and longest_wait:
            colour, width = STYLES[style][1], f"{seconds / longest_wait:.2%}"
            pieces += f'<div title="{part}" style="width:{width};background:{colour}"></div>'
            legend.append(f'<span style="color:{colour}">■</span> {part} {duration(seconds)}')
    if not pieces:
        return ""
    bar = f'<div style="display:flex;height:12px;margin:2px 0">{pieces}</div>'
    return f'{bar}<div style="font-size:.9em">{_row(legend, gap=10)}</div>'


def _bar(share: float, colour: str) -> str:
    width = max(1, round(_BAR_PIXELS * share))
    return f'<div style="width:{width}px;height:10px;background:{colour}"></div>'


def _idle(timeline: Timeline) -> str:
    analysis = timeline.analysis
    causes = sorted(analysis.idle_by_cause.items(), key=lambda item: -item[1])
    rows = [
        [
            cause.replace("_", " "),
            _bar(seconds / causes[0][1], CAUSE_COLOURS[cause]),
            duration(seconds),
            percent(seconds / analysis.device_seconds),
        ]
        for cause, seconds in causes
        if seconds >= _LEAST_LISTED_SECONDS
    ]
    time = "Time, all devices" if len(analysis.devices) > 1 else "Time"
    return tables.of_html([["Idle, by cause", "", time, "Of the span"], *rows], 2) if rows else ""


def _stages(timeline: Timeline) -> str:
    means = timeline.recurring_stages_ms
    if not means:
        return ""
    kinds: dict[str, str] = {span.name: span.kind for span in timeline.spans}
    longest = max(means.values()) or 1
    rows = [
        [
            escape(name),
            _bar(ms / longest, span_colour(kinds.get(name, "other"), name)),
            f"{ms:,.2f}",
        ]
        for name, ms in means.items()
    ]
    return tables.of_html([["Stage", "", "ms a partition"], *rows], numbers_from=2)


def _devices(timeline: Timeline) -> str:
    """A row for each Dask worker, which has a verdict of its own."""
    rows = [["Dask worker", "Device", "Bottleneck", "Partitions", *_SHARES]]
    for name, part in timeline.by_worker.items():
        summary = part.summary()
        shares = (percent(summary[share.lower()]) for share in _SHARES)
        bottleneck = summary["bottleneck"] or "unknown"
        whole = summary["partitions"] - summary["cut_short"]
        rows.append([name, part.devices[0], bottleneck, f"{whole:,}", *shares])
    return tables.of_text(rows, numbers_from=3) if timeline.by_worker else ""


def _changes(timeline: Timeline) -> str:
    rows = [[text, duration(time)] for time, text in timeline.changes]
    return tables.of_text([["Knobs changed", "At"], *rows], numbers_from=1) if rows else ""


def _notes(timeline: Timeline) -> str:
    notes = list(map(escape, timeline.prediction.assumptions)) if timeline.prediction else []
    if (most := timeline.analysis.most_in_a_window) > 1:
        notes.append(
            f"Up to {most} partitions shared a window. Each is given the whole time of the kernels "
            "that they shared."
        )
    if skipped := timeline.counts.get("skipped_lines"):
        damaged = timeline.counts.get("damaged_lines", 0)
        notes.append(f"Skipped {counted(skipped, 'line')}, {damaged:,} of them damaged events.")
    return "".join(f'<div style="opacity:.8">{note}</div>' for note in notes)
