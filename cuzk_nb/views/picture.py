"""Panels as a small PNG, for wherever JavaScript does not run."""

import io
import math
import textwrap
from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.views.counters import Line
from cuzk_nb.views.panel import Group, Panel

_WIDTH, _LEFT, _RIGHT, _LINE = 800, 96, 20, 18
_PLOT_WIDTH, _COUNTER_HEIGHT = _WIDTH - _LEFT - _RIGHT, 56
_INK, _GRID = "#222222", "#dddddd"
_TITLE_COLUMNS = 125


def picture(panels: list[Panel]) -> bytes | None:
    """Draws the panels one above another, on one scale of time.

    A panel without bars has its lines drawn instead. It gives None if there is nothing to draw.
    """
    drawn = [panel for panel in panels if panel["lanes"] or panel["counters"]]
    if not drawn:
        return None
    start = min(panel["start"] for panel in drawn)
    sheet = _Sheet(start, max(start + 1e-3, *(panel["end"] for panel in drawn)))
    for panel in drawn:
        for line in textwrap.wrap(panel["title"], _TITLE_COLUMNS, max_lines=3):
            sheet.text(line)
        if panel["lanes"]:
            for family in dict.fromkeys(group["family"] for group in panel["groups"]):
                sheet.legend(family, [x for x in panel["groups"] if x["family"] == family])
            sheet.bars(panel)
        else:
            for title, lines in panel["counters"].items():
                sheet.legend(title, lines)
                sheet.lines(lines)
        sheet.time_axis()
    whole = Image.fromarray(np.concatenate([np.asarray(strip) for strip in sheet.strips]))
    whole.quantize(128, Image.Quantize.FASTOCTREE).save(data := io.BytesIO(), "PNG", optimize=True)
    return data.getvalue()


class _Sheet:
    """A picture that grows downwards, by one strip of the full width at a time."""

    def __init__(self, start: float, end: float) -> None:
        self.strips: list[Image.Image] = []
        self._start, self._seconds = start, end - start
        self._font = ImageFont.load_default(12)
        power = 10 ** math.floor(math.log10(self._seconds / 8))
        step = next(power * k for k in (1, 2, 5, 10, 20) if self._seconds / (power * k) <= 8)
        self._ticks = np.arange(math.ceil(start / step) * step, end, step)

    def _strip(self, height: int) -> ImageDraw.ImageDraw:
        self.strips.append(Image.new("RGB", (_WIDTH, height), "white"))
        return ImageDraw.Draw(self.strips[-1])

    def _gridded_strip(self, height: int) -> ImageDraw.ImageDraw:
        draw = self._strip(height)
        for x in map(self._x, self._ticks):
            draw.line((x, 0, x, height), _GRID)
        return draw

    def _x(self, time: float) -> float:
        return _LEFT + _PLOT_WIDTH * (time - self._start) / self._seconds

    def text(self, text: str) -> None:
        self._strip(_LINE).text((4, 2), text, _INK, self._font)

    def legend(self, title: str, entries: list[dict[str, Any]]) -> None:
        self.text(title)
        draw = ImageDraw.Draw(self.strips[-1])
        x = max(_LEFT, 16 + draw.textlength(title, self._font))
        for legend, colour in {entry["legend"]: entry["colour"] for entry in entries}.items():
            width = 22 + draw.textlength(_one_line(legend), self._font)
            if x + width > _WIDTH:
                draw, x = self._strip(_LINE), _LEFT
            draw.rectangle((x, 5, x + 9, 14), colour)
            draw.text((x + 13, 2), _one_line(legend), _INK, self._font)
            x += width

    def time_axis(self) -> None:
        draw = self._strip(2 * _LINE + 4)
        scale, unit = (1e3, "milliseconds") if self._start + self._seconds < 2 else (1, "seconds")
        for tick in self._ticks:
            draw.text((self._x(tick), 2), f"{scale * tick:g}", _INK, self._font, "ma")
        draw.text((_LEFT + _PLOT_WIDTH / 2, _LINE), unit, _INK, self._font, "ma")

    def lines(self, lines: list[Line]) -> None:
        draw = self._gridded_strip(_COUNTER_HEIGHT + 14)
        highest = max(value for line in lines for _, value in line["points"])
        highest = highest if highest > 0 else 1

        def y(value: float) -> float:
            return 7 + _COUNTER_HEIGHT * (1 - max(0, value) / highest)

        for value in (0, highest):
            draw.line((_LEFT, y(value), _WIDTH - _RIGHT, y(value)), _GRID)
            draw.text((_LEFT - 6, y(value)), f"{value:,.4g}", _INK, self._font, "rm")
        for line in lines:
            points = [(self._x(time), y(value)) for time, value in line["points"]]
            corners = []
            for (x, level), (next_x, _) in zip(points, [*points[1:], points[-1]], strict=True):
                corners += [(x, level), (next_x, level)]
            draw.line(corners, line["colour"], width=2)

    def bars(self, panel: Panel) -> None:
        draw = self._gridded_strip(panel["height"])
        for lane in panel["lanes"]:
            x, anchor = (_LEFT - 6, "rm") if lane["rows"] else (4, "lm")
            middle = lane["top"] + lane["height"] / 2
            draw.text((x, middle), _one_line(lane["name"]), _INK, self._font, anchor)
        plot = np.array(self.strips[-1])[:, _LEFT:-_RIGHT].astype(np.float64)
        for index, lane in enumerate(panel["lanes"]):
            groups = [group for group in panel["groups"] if group["lane"] == index]
            for inset in (False, True):
                self._paint(plot, lane, [group for group in groups if group["inset"] == inset])
        self.strips[-1].paste(Image.fromarray(plot.round().astype(np.uint8)), (_LEFT, 0))

    def _paint(self, plot: Any, lane: dict[str, Any], groups: list[Group]) -> None:
        """Gives each pixel of a lane the groups' colours, by the share of it that each covers."""
        edges = self._start + np.linspace(0, self._seconds, _PLOT_WIDTH + 1)
        cover = np.zeros((lane["height"], _PLOT_WIDTH, 1))
        paint = np.zeros((lane["height"], _PLOT_WIDTH, 3))
        for group in groups:
            rows = defaultdict(list)
            for start, end, row, *_ in group["bars"]:
                rows[row].append((start, end))
            for row, times in rows.items():
                bars = Intervals(*np.array(times, np.float64).T)
                shares = bars.shares_between(edges)
                shades = np.ones(_PLOT_WIDTH)  # A dark line parts a wide bar from its neighbour.
                wide = bars.starts[bars.lengths > 4 * self._seconds / _PLOT_WIDTH]
                shades[np.searchsorted(edges[:-1], wide).clip(max=_PLOT_WIDTH - 1)] = 0.6
                layer = np.outer(_heights(lane, row, group["inset"]), shares)[..., None]
                cover += layer
                paint += layer * np.outer(shades, ImageColor.getrgb(group["colour"]))
        area = plot[lane["top"] : lane["top"] + lane["height"]]
        area[:] = area * (1 - cover.clip(max=1)) + paint / cover.clip(min=1)


def _heights(lane: dict[str, Any], row: int, inset: bool) -> Any:
    """The share of each of a lane's lines of pixels that a bar in this row covers."""
    pitch = lane["height"] / lane["rows"]
    top, bottom = row * pitch, (row + 1) * pitch - (1 if pitch >= 4 else 0)
    if inset:
        top, bottom = top + pitch / 4, bottom - pitch / 4
    return np.diff(np.arange(lane["height"] + 1).clip(top, bottom))


def _one_line(text: str) -> str:
    return " ".join(text.split())
