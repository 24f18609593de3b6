"""A timeline as a Bokeh waterfall, in a page that needs no network and no server."""

from html import escape
from typing import Any

from bokeh.embed import file_html
from bokeh.models import ColumnDataSource, FactorRange, HoverTool
from bokeh.plotting import figure
from bokeh.resources import INLINE

from cuzk_nb.timeline.spans import Timeline
from cuzk_nb.views.labels import COLOURS, KINDS, STAGES, milliseconds

_LANE_PIXELS = 24
_FRAME_PIXELS = 130


def columns(timeline: Timeline) -> dict[str, list[Any]]:
    """One row for each span, in milliseconds from the first start."""
    spans = timeline.spans
    origin = min(span.start for span in spans)
    return {
        "stage": [span.name for span in spans],
        "start": [1e3 * (span.start - origin) for span in spans],
        "end": [1e3 * (span.end - origin) for span in spans],
        "duration": [milliseconds(1e3 * span.seconds) for span in spans],
        "proof": [span.job + 1 for span in spans],
        "kind": [KINDS[span.kind] for span in spans],
        "colour": [COLOURS[span.kind] for span in spans],
        "meaning": [STAGES.get(span.name, "") for span in spans],
    }


def timeline_figure(timeline: Timeline) -> figure:
    plot = figure(
        title=_title(timeline),
        x_axis_label="milliseconds",
        y_range=FactorRange(factors=_lanes(timeline)[::-1]),
        height=_height(timeline),
        sizing_mode="stretch_width",
        tools="xpan,xwheel_zoom,xbox_zoom,reset,save",
        toolbar_location="right",
    )
    plot.hbar(
        y="stage",
        left="start",
        right="end",
        height=0.7,
        color="colour",
        legend_field="kind",
        source=ColumnDataSource(columns(timeline)),
    )
    tips = [("stage", "@stage: @meaning"), ("proof", "@proof"), ("took", "@duration")]
    plot.add_tools(HoverTool(tooltips=tips))
    plot.ygrid.visible = False
    plot.toolbar.logo = None
    legend = plot.legend[0]
    legend.update(orientation="horizontal", border_line_color=None, padding=0, margin=2)
    plot.add_layout(legend, "above")
    return plot


def timeline_page(timeline: Timeline) -> str:
    return file_html(timeline_figure(timeline), INLINE, "cuzk-nb timeline")


class TimelineView:
    """The page in a frame of its own, which also shows in a saved or exported notebook."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def __repr__(self) -> str:
        data = columns(self._timeline)
        scale = 50 / (max(data["end"]) or 1)
        lanes = {name: [" "] * 51 for name in _lanes(self._timeline)}
        for name, start, end in zip(data["stage"], data["start"], data["end"], strict=True):
            for column in range(int(start * scale), int(end * scale) + 1):
                lanes[name][column] = "#"
        totals = self._timeline.summary()["stages_ms"]
        rows = (
            f"{n:>9} |{''.join(cells)}| {milliseconds(totals[n])}" for n, cells in lanes.items()
        )
        return "\n".join([_title(self._timeline), *rows])

    def _repr_html_(self) -> str:
        style = f"width:100%;height:{_height(self._timeline) + 8}px;border:0"
        page = escape(timeline_page(self._timeline))
        return f'<iframe title="Timeline" style="{style}" srcdoc="{page}"></iframe>'


def _title(timeline: Timeline) -> str:
    return f"Stages on {timeline.device}, timed by {timeline.clock}"


def _lanes(timeline: Timeline) -> list[str]:
    return list(dict.fromkeys(span.name for span in timeline.spans))


def _height(timeline: Timeline) -> int:
    return _FRAME_PIXELS + _LANE_PIXELS * len(_lanes(timeline))
