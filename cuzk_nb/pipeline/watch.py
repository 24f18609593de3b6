"""A view of a run while it goes on, and a way to stop it from another thread."""

from collections.abc import Callable

from cuzk_nb import progress
from cuzk_nb.timeline.timeline import Timeline


class Watch:
    def __init__(self, on_tick: Callable[["Watch"], None] | None = None) -> None:
        """`on_tick` is called about ten times a second, by the thread that waits for the run."""
        self._on_tick = on_tick
        self.stopped = False
        self.progress = ""
        self.timeline: Callable[[], Timeline] = lambda: Timeline([])
        """Gives what has been recorded so far."""

    def stop(self) -> None:
        self.stopped = True

    def tick(self, message: str) -> None:
        if message != self.progress:
            progress.tick(message)
        self.progress = message
        if self._on_tick is not None:
            self._on_tick(self)
