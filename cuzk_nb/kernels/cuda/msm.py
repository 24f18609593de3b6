"""The launches of an MSM on a GPU.

The kernels are in `native/gpu`: `sort.cu`, `batch_add.cu` and `buckets.cu`, in that order. No
launch depends on a value that the device computes, so a plan can be captured as a graph.
"""

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.kernels.backend import Msm, MsmBuffers, MsmLimits, MsmPlan
from cuzk_nb.kernels.cuda.modules import SCALAR_BLOCK
from cuzk_nb.kernels.cuda.windows import SHORTEST_RUN, Chip, Pass, best_windows
from cuzk_nb.kernels.steps import Argument, Buffer, Launch, Step

_STAGED = 4096
"""The entries that a block of the sort has room for."""


class GpuMsm(MsmPlan):
    def __init__(self, msm: Msm, limits: MsmLimits, chip: Chip) -> None:
        self.msm, self.windows = msm, best_windows(msm, limits, chip)
        self.slice_points = self.windows.slice_points
        self.scratch_bytes = self.windows.scratch_bytes
        self.sums = self.windows.passes[-1].end_bit
        self.products = self.windows.products

    def steps(self, first: int, points: Buffer, buffers: MsmBuffers) -> list[Step]:
        count = min(self.slice_points, self.msm.count - first)
        steps: list[Step] = []
        for one in self.windows.passes:
            parts = {x: buffers.scratch.part(*at) for x, at in self.windows.scratch(one).items()}
            has_entries = self.windows.most_entries(one) > 0
            if has_entries:
                steps += self._sort(one, first, count, buffers, parts)
            if first == 0:
                steps.append(self._clear(parts["buckets"]))
            if has_entries:
                steps += self._add(one, count, points, parts)
            if first + count == self.msm.count:
                steps += self._fold(one, parts["buckets"], buffers.sums)
        return steps

    def _sort(
        self, one: Pass, first: int, count: int, buffers: MsmBuffers, parts: dict[str, Buffer]
    ) -> list[Launch]:
        scalars, indices = buffers.scalars, buffers.indices
        if indices is None:
            scalars = scalars.part(first * SCALAR_BYTES, count * SCALAR_BYTES)
        else:
            indices = indices.part(4 * first, 4 * count)
        curve, table, shifts = self.msm.group.curve, self.msm.table, self.windows.shifts(one)

        expected = self.msm.count + self.msm.dense * (self.windows.digits(one) - 1)
        share = max(1, _STAGED * self.msm.count // expected // SCALAR_BLOCK) * SCALAR_BLOCK
        shape = (one.first_bit, one.c, one.windows, table.copies, table.bits)
        source: tuple[Argument, ...] = (scalars, indices, count, share, *shape)
        name, blocks, launches = "digits", -(-count // share), []
        for level, shift in enumerate(shifts):
            counters = parts[f"bins {shift}"]
            bins, total = _bins_and_total(counters)
            out = parts["entries" if (len(shifts) - level) % 2 else "spare"]
            padding = 0 if shift else self.windows.rounds
            items, arguments = blocks * SCALAR_BLOCK, (*source, shift, bins, out)
            launches += [
                self._clear(counters),
                Launch(f"count_{name}", curve, items, *arguments),
                Launch("place_bins", curve, bins.nbytes // 4, bins, total, out, padding),
                Launch(f"scatter_{name}", curve, items, *arguments),
            ]
            name, blocks = "ranges", -(-self.windows.most_entries(one) // _STAGED)
            source = (out, bins, total, shift)
        return launches

    def _add(self, one: Pass, count: int, points: Buffer, parts: dict[str, Buffer]) -> list[Launch]:
        group, most = self.msm.group, self.windows.runs(one)
        starts, total = _bins_and_total(parts["bins 0"])
        claimed = parts["bins 0"].rest(starts.nbytes + total.nbytes)
        runs = (parts["entries"], starts, total, most, SHORTEST_RUN, self.windows.rounds)
        bases = count * self.msm.table.copies
        scratch = (parts["pairs"], self.windows.slots)
        sums = (parts["buckets"], parts["heads"])
        deepest_rank = min(most - 1, -(-bases // SHORTEST_RUN))  # with all in one bucket
        return [
            Launch(
                "batch_add",
                group,
                self.windows.threads(one),
                *runs,
                claimed,
                points,
                *sums,
                *scratch,
            ),
            *(
                Launch("merge_heads", group, most, *runs, *sums, 1 << level)
                for level in range(deepest_rank.bit_length())
            ),
        ]

    def _fold(self, one: Pass, buckets: Buffer, sums: Buffer) -> list[Launch]:
        group, c = self.msm.group, one.c
        sums = sums.rest(one.first_bit * group.xyzz_bytes)
        return [
            *(
                Launch(
                    "fold_buckets", group, one.windows * (c - 1 - half) << half, buckets, c, half
                )
                for half in reversed(range(c - 1))
            ),
            Launch("gather_sums", group, one.windows * c, sums, buckets, c),
        ]

    def _clear(self, buffer: Buffer) -> Launch:
        return Launch("clear", self.msm.group.curve, buffer.nbytes // 16, buffer)


def _bins_and_total(counters: Buffer) -> tuple[Buffer, Buffer]:
    return counters.part(0, counters.nbytes - 32), counters.part(counters.nbytes - 32, 4)
