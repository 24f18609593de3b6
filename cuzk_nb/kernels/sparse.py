"""Sparse matrices over the scalar field. The kernels are in `native/ops/rows.hpp`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.constants import CHUNK_TERMS
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.scalars import RADIX, scaled, to_ints
from cuzk_nb.kernels.steps import Buffer, Launch, Words


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A matrix in compressed rows. Circuits have few distinct coefficients, so they are shared."""

    curve: Curve
    starts: NDArray[np.uint32]
    """Row i has the terms from starts[i] up to starts[i + 1]."""
    terms: NDArray[np.uint32]
    """Each term is a pair: its column, and the index of its coefficient in `dictionary`."""
    dictionary: Words
    """The distinct coefficients in Montgomery form, starting with 1 and -1."""

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.terms.nbytes + self.dictionary.nbytes

    @property
    def scratch_bytes(self) -> int:
        return len(self.terms) // CHUNK_TERMS * SCALAR_BYTES

    def upload(self, backend: Backend) -> list[Buffer]:
        assert self.starts[0] == 0 and self.starts[-1] == len(self.terms)
        return [
            backend.upload(self.starts),
            backend.upload(self.terms),
            backend.upload(self.dictionary),
        ]

    def product(
        self, uploaded: list[Buffer], result: Buffer, vector: Buffer, scratch: Buffer
    ) -> list[Launch]:
        """Returns the launches that compute result = matrix·vector. `uploaded` is from `upload`."""
        operands = (*uploaded, vector, scratch.part(0, self.scratch_bytes))
        return [
            Launch("sum_chunks", self.curve, len(self.terms) // CHUNK_TERMS, *operands, self.rows),
            Launch("sum_rows", self.curve, self.rows, *operands, result),
        ]

    def product_on(self, backend: Backend, result: Buffer, vector: Buffer) -> list[Launch]:
        return self.product(self.upload(backend), result, vector, backend.empty(self.scratch_bytes))

    def times(self, vector: Words) -> Words:
        """Computes matrix·vector on the host."""
        result, cpu = np.empty((self.rows, SCALAR_WORDS), np.uint64), CpuBackend()
        cpu.run(self.product_on(cpu, Buffer.of(result), Buffer.of(vector)))
        return result

    def transposed_times(self, vector: Words, columns: int) -> Words:
        assert len(vector) >= self.rows
        result = np.zeros((columns, SCALAR_WORDS), np.uint64)
        arguments = (self.starts, self.terms, self.dictionary, vector, result)
        library.call("add_transposed", self.curve, self.rows, *arguments)
        return result

    def part(self, first: int, end: int) -> "SparseMatrix":
        """Returns the rows from `first` up to `end`, without copying them."""
        return SparseMatrix(self.curve, self.starts[first : end + 1], self.terms, self.dictionary)

    def used_terms(self) -> NDArray[np.uint32]:
        return self.terms[self.starts[0] : self.starts[-1]]

    def used_columns(self, columns: int) -> NDArray[np.intp]:
        used = np.zeros(columns, np.bool_)
        used[self.used_terms()[:, 0]] = True
        return np.flatnonzero(used)

    def row(self, index: int) -> list[tuple[int, int]]:
        """Returns the terms of one row, as pairs of a column and a plain coefficient."""
        columns, listed = self.part(index, index + 1).used_terms().T
        plain = scaled(self.curve, pow(RADIX, -1, self.curve.r), self.dictionary[listed])
        return list(zip(columns.tolist(), to_ints(plain), strict=True))
