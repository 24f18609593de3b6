"""One or more timelines with their diagnoses: as live plots, as a still copy, and as a page."""

import base64
import secrets
from collections.abc import Mapping
from functools import cached_property
from html import escape
from typing import Any

from cuzk_nb.timeline.compare import compare_named
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import NO_MATHS
from cuzk_nb.views import report
from cuzk_nb.views.figures import packed, toolkit
from cuzk_nb.views.panel import Panel, panel
from cuzk_nb.views.picture import picture
from cuzk_nb.views.script import script

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>cuzk-nb timeline</title>
<style>:root {{ color-scheme: light dark; font: 14px sans-serif }}</style>
<noscript><pre>{words}</pre></noscript>
<main></main>
<script type="module">
{script}
const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
mount(document.querySelector("main"), bytes("{toolkit}")).show(await unpack(bytes("{frame}")));
</script>
"""


def new_still_class() -> str:
    """The CSS class by which a live view finds its still copy, to hide it."""
    return f"cuzk-still-{secrets.token_hex(6)}"


class TimelineView:
    def __init__(self, timelines: Mapping[str, Timeline], *, by_stage: bool | None = None) -> None:
        self._timelines, self._by_stage = timelines, by_stage

    @cached_property
    def panels(self) -> list[Panel]:
        are_several = len(self._timelines) > 1
        return [
            panel(timeline, name if are_several else "", by_stage=self._by_stage)
            for name, timeline in self._timelines.items()
        ]

    @cached_property
    def words(self) -> str:
        if len(self._timelines) == 1:
            return next(iter(self._timelines.values())).report()
        verdicts = (f"{name}: {t.diagnosis!r}" for name, t in self._timelines.items())
        return "\n\n".join([repr(compare_named(self._timelines)), *verdicts])

    @property
    def text(self) -> str:
        """The titles and the report, for a place that cannot show plots."""
        return "\n".join([*(panel["title"] for panel in self.panels), self.words])

    @cached_property
    def _overviews(self) -> list[str]:
        timelines = self._timelines.values()
        longest_wait = max(sum(timeline.breakdown.values()) for timeline in timelines)
        return [
            report.overview(timeline, panel["title"], longest_wait)
            for timeline, panel in zip(timelines, self.panels, strict=True)
        ]

    @cached_property
    def _details(self) -> str:
        return report.details(self._timelines)

    def contents(self) -> dict[str, Any]:
        """What a page shows: the panels, each with the HTML above it, and the HTML below them."""
        pairs = zip(self.panels, self._overviews, strict=True)
        return {"panels": [x | {"overview": html} for x, html in pairs], "details": self._details}

    def frame(self) -> bytes:
        return packed(self.contents())

    def page(self) -> str:
        """An HTML page with the plots, which works offline and needs no server."""
        data = {"toolkit": _base64(toolkit()), "frame": _base64(self.frame())}
        return _PAGE.format(words=escape(self.text), script=script(), **data)

    def still(self, css_class: str, heading_html: str = "") -> dict[str, Any]:
        """A display bundle that survives saving, reopening without a kernel, and nbconvert."""
        bundle: dict[str, Any] = {"text/plain": self.text}
        image = ""
        if (png := picture(self.panels)) is not None:
            bundle["image/png"] = _base64(png)
            source = f"data:image/png;base64,{bundle['image/png']}"
            image = f'<img alt="The timeline" style="max-width:100%" src="{source}">'
        overviews = "".join(f'<div style="margin:8px 0">{x}</div>' for x in self._overviews)
        html = heading_html + overviews + image + self._details
        return bundle | {"text/html": f'<div class="{css_class} {NO_MATHS}">{html}</div>'}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
