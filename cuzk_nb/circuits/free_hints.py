"""Finds a result of `cz.hint` that no constraint restricts, so that a prover may choose it.

A constraint that only defines a new wire, such as a product or an output, holds for any value of
the hint. So the hint must reach a constraint that can be violated, perhaps through such wires.
"""

from cuzk_nb.circuits.template import Template, wires_of
from cuzk_nb.errors import CircuitError
from cuzk_nb.kernels.constants import Operation

_Known = dict[tuple[Template, frozenset[int]], list[int]]
"""For a template and those of its results that its caller checks, the inputs that are checked."""


def refuse_free_hints(template: Template) -> None:
    if template.has_hints:
        _checked_inputs(template, frozenset(), (), {})


def _checked_inputs(
    template: Template, results: frozenset[int], callers: tuple[str, ...], known: _Known
) -> list[int]:
    """Returns the template's inputs that are checked, and refuses a hint that is not.

    A wire is checked if it is in a constraint that can be violated, is one of `results`, or is in
    the constraint that defines a checked wire. One pass from the end of the program finds them all.
    """
    if (template, results) in known:
        return known[template, results]
    checked = set(results)
    for operation, row, wire, _ in reversed(template.code.tolist()):
        if operation == Operation.CALL:
            call = template.calls[row]
            lines = (*callers, *call.origin)
            inputs = _checked_inputs(call.template, call.results_among(checked), lines, known)
            checked.update(call.arguments[inputs].tolist())
        elif operation == Operation.CHECK or (operation == Operation.SOLVE and wire in checked):
            for rows in template.rows:
                checked.update(wires_of(rows, row))

    for wires, line in template.uses.hints:
        for index, wire in enumerate(wires):
            if wire not in checked:
                which = f"result {index + 1} of {len(wires)}" if len(wires) > 1 else "the result"
                problem = f"no constraint checks {which} of this hint, so a prover could choose it"
                advice = "require what it must satisfy, with cz.assert_equal or cz.assert_range"
                raise CircuitError("\n  ".join([problem, *callers, *line, advice]))
    known[template, results] = [i for i in range(template.inputs) if i + 1 in checked]
    return known[template, results]
