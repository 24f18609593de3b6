"""Live plots that go on until Stop is pressed: of this machine's GPUs, or of a daemon."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import ipywidgets as w

from cuzk_nb.timeline.nvml import find_driver
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.controls import row_of
from cuzk_nb.views.live import Plots
from cuzk_nb.views.timelines import TimelineView

_SAMPLES_KEPT = 6000
_FIRST_STILL_SECONDS, _STILL_PERIOD = 0.5, 5

_STILLS_SHARE_OF_TIME = 0.1
"""Making still copies may take this share of the time, so those of a large timeline are rarer."""

_ABANDONED_SECONDS = 120
"""A browser may wake a page that is out of sight only once a minute."""

_UNFINISHED = "<i>This copy was made while the watching went on, so it lacks the end.</i>"
_ABANDONED = "<i>The watching stopped, because no page was showing it any more.</i>"
_RELOADED = (
    "<i>A page that was reloaded keeps an older still copy for the saved notebook. "
    "<code>%gpu_timeline live:last</code> makes a new one.</i>"
)


class Source(Protocol):
    box: w.Widget
    """What it shows above the plots."""
    changing: list[w.Widget]
    """Those of its widgets that it changes while it is watched."""

    def watching(self) -> AbstractContextManager[None]: ...

    def timeline(self) -> Timeline: ...


class ThisMachine:
    """The source of `--live`: the GPUs as they are now, whoever is using them."""

    def __init__(self) -> None:
        self.box, self.changing = w.VBox(), list[w.Widget]()
        driver = find_driver()
        self._bus_ids = driver.bus_ids if driver else ()
        gpus = driver.gpus if driver else ()
        devices = gpus or ("this machine, which shows no GPU: its CPUs",)
        self._recorder = Recorder(devices, "sampling every 100 ms", most_samples=_SAMPLES_KEPT)

    def watching(self) -> AbstractContextManager[None]:
        return self._recorder.sampling(self._bus_ids, whole_machine=True)

    def timeline(self) -> Timeline:
        return self._recorder.timeline()


class Monitor:
    def __init__(
        self,
        source: Source,
        show_still: Callable[[dict[str, Any]], None],
        finished: Callable[[Timeline], None],
    ) -> None:
        """`show_still` gets a still copy now and then, and `finished` the timeline at the end."""
        self.source, self._show_still, self._finished = source, show_still, finished
        self._stopped = threading.Event()
        self._cell_ended: float | None = None
        """When the last cell ended, or None while one runs and may keep a page from being heard."""
        self.plots, self.stop_button = Plots(), w.Button(description="Stop", icon="stop")
        self.stop_button.on_click(lambda _: self.stop())
        self._note = w.HTML()
        self.box = w.VBox([source.box, row_of([self.stop_button, self._note]), self.plots])

    def stop(self) -> None:
        self._stopped.set()

    def cell_began(self, *_: object) -> None:
        self._cell_ended = None

    def cell_ended(self, *_: object) -> None:
        self._cell_ended = time.monotonic()

    def start(self) -> None:
        """Watches in the background, until Stop is pressed or no page shows the plots any more."""
        thread = threading.Thread(None, self.watch, "cuzk-nb live", (math.inf,), daemon=True)
        thread.start()
        self.plots.ask_while_running(thread, [self.stop_button, self._note, *self.source.changing])

    def watch(self, seconds: float) -> None:
        """Samples and draws until `seconds` have passed, Stop is pressed, or an interrupt comes."""
        deadline, still_due = time.monotonic() + seconds, time.monotonic() + _FIRST_STILL_SECONDS
        try:
            with self.source.watching():
                while not self._stopped.wait(0.1) and time.monotonic() < deadline:
                    if self._is_abandoned():
                        self._note.value = _ABANDONED
                        break
                    self.plots.follow(self.source.timeline)
                    # A reloaded page ignores later copies, and keeps the one it saved.
                    if (start := time.monotonic()) >= still_due:
                        view = self._view(self.source.timeline())
                        self._show_still(view.still(self.plots.still, _UNFINISHED))
                        now = time.monotonic()
                        still_due = now + max(_STILL_PERIOD, (now - start) / _STILLS_SHARE_OF_TIME)
        finally:
            self.stop_button.disabled = True
            view = self._view(timeline := self.source.timeline())
            self.plots.frame = view.frame()
            self._show_still(view.still(self.plots.still, self._note.value))
            self._finished(timeline)
            if len(self.plots.pages) > 1:
                self._note.value += f" {_RELOADED}"

    @staticmethod
    def _view(timeline: Timeline) -> TimelineView:
        return TimelineView({"": timeline}, by_stage=False)

    def _is_abandoned(self) -> bool:
        """Whether the page has gone, as when it is reloaded unsaved and so loses its Stop."""
        asked, cell_ended = self.plots.last_asked, self._cell_ended
        if asked is None or cell_ended is None:
            return False
        return time.monotonic() - max(asked, cell_ended) > _ABANDONED_SECONDS
