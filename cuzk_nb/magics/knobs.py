"""The knobs of `Tuning` as flags and as `%config` defaults."""

import argparse
from collections.abc import Callable
from typing import Any

from IPython.core.magic import Magics
from IPython.core.magic_arguments import argument
from traitlets import Any as AnyTrait

from cuzk_nb.scheduling.tuning import KNOBS, Tuning, flag

_TRAITS = {name: AnyTrait(None, help=knob.help).tag(config=True) for name, knob in KNOBS.items()}
KnobDefaults: Any = type("KnobDefaults", (Magics,), _TRAITS | {"__module__": __name__})


def knob_arguments(magic: Callable[..., Any]) -> Callable[..., Any]:
    for name, knob in reversed(KNOBS.items()):
        shown = "|".join(knob.choices) or None
        magic = argument(flag(name), help=knob.help, metavar=shown)(magic)
    return magic


def tuning_of(options: argparse.Namespace, defaults: Any) -> Tuning:
    """Builds the tuning. A flag wins over a `%config` default, which wins over the preset."""
    return Tuning(**{x: getattr(options, x) or getattr(defaults, x) for x in KNOBS})
