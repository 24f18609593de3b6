"""Derives the constants of Filecoin's Poseidon, in the optimised form that its circuits use.

Appendix B of the Poseidon paper (Grassi et al., ePrint 2019/458) explains both optimisations. The
round constants move back to just after the S-boxes, which leaves a partial round only one. And a
partial round's matrix is split into a sparse factor and one that moves into the round before.

The state is a row vector, so a matrix multiplies it from the right.
"""

import functools
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.gadgets.poseidon import grain
from cuzk_nb.curves import BLS12_381

_R = BLS12_381.r
_HALF_OF_FULL_ROUNDS = 4
_PARTIAL_ROUNDS = {2: 55, 8: 57, 11: 57}

Integers = NDArray[Any]
"""An array of Python integers."""


@dataclass(frozen=True)
class Round:
    """Raises the first elements to the fifth power, adds a constant to each, and mixes all."""

    constants: list[int]
    """One for each element that is raised: all in a full round, and the first in a partial one."""
    matrix: list[list[int]]


@functools.cache
def schedule(arity: int) -> tuple[list[int], list[Round]]:
    """The constants that are added to the state at the start, and then the rounds."""
    width, partial, half = arity + 1, _PARTIAL_ROUNDS[arity], _HALF_OF_FULL_ROUNDS
    elements = (x for x in grain(_R.bit_length(), width, partial, s_box_code=1) if x < _R)
    plain = np.array([list(islice(elements, width)) for _ in range(2 * half + partial)], object)
    mds = np.array([[pow(i + j + width, -1, _R) for j in range(width)] for i in range(width)])
    unmix = _inverse(mds)

    # Both optimisations work backwards, from the last partial round to the first.
    partial_rounds, pending, matrix = list[Round](), plain[half + partial], mds
    for constants in plain[half : half + partial][::-1]:
        moved = pending @ unmix % _R
        sparse, dense = _split(matrix)
        partial_rounds.insert(0, Round([moved[0]], sparse.tolist()))
        moved[0] = 0
        pending, matrix = constants + moved, mds @ dense % _R

    def full(next_constants: Integers, matrix: Integers = mds) -> Round:
        return Round((next_constants @ unmix % _R).tolist(), matrix.tolist())

    return plain[0].tolist(), [
        *map(full, plain[1:half]),
        full(pending, matrix),
        *partial_rounds,
        *map(full, plain[half + partial + 1 :]),
        full(np.zeros(width, object)),
    ]


def _split(matrix: Integers) -> tuple[Integers, Integers]:
    """Returns `sparse` and `dense`, whose product dense·sparse is the matrix.

    `dense` leaves the first element alone, so it may as well come before a partial round's S-box.
    `sparse` differs from the identity only in its first row and its first column.
    """
    sparse, dense = (np.identity(len(matrix), object) for _ in range(2))
    dense[1:, 1:] = matrix[1:, 1:]
    sparse[0] = matrix[0]
    sparse[1:, 0] = _inverse(matrix[1:, 1:]) @ matrix[1:, 0] % _R
    return sparse, dense


def _inverse(matrix: Integers) -> Integers:
    """Gauss-Jordan elimination. No pivot of these matrices is zero, so no rows are swapped."""
    size = len(matrix)
    rows = np.hstack([matrix, np.identity(size, object)])
    for i in range(size):
        pivot_row = rows[i] * pow(rows[i, i], -1, _R) % _R
        rows = (rows - np.outer(rows[:, i], pivot_row)) % _R
        rows[i] = pivot_row
    return rows[:, size:]
