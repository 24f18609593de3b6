"""The widget that shows the plots, and updates them from a timeline that is still growing."""

import time
from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets
import traitlets

from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.figures import SCRIPT, packed, toolkit
from cuzk_nb.views.timelines import TimelineView, new_still_class

_SHORTEST_PERIOD = 0.25
_SHARE_OF_TIME = 0.1
"""Shaping frames may take this share of the time. It holds the GIL, so large ones are rare."""


class Plots(anywidget.AnyWidget):
    """The live plots. A frame is all that they show at one moment.

    It is the widget's state and not a message, so a page that is reloaded gets the latest frame.
    """

    _esm = SCRIPT.read_text(encoding="utf-8")
    toolkit = traitlets.Bytes().tag(sync=True)
    frame = traitlets.Bytes().tag(sync=True)
    still = traitlets.Unicode().tag(sync=True)

    def __init__(self, view: TimelineView | None = None) -> None:
        frame = view.frame() if view else packed({"panels": [], "words": ""})
        super().__init__(toolkit=toolkit(), frame=frame, still=new_still_class())
        self._due = 0.0

    def follow(self, so_far: Callable[[], Timeline]) -> None:
        """Draws the timeline so far if a new frame is due. It may be called at any rate."""
        start = time.perf_counter()
        if start >= self._due:
            self.frame = TimelineView({"": so_far()}, by_stage=False).frame()
            self._due = start + max(
                _SHORTEST_PERIOD, (time.perf_counter() - start) / _SHARE_OF_TIME
            )


def bundle(widget: ipywidgets.Widget, description: str) -> dict[str, Any]:
    """The widget's display bundle, with `description` in place of its long and changing repr."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"text/plain": description, "application/vnd.jupyter.widget-view+json": view}
