"""A panel's waterfall as a small PNG, for wherever JavaScript does not run."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.views.panel import Panel

_WIDTH, _LEFT, _RIGHT, _LINE = 860, 110, 20, 18
_INK, _GRID = "#222222", "#dddddd"


def picture(panels: list[Panel]) -> bytes | None:
    """Draws the panels one above another. It gives None if no panel has bars."""
    images = [_draw(panel) for panel in panels if panel["lanes"]]
    if not images:
        return None
    whole = Image.fromarray(np.concatenate([np.asarray(image) for image in images]))
    whole.quantize(48, Image.Quantize.FASTOCTREE).save(data := io.BytesIO(), "PNG", optimize=True)
    return data.getvalue()


def _draw(panel: Panel) -> Image.Image:
    lanes, end, font = panel["lanes"], panel["end"] or 1, ImageFont.load_default(12)
    top, plot_width = 2 * _LINE + 8, _WIDTH - _LEFT - _RIGHT
    bottom = top + _LINE * len(lanes)
    image = Image.new("RGB", (_WIDTH, bottom + 2 * _LINE + 4), "white")
    draw = ImageDraw.Draw(image)
    draw.text((4, 2), panel["title"][:140], _INK, font)
    x = 4.0
    for legend, colour in {g["legend"]: g["colour"] for g in panel["groups"]}.items():
        draw.rectangle((x, _LINE + 5, x + 9, _LINE + 14), colour)
        draw.text((x + 13, _LINE + 2), legend, _INK, font)
        x += 22 + draw.textlength(legend, font)

    scale, unit = (1e3, "milliseconds") if end < 2 else (1, "seconds")
    power = 10 ** math.floor(math.log10(end / 8))
    step = next(power * k for k in (1, 2, 5, 10) if end / (power * k) <= 8)
    for tick in np.arange(0, end, step):
        x = _LEFT + plot_width * tick / end
        draw.line((x, top, x, bottom), _GRID)
        draw.text((x, bottom + 2), f"{scale * tick:g}", _INK, font, "ma")
    draw.text((_LEFT + plot_width / 2, bottom + _LINE), unit, _INK, font, "ma")
    for row, lane in enumerate(lanes):
        draw.text((_LEFT - 6, top + _LINE * (row + 0.5)), lane, _INK, font, "rm")

    edges = np.linspace(0, end, plot_width + 1)
    for group in panel["groups"]:  # A pixel is as dark as the share of it that the bars cover.
        shares = Intervals(np.array(group["start"]), np.array(group["end"])).shares_between(edges)
        height = round(_LINE * group["height"])
        mask = Image.fromarray(np.tile((255 * shares).astype(np.uint8), (height, 1)))
        y = top + _LINE * lanes.index(group["lane"]) + (_LINE - height) // 2
        image.paste(group["colour"], (_LEFT, y), mask)
    return image
