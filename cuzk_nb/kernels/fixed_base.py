"""Computes many multiples of one point, from a table of its multiples for each window."""

import numpy as np

from cuzk_nb.curves import SCALAR_BYTES, Group
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.points import Bases, Point, stack
from cuzk_nb.kernels.steps import Buffer, Launch, Step, Words

_SLICE = 1 << 22
_POINTS_PER_INVERSION = 64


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
        backend.run([fill, _normalize(base.group, self._table, sums)])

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
            steps.append(_normalize(group, target, sums))
        self._backend.run(steps)
        return result

    def bases(self, scalars: Words) -> Bases:
        """Returns scalars[i]·base on the host. The device holds only a slice of them at a time."""
        nonzero = np.flatnonzero(scalars[:, 0] | scalars[:, 1] | scalars[:, 2] | scalars[:, 3])
        points = pages((len(nonzero), self._group.words), np.uint64)
        for first in range(0, len(points), _SLICE):
            part = self._backend.upload(scalars.take(nonzero[first : first + _SLICE], axis=0))
            self._backend.download(self.times(part), points[first : first + _SLICE])
        return Bases.at(self._group, points, nonzero, len(scalars))


def _normalize(group: Group, affine: Buffer, sums: Buffer) -> Launch:
    count = affine.nbytes // group.point_bytes
    stride = -(-count // _POINTS_PER_INVERSION)
    return Launch("normalize", group, stride, affine, sums, count, stride)
