"""Plans an MSM for a GPU: the window, the scratch memory and the launches.

The kernels are in `native/gpu`: `sort.cu`, `batch_add.cu` and `buckets.cu`, in that order. No
launch depends on a value that the device computes, so a plan can be captured as a graph.
"""

from dataclasses import dataclass

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.kernels.backend import Msm, MsmBuffers, MsmLimits, MsmPlan
from cuzk_nb.kernels.cuda_modules import SCALAR_BLOCK
from cuzk_nb.kernels.steps import Buffer, Launch, Step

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
class Chip:
    multiprocessors: int
    l2_bytes: int


class GpuMsm(MsmPlan):
    def __init__(self, msm: Msm, limits: MsmLimits, chip: Chip) -> None:
        self.msm, self._chip = msm, chip
        self.slice_points = min(msm.count, max(1, limits.slice_points // msm.group.degree))
        self.c = next(c for c in sorted(range(2, 25), key=self._cost) if self._fits(c, limits))
        self.windows = self._windows(self.c)
        self.sums = self.windows * self.c
        self.runs = self._runs(self.c)
        self._parts = self._scratch(self.c)
        self.scratch_bytes = sum(self._parts.values())

    def steps(self, first: int, points: Buffer, buffers: MsmBuffers) -> list[Step]:
        parts, offset = {}, 0
        for name, nbytes in self._parts.items():
            parts[name] = buffers.scratch.part(offset, nbytes)
            offset += nbytes
        group, buckets = self.msm.group, parts["buckets"]

        steps: list[Step] = [] if first else [self._clear(buckets)]
        if points.nbytes:
            steps += self._add_slice(first, points, buffers.scalars, buffers.indices, **parts)
        if first + self.slice_points >= self.msm.count:
            for log_half in reversed(range(self.c - 1)):
                items = self.windows * (self.c - 1 - log_half) << log_half
                steps.append(Launch("fold_buckets", group, items, buckets, self.c, log_half))
            steps.append(Launch("gather_sums", group, self.sums, buffers.sums, buckets, self.c))
        return steps

    def _add_slice(
        self,
        first: int,
        points: Buffer,
        scalars: Buffer,
        indices: Buffer | None,
        *,
        buckets: Buffer,
        heads: Buffer,
        counters: Buffer,
        entries: Buffer,
    ) -> list[Step]:
        group, curve = self.msm.group, self.msm.group.curve
        count = points.nbytes // group.point_bytes
        if indices is None:
            scalars = scalars.part(first * SCALAR_BYTES, count * SCALAR_BYTES)
        else:
            indices = indices.part(4 * first, 4 * count)
        cursors, total = (
            counters.part(0, counters.nbytes - 16),
            counters.part(counters.nbytes - 16, 4),
        )

        def visit_digits(kernel: str, bytes_per_bucket: int) -> Launch:
            in_cache = self._chip.l2_bytes // 2 // (bytes_per_bucket << self.c - 1)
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
            Launch("place_buckets", curve, cursors.nbytes // 16, cursors, total),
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

    def most_entries(self, c: int) -> int:
        """In one slice. A scalar of one has a single digit."""
        dense = min(self.msm.most_dense, self.slice_points)
        return self.slice_points + dense * (self._windows(c) - 1)

    def _runs(self, c: int) -> int:
        most = self._chip.multiprocessors * _RUNS_PER_MULTIPROCESSOR
        return min(most, -(-self.most_entries(c) // _SHORTEST_RUN))

    def _scratch(self, c: int) -> dict[str, int]:
        cursors = _round_up(self._buckets(c), 4 * SCALAR_BLOCK)  # place_buckets takes four each
        return {
            "buckets": self._buckets(c) * self.msm.group.xyzz_bytes,
            "heads": self._runs(c) * self.msm.group.xyzz_bytes,
            "counters": 4 * cursors + 16,
            "entries": self.most_entries(c) * _ENTRY_BYTES,
        }

    def _fits(self, c: int, limits: MsmLimits) -> bool:
        parts = self._scratch(c)
        if limits.scratch_bytes is not None:
            return sum(parts.values()) <= limits.scratch_bytes
        return c == 2 or parts["buckets"] <= limits.bucket_bytes

    def _cost(self, c: int) -> int:
        return _ENTRY_COST * self.msm.dense * self._windows(c) + _BUCKET_COST * self._buckets(c)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
