"""The keys in the host's memory. They are loaded on demand, and share a budget with witnesses."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from grpc import StatusCode

from cuzk_nb import filecoin, progress
from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import BackendError, CuzkError, InputError
from cuzk_nb.filecoin import parameters
from cuzk_nb.filecoin.statement import FilecoinJob, circuit_of
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.kernels.library import Cancellation
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.standing import Move, Standing
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.serve.devices import Devices
from cuzk_nb.serve.readers import on_a_thread
from cuzk_nb.serve.refusal import Refusal
from cuzk_nb.serve.requests import WINNING, CircuitId
from cuzk_nb.serve.settings import Settings
from cuzk_nb.timeline.spans import READ_KEY, Span
from cuzk_nb.timeline.words import duration, size_text

_log = logging.getLogger(__name__)

Rank = tuple[int, int]
"""A priority, negated, and then a place in the order of arrival. The lowest rank goes first."""

_LAST: Rank = (0, 0)

_ENDLESS = 1 << 20
"""An order is opened for this many partitions, so that its key is laid out for a stream at once."""

_UNLIMITED = 1 << 62


@dataclass(eq=False)
class Key:
    circuit: CircuitId
    nbytes: int
    """The size of its file, until it has been loaded."""
    witness_bytes: int
    users: int = 0
    last_used: float = field(default_factory=time.perf_counter)
    loading: asyncio.Task[None] = field(init=False)
    site: Any = None
    """Its `Tenant` or its `Cluster`, once it has been loaded."""
    order: Any = None

    @property
    def is_urgent(self) -> bool:
        return self.circuit.kind == WINNING

    @property
    def is_idle(self) -> bool:
        return self.order is not None and not self.users

    @property
    def is_evictable(self) -> bool:
        return self.is_idle and not self.is_urgent

    def change_order(self, order: Any) -> None:
        self.order = order
        self.site.change_order(order)

    def submit(self, work: FilecoinJob, label: str, priority: int) -> list[Future[Proof]]:
        partitions = [Partition(label, i, priority, x) for i, x in enumerate(work.statements)]
        futures: list[Future[Proof]] = self.site.submit(self.order, partitions)
        return futures


class Keys:
    def __init__(
        self, settings: Settings, devices: Devices, on_move: Callable[[Move], object]
    ) -> None:
        self.budget, self.tuning = settings.memory_budget, settings.tuning
        self._folder, self._devices, self._on_move = settings.params, devices, on_move
        self._keys: dict[CircuitId, Key] = {}
        self._short_of_room: list[Rank] = []
        self._news, self._closing = asyncio.Event(), Cancellation()

    @property
    def loaded(self) -> list[Key]:
        return [key for key in self._keys.values() if key.order is not None]

    @property
    def nbytes(self) -> int:
        return sum(key.nbytes for key in self._keys.values())

    @asynccontextmanager
    async def using(self, circuit: CircuitId, rank: Rank) -> AsyncIterator[Key]:
        """Gives the loaded key, and keeps it from being evicted during the block."""
        key = await self._enter(circuit, rank)
        key.users += 1
        try:
            await asyncio.shield(key.loading)  # Others may be waiting for the same load.
            yield key
        finally:
            key.users, key.last_used = key.users - 1, time.perf_counter()
            self._announce()

    async def preload(self, circuit: CircuitId) -> bool:
        """Returns whether it had been loaded already. A WinningPoSt's also goes to the GPU."""
        was_loaded = any(key.circuit == circuit for key in self.loaded)
        async with self.using(circuit, _LAST) as key:
            if key.is_urgent and not was_loaded and self._has_own_gpu:
                work = await on_a_thread(partial(filecoin.made_up, "winning", circuit.size.name))
                [future] = key.submit(work, "warm-up (made up)", WINNING.default_priority)
                await asyncio.wrap_future(future)
        return was_loaded

    async def evict(self, circuit: CircuitId) -> int | None:
        """Returns the bytes that were freed on the host, or None if the key was not loaded."""
        if (key := self._keys.get(circuit)) is None:
            return None
        if not key.is_idle:
            raise Refusal(StatusCode.FAILED_PRECONDITION, f"{circuit} is in use")
        del self._keys[circuit]
        await asyncio.shield(self._free(key))
        self._share_budget()
        return key.nbytes

    def retune(self, tuning: Tuning) -> None:
        """Changes the knobs of all partitions that have not begun, or else changes nothing."""
        orders = {key: self._open(key, tuning) for key in self.loaded}
        self.tuning = tuning
        for key, order in orders.items():
            key.change_order(order)

    async def close(self) -> None:
        self._closing.cancel()
        await asyncio.gather(*(key.loading for key in self._keys.values()), return_exceptions=True)

    @property
    def _has_own_gpu(self) -> bool:
        return not (self._devices.on_cpu or self._devices.is_remote)

    async def _enter(self, circuit: CircuitId, rank: Rank) -> Key:
        """Finds the key, or starts to load it once there is room.

        While a job waits for room, worse ranks get no key, or a stream of them could keep the
        other keys in use for ever. A WinningPoSt's key is small, and never waits.
        """
        is_urgent, wires = circuit.kind == WINNING, None
        while True:
            if not is_urgent and min(self._short_of_room, default=rank) < rank:
                await self._news.wait()
            elif (known := self._keys.get(circuit)) is not None:
                return known
            elif wires is None:
                self._file_of(circuit)  # A missing file is quicker to find than a circuit to build.
                building = partial(circuit_of, circuit.kind.name, circuit.size)
                wires = (await on_a_thread(building)).wires
            else:
                key = Key(circuit, self._file_of(circuit).stat().st_size, wires * SCALAR_BYTES)
                if (leaving := self._room_for(key)) is not None:
                    self._start_loading(key, leaving)
                    return key
                if not self._short_of_room:
                    _log.debug("%s waits for other keys to fall idle", circuit)
                await self._wait_for_room(rank)

    async def _wait_for_room(self, rank: Rank) -> None:
        self._short_of_room.append(rank)
        try:
            await self._news.wait()
        finally:
            self._short_of_room.remove(rank)
            # Those behind it look again only after it has, in case that it still has to wait.
            asyncio.get_running_loop().call_soon(self._announce_if_through, rank)

    def _announce_if_through(self, rank: Rank) -> None:
        if rank not in self._short_of_room:
            self._announce()

    def _announce(self) -> None:
        self._news.set()
        self._news.clear()

    def _file_of(self, circuit: CircuitId) -> Path:
        if not self._folder.is_dir():
            raise InputError(f"{self._folder}: the parameter folder does not exist")
        return parameters.find(circuit.kind.name, circuit.size, self._folder)

    def _room_for(self, new: Key) -> list[Key] | None:
        """Returns the idle keys that must leave, or None if that would not be enough yet."""

        def fits(keys: list[Key]) -> bool:
            return sum(key.nbytes + key.witness_bytes for key in (new, *keys)) <= self.budget

        staying, leaving = list(self._keys.values()), []
        if not new.is_urgent and not fits([key for key in staying if key.is_urgent]):
            raise BackendError(
                f"{new.circuit} needs {size_text(new.nbytes + new.witness_bytes)} for its key and "
                f"a witness, which the memory budget of {size_text(self.budget)} has no room for"
            )
        for key in sorted(staying, key=lambda key: key.last_used):
            if key.is_evictable and not fits(staying):
                staying.remove(key)
                leaving.append(key)
        return leaving if fits(staying) or new.is_urgent else None

    def _start_loading(self, key: Key, leaving: list[Key]) -> None:
        def end(loading: asyncio.Task[None]) -> None:
            if loading.cancelled() or loading.exception() is not None:
                del self._keys[key.circuit]
            self._share_budget()

        for other in leaving:
            del self._keys[other.circuit]
        self._keys[key.circuit] = key
        key.loading = asyncio.create_task(self._load(key, leaving))
        key.loading.add_done_callback(end)
        self._share_budget()

    async def _load(self, key: Key, leaving: list[Key]) -> None:
        for other in leaving:
            await self._free(other)
        if self._has_own_gpu and not key.is_urgent:
            # Afterwards, a WinningPoSt might have to wait for this key to make room on the GPU.
            with suppress(CuzkError):
                await self.preload(CircuitId(WINNING, key.circuit.size))
        _log.info("loading %s, of %s", key.circuit, size_text(key.nbytes))
        start = time.perf_counter()
        key.site, key.nbytes = await on_a_thread(partial(self._read, key.circuit))
        key.order = self._open(key, self.tuning)
        span = Span(READ_KEY, "load", start, time.perf_counter())
        self._devices.recorder.add([span])
        _log.info("loaded %s in %s", key.circuit, duration(span.seconds))

    def _read(self, circuit: CircuitId) -> tuple[Any, int]:
        with self._closing.watching(), progress.reporting_to(partial(_log.debug, "%s")):
            constraints = circuit_of(circuit.kind.name, circuit.size)
            key = filecoin.load_key(constraints, self._file_of(circuit))
        return self._devices.site_for(key), key.nbytes

    async def _free(self, key: Key) -> None:
        held = [key.site, key.order]
        key.site = key.order = None

        def unload() -> None:
            held[0].unload()
            held.clear()  # Giving tens of gigabytes back takes time too.

        await on_a_thread(unload)
        _log.info("evicted %s", key.circuit)

    def _share_budget(self) -> None:
        """Gives the witnesses what the keys now leave."""
        for key in self.loaded:
            with suppress(BackendError):  # Its knobs need more, so it keeps what it had.
                key.change_order(self._open(key, self.tuning))
        self._announce()

    def _open(self, key: Key, tuning: Tuning) -> Any:
        room = max(self.budget - self.nbytes, key.witness_bytes)
        if key.is_urgent:  # No knob may take it off the device, nor a budget hold it back.
            room = _UNLIMITED
            tuning = Tuning(gpu_workers=tuning.gpu_workers, threads=tuning.threads)
        standing = Standing(self._devices.recorder, self._on_move, room, key.is_urgent)
        options = {"verify": True, "record": True, "table_share": 0, "is_run": True}
        return key.site.open(tuning, _ENDLESS, standing=standing, **options)
