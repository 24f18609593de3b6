"""A sparse matrix times a vector of points. The kernel is in `native/ops/point_rows.hpp`.

The device holds only a slice of the vector at a time.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Group
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.constants import PLUS_ONE_INDEX
from cuzk_nb.kernels.points import Bases, normalize
from cuzk_nb.kernels.scalars import RADIX, scaled, to_ints, to_words
from cuzk_nb.kernels.sparse import SparseMatrix, identity, stacked
from cuzk_nb.kernels.steps import Buffer, Launch, Words
from cuzk_nb.progress import Advance

_RUN_TERMS = 32
_SLICE_ON_GPU, _SLICE_ON_CPU = 1 << 20, 1 << 16


def matrix_times_points(
    backend: Backend, group: Group, matrix: SparseMatrix, points: Words, advance: Advance
) -> Bases:
    """Returns Σ matrix[i, j]·points[j] for every row i."""
    summer = _RunSummer(backend, group, matrix.dictionary)
    lengths = np.diff(matrix.starts).astype(np.int64)
    used = np.flatnonzero(lengths)
    sums = summer.rows(lengths[used], matrix.used_terms(), points, advance)
    is_finite = sums.any(axis=1)
    return Bases.at(group, sums[is_finite], used[is_finite], matrix.rows)


def add_transposed_times_points(
    backend: Backend, group: Group, target: Words, matrix: SparseMatrix, points: Words
) -> None:
    """Adds Σ matrix[j, i]·points[j] to target[i]. Columns that the matrix lacks cost nothing."""
    columns, renumbered = np.unique(matrix.terms[:, 0], return_inverse=True)
    terms = np.stack([renumbered.astype(np.uint32), matrix.terms[:, 1]], axis=1)
    with_target = stacked(replace(matrix, terms=terms), identity(matrix.curve, len(columns)))
    addends = np.concatenate([points[: matrix.rows], target[columns]])
    transposed = with_target.transposed(len(columns))
    target[columns] = matrix_times_points(
        backend, group, transposed, addends, lambda _: None
    ).whole()


class _RunSummer:
    def __init__(self, backend: Backend, group: Group, dictionary: Words) -> None:
        self._backend, self._group, r = backend, group, group.curve.r
        plain = to_ints(scaled(group.curve, pow(RADIX, -1, r), dictionary))
        digits = [_signed_bits(k, r) for k in plain]
        self._dictionary = backend.upload(to_words(bits for pair in digits for bits in pair))
        lengths = [(plus | minus).bit_length() for plus, minus in digits]
        self._lengths = backend.upload(np.array(lengths, np.uint32))

    def rows(
        self, lengths: NDArray[np.int64], terms: NDArray[np.uint32], points: Words, advance: Advance
    ) -> Words:
        """Sums rows of these lengths, none of which is 0. Their terms lie end to end."""
        runs = -(-lengths // _RUN_TERMS)
        first_runs = np.cumsum(runs) - runs
        run_lengths = np.full(runs.sum(), _RUN_TERMS)
        run_lengths[first_runs] = lengths - (runs - 1) * _RUN_TERMS
        run_sums = self._runs(np.append(0, np.cumsum(run_lengths)), terms, points, advance)
        if len(run_sums) == len(lengths):
            return run_sums

        # The runs of a long row are the terms of a shorter one, whose coefficients are all 1.
        is_long = runs > 1
        of_long_rows = np.flatnonzero(np.repeat(is_long, runs)).astype(np.uint32)
        ones = np.stack([of_long_rows, np.full_like(of_long_rows, PLUS_ONE_INDEX)], axis=1)
        sums: Words = run_sums[first_runs]
        sums[is_long] = self.rows(runs[is_long], ones, run_sums, lambda _: None)
        return sums

    def _runs(
        self, starts: NDArray[np.int64], terms: NDArray[np.uint32], points: Words, advance: Advance
    ) -> Words:
        backend, group, count = self._backend, self._group, len(starts) - 1
        sums = np.empty((count, group.words), np.uint64)
        cuts = np.searchsorted(starts[:-1], range(0, len(terms), _slice_size(backend)))
        for first, end in pairwise(sorted({*cuts.tolist(), count})):
            columns, coefficients = terms[starts[first] : starts[end]].T.copy()
            gathered = np.empty((len(columns), group.words), np.uint64)
            library.call("gather_points", group, len(columns), gathered, points, columns)
            own_starts = (starts[first : end + 1] - starts[first]).astype(np.uint32)
            operands = map(backend.upload, (own_starts, gathered, coefficients))
            self._sum_into(sums[first:end], *operands)
            advance(len(columns))
        return sums

    def _sum_into(self, target: Words, *runs: Buffer) -> None:
        backend, group = self._backend, self._group
        sums, affine = backend.empty(len(target) * group.xyzz_bytes), backend.empty(target.nbytes)
        operands = (sums, *runs, self._dictionary, self._lengths)
        backend.run(
            [Launch("sum_runs", group, len(target), *operands), normalize(group, affine, sums)]
        )
        backend.download(affine, target)


def _signed_bits(k: int, r: int) -> tuple[int, int]:
    """Returns `plus` and `minus` with few bits set, whose difference is k modulo r.

    They hold the digits 1 and -1 of the non-adjacent form, which are those of (3k - k) / 2.
    """
    size = min(k, r - k)
    plus, minus = (3 * size & ~size) >> 1, (size & ~(3 * size)) >> 1
    return (plus, minus) if size == k else (minus, plus)


def _slice_size(backend: Backend) -> int:
    return _SLICE_ON_GPU if backend.has_own_memory else _SLICE_ON_CPU
