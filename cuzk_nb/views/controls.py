"""A widget for each knob of `Tuning`, and the other controls that the panels share."""

from collections.abc import Callable, Iterable
from html import escape
from itertools import combinations
from typing import Any

import ipywidgets as w

from cuzk_nb.machine import usable_cpus
from cuzk_nb.scheduling.tuning import HOST_STAGES, KNOBS, Tuning
from cuzk_nb.timeline.words import NO_MATHS
from cuzk_nb.views.labels import ERROR_COLOUR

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
        self.widgets = {
            name: knob_widget(name, _NO_EFFECT if on_cpu and knob.gpu_only else None)
            for name, knob in KNOBS.items()
        }
        self.set(tuning)
        for widget in self.widgets.values():
            widget.observe(self._on_change, "value")

        def row(names: Iterable[str]) -> w.Box:
            return row_of(self.widgets[name] for name in names)

        others = row(name for name in KNOBS if name not in _IN_VIEW)
        note = (
            f"<small>Greyed-out knobs have {_NO_EFFECT}. Try pre-staging on a run that was "
            "recorded on an H100: "
            "<code>%gpu_timeline recorded:pageable --what-if</code></small>"
        )
        folded = w.Accordion([others], selected_index=None)
        folded.set_title(0, "Other knobs")
        rows = [row(_IN_VIEW[:2]), row(_IN_VIEW[2:]), folded]
        if on_cpu:
            rows.append(w.HTML(f'<div style="line-height:1.4">{note}</div>'))
        self.box = w.VBox(rows)

    def tuning(self) -> Tuning:
        values = {name: widget.value for name, widget in self.widgets.items()}
        return Tuning(**{k: v for k, v in values.items() if v not in ("", self._automatic.get(k))})

    def set(self, tuning: Tuning) -> None:
        """Moves the widgets, without reporting a change."""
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
            self.set(Tuning(preset=change["new"]))
        self._changed()


def labelled(description: str, *, is_menu: bool = False) -> dict[str, Any]:
    """Returns the arguments that give a widget its label, and a width that lines it up."""
    return {
        "description": description,
        "style": {"description_width": "115px"},
        "layout": w.Layout(width="270px" if is_menu else "340px"),
    }


def knob_widget(name: str, why_disabled: str | None) -> Any:
    knob = KNOBS[name]
    common = labelled(name.replace("_", " "), is_menu=bool(knob.choices))
    common |= {_TOOLTIP: why_disabled or knob.help, "disabled": why_disabled is not None}
    if knob.choices:
        return w.Dropdown(options=knob.choices, **common)
    if name == "host_stages":
        subsets = (x for n in range(len(HOST_STAGES) + 1) for x in combinations(HOST_STAGES, n))
        return w.Dropdown(options=[(", ".join(x) or "none", x) for x in subsets], **common)
    if name.endswith("_memory"):
        return w.Text(placeholder="automatic, or as in 14GiB", continuous_update=False, **common)
    most = {"gpu_workers": 4, "queue_depth": 16}.get(name, max(4, usable_cpus()))
    return w.IntSlider(min=1, max=most, continuous_update=False, **common)


def row_of(widgets: Iterable[Any]) -> w.Box:
    return w.Box(list(widgets), layout=w.Layout(flex_flow="row wrap"))


def column_of(widgets: Iterable[Any]) -> w.VBox:
    """Stacks the widgets in a box whose text MathJax leaves alone."""
    box = w.VBox(list(widgets))
    for name in NO_MATHS.split():
        box.add_class(name)
    return box


def line_to_copy(line: str) -> str:
    return f'<code title="Click, then copy" style="user-select:all">{escape(line)}</code>'


def message_html(text: str, *, is_error: bool = False) -> str:
    """Returns a line of status. An error has a red bar and a cross, and is announced as one."""
    style = "white-space:pre-wrap;overflow-wrap:anywhere;line-height:1.4;padding:5px 8px"
    if not is_error:
        return f'<div style="{style}">{escape(text)}</div>'
    style += f";border-left:4px solid {ERROR_COLOUR};background:{ERROR_COLOUR}22"
    return f'<div role="alert" style="{style}"><b>✗</b> {escape(text)}</div>'
