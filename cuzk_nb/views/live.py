"""The widget that hosts the plots, and keeps them up with a timeline that is still growing."""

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
"""Shaping a frame holds the GIL, so frames come more rarely as they grow."""


class Plots(anywidget.AnyWidget):
    """A frame is state and not a message, so a page that is reloaded gets the latest one."""

    _esm = SCRIPT.read_text(encoding="utf-8")
    toolkit = traitlets.Bytes().tag(sync=True)
    frame = traitlets.Bytes().tag(sync=True)
    still = traitlets.Unicode().tag(sync=True)

    def __init__(self, view: TimelineView | None = None) -> None:
        frame = view.frame() if view else packed({"panels": [], "words": ""})
        super().__init__(toolkit=toolkit(), frame=frame, still=new_still_class())
        self._due = 0.0

    def follow(self, so_far: Callable[[], Timeline]) -> None:
        """Call it as often as you like; it draws when a frame is due."""
        start = time.perf_counter()
        if start >= self._due:
            self.frame = TimelineView({"": so_far()}, by_stage=False).frame()
            self._due = start + max(
                _SHORTEST_PERIOD, (time.perf_counter() - start) / _SHARE_OF_TIME
            )


def bundle(widget: ipywidgets.Widget, description: str) -> dict[str, Any]:
    """With fixed text, where a widget's own would hold addresses and all its state."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"text/plain": description, "application/vnd.jupyter.widget-view+json": view}
