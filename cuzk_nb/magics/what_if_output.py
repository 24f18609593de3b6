"""What `%gpu_timeline --what-if` shows."""

from typing import Any

from IPython.display import display

from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.live import bundle
from cuzk_nb.views.what_if import WhatIf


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
