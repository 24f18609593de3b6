"""Chooses how a key is laid out within a device's budget, and which of its MSMs get tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import BackendError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.layout import Layout
from cuzk_nb.kernels.backend import Backend, MsmLimits
from cuzk_nb.scheduling.policy import MOST_TOGETHER
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.words import size_text

_STREAMED_SLICES = 4
"""A streamed query crosses in at least this many slices, so that copies can overlap kernels."""

_MOST_SCRATCH = 16 << 30

_OVERLAPPING_FILLS = 8
"""An MSM ends in small kernels that leave the device nearly idle. That is worth hiding behind other
MSMs in a proof of up to this many times the rows that fill the device."""

_FEWEST_PROOFS_FOR_TABLES = 32
"""Building a table costs what about a hundred proofs save. None pays before this many."""

_TABLES_SHARE = 0.5
"""Tables may take this much of the memory that the key and its proofs leave."""

_WIRES_FOR_EACH_WIDE = 16
"""The smallest layout has room for one wide value in this many wires. A PoRep has one in 77."""

NO_TABLES = (0, False)


def seats_for(key: ProvingKey, backend: Backend, tuning: Tuning) -> int:
    """Returns how many proofs of this key a worker should take at once. It is a power of two."""
    if tuning.host_stages or tuning.residency == "streamed":
        return 1
    fitting = min(backend.filling_rows // _rows(key), MOST_TOGETHER) or 1
    return 1 << fitting.bit_length() - 1


def buffer_bytes_for(wires: int, domain_size: int, tuning: Tuning) -> int:
    """Returns the size of one witness buffer. It has a, b and c too if the host computes them."""
    vectors = 3 if "evaluate" in tuning.host_stages else 0
    return (wires + vectors * domain_size) * SCALAR_BYTES


def _rows(key: ProvingKey) -> int:
    return max(key.domain_size, key.wires)


def choose_layout(
    key: ProvingKey, backend: Backend, tuning: Tuning, budget: int, seats: int = 1
) -> Layout:
    """Returns the fastest layout within the budget, without tables."""
    least = None
    for layout in _side_by_side_first(_layouts(key, backend, tuning), seats):
        if layout.total_bytes <= budget:
            return layout
        least = min(least or layout.total_bytes, layout.total_bytes)
    how, advice = "even streamed" if backend.has_own_memory else "to prove", ""
    if tuning.residency == "resident":
        how, advice = "resident", ': use residency "auto" or "streamed"'
    limit = "device_memory is" if budget == tuning.device_memory else f"{backend.device} has"
    raise BackendError(
        f"{key.name} needs {size_text(least or 0)} {how}, but {limit} {size_text(budget)}{advice}"
    )


def _side_by_side_first(layouts: Iterator[Layout], seats: int) -> Iterator[Layout]:
    """Puts in front the forms of the best layout that spend memory to fill the device."""
    best = next(layouts)
    is_small = _rows(best.key) <= _OVERLAPPING_FILLS * best.backend.filling_rows
    if is_small and not (best.streamed or best.host_stages):
        for halvings in range(seats.bit_length()):
            yield replace(best, msms_overlap=True, seats=seats >> halvings)
    yield best
    yield from layouts


def _layouts(key: ProvingKey, backend: Backend, tuning: Tuning) -> Iterator[Layout]:
    """Yields layouts, best first. Within each saving, scratch is given up first and then slots."""
    n, shared = _rows(key), tuning.lock != "none"
    points = min(1 << 22, -(-n // _STREAMED_SLICES))
    savings = _savings(key, backend, tuning)
    for saving in savings:
        for slots in range(tuning.gpu_workers, 0, -1):
            scratch, shrink = min(_MOST_SCRATCH, max(4096 * n, 1 << 26)), 0
            # The vectors after the first are there anyway, so less scratch than that seldom helps.
            least = min((saving.vectors - 1) * SCALAR_BYTES * n, _MOST_SCRATCH)
            if slots == 1 and saving[:2] == savings[-1][:2]:
                least = n
            while scratch >= least:
                limits = MsmLimits(scratch, max(points >> shrink, 64) if saving.streamed else None)
                yield Layout(
                    key,
                    backend,
                    tuning.host_stages,
                    limits=limits,
                    slots=slots,
                    shared_workspace=shared,
                    **saving._asdict(),
                )
                scratch //= 2
                if scratch < 1024 * points:
                    shrink += 1


class _Saving(NamedTuple):
    """The fields of a layout that give up speed, or generality, for memory."""

    streamed: bool
    vectors: int = 3
    most_wide: int | None = None


def _savings(key: ProvingKey, backend: Backend, tuning: Tuning) -> list[_Saving]:
    """The third vector is given up first, then residency, and last the room for a wide witness."""
    options = {"auto": (False, True), "resident": (False,), "streamed": (True,)}[tuning.residency]
    if not backend.has_own_memory:
        options = (False,)
    counts = (3,) if tuning.host_stages else (3, 2)
    savings = [_Saving(streamed, vectors) for streamed in options for vectors in counts]
    if backend.has_own_memory and not tuning.host_stages:
        savings += [_Saving(streamed, 2, key.wires // _WIRES_FOR_EACH_WIDE) for streamed in options]
    return savings


@dataclass
class Demand:
    """What a key has been asked for so far, which decides whether tables would pay."""

    proofs: float = 0
    """The number of proofs for each of the key's devices."""
    wide_count: int = 0
    """The most wide values that a witness has had."""

    def is_wide(self, key: ProvingKey) -> bool:
        """If not, the witness's MSMs are mostly sums of ones, which no table helps."""
        return 4 * self.wide_count >= key.wires

    def table_stage(self, key: ProvingKey, tuning: Tuning) -> tuple[int, bool]:
        """Returns a value that grows whenever the choice of tables has to be made again."""
        if tuning.tables == "always":
            return 1, self.is_wide(key)
        if tuning.tables == "auto" and self.proofs >= _FEWEST_PROOFS_FOR_TABLES:
            return int(self.proofs).bit_length(), self.is_wide(key)
        return NO_TABLES


def with_tables(
    layout: Layout, tuning: Tuning, demand: Demand, budget: int, before: Layout | None
) -> Layout:
    """Returns the layout with the tables that it should have. Those built `before` are kept.

    Under "auto" a table is built once the proofs asked for so far would have paid for it. The total
    time is then never much over twice the best in hindsight.
    """
    if layout.streamed or tuning.tables == "never":
        return layout
    built = {} if before is None else before.tables
    tables = {name: table for name, table in built.items() if name in layout.queries}
    if demand.table_stage(layout.key, tuning) != NO_TABLES:
        names = list(layout.queries) if demand.is_wide(layout.key) else ["h"]
        names = [name for name in names if name not in tables]
        spare = _TABLES_SHARE * (budget - replace(layout, tables=dict(tables)).total_bytes)
        copies = 1 + int(spare // (sum(layout.queries[x].points.nbytes for x in names) or 1))
        for name in names:
            msm = layout.msm(name, demand.wide_count)
            table = layout.backend.choose_table(msm, layout.limits, copies)
            if table.copies > 1 and (tuning.tables == "always" or demand.proofs >= table.payback):
                tables[name] = table
    larger = replace(layout, tables=tables)
    return larger if larger.total_bytes <= budget else layout
