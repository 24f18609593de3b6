"""A circuit whose rows and witness program both come from a template."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.circuit import Circuit, Matrices
from cuzk_nb.circuits.lowering import program_of
from cuzk_nb.circuits.repeated_rows import blocks_of, blocks_pay
from cuzk_nb.circuits.template import Template
from cuzk_nb.kernels.sparse import Block
from cuzk_nb.witness.program import Program


class TracedCircuit(Circuit):
    template: Template
    is_dense = False
    """Whether nearly all values of its witnesses are wide, which gives a quicker way to pack."""

    @cached_property
    def program(self) -> Program:
        program = program_of(self.template, self.shape.outputs)
        program.is_dense = self.is_dense
        return program

    def __getstate__(self) -> dict[str, Any]:
        """The program is native, so another process makes its own."""
        return {name: value for name, value in vars(self).copy().items() if name != "program"}

    @property
    def terms(self) -> int:
        """The number of terms in A, B and C together."""
        return self.template.terms

    @property
    def digest(self) -> str:
        return f"{self.template.digest.hex()}-{self.shape.public}"

    def matrices(self) -> Matrices:
        return self.template.flattened()

    def some_rows(self, first: int, end: int) -> Matrices:
        return self.template.part(first, end).flattened()

    def blocks(self, first_rows: Mapping[int, int]) -> list[Block] | None:
        return blocks_of(self.template, first_rows) if blocks_pay(self.template) else None

    def used_wires(self, matrix: int) -> NDArray[np.bool_]:
        return self.template.used_wires(matrix)

    def origin(self, row: int) -> list[str]:
        return self.template.origin(row)
