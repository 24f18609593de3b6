"""The knobs of `Tuning` as flags and as `%config` defaults."""

import argparse
from collections.abc import Callable
from typing import Any

from IPython.core.magic import Magics
from IPython.core.magic_arguments import argument
from traitlets import Any as AnyTrait

from cuzk_nb.scheduling.tuning import KNOBS, Tuning, flag, plain_values

_AUTO = "auto"
_AUTOMATIC_KNOBS = KNOBS.keys() - plain_values(Tuning()).keys()
"""The knobs that a run works out if they are not set. As their flag's value, "auto" unsets them."""

_TRAITS = {name: AnyTrait(None, help=knob.help).tag(config=True) for name, knob in KNOBS.items()}
KnobDefaults: Any = type("KnobDefaults", (Magics,), _TRAITS | {"__module__": __name__})


def knob_arguments(magic: Callable[..., Any]) -> Callable[..., Any]:
    for name, knob in reversed(KNOBS.items()):
        shown = "|".join(knob.choices) or None
        magic = argument(flag(name), help=knob.help, metavar=shown)(magic)
    return magic


def tuning_of(options: argparse.Namespace, defaults: Any) -> Tuning:
    """Builds the tuning. A flag wins over a `%config` default, which wins over the preset."""
    values = {name: getattr(options, name) or getattr(defaults, name) for name in KNOBS}
    return Tuning(**{k: v for k, v in values.items() if v != _AUTO or k not in _AUTOMATIC_KNOBS})


def flags_for(tuning: Tuning, defaults: Any) -> str:
    """Returns flags that give this tuning, whatever `%config` defaults are set now."""
    configured = [name for name in KNOBS if getattr(defaults, name) is not None]
    values = plain_values(tuning)
    names = dict.fromkeys(["preset", *tuning.changes(), *configured])
    return " ".join(f"{flag(name)} {values.get(name, _AUTO)}" for name in names)
