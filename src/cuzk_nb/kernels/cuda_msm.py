"""Plans an MSM for a GPU: the window, the scratch memory and the launches.

The kernels are in `native/gpu`: `sort.cu`, `batch_add.cu` and `buckets.cu`, in that order. No
launch depends on a value that the device computes, so a plan can be captured as a graph.
"""

from dataclasses import dataclass

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.kernels.backend import Buffer, Launch, Mirror, Msm, MsmPlan, Step
from cuzk_nb.kernels.cuda_modules import SCALAR_BLOCK

_SHORTEST_RUN = 4
_RUNS_PER_MULTIPROCESSOR = 1536
"""A whole number of waves, whether 256, 384 or 512 threads are resident."""

_ENTRY_BYTES = 8
_SECTOR_BYTES = 32

# What choosing a window weighs, in field products.
_ENTRY_COST = 11
"""A mixed addition, and sorting its entry."""
_BUCKET_COST = 34
"""Two full additions, and clearing and moving the bucket."""


@dataclass(frozen=True)
class Limits:
    multiprocessors: int
    l2_bytes: int
    memory_bytes: int
    slice_points: int = 1 << 24
    """Bases are sorted and added this many at a time, which bounds the list of entries."""


class GpuMsm:
    def __init__(self, msm: Msm, limits: Limits) -> None:
        self.msm, self.limits = msm, limits
        self.c = min(self._affordable_windows(), key=self._cost)
        self.windows = self._windows(self.c)
        self.buckets = self._buckets(self.c)
        self.slice_points = min(msm.count, limits.slice_points)
        entries = self.slice_points * self.windows
        self.runs = min(
            limits.multiprocessors * _RUNS_PER_MULTIPROCESSOR, -(-entries // _SHORTEST_RUN)
        )
        self._cursors = _round_up(self.buckets, 4 * SCALAR_BLOCK)  # place_buckets takes four each
        self._sizes = {
            "buckets": self.buckets * msm.group.xyzz_bytes,
            "heads": self.runs * msm.group.xyzz_bytes,
            "counters": 4 * self._cursors + 16,
            "entries": entries * _ENTRY_BYTES,
        }

    @property
    def scratch_bytes(self) -> int:
        return sum(self._sizes.values())

    @property
    def sums_shape(self) -> tuple[int, int]:
        return self.windows * self.c, 2 * self.msm.group.words

    def plan(self, scratch: Buffer, sums: Mirror) -> MsmPlan:
        parts, offset = {}, 0
        for name, nbytes in self._sizes.items():
            parts[name] = scratch.part(offset, nbytes)
            offset += nbytes
        group, buckets = self.msm.group, parts["buckets"]

        steps: list[Step] = [self._clear(buckets)]
        for first in range(0, self.msm.count, self.limits.slice_points):
            steps += self._add_slice(first, **parts)
        for log_half in reversed(range(self.c - 1)):
            items = self.windows * (self.c - 1 - log_half) << log_half
            steps.append(Launch("fold_buckets", group, items, buckets, self.c, log_half))
        steps.append(Launch("gather_sums", group, len(sums.host), sums.device, buckets, self.c))
        return MsmPlan(group, steps, sums)

    def _add_slice(
        self, first: int, buckets: Buffer, heads: Buffer, counters: Buffer, entries: Buffer
    ) -> list[Step]:
        group, curve = self.msm.group, self.msm.group.curve
        scalars, indices = self.msm.scalars, self.msm.indices
        count = min(self.slice_points, self.msm.count - first)
        points = self.msm.points.part(first * group.point_bytes, count * group.point_bytes)
        if indices is None:
            scalars = scalars.part(first * SCALAR_BYTES, count * SCALAR_BYTES)
        else:
            indices = indices.part(4 * first, 4 * count)
        cursors, total = counters.part(0, 4 * self._cursors), counters.part(4 * self._cursors, 4)

        def visit_digits(kernel: str, bytes_per_bucket: int) -> Launch:
            in_cache = self.limits.l2_bytes // 2 // (bytes_per_bucket << self.c - 1)
            per_sweep = max(1, min(in_cache, self.windows))
            width = _round_up(count, SCALAR_BLOCK)
            items = width * -(-self.windows // per_sweep)
            layout = (count, width, self.c, per_sweep)
            return Launch(kernel, curve, items, scalars, indices, *layout, cursors, entries)

        runs = (entries, cursors, total, self.runs, _SHORTEST_RUN)
        deepest_rank = min(self.runs - 1, -(-count // _SHORTEST_RUN))  # all points in one bucket
        return [
            self._clear(counters),
            visit_digits("count_digits", 4),
            Launch("place_buckets", curve, self._cursors // 4, cursors, total),
            visit_digits("scatter_digits", 4 + _SECTOR_BYTES),
            Launch("batch_add", group, self.runs, *runs, points, buckets, heads),
            *(
                Launch("merge_heads", group, self.runs, *runs, buckets, heads, 1 << level)
                for level in range(deepest_rank.bit_length())
            ),
        ]

    def _clear(self, buffer: Buffer) -> Launch:
        return Launch("clear", self.msm.group.curve, buffer.nbytes // 16, buffer)

    def _windows(self, c: int) -> int:
        return -(-self.msm.group.curve.r.bit_length() // c)

    def _buckets(self, c: int) -> int:
        return self._windows(c) << c - 1

    def _affordable_windows(self) -> list[int]:
        most = self.limits.memory_bytes // 16 // self.msm.group.xyzz_bytes
        return [c for c in range(2, 25) if c == 2 or self._buckets(c) <= most]

    def _cost(self, c: int) -> int:
        return _ENTRY_COST * self.msm.dense * self._windows(c) + _BUCKET_COST * self._buckets(c)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
