"""One or more timelines with their diagnoses: as live plots, as a still copy, and as a page."""

import base64
import secrets
from collections.abc import Mapping
from functools import cached_property
from html import escape
from typing import Any

from cuzk_nb.timeline.compare import compare_named
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.figures import SCRIPT, packed, toolkit
from cuzk_nb.views.markup import NO_MATHS
from cuzk_nb.views.panel import Panel, panel
from cuzk_nb.views.picture import picture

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
mount(document.querySelector("main"), bytes("{toolkit}")).update(bytes("{frame}"));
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

    def frame(self) -> bytes:
        return packed({"panels": self.panels, "words": self.words})

    def page(self) -> str:
        """An HTML page with the plots, which works offline and needs no server."""
        script = SCRIPT.read_text(encoding="utf-8")
        data = {"toolkit": _base64(toolkit()), "frame": _base64(self.frame())}
        return _PAGE.format(words=escape(self.text), script=script, **data)

    def still(self, css_class: str, heading_html: str = "") -> dict[str, Any]:
        """A display bundle that survives saving, reopening without a kernel, and nbconvert."""
        bundle: dict[str, Any] = {"text/plain": self.text}
        image, words = "", self.text
        if (png := picture(self.panels)) is not None:
            bundle["image/png"], words = _base64(png), self.words
            image = f'<img alt="The timeline" src="data:image/png;base64,{bundle["image/png"]}">'
        pre = f'<pre style="white-space:pre-wrap;word-break:normal">{escape(words)}</pre>'
        classes = f"{css_class} {NO_MATHS}"
        return bundle | {"text/html": f'<div class="{classes}">{heading_html}{image}{pre}</div>'}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
