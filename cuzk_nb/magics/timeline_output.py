"""What `%gpu_timeline` shows."""

import math
import threading
from collections.abc import Callable, Mapping

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from cuzk_nb.magics.status import empty_output, has_widgets
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.live import Plots, bundle
from cuzk_nb.views.monitor import Monitor
from cuzk_nb.views.timelines import TimelineView

_TERMINAL_SECONDS = 5


def show(shell: InteractiveShell, timelines: Mapping[str, Timeline]) -> None:
    """Displays the live plots, and then a still picture of them.

    The picture is a separate output, because a reopened notebook ignores a widget's own fallback.
    """
    view = TimelineView(timelines)
    if not has_widgets(shell):
        display({"text/plain": view.text}, raw=True)
        return
    plots = Plots(view)
    display(bundle(plots, "(interactive plots, which need a running kernel)"), raw=True)
    display(view.still(plots.still), raw=True)


def monitor(
    shell: InteractiveShell, seconds: float | None, finished: Callable[[Timeline], None]
) -> Monitor:
    """Watches the GPUs. It blocks for `seconds`, or else runs in the background until stopped."""
    live, handle = Monitor(), None
    if has_widgets(shell):
        display(bundle(live.box, "(live plots, which need a running kernel)"), raw=True)
        handle = empty_output()

    def done(timeline: Timeline) -> None:
        view = TimelineView({"": timeline})
        if handle is None:
            display({"text/plain": view.text}, raw=True)
        else:
            live.plots.frame = view.frame()
            handle.update(view.still(live.plots.still), raw=True)
        finished(timeline)

    if seconds is None and handle is not None:
        arguments = (math.inf, done)
        threading.Thread(
            target=live.watch, args=arguments, name="cuzk-nb live", daemon=True
        ).start()
    else:
        live.watch(seconds or _TERMINAL_SECONDS, done)
    return live
