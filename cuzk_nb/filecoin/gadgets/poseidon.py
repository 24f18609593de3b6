"""Poseidon with x⁵, as neptune's legacy circuit has it, and the same hash of plain integers."""

import functools
from collections.abc import Sequence

from cuzk_nb.circuits.literal import Rows, Wire, template
from cuzk_nb.circuits.lowering import program_of
from cuzk_nb.circuits.sums import Sum
from cuzk_nb.curves import BLS12_381
from cuzk_nb.filecoin.gadgets.poseidon_constants import schedule
from cuzk_nb.kernels.scalars import to_ints, to_words
from cuzk_nb.witness.program import Program
from cuzk_nb.witness.values import Witness

RANDOMNESS_TAG = 1 << 40
"""SnapDeals starts the state with this where it hashes to get random numbers."""


@template
def poseidon(rows: Rows, inputs: Sequence[Wire], *, tag: int | None = None) -> Wire:
    """The hash of 2, 8 or 11 numbers. The tag is by default that of a Merkle tree's node."""
    r, (first_constants, rounds) = rows.r, schedule(len(inputs))

    def fifth_power(x: Sum, plus: int) -> Sum:
        square = rows.product(x, x)
        fourth_power = rows.product({square: 1}, {square: 1})
        return {rows.solve(x, {fourth_power: 1}, {0: plus} if plus else {}): 1}

    def mixed(state: list[Sum], matrix: list[list[int]]) -> list[Sum]:
        """Multiplies the state by the matrix.

        The first element's terms go last, where the program adds them to an unbroken chain.
        """
        return [
            rows.sum(
                (k * factor, wire)
                for element, factor in reversed([*zip(state, column, strict=True)])
                if factor
                for wire, k in element.items()
            )
            for column in zip(*matrix, strict=True)
        ]

    # The tag is a constant, so its first S-box needs no rows. The inputs are wires already.
    start = (tag or (1 << len(inputs)) - 1) + first_constants[0]
    state = [{0: (pow(start, 5, r) + rounds[0].constants[0]) % r}]
    for i, wire in enumerate(inputs, 1):
        state.append(fifth_power({wire: 1, 0: first_constants[i]}, rounds[0].constants[i]))
    state = mixed(state, rounds[0].matrix)

    # Each partial round lengthens the rows' sums. `short` is the same state in fewer terms.
    short = list(state)
    for round in rounds[1:]:
        for i, constant in enumerate(round.constants):
            wire = rows.value(state[i], same_as=short[i])
            state[i] = short[i] = fifth_power({wire: 1}, constant)
        if max(map(len, short)) > len(short):
            short[1:] = map(rows.scratch, short[1:])
        state, short = mixed(state, round.matrix), mixed(short, round.matrix)
    return rows.value(state[1])


def poseidon_of(values: Sequence[int], tag: int | None = None) -> int:
    """The same hash of integers. It runs the circuit, whose last wire is the result."""
    program = _program(len(values), tag)
    witness = program.run(to_words(values), Witness.new_room(program.wires)).witness
    return to_ints(witness.values(program.wires - 1))[0]


@functools.cache
def _program(arity: int, tag: int | None) -> Program:
    rows = Rows(BLS12_381, arity)
    poseidon(rows, range(1, 1 + arity), **({"tag": tag} if tag else {}))
    return program_of(rows.finished(), 0)
