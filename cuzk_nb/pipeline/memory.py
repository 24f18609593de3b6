"""Budgets: what fits on a device, which keys must make room, and the host's witness buffers."""

import threading
import time
import weakref
from collections.abc import Iterator

import numpy as np

from cuzk_nb import progress
from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS
from cuzk_nb.errors import BackendError
from cuzk_nb.groth16.device import DeviceKey, Slot, Workspace
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.layout import Layout
from cuzk_nb.kernels.backend import Backend, MsmLimits
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.steps import Buffer, Words
from cuzk_nb.pipeline.tables import Demand, with_tables
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.timeline.words import size_text

_LEFT_FREE = 0.03
"""The share of a device's free memory that is left for graphs, code and rounding."""

_STREAMED_SLICES = 4
"""At least this many to a query, so that copies can overlap kernels."""

_MOST_SCRATCH = 16 << 30

_residences: "weakref.WeakSet[Residence]" = weakref.WeakSet()
_arranging = threading.RLock()


def choose_layout(key: ProvingKey, backend: Backend, tuning: Tuning, budget: int) -> Layout:
    """The fastest layout within the budget."""
    least = None
    for layout in _layouts(key, backend, tuning):
        if layout.total_bytes <= budget:
            return layout
        least = min(least or layout.total_bytes, layout.total_bytes)
    resident = tuning.residency == "resident"
    how = "resident" if resident else "even streamed" if backend.has_own_memory else "to prove"
    limit = "device_memory is" if budget == tuning.device_memory else f"{backend.device} has"
    raise BackendError(
        f"{key.name} needs {size_text(least or 0)} {how}, but {limit} {size_text(budget)}"
        + ': use residency "auto" or "streamed"' * resident
    )


def _layouts(key: ProvingKey, backend: Backend, tuning: Tuning) -> Iterator[Layout]:
    """Best first. A resident key is worth more than a second slot, and that more than scratch."""
    options = {"auto": (False, True), "resident": (False,), "streamed": (True,)}[tuning.residency]
    for streamed in options if backend.has_own_memory else (False,):
        n = max(key.domain_size, key.wires)
        points = min(1 << 22, -(-n // _STREAMED_SLICES))
        for slots in range(tuning.gpu_workers, 0, -1):
            is_last = slots == 1 and streamed == options[-1]
            scratch, shrink = min(_MOST_SCRATCH, max(4096 * n, 1 << 26)), 0
            # The memory of b and c is there anyway, so less scratch than that seldom helps.
            while scratch >= (n if is_last else min(2 * SCALAR_BYTES * n, _MOST_SCRATCH)):
                limits = MsmLimits(scratch, max(points >> shrink, 64) if streamed else None)
                shared = tuning.lock != "none"
                yield Layout(key, backend, tuning.host_stages, streamed, limits, slots, shared)
                scratch //= 2
                shrink += scratch < 1024 * points


class Residence:
    """One key's place on one device. It stays between runs until another key needs the room."""

    def __init__(self, key: ProvingKey, backend: Backend) -> None:
        self.key, self.backend = key, backend
        self.layout: Layout | None = None
        self.slots: list[Slot] = []
        self.device_key: DeviceKey | None = None
        self.demand = Demand()
        self._asked: object = None
        self._workers = 0
        self._in_use, self._last_used = False, 0.0
        with _arranging:
            _residences.add(self)

    @property
    def nbytes(self) -> int:
        return 0 if self.layout is None else self.layout.total_bytes

    def acquire(self, tuning: Tuning, partitions: int) -> bool:
        """Makes it ready for a run, and safe from eviction. True if that took any loading."""
        self.demand.proofs += partitions
        knobs = ("host_stages", "residency", "device_memory", "tables")
        asked = [getattr(tuning, knob) for knob in knobs]
        asked += [tuning.lock == "none", self.demand.stage(self.key, tuning)]
        with _arranging:
            self._in_use = True
            if self._asked == asked and tuning.gpu_workers <= self._workers:
                return False
            before = self.layout
            try:
                self._arrange(tuning)
            except BaseException:
                self.unload()
                raise
            self._asked, self._workers = asked, tuning.gpu_workers
            return self.layout is not before

    def release(self) -> None:
        self._in_use, self._last_used = False, time.monotonic()

    def unload(self) -> None:
        self.layout = self.device_key = self._asked = None
        self.slots = []

    def _arrange(self, tuning: Tuning) -> None:
        others = [r for r in _residences if r is not self and r.backend is self.backend]
        idle = sorted((r for r in others if not r._in_use), key=lambda r: r._last_used)
        ours = self.nbytes + sum(r.nbytes for r in others)
        capacity = int((self.backend.free_bytes() + ours) * (1 - _LEFT_FREE))
        capacity = min(capacity, tuning.device_memory or capacity)
        busy = sum(r.nbytes for r in others if r._in_use)
        layout, before = choose_layout(self.key, self.backend, tuning, capacity - busy), self.layout
        idle_bytes = sum(r.nbytes for r in idle)  # A table is not worth another key's place.
        layout = with_tables(layout, tuning, self.demand, capacity - busy - idle_bytes, before)
        if layout == before:
            return
        self.slots = []
        parts = ("streamed", "host_stages", "tables")
        if before is None or any(getattr(before, x) != getattr(layout, x) for x in parts):
            self.device_key = None
        for other in idle:
            if layout.total_bytes + sum(r.nbytes for r in others) > capacity:
                other.unload()
        building = ", and building its tables" * bool(layout.tables)
        progress.tick(f"loading {self.key.name} onto {self.backend.device}{building}")
        self.device_key = self.device_key or DeviceKey(layout)
        shared = Workspace(layout) if layout.shared_workspace else None
        for _ in range(layout.slots):
            self.slots.append(Slot(layout, self.device_key, shared or Workspace(layout)))
        self.layout = layout


class HostBuffer:
    """Room for one partition's inputs. It is pinned after its first filling, and then reused."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self._words: Words | None = None
        self._pinned: Buffer | None = None

    @property
    def words(self) -> Words:
        if self._words is None:
            self._words = pages((self.rows, SCALAR_WORDS), np.uint64)
        return self._words

    @property
    def nbytes(self) -> int:
        """What it holds of the host's memory now."""
        return 0 if self._words is None else self._words.nbytes

    @property
    def has_tried_pin(self) -> bool:
        return self._pinned is not None

    @property
    def was_refused_a_pin(self) -> bool:
        return self._pinned is not None and self._pinned.is_pageable

    def pin(self, backend: Backend) -> None:
        self._pinned = backend.pin(self.words)

    def unpin(self) -> None:
        self._pinned = None

    def buffer(self) -> Buffer:
        return self._pinned or Buffer.of(self.words)
