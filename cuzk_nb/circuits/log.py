"""`cz.log`: prints the values of signals whenever a witness is computed.

The values are read from the finished witness, so a circuit has the same constraints, wires and
witness program with and without its logs.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from cuzk_nb.circuits.circuit import signed
from cuzk_nb.circuits.signal import Signal, as_signal
from cuzk_nb.circuits.sums import Formula, Sum
from cuzk_nb.circuits.template import Renumbering, Template, renumbering
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.witness.values import Witness


def log(*values: Any) -> None:
    """Prints text, signals and arrays of them on one line, each time that a witness is computed.

    It prints even if a constraint is violated. The values may be private, so use it for debugging.
    """
    tracer = as_signal(0).tracer
    tracer.note_log(list(_joined(values, " ", str)))


def _joined(
    values: Iterable[Any], separator: str, as_text: Callable[[Any], str]
) -> Iterator[str | Formula]:
    """Yields the parts of a line: a formula for each signal, and text for everything else."""
    for index, value in enumerate(values):
        if index:
            yield separator
        item = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(item, Signal):
            yield as_signal(item).formula()
        elif isinstance(item, list | tuple):
            yield from ("[", *_joined(item, ", ", repr), "]")
        elif isinstance(item, dict):
            yield "{"
            for place, (name, entry) in enumerate(item.items()):
                yield f", {name!r}: " if place else f"{name!r}: "
                yield from _joined([entry], "", repr)
            yield "}"
        else:
            yield as_text(item)


def print_logs(circuit: Template, witness: Witness) -> None:
    """Prints all of a witness's lines at once, so that another thread's cannot come between."""
    if circuit.logs:
        lines: list[str] = []
        _add_lines(lines, circuit, witness, renumbering())
        print("".join(lines), end="")


def _add_lines(lines: list[str], template: Template, witness: Witness, outer: Renumbering) -> None:
    """Adds the lines of one call. `outer` gives the place of each of its wires in the witness."""
    r = template.curve.r

    def total(terms: Sum) -> int:
        return sum(k * to_ints(witness.values(outer(w), outer(w) + 1))[0] for w, k in terms.items())

    def text(part: str | Formula) -> str:
        if isinstance(part, str):
            return part
        a, b, c = map(total, part)
        return str(signed((a * b + c) % r, r))

    for entry in template.logs:
        if isinstance(entry, int):
            call = template.calls[entry]
            _add_lines(lines, call.template, witness, call.renumbering(outer))
        else:
            lines.append("".join(map(text, entry)) + "\n")
