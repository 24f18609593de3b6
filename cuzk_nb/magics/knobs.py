"""The knobs of `Tuning` as flags and as `%config` defaults."""

import argparse
from collections.abc import Callable
from typing import Any

from IPython.core.magic import Magics
from IPython.core.magic_arguments import argument
from traitlets import Any as AnyTrait

from cuzk_nb.scheduling.tuning import KNOBS, Tuning, flag, flags_text, from_flags

_TRAITS = {name: AnyTrait(None, help=knob.help).tag(config=True) for name, knob in KNOBS.items()}
KnobDefaults: Any = type("KnobDefaults", (Magics,), _TRAITS | {"__module__": __name__})


def knob_arguments(magic: Callable[..., Any]) -> Callable[..., Any]:
    for name, knob in reversed(KNOBS.items()):
        shown = "|".join(knob.choices) or None
        magic = argument(flag(name), help=knob.help, metavar=shown)(magic)
    return magic


def tuning_of(options: argparse.Namespace, defaults: Any) -> Tuning:
    """Builds the tuning. A flag wins over a `%config` default, which wins over the preset."""
    return from_flags({name: getattr(options, name) or getattr(defaults, name) for name in KNOBS})


def flags_for(tuning: Tuning, defaults: Any) -> str:
    """Returns flags that give this tuning, whatever `%config` defaults are set now."""
    configured = [name for name in KNOBS if getattr(defaults, name) is not None]
    return flags_text(tuning, ["preset", *tuning.changes(), *configured])
