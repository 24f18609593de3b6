"""The keys in the host's memory. They are loaded on demand, and share a budget with witnesses."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from grpc import StatusCode

from cuzk_nb import filecoin, progress
from cuzk_nb.circuits.circuit import Shape
from cuzk_nb.errors import BackendError, CuzkError, InputError
from cuzk_nb.filecoin import parameters
from cuzk_nb.filecoin.statement import circuit_of
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.kernels.library import Cancellation, Stopped
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.memory import buffer_bytes_for
from cuzk_nb.pipeline.standing import Move, Standing
from cuzk_nb.scheduling.tuning import Tuning, on_cpu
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

_PRELOAD: Rank = (0, 0)
"""It comes after every job, since their priorities start at 1."""

_ENDLESS = 1 << 20
"""An order is opened for this many partitions, so that its key is laid out for a stream at once."""

_UNLIMITED = 1 << 62
"""The budget for WinningPoSt's witnesses, which must never wait for memory."""


@dataclass(eq=False)
class Key:
    circuit: CircuitId
    nbytes: int
    """The size of its file, until it has been loaded."""
    witness_bytes: int
    """The size of one witness buffer, for which the budget always keeps room."""
    users: dict[asyncio.Event, Rank] = field(default_factory=dict)
    """The rank of each user, by the event that asks it to let go."""
    reading: Span | None = None
    """When its file was being read. The end is infinite until that is done."""
    last_used: float = field(default_factory=time.perf_counter)
    loading: asyncio.Task[None] = field(init=False)
    site: Any = None
    """Its `Tenant` or its `Cluster`, once it has been loaded."""
    order: Any = None
    """The site's standing order. It is None unless the key is loaded."""

    @property
    def is_urgent(self) -> bool:
        return self.circuit.kind == WINNING

    @property
    def is_idle(self) -> bool:
        return self.order is not None and not self.users

    @property
    def is_evictable(self) -> bool:
        return self.is_idle and not self.is_urgent

    def gives_way_to(self, rank: Rank) -> bool:
        """Whether all its users have a lower priority."""
        return not self.is_urgent and all(other[0] > rank[0] for other in self.users.values())

    def change_order(self, order: Any) -> None:
        self.order = order
        self.site.change_order(order)

    def submit(self, partitions: list[Partition]) -> list[Future[Proof]]:
        futures: list[Future[Proof]] = self.site.submit(self.order, partitions)
        return futures


class Keys:
    def __init__(
        self, settings: Settings, devices: Devices, on_move: Callable[[Move], object]
    ) -> None:
        self.budget, self.tuning = settings.memory_budget, settings.tuning
        self._folder, self._devices, self._on_move = settings.params, devices, on_move
        self._check_digest = settings.check_digest
        self._keys: dict[CircuitId, Key] = {}
        self._short_of_room: list[Rank] = []
        self._news, self._closing = asyncio.Event(), Cancellation()

    @property
    def loaded(self) -> list[Key]:
        return [key for key in self._keys.values() if key.order is not None]

    @property
    def nbytes(self) -> int:
        return sum(key.nbytes for key in self._keys.values())

    def being_read(self) -> list[Span]:
        return [x.reading for x in self._keys.values() if x.reading and x.reading.end == math.inf]

    @asynccontextmanager
    async def using(
        self, circuit: CircuitId, rank: Rank
    ) -> AsyncIterator[tuple[Key, asyncio.Event]]:
        """Gives the loaded key, and keeps it from being evicted during the block.

        The event is set when a higher priority needs the key's room, so the block should end.
        """
        key, recall = await self._enter(circuit, rank), asyncio.Event()
        key.users[recall] = rank
        try:
            await asyncio.shield(key.loading)  # Others may be waiting for the same load.
            yield key, recall
        finally:
            del key.users[recall]
            key.last_used = time.perf_counter()
            self._announce()

    async def preload(self, circuit: CircuitId) -> bool:
        """Returns whether it had been loaded already. A WinningPoSt's also goes to the GPU."""
        was_loaded = any(key.circuit == circuit for key in self.loaded)
        async with self.using(circuit, _PRELOAD) as (key, _):
            if key.is_urgent and not was_loaded and self._has_own_gpu:
                work = await on_a_thread(partial(filecoin.made_up, "winning", circuit.size.name))
                name, priority = "warm-up (made up)", WINNING.default_priority
                [future] = key.submit([Partition(name, 0, priority, work.statements[0])])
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
        is_urgent, shape = circuit.kind == WINNING, None
        while True:
            if not is_urgent and min(self._short_of_room, default=rank) < rank:
                await self._news.wait()
            elif (known := self._keys.get(circuit)) is not None:
                return known
            elif shape is None:
                self._file_of(circuit)  # A missing file is quicker to find than a circuit to build.
                building = partial(circuit_of, circuit.kind.name, circuit.size)
                shape = (await on_a_thread(building)).shape
            else:
                key = self._new_key(circuit, shape)
                leaving = self._room_for(key, lambda other: other.is_evictable)
                if leaving is not None:
                    self._start_loading(key, leaving)
                    return key
                for other in self._room_for(key, lambda other: other.gives_way_to(rank)) or []:
                    for recall in other.users:
                        recall.set()
                if not self._short_of_room:
                    _log.debug("%s waits for other keys to fall idle", circuit)
                await self._wait_for_room(rank)

    async def _wait_for_room(self, rank: Rank) -> None:
        self._short_of_room.append(rank)
        try:
            await self._news.wait()
        finally:
            self._short_of_room.remove(rank)
            # Worse ranks are woken only once this one has tried again and is no longer waiting.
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
        kind, size = circuit.kind.name, circuit.size
        return parameters.find(kind, size, self._folder, original=self._check_digest)

    def _new_key(self, circuit: CircuitId, shape: Shape) -> Key:
        """Refuses knobs that leave no room for a witness, before tens of gigabytes are read."""
        tuning = self._tuning_for(circuit, self.tuning)
        witness_bytes = buffer_bytes_for(shape.wires, shape.domain_size, tuning)
        if tuning.host_memory and witness_bytes > tuning.host_memory:
            needed, most = size_text(witness_bytes), size_text(tuning.host_memory)
            raise BackendError(f"one partition needs {needed}, but host_memory is {most}")
        return Key(circuit, self._file_of(circuit).stat().st_size, witness_bytes)

    def _room_for(self, new: Key, may_leave: Callable[[Key], bool]) -> list[Key] | None:
        """Returns the keys that must leave, or None if those that may would not be enough."""

        def fits(keys: list[Key]) -> bool:
            return sum(key.nbytes + key.witness_bytes for key in (new, *keys)) <= self.budget

        staying, leaving = list(self._keys.values()), []
        if not new.is_urgent and not fits([key for key in staying if key.is_urgent]):
            raise BackendError(
                f"{new.circuit} needs {size_text(new.nbytes + new.witness_bytes)} for its key and "
                f"a witness, which the memory budget of {size_text(self.budget)} has no room for"
            )
        for key in sorted(staying, key=lambda key: (not key.is_idle, key.last_used)):
            if may_leave(key) and not fits(staying):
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
        key.reading = Span(READ_KEY, "load", time.perf_counter(), math.inf)
        try:
            key.site, key.nbytes = await on_a_thread(partial(self._read, key.circuit))
        except Stopped:
            raise BackendError("the daemon is shutting down") from None
        key.reading = key.reading._replace(end=time.perf_counter())
        self._devices.recorder.add([key.reading])
        key.order = self._open(key, self.tuning)
        _log.info("loaded %s in %s", key.circuit, duration(key.reading.seconds))

    def _read(self, circuit: CircuitId) -> tuple[Any, int]:
        with self._closing.watching(), progress.reporting_to(partial(_log.debug, "%s")):
            constraints = circuit_of(circuit.kind.name, circuit.size)
            _log.info("reading %s", path := self._file_of(circuit))
            key = filecoin.load_key(constraints, path, check_digest=self._check_digest)
        return self._devices.site_for(key), key.nbytes

    async def _free(self, key: Key) -> None:
        held = [key.site, key.order]
        key.site = key.order = None

        def unload() -> None:
            held[0].unload()
            held.clear()  # Freeing tens of gigabytes takes time too, so it is done off the loop.

        await on_a_thread(unload)
        _log.info("evicted %s", key.circuit)

    def _share_budget(self) -> None:
        """Gives the witnesses what the keys now leave."""
        for key in self.loaded:
            with suppress(BackendError):  # Its knobs need more, so it keeps what it had.
                key.change_order(self._open(key, self.tuning))
        self._announce()

    def _tuning_for(self, circuit: CircuitId, tuning: Tuning) -> Tuning:
        if circuit.kind == WINNING:  # No knob may take its key off the device, or hold it back.
            return Tuning(gpu_workers=tuning.gpu_workers, threads=tuning.threads)
        return on_cpu(tuning)[0] if self._devices.on_cpu else tuning

    def _open(self, key: Key, tuning: Tuning) -> Any:
        tuning = self._tuning_for(key.circuit, tuning)
        room = _UNLIMITED if key.is_urgent else max(self.budget - self.nbytes, key.witness_bytes)
        if tuning.host_memory and tuning.host_memory > room:
            tuning = replace(tuning, host_memory=None)
        standing = Standing(self._devices.recorder, self._on_move, room, key.is_urgent)
        options = {"verify": True, "record": True, "table_share": 0, "is_run": True}
        return key.site.open(tuning, _ENDLESS, standing=standing, **options)
