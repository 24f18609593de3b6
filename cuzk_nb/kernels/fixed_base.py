"""Computes many multiples of one point, from a table of its multiples for each window."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.points import Bases, Point, normalize, stack
from cuzk_nb.kernels.steps import Buffer, Launch, Step, Words
from cuzk_nb.machine import usable_cpus

_SLICE = 1 << 22


class FixedBase:
    def __init__(self, backend: Backend, base: Point, expected_count: int) -> None:
        self._backend, self._group = backend, base.group
        bits = base.group.curve.r.bit_length()

        def additions(c: int) -> int:
            """A table entry costs about 1.5·c additions, and a multiple costs one per window."""
            return -(-bits // c) * (expected_count + (3 * c << c) // 4)

        self._c = c = min(range(2, 17), key=additions)
        powers = [base]
        while len(powers) * c < bits:
            powers.append((1 << c) * powers[-1])
        size = len(powers) << c - 1
        self._table = backend.empty(size * base.group.point_bytes)
        sums = backend.empty(size * base.group.xyzz_bytes)
        fill = Launch("fill_base_table", base.group, size, sums, backend.upload(stack(powers)), c)
        backend.run([fill, normalize(base.group, self._table, sums)])

    def times(self, scalars: Buffer) -> Buffer:
        """Returns scalars[i]·base for every i, as stored points on the device."""
        group, count = self._group, scalars.nbytes // SCALAR_BYTES
        result = self._backend.empty(count * group.point_bytes)
        sums = self._backend.empty(min(count, _SLICE) * group.xyzz_bytes)
        steps: list[Step] = []
        for first in range(0, count, _SLICE):
            n = min(_SLICE, count - first)
            factors = scalars.part(first * SCALAR_BYTES, n * SCALAR_BYTES)
            target = result.part(first * group.point_bytes, n * group.point_bytes)
            steps.append(Launch("multiply_base", group, n, sums, factors, self._table, self._c))
            steps.append(normalize(group, target, sums))
        self._backend.run(steps)
        return result

    def bases(self, scalars: Words) -> Bases:
        """Returns scalars[i]·base on the host. The device holds only a slice of them at a time."""
        with ThreadPoolExecutor(usable_cpus()) as pool:
            flags = pool.map(_are_nonzero, _slices(scalars))
            nonzero = np.flatnonzero(np.concatenate([np.zeros(0, np.bool_), *flags]))
            points = pages((len(nonzero), self._group.words), np.uint64)
            # A download into untouched pages would take their faults one by one.
            list(pool.map(lambda part: part.fill(0), _slices(points)))
        for places, target in zip(_slices(nonzero), _slices(points), strict=True):
            has_gaps = places[-1] - places[0] >= len(places)
            part = scalars.take(places, axis=0) if has_gaps else scalars[places[0] : places[-1] + 1]
            self._backend.download(self.times(self._backend.upload(part)), target)
        return Bases.at(self._group, points, nonzero, len(scalars))


def _slices(array: NDArray[Any]) -> list[NDArray[Any]]:
    return [array[first : first + _SLICE] for first in range(0, len(array), _SLICE)]


def _are_nonzero(scalars: Words) -> NDArray[np.bool_]:
    return (scalars[:, 0] | scalars[:, 1] | scalars[:, 2] | scalars[:, 3]).astype(np.bool_)
