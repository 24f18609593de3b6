"""Sparse matrices over the scalar field. The kernels are in `native/ops/rows.hpp`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_BYTES, Curve
from cuzk_nb.kernels.backend import Backend, Buffer, Launch, Step, Words

_CHUNK_TERMS = 32


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed rows. Circuits use few distinct coefficients, so a term names one by index."""

    curve: Curve
    starts: NDArray[np.uint32]
    """Row i has the terms from starts[i] up to starts[i + 1]."""
    terms: NDArray[np.uint32]
    """Pairs of a column and an index into `dictionary`."""
    dictionary: Words
    """Coefficients in Montgomery form, starting with 1 and -1."""

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    def product(self, backend: Backend, result: Buffer, vector: Buffer) -> list[Step]:
        """Puts the matrix on the backend, and returns the steps of result = matrix·vector."""
        chunks = len(self.terms) // _CHUNK_TERMS
        matrix = [
            backend.upload(self.starts),
            backend.upload(self.terms),
            backend.upload(self.dictionary),
        ]
        operands = (*matrix, vector, backend.empty(chunks * SCALAR_BYTES))
        return [
            Launch("sum_chunks", self.curve, chunks, *operands, self.rows),
            Launch("sum_rows", self.curve, self.rows, *operands, result),
        ]
