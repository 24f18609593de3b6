"""Timelines as Bokeh plots, in a page that needs no network and no server."""

from collections.abc import Mapping
from html import escape
from typing import Any

from bokeh.embed import file_html
from bokeh.layouts import column
from bokeh.models import BasicTicker, ColumnDataSource, FactorRange, HoverTool
from bokeh.plotting import figure
from bokeh.resources import INLINE

from cuzk_nb.timeline.compare import compare_named
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views import timeline_columns as shaping

_LANE_PIXELS, _FRAME_PIXELS, _COUNTER_PIXELS, _LABEL_PIXELS = 22, 130, 90, 120
_LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
_TOOLS = "xpan,xwheel_zoom,xbox_zoom,reset,save"

# The text goes in as a variable, so Jinja never reads a job's name as a template.
_PAGE = "{% block contents %}{{ super() }}{{ words|safe }}{% endblock %}"


def timeline_figures(timeline: Timeline, label: str = "") -> list[figure]:
    """The waterfall and the counters, on one time axis. There are none for a log with no clock."""
    shown = shaping.bars(timeline)
    if not shown:
        return []
    scale, unit = (1e3, "milliseconds") if max(bar.end for bar in shown) < 2 else (1, "seconds")
    lanes = list(dict.fromkeys(bar.lane for bar in shown))
    waterfall = _figure(
        title=(f"{label}: " * bool(label) + timeline.title).replace("$$", "$ $"),
        x_axis_label=unit,
        y_range=FactorRange(factors=lanes[::-1]),
        height=_FRAME_PIXELS + _LANE_PIXELS * len(lanes),
    )
    source = ColumnDataSource(shaping.bar_columns(shown, scale))
    sides: dict[str, Any] = {"y": "lane", "left": "start", "right": "end", "height": "height"}
    waterfall.hbar(
        **sides, fill_color="colour", line_color=None, legend_field="kind", source=source
    )
    tips = [("what", "@what"), ("of", "@whose"), ("took", "@duration")]
    waterfall.add_tools(HoverTool(tooltips=tips))
    waterfall.ygrid.visible = False
    _tidy_legend(waterfall, "above")

    figures = [waterfall]
    for title, lines in {} if shaping.is_single(timeline) else shaping.counters(timeline).items():
        plot = _figure(x_range=waterfall.x_range, y_axis_label=title, height=_COUNTER_PIXELS)
        for index, (name, (times, values)) in enumerate(lines.items()):
            colour = _LINE_COLOURS[index % len(_LINE_COLOURS)]
            plot.step(scale * times, values, mode="after", color=colour, legend_label=name)
        plot.toolbar_location = None
        plot.y_range.update(start=0)
        plot.xaxis.visible = False
        plot.yaxis.update(axis_label_text_font_size="10px", axis_label_text_font_style="normal")
        plot.yaxis.update(ticker=BasicTicker(desired_num_ticks=2, num_minor_ticks=0))
        _tidy_legend(plot, None)
        figures.append(plot)
    return figures


def _figure(**options: Any) -> figure:
    borders: dict[str, Any] = {"min_border_left": _LABEL_PIXELS, "min_border_right": 36}
    plot = figure(sizing_mode="stretch_width", tools=_TOOLS, **borders, **options)
    plot.toolbar.logo = None
    return plot


def _tidy_legend(plot: figure, place: Any) -> None:
    legend = plot.legend[0]
    legend.update(orientation="horizontal", border_line_color=None, padding=0, margin=2)
    legend.update(label_text_font_size="11px", background_fill_alpha=0.6)
    if place:
        plot.add_layout(legend, place)


class TimelineView:
    """One or more timelines with their diagnoses. The plots are in a frame of their own, which also
    shows in a saved or exported notebook."""

    def __init__(self, timelines: Mapping[str, Timeline]) -> None:
        self._timelines = timelines

    def __repr__(self) -> str:
        if len(self._timelines) == 1:
            return next(iter(self._timelines.values())).report()
        verdicts = (f"{name}: {t.title}\n{t.diagnosis!r}" for name, t in self._timelines.items())
        return "\n\n".join([repr(compare_named(self._timelines)), *verdicts])

    def page(self) -> str:
        return self._page(self._figures(), self._words())

    def _repr_html_(self) -> str:
        if not (figures := self._figures()):
            return self._words()
        style = f"width:100%;height:{sum(f.height or 0 for f in figures) + 8}px;border:0"
        page = escape(self._page(figures, ""))
        return f'<iframe title="Timeline" style="{style}" srcdoc="{page}"></iframe>{self._words()}'

    def _figures(self) -> list[figure]:
        labelled = len(self._timelines) > 1
        items = self._timelines.items()
        return [f for name, t in items for f in timeline_figures(t, name * labelled)]

    def _words(self) -> str:
        style = "white-space:pre-wrap;padding:0 12px"
        return (
            f'<pre class="tex2jax_ignore mathjax_ignore" style="{style}">{escape(repr(self))}</pre>'
        )

    @staticmethod
    def _page(figures: list[figure], words: str) -> str:
        title = "cuzk-nb timeline"
        if not figures:
            return f'<!DOCTYPE html><meta charset="utf-8"><title>{title}</title>{words}'
        layout = column(list[Any](figures), sizing_mode="stretch_width")
        style = "<style>html, body { height: auto !important; display: block !important }</style>"
        return file_html(
            layout, INLINE, title, template=_PAGE, template_variables={"words": style + words}
        )
