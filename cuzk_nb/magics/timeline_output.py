"""What `%gpu_timeline` shows."""

from collections.abc import Callable, Mapping
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from cuzk_nb.magics.status import empty_output, has_widgets
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.live import Plots, bundle
from cuzk_nb.views.monitor import Monitor, Source
from cuzk_nb.views.timelines import TimelineView
from cuzk_nb.views.what_if import WhatIf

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


def show_what_if(recording: Timeline) -> None:
    """Displays the sliders, and under them a still copy of the newest prediction."""
    handle: Any = None

    def show_still(still: dict[str, Any]) -> None:
        nonlocal handle
        if handle is None:
            handle = display(still, raw=True, display_id=True)
        else:
            handle.update(still, raw=True)

    sliders = WhatIf(recording, show_still)
    description = "(sliders over a prediction, which need a running kernel)"
    display(bundle(sliders.box, description), raw=True)
    sliders.update()


def monitor(
    shell: InteractiveShell,
    source: Source,
    seconds: float | None,
    finished: Callable[[Timeline], None],
) -> Monitor:
    """Watches the source. It blocks for `seconds`, or else runs in the background until stopped."""
    if not has_widgets(shell):

        def report(timeline: Timeline) -> None:
            show(shell, {"": timeline})
            finished(timeline)

        live = Monitor(source, lambda _: None, report)
        live.watch(seconds or _TERMINAL_SECONDS)
        return live

    def end(timeline: Timeline) -> None:
        for event, listener in listeners.items():
            shell.events.unregister(event, listener)
        finished(timeline)

    live = Monitor(source, lambda still: handle.update(still, raw=True), end)
    display(bundle(live.box, "(live plots, which need a running kernel)"), raw=True)
    handle = empty_output()
    listeners = {"pre_run_cell": live.cell_began, "post_run_cell": live.cell_ended}
    for event, listener in listeners.items():
        shell.events.register(event, listener)
    if seconds is None:
        live.start()
    else:
        live.watch(seconds or _TERMINAL_SECONDS)
    return live
