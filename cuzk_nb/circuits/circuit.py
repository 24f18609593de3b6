"""A rank-1 constraint system, (A·w)·(B·w) = C·w row by row, and how to show it to people."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import MAX_LOG_DOMAIN, Curve
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.kernels.scalars import elementwise_product, to_ints
from cuzk_nb.kernels.sparse import Block, SparseMatrix
from cuzk_nb.kernels.steps import Words
from cuzk_nb.timeline.words import counted

Matrices = tuple[SparseMatrix, SparseMatrix, SparseMatrix]

_CONSTRAINTS_SHOWN = 24
_TERMS_SHOWN = 8
_TERMS_AT_ONCE = 1 << 10
_LEAST_ROWS_AT_ONCE = 1 << 10


@dataclass(frozen=True)
class Shape:
    """The sizes of a circuit.

    Its wires are, in order: the constant 1, the outputs, the public inputs, the private inputs and
    the rest.
    """

    constraints: int
    wires: int
    outputs: int
    public_inputs: int
    private_inputs: int

    @property
    def public(self) -> int:
        return self.outputs + self.public_inputs

    @property
    def domain_size(self) -> int:
        """The least power of two with a row for each constraint, public signal and the constant."""
        return 1 << (self.constraints + self.public).bit_length()

    def check_domain(self) -> None:
        if self.domain_size > 1 << MAX_LOG_DOMAIN:
            raise InputError(
                f"expected at most 2^{MAX_LOG_DOMAIN} constraints and public signals, "
                f"got {self.constraints + self.public + 1:,}"
            )


class Circuit(ABC):
    name: str
    curve: Curve
    follows_bellman = False
    """Whether a setup gives it a key in bellman's form, and not in snarkjs's."""

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash that changes whenever the matrices do."""

    @abstractmethod
    def matrices(self) -> Matrices:
        """The matrices A, B and C, which share one dictionary of coefficients."""

    @abstractmethod
    def wire_names(self, wires: Collection[int]) -> dict[int, str]:
        """The names of those of `wires` that have one."""

    def some_rows(self, first: int, end: int) -> Matrices:
        """The rows of A, B and C from `first` up to `end`."""
        a, b, c = (
            SparseMatrix(self.curve, m.starts - m.starts[0], m.used_terms(), m.dictionary)
            for m in (matrix.part(first, end) for matrix in self.matrices())
        )
        return a, b, c

    def blocks(self, first_rows: Mapping[int, int]) -> list[Block] | None:
        """Some of A, B and C as blocks that recur, or None if they are better kept flat.

        `first_rows` has the numbers of those matrices, from 0, and the row at which each starts.
        """
        return None

    def used_wires(self, matrix: int) -> NDArray[np.bool_]:
        """Tells for each wire whether it occurs in A, B or C, which are numbered from 0."""
        return self.matrices()[matrix].used_columns(self.wires)

    def origin(self, row: int) -> list[str]:
        """The source lines that a constraint comes from, outermost call first."""
        return []

    @property
    def constraints(self) -> int:
        return self.shape.constraints

    @property
    def wires(self) -> int:
        return self.shape.wires

    def __repr__(self) -> str:
        shape = self.shape
        size = (
            f"{self.name} on {self.curve}: {counted(shape.constraints, 'constraint')}, "
            f"{shape.wires:,} wires, {shape.public:,} public, domain {shape.domain_size:,}"
        )
        if shape.constraints > _CONSTRAINTS_SHOWN:
            return size
        matrices = self.matrices()
        rows = (_Row(self, matrices, row) for row in range(shape.constraints))
        return "\n".join([size, *(f"{index:>4}: {row}" for index, row in enumerate(rows))])

    def violation(self, witness: Words, subject: str) -> ProofError | None:
        """The error for the first constraint that `witness` breaks. It shows private values."""
        index, count = self._broken_rows(witness)
        if index is None:
            return None
        matrices = self.some_rows(index, index + 1)
        row, r = _Row(self, matrices, 0), self.curve.r
        left, right, result = (signed(to_ints(m.times(witness))[0], r) for m in matrices)
        headline = f"{subject}: constraint {index:,} is violated"
        if count > 1:
            headline += f", and {count - 1:,} more"
        lines = [
            headline,
            *self.origin(index),
            f"it requires {row}",
            f"but {left} * {right} is not {result}",
        ]
        values = [f"{name} = {signed(to_ints(witness[w])[0], r)}" for w, name in row.names.items()]
        if values:
            lines.append(f"where {', '.join(values)}")
        return ProofError("\n  ".join(lines))

    def _broken_rows(self, witness: Words) -> tuple[int | None, int]:
        """The first constraint that `witness` breaks, and how many it breaks.

        The rows go in slices, whose five vectors take under a tenth of a large witness's memory.
        """
        first_broken, count = None, 0
        step = max(_LEAST_ROWS_AT_ONCE, len(witness) // 64)
        for first in range(0, self.constraints, step):
            a, b, c = (matrix.times(witness) for matrix in self.some_rows(first, first + step))
            broken = np.flatnonzero((elementwise_product(self.curve, a, b) != c).any(axis=1))
            if first_broken is None and len(broken):
                first_broken = first + int(broken[0])
            count += len(broken)
            del a, b, c  # Otherwise they would last until the next slice's vectors are made.
        return first_broken, count


def _row_terms(matrix: SparseMatrix, index: int) -> Iterator[tuple[int, int]]:
    """A row's wires and coefficients, a few at a time, since one row may use every wire."""
    start, end = matrix.starts[index : index + 2].tolist()
    for first in range(start, end, _TERMS_AT_ONCE):
        starts = np.array([first, min(first + _TERMS_AT_ONCE, end)], np.uint32)
        yield from SparseMatrix(matrix.curve, starts, matrix.terms, matrix.dictionary).row(0)


class _Row:
    """One constraint as text, with long sums cut short."""

    def __init__(self, circuit: Circuit, matrices: Matrices, index: int) -> None:
        self._r = circuit.curve.r
        self._lengths = [int(m.starts[index + 1] - m.starts[index]) for m in matrices]
        self._shown_terms = [
            heapq.nsmallest(_TERMS_SHOWN, _row_terms(m, index), key=self._reading_order)
            for m in matrices
        ]
        shown = sorted({wire for terms in self._shown_terms for wire, _ in terms} - {0})
        known = circuit.wire_names(shown)
        self.names = {wire: known.get(wire, f"w{wire}") for wire in shown}

    def __str__(self) -> str:
        a, b, c = map(self._sum, self._shown_terms, self._lengths)
        a, b = (f"({text})" if " " in text else text for text in (a, b))
        return f"{a} * {b} = {c}"

    def _reading_order(self, term: tuple[int, int]) -> tuple[bool, bool, int]:
        return term[0] == 0, signed(term[1], self._r) < 0, term[0]

    def _sum(self, terms: list[tuple[int, int]], length: int) -> str:
        text = ""
        for wire, coefficient in terms:
            k = signed(coefficient, self._r)
            size = str(abs(k)) if abs(k) < 10**20 else f"{str(abs(k))[:6]}…{str(abs(k))[-4:]}"
            if wire == 0:
                term = size
            else:
                term = self.names[wire] if abs(k) == 1 else f"{size}*{self.names[wire]}"
            if text:
                text += f" - {term}" if k < 0 else f" + {term}"
            else:
                text = f"-{term}" if k < 0 else term
        hidden = length - len(terms)
        return f"{text} + {hidden:,} more" if hidden > 0 else text or "0"


def signed(value: int, r: int) -> int:
    """Values just below r read better as the small negative numbers that they are."""
    return value - r if r - value < 1 << 128 else value
