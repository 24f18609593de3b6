"""A widget for each knob of `Tuning`."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import ipywidgets as w

from cuzk_nb.machine import usable_cpus
from cuzk_nb.scheduling.tuning import HOST_STAGES, KNOBS, Tuning

_IN_VIEW = ("concurrency", "gpu_workers", "preset", "prestage", "lock")
_NO_EFFECT = "no effect on the CPU backend, which has no transfers and no memory of its own"
# Colab has ipywidgets 7, which gives this trait another name.
_TOOLTIP = "tooltip" if hasattr(w.Dropdown, "tooltip") else "description_tooltip"


class Controls:
    def __init__(
        self, tuning: Tuning, automatic: dict[str, int], on_cpu: bool, changed: Callable[[], None]
    ) -> None:
        """`automatic` holds the value that a run would choose for each count that is not set."""
        self._automatic, self._changed, self._setting = automatic, changed, False
        self.widgets = {name: self._widget(name, on_cpu) for name in KNOBS}
        self._set(tuning)
        for widget in self.widgets.values():
            widget.observe(self._on_change, "value")

        def row(names: Any) -> w.Box:
            return w.Box([self.widgets[x] for x in names], layout=w.Layout(flex_flow="row wrap"))

        others = row(name for name in KNOBS if name not in _IN_VIEW)
        note = (
            f"<small>Greyed-out knobs have {_NO_EFFECT}. Runs recorded on an H100 show them: "
            "<code>%gpu_timeline recorded:pageable recorded:fast</code></small>"
        )
        folded = w.Accordion([others], selected_index=None)
        folded.set_title(0, "Other knobs")
        rows = [row(_IN_VIEW[:2]), row(_IN_VIEW[2:]), folded]
        if on_cpu:
            rows.append(_text(note))
        self.box = w.VBox(rows)

    def tuning(self) -> Tuning:
        values = {name: widget.value for name, widget in self.widgets.items()}
        return Tuning(**{k: v for k, v in values.items() if v not in ("", self._automatic.get(k))})

    def _widget(self, name: str, on_cpu: bool) -> Any:
        knob = KNOBS[name]
        disabled = on_cpu and knob.gpu_only
        common = {
            "description": name.replace("_", " "),
            _TOOLTIP: _NO_EFFECT if disabled else knob.help,
            "disabled": disabled,
            "style": {"description_width": "115px"},
            "layout": w.Layout(width="270px" if knob.choices else "340px"),
        }
        if knob.choices:
            return w.Dropdown(options=knob.choices, **common)
        if name == "host_stages":
            subsets = (x for n in range(len(HOST_STAGES) + 1) for x in combinations(HOST_STAGES, n))
            return w.Dropdown(options=[(", ".join(x) or "none", x) for x in subsets], **common)
        if name.endswith("_memory"):
            return w.Text(
                placeholder="automatic, or as in 14GiB", continuous_update=False, **common
            )
        most = {"gpu_workers": 4, "queue_depth": 16}.get(name, max(4, usable_cpus()))
        return w.IntSlider(min=1, max=most, continuous_update=False, **common)

    def _set(self, tuning: Tuning) -> None:
        self._setting = True
        for name, widget in self.widgets.items():
            value = getattr(tuning, name)
            if isinstance(widget, w.IntSlider):
                value = value or self._automatic[name]
                widget.max = max(widget.max, value)
            widget.value = str(value or "") if isinstance(widget, w.Text) else value
        self._setting = False

    def _on_change(self, change: Any) -> None:
        if self._setting:
            return
        if change["owner"] is self.widgets["preset"]:
            self._set(Tuning(preset=change["new"]))
        self._changed()


def _text(html: str) -> w.HTML:
    return w.HTML(f'<div style="line-height:1.4">{html}</div>')
