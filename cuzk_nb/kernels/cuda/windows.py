"""Chooses the windows of a GPU's MSM, and its table, by counting field products and memory.

A scalar is cut into windows of c bits, and each window gives a signed digit. A nonzero digit is an
entry, which says to add a base into one of the window's buckets. The entries are sorted by bucket,
and the sorted list is cut into runs of equal length for the GPU's threads.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cuzk_nb.kernels.backend import Msm, MsmLimits, Table
from cuzk_nb.kernels.constants import (
    ENTRY_BYTES,
    LARGEST_UNHALVED_POINT_BYTES,
    MAX_LOG_BINS,
    SLOT_ELEMENTS,
    WARP_LANES,
)
from cuzk_nb.kernels.cuda.modules import SCALAR_BLOCK, Module

SHORTEST_RUN = 4
"""The fewest entries in a run."""
COUNTER_TAIL_BYTES = 32
"""Room after the counts of the bins for their total, and for the number of runs claimed."""

_MOST_RUNS_PER_THREAD = 4
"""This limit applies to runs that are not halved."""
_HALVINGS = [(rounds, slots) for rounds in (2, 3, 4) for slots in (64, 128, 256, 512)]
_WIDEST_WINDOW = 24

# The cost of each operation, in products of the coordinates' field:
_MIXED_ADDITION = 9.04
_AFFINE_ADDITION = 5.77
_FULL_ADDITION = 13.04
_DOUBLING = 5.85
_INVERSION = 30

# The bytes moved to and from memory, for each entry sorted and for each scalar read:
_SORT_TRAFFIC = 80
_SCALAR_TRAFFIC = 64
_AFFINE_TRAFFIC = 8.5
"""The bytes that an affine addition moves, for each byte of a point."""

_PASS_LATENCY = 50_000
"""The time of the small launches that end a pass, in products for each multiprocessor."""


@dataclass(frozen=True)
class Chip:
    """What the choice of windows needs to know about a GPU."""

    multiprocessors: int
    bytes_per_limb_product: float
    """The bytes that memory moves in the time of one 32-bit product."""
    log_bins: int = MAX_LOG_BINS
    """A level of the sort has at most 2^log_bins bins."""


@dataclass(frozen=True)
class Pass:
    """Adjacent windows of c bits that are sorted, added and folded together."""

    first_bit: int
    c: int
    windows: int

    @property
    def buckets(self) -> int:
        return self.windows << self.c - 1

    @property
    def end_bit(self) -> int:
        return self.first_bit + self.windows * self.c


@dataclass(frozen=True)
class Windows:
    """One way to compute an MSM. With several slices there is one pass, whose buckets persist."""

    msm: Msm
    chip: Chip
    slice_points: int
    passes: tuple[Pass, ...]
    rounds: int = 0
    """How often affine additions halve a run before the mixed additions."""
    slots: int = 0
    """The most pairs in a run, if it is halved."""

    def digits(self, pass_: Pass) -> int:
        """Returns how many digits a full-width scalar has in this pass."""
        table, bits = self.msm.table, self.msm.group.curve.r.bit_length()
        lows = (pass_.first_bit + t * table.bits for t in range(table.copies))
        return sum(
            len(range(low, min(low + pass_.windows * pass_.c, bits), pass_.c)) for low in lows
        )

    def most_entries(self, pass_: Pass) -> int:
        """Returns the most entries that one slice can give. A scalar of one has a single digit."""
        wide_count = min(self.msm.most_wide, self.slice_points)
        ones = self.slice_points - wide_count if pass_.first_bit == 0 else 0
        return wide_count * self.digits(pass_) + ones

    def most_padded(self, pass_: Pass) -> int:
        """Returns the most entries once each bucket is padded to a multiple of 2^rounds."""
        entries = self.most_entries(pass_)
        return entries + min(entries, pass_.buckets) * ((1 << self.rounds) - 1)

    def threads(self, pass_: Pass) -> int:
        """Returns the threads of batch addition: all that the GPU holds, if there is the work."""
        module = Module("batch_add.cu", self.msm.group)
        resident = self.chip.multiprocessors * module.resident_blocks * module.block
        return min(resident, _round_up(-(-self.most_entries(pass_) // SHORTEST_RUN), WARP_LANES))

    def runs(self, pass_: Pass) -> int:
        """Returns the most runs that the sorted list is cut into.

        A thread takes several, or the last warp to finish would have its multiprocessor alone.
        """
        threads = self.threads(pass_)
        share = self.most_padded(pass_) // (threads or 1) + 1
        turns = (
            -(-share // (2 * self.slots))
            if self.slots
            else min(_MOST_RUNS_PER_THREAD, share // 16 or 1)
        )
        return threads * turns

    def shifts(self, pass_: Pass) -> list[int]:
        """Returns a shift for each level of the sort, which makes bins of 2^shift buckets."""
        bits = (pass_.buckets - 1).bit_length()
        levels = -(-bits // self.chip.log_bins) or 1
        return [bits * k // levels for k in reversed(range(levels))]

    def scratch(self, pass_: Pass) -> dict[str, tuple[int, int]]:
        """Returns the offset and size in bytes of each part of the scratch memory."""
        group, shifts = self.msm.group, self.shifts(pass_)
        buckets = _round_up(pass_.buckets, 1 << shifts[0])
        sizes = {
            "entries": self.most_padded(pass_) * ENTRY_BYTES,
            **{f"bins {shift}": _counter_bytes(buckets >> shift) for shift in shifts},
            "buckets": pass_.buckets * group.xyzz_bytes,
            "heads": self.runs(pass_) * group.xyzz_bytes,
            "pairs": self.threads(pass_) * self.slots * SLOT_ELEMENTS * group.point_bytes // 2,
        }
        parts, end = {}, 0
        for name, nbytes in sizes.items():
            parts[name] = (end, nbytes)
            end += _round_up(nbytes, 128)
        # The sort is over before the additions begin, so its second list lies over their memory.
        free = parts["buckets" if self.slice_points == self.msm.count else "heads"][0]
        spare_bytes = self.most_entries(pass_) * ENTRY_BYTES if len(shifts) > 1 else 0
        return parts | {"spare": (free, spare_bytes)}

    @cached_property
    def scratch_bytes(self) -> int:
        return max(sum(part) for pass_ in self.passes for part in self.scratch(pass_).values())

    def additions(self, pass_: Pass) -> tuple[float, float, float]:
        """Estimates how many affine additions, inversions and mixed additions a pass makes."""
        msm, slices = self.msm, -(-self.msm.count // (self.slice_points or 1)) or 1
        ones = (msm.count - msm.wide_count) // 2 if pass_.first_bit == 0 else 0
        entries = (msm.wide_count * self.digits(pass_) + ones) / slices
        filled = min(pass_.buckets, entries - ones / slices)
        block = 1 << self.rounds
        padded = slices * max(entries + filled * (block - 1) / 2, filled * block)
        return padded - padded / block, slices * self.runs(pass_) * self.rounds, padded / block

    @cached_property
    def products(self) -> float:
        """An estimate of how many products in the coordinates' field the additions make."""
        return sum(
            _AFFINE_ADDITION * affine + _MIXED_ADDITION * mixed + 2 * _FULL_ADDITION * pass_.buckets
            for pass_ in self.passes
            for affine, _, mixed in [self.additions(pass_)]
        )

    @cached_property
    def cost(self) -> float:
        """An estimate of the MSM's time, in products of the coordinates' field."""
        msm, group = self.msm, self.msm.group
        per_byte = 1 / (self.chip.bytes_per_limb_product * group.limb_products)
        cost = self.products
        for pass_ in self.passes:
            affine, inversions, _ = self.additions(pass_)
            waiting = max(0, _AFFINE_TRAFFIC * group.point_bytes * per_byte - _AFFINE_ADDITION)
            traffic = (
                _SORT_TRAFFIC * msm.wide_count * self.digits(pass_) + _SCALAR_TRAFFIC * msm.count
            )
            cost += affine * waiting + _INVERSION * inversions + traffic * per_byte
            cost += _FULL_ADDITION * self.runs(pass_) + _PASS_LATENCY * self.chip.multiprocessors
        return cost

    def suits_the_kernels(self) -> bool:
        """Whether the entries and the buckets are few enough for the kernels' 32-bit indices."""
        return all(max(pass_.buckets, self.most_padded(pass_)) < 1 << 31 for pass_ in self.passes)


def best_windows(msm: Msm, limits: MsmLimits, chip: Chip) -> Windows:
    """Returns the fastest windows within the limits, or else those that need the least memory."""
    points = limits.slice_points and max(1, limits.slice_points // msm.group.degree)
    ways = _ways(msm, chip, min(msm.count, points or msm.count))
    fitting = (way for way in ways if way.scratch_bytes <= limits.scratch_bytes)
    return next(fitting, None) or min(ways, key=lambda way: way.scratch_bytes)


@functools.lru_cache(64)
def _ways(msm: Msm, chip: Chip, slice_points: int) -> list[Windows]:
    """Lists the ways to compute the MSM, with the fastest first."""
    is_whole = slice_points == msm.count
    assert is_whole or msm.table.copies == 1
    cuts = [cut for cut in dict.fromkeys(_cuts(msm)) if is_whole or len(cut) == 1]
    ways = [Windows(msm, chip, slice_points, cut) for cut in cuts]
    ways = sorted(filter(Windows.suits_the_kernels, ways), key=lambda way: way.cost)
    near = [way for way in ways if way.cost < 1.3 * ways[0].cost]
    if msm.group.point_bytes > LARGEST_UNHALVED_POINT_BYTES:
        ways += [replace(way, rounds=r, slots=s) for way in near for r, s in _HALVINGS]
    return sorted(filter(Windows.suits_the_kernels, ways), key=lambda way: way.cost)


def _cuts(msm: Msm) -> Iterator[tuple[Pass, ...]]:
    """Yields ways to cut a scalar, or one table copy's share of it, into nearly equal windows."""
    bits = msm.table.bits or msm.group.curve.r.bit_length()
    widest = min(bits, _WIDEST_WINDOW, (msm.count * msm.table.copies).bit_length() + 1)
    for c in range(2, max(2, widest) + 1):
        count = -(-bits // c)
        narrow = count * c - bits
        if not (narrow and msm.table.bits):  # The top window may overshoot, but not into a copy.
            yield (Pass(0, c, count),)
        if narrow < count and c > 2:
            parts = (1, 2, 3, 4, 6, 16) if c > widest - 12 else (1,)
            for most in sorted({-(-count // part) for part in parts}):
                wide = _passes(0, c, count - narrow, most)
                yield (*wide, *_passes(wide[-1].end_bit, c - 1, narrow, most))


def _passes(first_bit: int, c: int, windows: int, most: int) -> list[Pass]:
    return [Pass(first_bit + w * c, c, min(most, windows - w)) for w in range(0, windows, most)]


@functools.lru_cache(16)
def best_table(msm: Msm, limits: MsmLimits, chip: Chip, most_copies: int) -> Table:
    """Returns the smallest table within 2% of the fastest, or no table if that saves under 5%."""
    bits, log = msm.group.curve.r.bit_length(), msm.count.bit_length()
    near = range(min(max(4, log - 6), 20), min(log + 3, _WIDEST_WINDOW) + 1)
    widths = sorted({c * windows for c in near for windows in (1, 2, 3, 4, 6)}, reverse=True)
    ways = {
        table: best_windows(replace(msm, table=table), limits, chip)
        for table in (Table(-(-bits // width), width) for width in widths)
        if 1 < table.copies <= most_copies and table.copies * msm.count < 1 << 30
    }
    costs = {x: way.cost for x, way in ways.items() if way.scratch_bytes <= limits.scratch_bytes}
    plain = best_windows(msm, limits, chip).cost
    least = min(costs.values(), default=plain)
    if least >= 0.95 * plain:
        return Table()
    table = next(table for table, cost in costs.items() if cost <= 1.02 * least)
    building = msm.count * (table.copies - 1) * (table.bits * _DOUBLING + _INVERSION)
    return replace(table, payback=round(building / (plain - costs[table])))


def _counter_bytes(bins: int) -> int:
    """Returns the size of one level's counters. `place_bins` needs whole blocks of bins."""
    return 4 * _round_up(bins, SCALAR_BLOCK) + COUNTER_TAIL_BYTES


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
