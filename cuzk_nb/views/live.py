"""The widget that shows the plots, and updates them from a timeline that is still growing."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import anywidget
import ipywidgets
import traitlets

from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.figures import packed, toolkit
from cuzk_nb.views.script import script
from cuzk_nb.views.timelines import TimelineView, new_still_class
from cuzk_nb.views.updates import Update, Updates

_SHORTEST_PERIOD = 0.25
_SHARE_OF_TIME = 0.1
"""Shaping frames may take this share of the time. It holds the GIL, so large ones are rare."""

_CHECKSUM_BYTES = 8
"""Packed data ends with its checksum and its length, by which a page names the frame it has."""


class Plots(anywidget.AnyWidget):
    """The live plots. A frame is all that they show at one moment.

    A finished frame is the widget's state, so a page shows it without asking. A growing frame
    travels as updates. They are sent unasked, because a running cell may keep the kernel from
    hearing the page. The page also asks for them, because it misses some when it is reloaded, and
    because Colab drops what a background thread sends. `js/widget.js` is the page's side.
    """

    _esm = script()
    toolkit = traitlets.Bytes().tag(sync=True)
    frame = traitlets.Bytes().tag(sync=True)
    still = traitlets.Unicode().tag(sync=True)

    def __init__(self, view: TimelineView | None = None) -> None:
        frame = view.frame() if view else packed({"panels": [], "details": ""})
        super().__init__(toolkit=toolkit(), frame=frame, still=new_still_class())
        self.last_asked: float | None = None
        """When a page last asked for updates, on the clock of `time.monotonic`."""
        self.pages: set[float | None] = set()
        """When each page that has asked was loaded, so a reloaded page counts as another."""
        self._due = 0.0
        self._lock, self._updates = threading.Lock(), Updates()
        self._thread: threading.Thread | None = None
        self._resent_states: dict[ipywidgets.Widget, Any] = {}
        self.on_msg(self._answer)
        self.observe(self._end_updates, "frame")

    def follow(self, so_far: Callable[[], Timeline]) -> None:
        """Draws the timeline so far if a new frame is due. It may be called at any rate."""
        start = time.perf_counter()
        if start < self._due:
            return
        contents = TimelineView({"": so_far()}, by_stage=False).contents()
        with self._lock:
            update = self._updates.add(contents)
            # A page that is still loading misses the start, and perhaps cannot be heard asking.
            if self.last_asked is None and update.number.bit_count() == 1:
                update = self._updates.whole()
            self._send_update(update)
        self._due = start + max(_SHORTEST_PERIOD, (time.perf_counter() - start) / _SHARE_OF_TIME)

    def ask_while_running(
        self, thread: threading.Thread, widgets: Sequence[ipywidgets.Widget]
    ) -> None:
        """Has the page ask for updates until `thread`, which has been started, ends.

        The answers also carry the changes that the thread makes to `widgets`.
        """
        with self._lock:
            self._thread, self._resent_states = thread, dict.fromkeys(widgets)
            self.send({"newest": self._updates.newest, "has_more": True})

    def _answer(self, _widget: Any, question: Any, _buffers: Any) -> None:
        with self._lock:
            self.last_asked = time.monotonic()
            self.pages.add(question.get("page"))
            has_more = self._thread is not None and self._thread.is_alive()
            if question["frame"] != list(self.frame[-_CHECKSUM_BYTES:]):
                self.send_state("frame")
            for update in self._updates.since(question["update"]):
                self._send_update(update)
            for widget, resent in self._resent_states.items():
                if (state := widget.get_state()) != resent:
                    self._resent_states[widget] = state
                    widget.send_state()
            self.send({"newest": self._updates.newest, "has_more": has_more})

    def _send_update(self, update: Update) -> None:
        self.send({"update": update.number, "is_whole": update.is_whole}, [update.data])

    def _end_updates(self, _change: Any) -> None:
        with self._lock:
            self._updates.end()


def bundle(widget: ipywidgets.Widget, description: str) -> dict[str, Any]:
    """The widget's display bundle, with `description` in place of its long and changing repr."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"text/plain": description, "application/vnd.jupyter.widget-view+json": view}
