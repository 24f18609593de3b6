"""Turns a traced circuit into a witness program, with a routine for each of its templates."""

import numpy as np

from cuzk_nb.circuits.template import Template
from cuzk_nb.kernels.constants import Operation
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.witness.program import Program


def program_of(circuit: Template, outputs: int) -> Program:
    """The program takes the inputs, whose wires follow the outputs, and then any given values."""
    program, numbers = Program(circuit.curve, circuit.wires), dict[Template, int]()
    for template in circuit.sub_circuits():
        _add_routine(program, template, numbers, 1, 1 + template.inputs)
    _add_routine(program, circuit, numbers, 1 + outputs, 0)
    return program


def _add_routine(
    program: Program,
    template: Template,
    numbers: dict[Template, int],
    first_input: int,
    first_signal: int,
) -> None:
    """Adds the template's routine, and notes its number in `numbers`.

    `add_trace` takes the fields of `Trace` in `native/witness/from_rows.hpp`, in their order.
    """
    calls, code = template.calls, template.code.copy()
    # A call's given values follow its arguments. Wire 0 stands for each of those.
    passed = [np.append(x.arguments, np.zeros(x.template.given, np.uint32)) for x in calls]
    is_call = code[:, 0] == Operation.CALL
    code[is_call, 1] = [numbers[call.template] for call in calls]
    code[is_call, 3] = np.cumsum([0, *map(len, passed)])[:-1]
    results = sorted({wire for wire in template.uses.results if wire > template.inputs})
    program.call(
        "add_trace",
        1,
        *(array for rows in (*template.rows, template.hints) for array in rows),
        to_words(template.coefficients),
        len(template.coefficients),
        code,
        len(code),
        np.concatenate([np.zeros(0, np.uint32), *passed]),
        np.array(results, np.uint32),
        len(results),
        first_input,
        1 + template.inputs,
        first_signal,
    )
    numbers[template] = len(numbers)
