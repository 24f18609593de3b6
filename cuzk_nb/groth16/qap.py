"""A circuit as polynomials (a QAP), with the choices in which Groth16's implementations differ.

Constraint j says (A·z)_j · (B·z)_j = (C·z)_j of the witness z. It is given the point g^(2j), where
g is a root of unity of order 2n. These n points are the domain, and the odd powers of g are its
coset. Wire i's columns of A, B and C are then the values of its polynomials u_i, v_i and w_i.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.circuit import Circuit, Matrices
from cuzk_nb.errors import InputError, naming
from cuzk_nb.kernels.constants import PLUS_ONE_INDEX
from cuzk_nb.kernels.scalars import montgomery
from cuzk_nb.kernels.sparse import Block, Matrix, RepeatedMatrix, SparseMatrix

BELLMAN_GENERATOR = 7
"""bellman's roots of unity are powers of this."""

VANISHING_ON_COSET = -2
"""The value of t(X) = X^n - 1, which is zero on the domain, at every point of the coset."""

_ROWS_OF_PADDING = 1 << 10


class KeyForm(Enum):
    """What the scalars of a key's H query are. h is the quotient (a·b - c) / t."""

    SNARKJS = "the values of a·b - c on the coset"
    BELLMAN = "the coefficients of h, in bit-reversed order"
    SPECIALIZED = "the values of X·(a·b)′ on the domain"


@dataclass(frozen=True, eq=False)
class Qap:
    rows: Matrix
    """The rows of A and then those of B, each padded to n. `qap_rows` says which rows there are.
    In a specialised key, one of the two may lack its constant terms."""
    g: int
    """The root of unity of order 2n. snarkjs and bellman take different ones."""
    form: KeyForm = KeyForm.SNARKJS

    @property
    def domain_size(self) -> int:
        return self.rows.rows // 2


def qap_rows(circuit: Circuit, matrices: Matrices | None = None) -> SparseMatrix:
    """Returns A above B, each padded to the domain.

    After its constraints A has an input row for the constant and for each public signal, which
    makes their polynomials independent even if the circuit never uses them.
    """
    shape, n = circuit.shape, circuit.shape.domain_size
    with naming(circuit.name):
        shape.check_domain()
    a, b, _ = matrices or circuit.matrices()
    m, extra = shape.constraints, np.arange(shape.public + 1, dtype=np.uint32)
    terms = np.concatenate([a.terms, np.stack([extra, np.zeros_like(extra)], axis=1), b.terms])
    if len(terms) >= 1 << 32:
        raise InputError(
            f"{circuit.name}: expected under 2^32 terms in A and B, got {len(terms):,}"
        )
    starts = np.full(2 * n + 1, len(terms), np.uint32)
    starts[:m] = a.starts[:-1]
    starts[m : m + len(extra)] = len(a.terms) + extra
    starts[m + len(extra) : n] = len(a.terms) + len(extra)
    starts[n : n + m] = b.starts[:-1] + len(a.terms) + len(extra)
    return SparseMatrix(circuit.curve, starts, terms, a.dictionary)


def repeated_qap_rows(circuit: Circuit) -> RepeatedMatrix | None:
    """Returns the matrix of `qap_rows` without flattening, if the circuit repeats itself enough."""
    shape, n, curve = circuit.shape, circuit.shape.domain_size, circuit.curve
    if (blocks := circuit.blocks({0: 0, 1: n})) is None:
        return None

    def add_block(lengths: NDArray[np.intp], first_rows: Sequence[int]) -> None:
        """Adds rows of these lengths. Their terms are the wires from 0 up, in order."""
        starts, wires = np.cumsum([0, *lengths]), np.arange(lengths.sum())
        terms = np.stack([wires, np.full_like(wires, PLUS_ONE_INDEX)], axis=1).astype(np.uint32)
        matrix = SparseMatrix(curve, starts.astype(np.uint32), terms, montgomery(curve, 1))
        copies = np.array([(row, 0) for row in first_rows], np.uint32).reshape(-1, Block.HEAD)
        blocks.append(Block(matrix, np.arange(len(lengths), dtype=np.uint32), copies))

    add_block(np.ones(shape.public + 1, np.intp), [shape.constraints])
    for first, end in ((shape.constraints + shape.public + 1, n), (n + shape.constraints, 2 * n)):
        rest = (end - first) % _ROWS_OF_PADDING
        add_block(np.zeros(rest, np.intp), [first])
        add_block(np.zeros(_ROWS_OF_PADDING, np.intp), range(first + rest, end, _ROWS_OF_PADDING))
    return RepeatedMatrix(curve, [x for x in blocks if x.matrix.rows and len(x.copies)])
