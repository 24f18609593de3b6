"""MSMs outside a proof's own kernels, and the tables that speed an MSM up."""

import time
from itertools import pairwise

import numpy as np

from cuzk_nb.curves import Group
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Backend, Msm, MsmBuffers, MsmLimits, Table
from cuzk_nb.kernels.points import Bases, Point
from cuzk_nb.kernels.steps import Buffer, Launch, Scalars, Words
from cuzk_nb.progress import Advance

_POINTS_IN_SLICE = 1 << 22


def weighted_sum(group: Group, sums: Words) -> Point:
    """Returns Σ 2^k·sums[k], for points in XYZZ coordinates."""
    result = np.empty(group.words, np.uint64)
    library.call("finish_msm", group, len(sums), result, sums)
    return Point(group, result.tobytes())


def fill_table(backend: Backend, group: Group, table: Table, points: Buffer) -> float:
    """Fills a table whose first copy is already in `points`. Returns the seconds that it took."""
    count = points.nbytes // table.copies // group.point_bytes
    shifts = [
        backend.replay([Launch("shift_points", group, count, target, source, table.bits)])
        for source, target in pairwise(points.split(table.copies))
    ]
    start = time.perf_counter()
    for shift in shifts:  # Each copy is a call of its own, so Ctrl-C works between them.
        shift()
    return time.perf_counter() - start


class ReadyMsm:
    """A planned MSM with scratch memory of its own. Each call runs it and returns the sum."""

    def __init__(
        self,
        backend: Backend,
        msm: Msm,
        points: Buffer,
        scalars: Buffer,
        indices: Buffer | None = None,
        limits: MsmLimits | None = None,
    ) -> None:
        limits = limits or MsmLimits(backend.free_bytes() // 2)
        self.plan = plan = backend.plan_msm(msm, limits)
        self._sums = backend.mirror(plan.sums, 2 * msm.group.words)
        buffers = MsmBuffers(
            Scalars(scalars), indices, backend.empty(plan.scratch_bytes), self._sums.device
        )
        steps = [*plan.all_steps(points, buffers), self._sums.download]
        self._run = backend.replay(steps)

    def __call__(self) -> Point:
        self._run()
        return weighted_sum(self.plan.msm.group, self._sums.host)


def linear_combination(group: Group, points: Words, scalars: Words) -> Point:
    """Computes Σ scalars[i]·points[i] on the host."""
    assert len(points) == len(scalars)
    total = np.empty((1, 2 * group.words), np.uint64)
    library.call("msm", group, len(points), total, points, scalars, None, 0, None)
    return weighted_sum(group, total)


def sliced_msm(backend: Backend, bases: Bases, scalars: Words, advance: Advance) -> Point:
    """Computes Σ scalars[i]·bases[i]. The device holds only one slice of them at a time."""
    total = Point.infinity(bases.group)
    for first in range(0, bases.length, _POINTS_IN_SLICE):
        points = bases.whole(first, first + _POINTS_IN_SLICE)
        count = len(points)
        msm, factors = Msm(bases.group, count, count, count), scalars[first : first + count]
        total += ReadyMsm(backend, msm, backend.upload(points), backend.upload(factors))()
        advance(count)
    return total
