"""The launches of an MSM on a GPU.

The kernels are in `native/gpu`: `sort.cu`, `batch_add.cu` and `buckets.cu`, in that order. No
launch depends on a value that the device computes, so a plan can be captured as a graph.
"""

from typing import NamedTuple

from cuzk_nb.curves import Curve
from cuzk_nb.kernels.backend import Msm, MsmBuffers, MsmLimits, MsmPlan
from cuzk_nb.kernels.constants import PIECE_BYTES, STAGED_ENTRIES
from cuzk_nb.kernels.cuda.modules import SCALAR_BLOCK
from cuzk_nb.kernels.cuda.windows import COUNTER_TAIL_BYTES, SHORTEST_RUN, Chip, Pass, best_windows
from cuzk_nb.kernels.steps import Argument, Buffer, Launch, Step


class _Source(NamedTuple):
    """A source of entries for a level of the sort. One kernel counts and one scatters them."""

    name: str
    blocks: int
    arguments: tuple[Argument, ...]

    def launch(self, step: str, curve: Curve, *level: Argument) -> Launch:
        items = self.blocks * SCALAR_BLOCK
        return Launch(f"{step}_{self.name}", curve, items, *self.arguments, *level)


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
        for pass_ in self.windows.passes:
            parts = {x: buffers.scratch.part(*at) for x, at in self.windows.scratch(pass_).items()}
            has_entries = self.windows.most_entries(pass_) > 0
            if has_entries:
                steps += self._sort(pass_, first, count, buffers, parts)
            if first == 0:
                steps.append(self._clear(parts["buckets"]))
            if has_entries:
                steps += self._add(pass_, count, points, parts)
            if first + count == self.msm.count:
                steps += self._fold(pass_, parts["buckets"], buffers.sums)
        return steps

    def _sort(
        self, pass_: Pass, first: int, count: int, buffers: MsmBuffers, parts: dict[str, Buffer]
    ) -> list[Launch]:
        """Sorts a slice's digits by bucket. The levels write to two lists in turn."""
        scalars, indices = buffers.scalars, buffers.indices
        if indices is None:
            scalars = scalars.rest(first)
        else:
            indices = indices.part(4 * first, 4 * count)
        curve, table, shifts = self.msm.group.curve, self.msm.table, self.windows.shifts(pass_)

        expected = self.msm.count + self.msm.wide_count * (self.windows.digits(pass_) - 1)
        per_block = (
            max(1, STAGED_ENTRIES * self.msm.count // expected // SCALAR_BLOCK) * SCALAR_BLOCK
        )
        shape = (pass_.first_bit, pass_.c, pass_.windows, table.copies, table.bits)
        factors = (*scalars, indices, count)
        sources = [_Source("digits", -(-count // per_block), (*factors, per_block, *shape))]
        launches = []
        for level, shift in enumerate(shifts):
            if shift == 0 and pass_.first_bit == 0 and scalars.groups is not None:
                blocks = -(-count // STAGED_ENTRIES)
                sources.append(_Source("ones", blocks, (*factors, STAGED_ENTRIES)))
            counters = parts[f"bins {shift}"]
            bins, total = _bins_and_total(counters)
            out = parts["entries" if (len(shifts) - level) % 2 else "spare"]
            padding = 0 if shift else self.windows.rounds
            launches += [
                self._clear(counters),
                *(source.launch("count", curve, shift, bins, out) for source in sources),
                Launch("place_bins", curve, bins.nbytes // 4, bins, total, out, padding),
                *(source.launch("scatter", curve, shift, bins, out) for source in sources),
            ]
            blocks = -(-self.windows.most_entries(pass_) // STAGED_ENTRIES)
            sources = [_Source("ranges", blocks, (out, bins, total, shift))]
        return launches

    def _add(
        self, pass_: Pass, count: int, points: Buffer, parts: dict[str, Buffer]
    ) -> list[Launch]:
        """Adds the sorted points into their buckets, and merges the runs that share a bucket."""
        group, most_runs = self.msm.group, self.windows.runs(pass_)
        starts, total = _bins_and_total(parts["bins 0"])
        claimed = parts["bins 0"].rest(starts.nbytes + total.nbytes)
        runs = (parts["entries"], starts, total, most_runs, SHORTEST_RUN, self.windows.rounds)
        bases = count * self.msm.table.copies
        scratch = (parts["pairs"], self.windows.slots)
        sums = (parts["buckets"], parts["heads"])
        # The most runs share a bucket when every base falls into the same one.
        deepest_rank = min(most_runs - 1, -(-bases // SHORTEST_RUN))
        return [
            Launch(
                "batch_add",
                group,
                self.windows.threads(pass_),
                *runs,
                claimed,
                points,
                *sums,
                *scratch,
            ),
            *(
                Launch("merge_heads", group, most_runs, *runs, *sums, 1 << level)
                for level in range(deepest_rank.bit_length())
            ),
        ]

    def _fold(self, pass_: Pass, buckets: Buffer, sums: Buffer) -> list[Launch]:
        """Reduces the buckets to one partial sum for each bit of the pass."""
        group, c = self.msm.group, pass_.c
        sums = sums.rest(pass_.first_bit * group.xyzz_bytes)
        return [
            *(
                Launch(
                    "fold_buckets", group, pass_.windows * (c - 1 - half) << half, buckets, c, half
                )
                for half in reversed(range(c - 1))
            ),
            Launch("gather_sums", group, pass_.windows * c, sums, buckets, c),
        ]

    def _clear(self, buffer: Buffer) -> Launch:
        return Launch("clear", self.msm.group.curve, buffer.nbytes // PIECE_BYTES, buffer)


def _bins_and_total(counters: Buffer) -> tuple[Buffer, Buffer]:
    """Splits a level's counters into the count of each bin and the total after them."""
    bins = counters.part(0, counters.nbytes - COUNTER_TAIL_BYTES)
    return bins, counters.part(bins.nbytes, 4)
