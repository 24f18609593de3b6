"""Finds a test, such as `a == b`, whose result reaches no assertion and no output.

Such a test looks like a requirement but is none: the circuit proves whichever way it comes out.
"""

from collections.abc import Iterable

from cuzk_nb.circuits.template import Template, wires_of
from cuzk_nb.errors import CircuitError
from cuzk_nb.kernels.constants import Operation

_Known = dict[tuple[Template, frozenset[int]], list[int]]
"""For a template and those of its results that matter, the inputs that then matter."""


def refuse_unused_tests(template: Template, outputs: Iterable[int]) -> None:
    if template.has_tests:
        _inputs_that_matter(template, frozenset(outputs), (), {})


def _inputs_that_matter(
    template: Template, results: frozenset[int], callers: tuple[str, ...], known: _Known
) -> list[int]:
    """Returns the template's inputs that matter, and refuses a comparison that does not.

    A wire matters if it is asserted, is one of `results`, or goes into a wire that matters.
    Wires are computed from earlier ones, so one pass from the end of the program finds them all.
    """
    if (template, results) in known:
        return known[template, results]
    matter = {*results, *template.uses.asserted}
    for operation, row, wire, count in reversed(template.code.tolist()):
        if operation == Operation.CALL:
            call = template.calls[row]
            lines = (*callers, *call.origin)
            inputs = _inputs_that_matter(call.template, call.results_among(matter), lines, known)
            matter.update(call.arguments[inputs].tolist())
        elif operation == Operation.SOLVE and wire in matter:
            for rows in template.rows:
                matter.update(wires_of(rows, row))
        elif operation == Operation.COMPUTE:
            if wire in matter:
                for operand in range(row, row + 3):
                    matter.update(wires_of(template.hints, operand))
        elif not matter.isdisjoint(range(wire, wire + count)):  # Only a hint has a count.
            matter.update(wires_of(template.hints, row))

    for wires, line in template.uses.tests:
        if matter.isdisjoint(wires):
            problem = "this comparison is never used, so it requires nothing: use cz.assert_equal"
            advice = "its result reaches no assertion and no output"
            raise CircuitError("\n  ".join([problem, *callers, *line, advice]))
    known[template, results] = [i for i in range(template.inputs) if i + 1 in matter]
    return known[template, results]
