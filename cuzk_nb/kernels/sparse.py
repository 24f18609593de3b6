"""Sparse matrices over the scalar field. The kernels are in `native/ops/rows.hpp`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from cuzk_nb.errors import InputError
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.constants import CHUNK_TERMS
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.scalars import RADIX, scaled, to_ints
from cuzk_nb.kernels.steps import Buffer, Launch, Scalars, Words


class Matrix(ABC):
    """A matrix that kernels can multiply by a vector."""

    curve: Curve

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def term_count(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @property
    @abstractmethod
    def scratch_bytes(self) -> int: ...

    @abstractmethod
    def upload(self, backend: Backend) -> list[Buffer]: ...

    @abstractmethod
    def product(
        self, uploaded: list[Buffer], result: Buffer, vector: Scalars, scratch: Buffer
    ) -> list[Launch]:
        """Returns the launches that compute result = matrix·vector. `uploaded` is from `upload`."""

    @abstractmethod
    def transposed_times(self, vector: Words, columns: int) -> Words:
        """Computes the transposed matrix times a vector, on the host."""

    def product_on(self, backend: Backend, result: Buffer, vector: Buffer) -> list[Launch]:
        scratch = backend.empty(self.scratch_bytes)
        return self.product(self.upload(backend), result, Scalars(vector), scratch)

    def times(self, vector: Words) -> Words:
        """Computes matrix·vector on the host."""
        result, cpu = np.empty((self.rows, SCALAR_WORDS), np.uint64), CpuBackend()
        cpu.run(self.product_on(cpu, Buffer.of(result), Buffer.of(vector)))
        return result


@dataclass(frozen=True, eq=False)
class SparseMatrix(Matrix):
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
    def term_count(self) -> int:
        return len(self.terms)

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
        self, uploaded: list[Buffer], result: Buffer, vector: Scalars, scratch: Buffer
    ) -> list[Launch]:
        return _sums(self, uploaded, result, vector, scratch)

    def transposed_times(self, vector: Words, columns: int) -> Words:
        assert len(vector) >= self.rows
        result = pages((columns, SCALAR_WORDS), np.uint64)
        _add_transposed(self, vector, result)
        return result

    def part(self, first: int, end: int) -> "SparseMatrix":
        """Returns the rows from `first` up to `end`, without copying them."""
        return SparseMatrix(self.curve, self.starts[first : end + 1], self.terms, self.dictionary)

    def transposed(self, columns: int) -> "SparseMatrix":
        terms = self.used_terms()
        # Sorting each term's column together with its place is much faster than an argsort.
        keys = terms[:, 0].astype(np.uint64) << 32 | np.arange(len(terms), dtype=np.uint64)
        keys.sort()
        order = keys.astype(np.uint32)
        rows = np.repeat(np.arange(self.rows, dtype=np.uint32), np.diff(self.starts))
        starts = np.append(0, np.cumsum(np.bincount(terms[:, 0], minlength=columns)))
        moved = np.stack([rows[order], terms[order, 1]], axis=1)
        return SparseMatrix(self.curve, starts.astype(np.uint32), moved, self.dictionary)

    def used_terms(self) -> NDArray[np.uint32]:
        return self.terms[self.starts[0] : self.starts[-1]]

    def used_columns(self, columns: int) -> NDArray[np.bool_]:
        used = np.zeros(columns, np.bool_)
        used[self.used_terms()[:, 0]] = True
        return used

    def row(self, index: int) -> list[tuple[int, int]]:
        """Returns the terms of one row, as pairs of a column and a plain coefficient."""
        columns, listed = self.part(index, index + 1).used_terms().T
        plain = scaled(self.curve, pow(RADIX, -1, self.curve.r), self.dictionary[listed])
        return list(zip(columns.tolist(), to_ints(plain), strict=True))


def stacked(upper: SparseMatrix, lower: SparseMatrix) -> SparseMatrix:
    """Returns one whole matrix above another. They must share their dictionary."""
    if (count := upper.term_count + lower.term_count) >= 1 << 32:
        raise InputError(f"expected under 2^32 terms in the matrices together, got {count:,}")
    starts = np.concatenate([upper.starts[:-1], lower.starts + upper.term_count])
    terms = np.concatenate([upper.terms, lower.terms])
    return SparseMatrix(upper.curve, starts, terms, upper.dictionary)


@dataclass(frozen=True, eq=False)
class Block:
    """Rows that recur in a matrix, each time on other columns."""

    HEAD: ClassVar[int] = 2

    matrix: SparseMatrix
    places: NDArray[np.uint32]
    """For each row, how far it lies after the first row of its copy."""
    copies: NDArray[np.uint32]
    """A record for each copy. Its head has the copy's first row and a shift. The rest gives the
    columns that stand for the block's first columns. The later ones move by the shift."""


@dataclass(frozen=True, eq=False)
class RepeatedMatrix(Matrix):
    """A matrix in which every row belongs to exactly one copy of one block."""

    curve: Curve
    blocks: list[Block]

    @property
    def rows(self) -> int:
        return sum(len(block.copies) * block.matrix.rows for block in self.blocks)

    @property
    def term_count(self) -> int:
        return sum(len(block.copies) * block.matrix.term_count for block in self.blocks)

    @property
    def nbytes(self) -> int:
        return sum(x.matrix.nbytes + x.places.nbytes + x.copies.nbytes for x in self.blocks)

    @property
    def scratch_bytes(self) -> int:
        return max(len(block.copies) * block.matrix.scratch_bytes for block in self.blocks)

    def upload(self, backend: Backend) -> list[Buffer]:
        return [
            buffer
            for x in self.blocks
            for buffer in (*x.matrix.upload(backend), *map(backend.upload, (x.places, x.copies)))
        ]

    def product(
        self, uploaded: list[Buffer], result: Buffer, vector: Scalars, scratch: Buffer
    ) -> list[Launch]:
        each, launches = len(uploaded) // len(self.blocks), []
        for i, block in enumerate(self.blocks):
            *arrays, places, records = uploaded[i * each : (i + 1) * each]
            count, words = block.copies.shape
            copies = (count, records, words - Block.HEAD, places)
            launches += _sums(block.matrix, arrays, result, vector, scratch, copies)
        return launches

    def transposed_times(self, vector: Words, columns: int) -> Words:
        result = pages((columns, SCALAR_WORDS), np.uint64)
        for block in self.blocks:
            count, words = block.copies.shape
            copies = (block.copies, words - Block.HEAD, block.places)
            _add_transposed(block.matrix, vector, result, count, copies)
        return result


def _add_transposed(
    matrix: SparseMatrix,
    vector: Words,
    result: Words,
    count: int = 1,
    copies: tuple[NDArray[np.uint32] | None, int, NDArray[np.uint32] | None] = (None, 0, None),
) -> None:
    """`copies` are their records, the columns that a record gives, and the places."""
    own = (matrix.starts, matrix.terms, matrix.dictionary, matrix.rows)
    library.call("add_transposed", matrix.curve, count, *own, *copies, vector, result)


def _sums(
    matrix: SparseMatrix,
    uploaded: list[Buffer],
    result: Buffer,
    vector: Scalars,
    scratch: Buffer,
    copies: tuple[int, Buffer | None, int, Buffer | None] = (1, None, 0, None),
) -> list[Launch]:
    """`copies` are their count, their records, the columns that a record gives, and the places."""
    (count, records, given, places), chunks = copies, matrix.term_count // CHUNK_TERMS
    chunk_sums = scratch.part(0, count * matrix.scratch_bytes)
    operands = (*uploaded, matrix.rows, chunks, records, given, *vector, chunk_sums)
    return [
        Launch("sum_chunks", matrix.curve, count * chunks, *operands),
        Launch("sum_rows", matrix.curve, count * matrix.rows, *operands, places, result),
    ]
