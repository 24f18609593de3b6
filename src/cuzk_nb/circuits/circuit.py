"""A rank-1 constraint system, (A·w)·(B·w) = C·w row by row, and how to show it to people."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from cuzk_nb.curves import MAX_LOG_DOMAIN, Curve
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.kernels.scalars import elementwise_product, to_ints
from cuzk_nb.kernels.sparse import SparseMatrix
from cuzk_nb.kernels.steps import Words
from cuzk_nb.timeline.words import counted

Matrices = tuple[SparseMatrix, SparseMatrix, SparseMatrix]

_CONSTRAINTS_SHOWN = 24
_TERMS_SHOWN = 8


@dataclass(frozen=True)
class Shape:
    """Wires are the constant 1, the outputs, the public inputs, the private inputs, the rest."""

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
        """Room for the constraints and a row each for the constant and the public signals."""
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

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """A hash that changes whenever the matrices do."""

    @abstractmethod
    def matrices(self) -> Matrices:
        """A, B and C, which share one dictionary."""

    @abstractmethod
    def wire_names(self, wires: Collection[int]) -> dict[int, str]:
        """The names of those of `wires` that have one."""

    def origin(self, row: int) -> list[str]:
        """Where a constraint comes from, outermost first."""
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
        matrices = self.matrices()
        a, b, c = (matrix.times(witness) for matrix in matrices)
        product = elementwise_product(self.curve, a, b)
        broken = np.flatnonzero((product != c).any(axis=1))
        if not len(broken):
            return None
        index = int(broken[0])
        row, r = _Row(self, matrices, index), self.curve.r
        left, right, result = (_signed(to_ints(x[index])[0], r) for x in (a, b, c))
        values = (f"{name} = {_signed(to_ints(witness[w])[0], r)}" for w, name in row.names.items())
        others = f", and {len(broken) - 1:,} more" * (len(broken) > 1)
        lines = [
            f"{subject}: constraint {index:,} is violated{others}",
            *self.origin(index),
            f"it requires {row}",
            f"but {left} * {right} is not {result}",
            *[f"where {', '.join(values)}"] * bool(row.names),
        ]
        return ProofError("\n  ".join(lines))


class _Row:
    """One constraint as text, with long sums cut short."""

    def __init__(self, circuit: Circuit, matrices: Matrices, index: int) -> None:
        self._r = circuit.curve.r
        self._sums = [sorted(m.row(index), key=self._reading_order) for m in matrices]
        shown = sorted({wire for terms in self._sums for wire, _ in terms[:_TERMS_SHOWN]} - {0})
        known = circuit.wire_names(shown)
        self.names = {wire: known.get(wire, f"w{wire}") for wire in shown}

    def __str__(self) -> str:
        a, b, c = map(self._sum, self._sums)
        a, b = (f"({text})" if " " in text else text for text in (a, b))
        return f"{a} * {b} = {c}"

    def _reading_order(self, term: tuple[int, int]) -> tuple[bool, bool, int]:
        return term[0] == 0, _signed(term[1], self._r) < 0, term[0]

    def _sum(self, terms: list[tuple[int, int]]) -> str:
        text = ""
        for wire, coefficient in terms[:_TERMS_SHOWN]:
            k = _signed(coefficient, self._r)
            size = str(abs(k)) if abs(k) < 10**20 else f"{str(abs(k))[:6]}…{str(abs(k))[-4:]}"
            term = size if wire == 0 else f"{size}*" * (abs(k) != 1) + self.names[wire]
            text += (" - " if k < 0 else " + ") + term if text else "-" * (k < 0) + term
        hidden = len(terms) - _TERMS_SHOWN
        return f"{text} + {hidden:,} more" if hidden > 0 else text or "0"


def _signed(value: int, r: int) -> int:
    """Values just below r read better as the small negative numbers that they are."""
    return value - r if r - value < 1 << 128 else value
