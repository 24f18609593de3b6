"""The two Bokeh figures, without data. `js/plot.js` makes as many as it needs, and fills them."""

import functools
import gzip
import json
from pathlib import Path
from typing import Any

import bokeh
from bokeh.embed import json_item
from bokeh.models import BasicTicker, BasicTickFormatter, ColumnDataSource, Range1d
from bokeh.plotting import figure


def _figure(**options: Any) -> figure:
    plot = figure(
        name="plot",
        x_range=Range1d(start=0, end=1),
        y_range=Range1d(start=0, end=1),
        sizing_mode="stretch_width",
        tools="xbox_zoom,xpan,xwheel_zoom,reset",
        active_drag="xbox_zoom",
        min_border_left=96,
        min_border_right=40,
        min_border_top=6,
        min_border_bottom=6,
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
        **options,
    )
    plot.toolbar.logo = None
    plot.grid.grid_line_color, plot.grid.grid_line_alpha = "#888888", 0.25
    for axis in plot.axis:
        axis.update(axis_line_color="#888888", major_tick_line_color="#888888")
        axis.update(minor_tick_line_color=None, axis_label_text_font_style="normal")
    plot.xaxis[0].formatter = BasicTickFormatter(use_scientific=False)
    return plot


def _source(*columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name="data")


def _waterfall() -> figure:
    """Its y runs from 0 to 1 whatever the lanes are, so that no tool can lose them."""
    plot = _figure(frame_height=200, y_axis_location=None)
    sides: dict[str, Any] = {side: side for side in ("left", "right", "top", "bottom")}
    source = _source(*sides, "colour", "alpha", "edge")
    plot.quad(**sides, fill_color="colour", fill_alpha="alpha", line_color="edge", source=source)
    plot.ygrid.visible = False
    return plot


def _counter() -> figure:
    plot = _figure(frame_height=56, toolbar_location=None)
    source = _source("xs", "ys", "colour", "width")
    plot.multi_line("xs", "ys", line_color="colour", line_width="width", source=source)
    plot.yaxis[0].update(ticker=BasicTicker(desired_num_ticks=2, num_minor_ticks=0))
    return plot


@functools.cache
def toolkit() -> bytes:
    """Packs BokehJS, from its own wheel, with the empty figures. Nothing comes from a network."""
    library = Path(bokeh.__file__).parent / "server" / "static" / "js" / "bokeh.min.js"
    figures = {"waterfall": json_item(_waterfall()), "counter": json_item(_counter())}
    return packed({"bokeh": library.read_text(encoding="utf-8"), **figures})


def packed(value: Any) -> bytes:
    text = json.dumps(value, separators=(",", ":"), check_circular=False)
    return gzip.compress(text.encode(), 1, mtime=0)
