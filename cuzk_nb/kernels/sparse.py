"""Sparse matrices over the scalar field. The kernels are in `native/ops/rows.hpp`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from cuzk_nb.errors import InputError
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.constants import CHUNK_TERMS, PLUS_ONE_INDEX
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.scalars import RADIX, montgomery, scaled, to_ints
from cuzk_nb.kernels.steps import Buffer, Launch, Scalars, Words


class RowSums(NamedTuple):
    """Where a matrix times a vector goes. The buffer takes as many rows as it has room for."""

    buffer: Buffer
    first_row: int = 0
    multiplies: bool = False
    """Whether each element is multiplied by its row's sum / R, instead of being replaced."""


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
    def uploaded_bytes(self) -> int: ...

    @property
    @abstractmethod
    def scratch_bytes(self) -> int: ...

    @abstractmethod
    def upload(self, backend: Backend, *, for_witness: bool = True) -> list[Buffer]:
        """Only a packed witness needs the plain coefficients, which take time to compute."""

    @abstractmethod
    def product(
        self, uploaded: list[Buffer], result: RowSums, vector: Scalars, scratch: Buffer
    ) -> list[Launch]:
        """Returns the launches that compute result = matrix·vector. `uploaded` is from `upload`."""

    @abstractmethod
    def transposed_times(self, vector: Words, columns: int) -> Words:
        """Computes the transposed matrix times a vector, on the host."""

    @abstractmethod
    def without_constants(self, rows: range) -> "Matrix":
        """Returns a copy in which these rows lack the terms that are written with column 0."""

    def product_on(self, backend: Backend, result: Buffer, vector: Buffer) -> list[Launch]:
        uploaded = self.upload(backend, for_witness=False)
        scratch = backend.empty(self.scratch_bytes)
        return self.product(uploaded, RowSums(result), Scalars(vector), scratch)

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
    def uploaded_bytes(self) -> int:
        return self.nbytes + (1 + len(self.dictionary)) * SCALAR_BYTES

    @property
    def scratch_bytes(self) -> int:
        return len(self.terms) // CHUNK_TERMS * SCALAR_BYTES

    def upload(self, backend: Backend, *, for_witness: bool = True) -> list[Buffer]:
        assert self.starts[0] == 0 and self.starts[-1] == len(self.terms)
        bit_terms = np.zeros((1, SCALAR_WORDS), np.uint64)
        if for_witness:
            bit_terms = np.concatenate([bit_terms, self._plain(self.dictionary)])
        return [backend.upload(x) for x in (self.starts, self.terms, self.dictionary, bit_terms)]

    def product(
        self, uploaded: list[Buffer], result: RowSums, vector: Scalars, scratch: Buffer
    ) -> list[Launch]:
        return _sums(self, uploaded, result, vector, scratch)

    def transposed_times(self, vector: Words, columns: int) -> Words:
        assert len(vector) >= self.rows
        result = pages((columns, SCALAR_WORDS), np.uint64)
        _add_transposed(self, vector, result)
        return result

    def without_constants(self, rows: range) -> "SparseMatrix":
        is_chosen = np.zeros(self.rows, np.bool_)
        is_chosen[rows.start : rows.stop] = True
        return _without_constants(self, is_chosen)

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
        plain = self._plain(self.dictionary[listed])
        return list(zip(columns.tolist(), to_ints(plain), strict=True))

    def _plain(self, coefficients: Words) -> Words:
        return scaled(self.curve, pow(RADIX, -1, self.curve.r), coefficients)


def identity(curve: Curve, size: int) -> SparseMatrix:
    starts = np.arange(size + 1, dtype=np.uint32)
    terms = np.stack([starts[:-1], np.full(size, PLUS_ONE_INDEX, np.uint32)], axis=1)
    return SparseMatrix(curve, starts, terms, montgomery(curve, 1, -1))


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
    def uploaded_bytes(self) -> int:
        return sum(x.matrix.uploaded_bytes + x.places.nbytes + x.copies.nbytes for x in self.blocks)

    @property
    def scratch_bytes(self) -> int:
        return max(len(block.copies) * block.matrix.scratch_bytes for block in self.blocks)

    def upload(self, backend: Backend, *, for_witness: bool = True) -> list[Buffer]:
        uploaded = []
        for block in self.blocks:
            uploaded += block.matrix.upload(backend, for_witness=for_witness)
            uploaded += [backend.upload(block.places), backend.upload(block.copies)]
        return uploaded

    def product(
        self, uploaded: list[Buffer], result: RowSums, vector: Scalars, scratch: Buffer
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

    def without_constants(self, rows: range) -> "RepeatedMatrix":
        """A row of a block must lie within `rows` in all of its copies, or in none."""
        blocks = []
        for block in self.blocks:
            places = block.places + block.copies[0, 0]
            is_chosen = (rows.start <= places) & (places < rows.stop)
            blocks.append(replace(block, matrix=_without_constants(block.matrix, is_chosen)))
        return RepeatedMatrix(self.curve, blocks)


def _without_constants(matrix: SparseMatrix, is_chosen_row: NDArray[np.bool_]) -> SparseMatrix:
    is_dropped = (matrix.terms[:, 0] == 0) & np.repeat(is_chosen_row, np.diff(matrix.starts))
    dropped_before = np.searchsorted(np.flatnonzero(is_dropped), matrix.starts).astype(np.uint32)
    return replace(matrix, starts=matrix.starts - dropped_before, terms=matrix.terms[~is_dropped])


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
    result: RowSums,
    vector: Scalars,
    scratch: Buffer,
    copies: tuple[int, Buffer | None, int, Buffer | None] = (1, None, 0, None),
) -> list[Launch]:
    """`copies` are their count, their records, the columns that a record gives, and the places."""
    (count, records, given, places), chunks = copies, matrix.term_count // CHUNK_TERMS
    chunk_sums = scratch.part(0, count * matrix.scratch_bytes)
    operands = (*uploaded, matrix.rows, chunks, records, given, *vector, chunk_sums)
    target = (result.buffer, result.first_row, result.buffer.nbytes // SCALAR_BYTES)
    return [
        Launch("sum_chunks", matrix.curve, count * chunks, *operands),
        Launch(
            "sum_rows",
            matrix.curve,
            count * matrix.rows,
            *operands,
            places,
            *target,
            int(result.multiplies),
        ),
    ]
