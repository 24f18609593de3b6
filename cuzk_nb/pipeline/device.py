"""A device's locks and memory, which all keys in the process share."""

import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from cuzk_nb import progress
from cuzk_nb.errors import BackendError
from cuzk_nb.groth16.device_stages import DeviceKey, Slot, Workspace
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.layout import Layout
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.script import Gate
from cuzk_nb.pipeline.memory import Demand, choose_layout, with_tables
from cuzk_nb.scheduling.placement import COMPUTE_LOCK, MEMORY_LOCK
from cuzk_nb.scheduling.state import Needs, Place
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.spans import Span

_LEFT_FREE = 0.03
"""The share of a device's free memory that is left for graphs, code and rounding."""

_SPOILED = Needs(settings=None, slots=0, table_stage=(0, False))
"""It covers no ticket, so a key that is marked with it is loaded again before its next proof."""


class Device:
    def __init__(self) -> None:
        self.locks = {name: Gate(name) for name in (COMPUTE_LOCK, MEMORY_LOCK)}
        self.residences = weakref.WeakSet[Residence]()
        """A prover that is dropped without `close` takes its residences with it."""


class Residence(Place):
    """One key's memory on one device. It stays until another key needs the room."""

    device: Device

    def __init__(self, key: ProvingKey, backend: Backend, device: Device) -> None:
        super().__init__(device)
        self.key, self.backend = key, backend
        self.layout: Layout | None = None
        self.device_key: DeviceKey | None = None
        self.last_used = 0.0
        self.stays = False
        """Whether other keys must do without its room."""
        self._make_slots([])

    @property
    def nbytes(self) -> int:
        layout = self.layout
        return 0 if layout is None else layout.total_bytes

    @property
    def is_spoiled(self) -> bool:
        return self.loaded_for is _SPOILED

    def spoil(self) -> None:
        """Marks the key for loading again. After a device's failure, its memory is not trusted."""
        self.loaded_for = _SPOILED

    @contextmanager
    def slot(self, spans: list[Span], priority: int) -> Iterator[Slot]:
        """Lends a slot. If there are fewer slots than workers, that may mean a wait."""
        start, had_to_wait = time.perf_counter(), not self._free_slots
        self._slot_gate.enter(priority)
        if had_to_wait:
            spans.append(Span(self._slot_gate.name, "wait", start, time.perf_counter()))
        slot = self._free_slots.pop()
        try:
            yield slot
        finally:
            self.last_used = time.monotonic()
            self._free_slots.append(slot)
            self._slot_gate.open()

    def unload(self) -> object:
        """Returns what it held. Dropping that frees the memory, and may wait for the device."""
        held = (self.device_key, self._free_slots)
        self.layout = self.device_key = self.loaded_for = None
        self._make_slots([])
        return held

    def load(
        self,
        tuning: Tuning,
        needs: Needs,
        demand: Demand,
        others: list["Residence"],
        kept: Collection[Place],
        evict: Callable[[list["Residence"]], bool],
    ) -> bool:
        """Lays the key out beside the device's `others`. Returns whether that took any loading.

        The `kept` keys stay. The rest are given to `evict` as far as their room is needed, the
        least recently used first. If it refuses because one has come into use, nothing changes.
        """
        if self.is_spoiled:
            self.unload()
        tuning = replace(tuning, gpu_workers=needs.slots)
        choose = partial(choose_layout, self.key, self.backend, tuning, seats=needs.seats)
        staying = sum(other.nbytes for other in others if other.stays)
        others = [other for other in others if not other.stays]
        # In this order, a key that is unloaded meanwhile is counted too low, and never twice.
        free = self.backend.free_bytes()
        capacity = int((free + sum(x.nbytes for x in (self, *others))) * (1 - _LEFT_FREE))
        if tuning.device_memory:
            capacity = min(capacity, max(0, tuning.device_memory - staying))
        best, layout = choose(capacity), None
        room = capacity - sum(other.nbytes for other in others if other in kept)
        with suppress(BackendError):
            fits = best.total_bytes <= room
            layout = best if fits else choose(room)
        # A layout that refuses wide witnesses is worse than waiting for the other keys.
        if layout is None or layout.most_wide != best.most_wide:
            self.lacks_room_for.add(needs.settings)
            return False

        is_cramped = layout is not best
        unused = capacity - sum(other.nbytes for other in others)
        layout = with_tables(layout, tuning, demand, unused, self.layout)  # No table evicts a key.
        is_new = layout != self.layout
        if is_new:
            evicted = []
            for other in sorted(others, key=lambda other: other.last_used):
                if layout.total_bytes > unused and other not in kept:
                    evicted.append(other)
                    unused += other.nbytes
            if not evict(evicted):
                return False
            self._allocate(layout)
        self.loaded_for, self.is_cramped = needs, is_cramped
        self.lacks_room_for.discard(needs.settings)
        return is_new

    def _allocate(self, layout: Layout) -> None:
        """Keeps the key's points on the device if only the slots or the scratch have changed."""
        before, device_key = self.layout, self.device_key
        parts = ("streamed", "host_stages", "tables")
        if before is None or any(getattr(before, x) != getattr(layout, x) for x in parts):
            device_key = None
        self.unload()
        building = ", and building its tables" if layout.tables else ""
        progress.tick(f"loading {self.key.name} onto {self.backend.device}{building}")
        device_key = device_key or DeviceKey(layout)

        def workspaces() -> list[Workspace]:
            return [Workspace(layout) for _ in range(layout.seats)]

        shared = workspaces() if layout.shared_workspace else None
        slots = [Slot(layout, device_key, shared or workspaces()) for _ in range(layout.slots)]
        self._make_slots(slots)
        self.layout, self.device_key, self.last_used = layout, device_key, time.monotonic()

    def _make_slots(self, slots: list[Slot]) -> None:
        self._free_slots, self._slot_gate = slots[::-1], Gate("device memory", len(slots))
        self.seats = len(slots[0].seats) if slots else 1
