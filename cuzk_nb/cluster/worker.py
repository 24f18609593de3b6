"""The functions that a client has Dask call on a worker, and what the worker keeps between them."""

import asyncio
import pickle
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from distributed import get_worker, secede
from distributed.comm.addressing import get_address_host

from cuzk_nb.cluster.feeder import Feeder, Report
from cuzk_nb.cluster.shipping import Order, SameFile, parcel_of, unpacked
from cuzk_nb.errors import BackendError, CuzkError
from cuzk_nb.formats.key_files import load_key
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.pipeline.jobs import JobResult, Partition
from cuzk_nb.pipeline.local import Local, automatic_on
from cuzk_nb.pipeline.request import Request
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.timeline.words import size_text

T = TypeVar("T")

_MOST_KEPT = {"keys": 4, "parts": 16, "sites": 4}
_ABANDONED_SECONDS = 3600.0
"""A run that has been silent for this long has lost its client."""
_PAUSES_AT = 0.8
"""Dask stops giving work to a worker that holds this share of its memory limit."""


@dataclass(frozen=True)
class Description:
    name: str
    host: str
    backend: str
    device: str
    clock: str
    bus_id: str | None
    automatic: dict[str, int]


@dataclass(frozen=True)
class Opening:
    """A run, as each worker is told of it."""

    prover: str
    key: str
    backend: str
    tuning: Tuning
    verify: bool
    record: bool
    table_share: float
    partitions: int
    workers: list[str]
    """The addresses of all."""


@dataclass
class _Run:
    parts: dict[str, Any] = field(default_factory=dict)
    arriving: list[Any] = field(default_factory=list)
    feeder: Feeder | None = None
    opened: threading.Event = field(default_factory=threading.Event)
    last_used: float = field(default_factory=time.monotonic)

    def is_abandoned(self) -> bool:
        is_running = self.feeder is not None and self.feeder.is_running
        return not is_running and time.monotonic() - self.last_used > _ABANDONED_SECONDS


@dataclass
class _Site:
    """One prover's device and buffers, which only one engine may use at a time."""

    local: Local
    feeder: Feeder | None = None

    def stop(self) -> None:
        """A client that was interrupted while it closed a run has left that run going."""
        if self.feeder is not None:
            self.feeder.close()


class Host:
    """Its methods are the client's requests."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._kept: dict[str, dict[str, Any]] = {shelf: {} for shelf in _MOST_KEPT}
        self._runs: dict[str, _Run] = {}
        self._lock = threading.Lock()

    def describe(self, backend: str, workers: list[str]) -> Description:
        chosen = self._backend(backend)
        counts = automatic_on(chosen.name, self._neighbours(workers))
        if isinstance(chosen, CpuBackend):
            counts["threads"] = chosen.threads
        facts = (chosen.name, chosen.device, chosen.clock, chosen.bus_id)
        return Description(str(self._worker.name), self._worker.ip, *facts, counts)

    def clock(self) -> float:
        return time.perf_counter()

    def find_key(self, run: str, digest: str, nbytes: int, paths: tuple[Path, ...]) -> bool:
        """Whether it has the key, or can read it from a file with the same contents."""
        if self._recall(run, "keys", digest):
            return True
        if (limit := self._worker.memory_manager.memory_limit) and nbytes > _PAUSES_AT * limit:
            raise BackendError(
                f"the key takes {size_text(nbytes)}, but its memory_limit is {size_text(limit)}"
            )
        with suppress(CuzkError), warnings.catch_warnings(action="ignore"):
            if paths and paths[0].is_file():
                key = load_key(paths[0], r1cs=paths[1] if paths[1:] else None)
                if parcel_of(key).digest == digest:
                    self._keep(run, "keys", digest, key)
                    return True
        return False

    def find_part(self, run: str, digest: str) -> bool:
        return self._recall(run, "parts", digest)

    def expect(self, run: str, sizes: list[int]) -> None:
        self._runs[run].arriving = [pages((size,), np.uint8) for size in sizes]

    def receive(self, run: str, parts: list[tuple[int, int, bytes]]) -> None:
        for index, offset, data in parts:
            self._runs[run].arriving[index][offset : offset + len(data)] = memoryview(data)

    def unpack(self, run: str, shelf: str, digest: str, header: bytes) -> None:
        buffers, self._runs[run].arriving = self._runs[run].arriving, []
        self._keep(run, shelf, digest, pickle.loads(header, buffers=buffers))

    def open(self, run: str, opening: Opening) -> tuple[int, list[str]]:
        """Loads the key onto the device. Gives how many partitions it can hold, and its notes."""
        state, site = self._runs[run], self._kept["sites"].get(opening.prover)
        if site is None:
            backends = [self._backend(opening.backend)]
            neighbours = self._neighbours(opening.workers)
            site = _Site(Local(state.parts[opening.key], backends, neighbours))
        site.stop()
        self._keep(run, "sites", opening.prover, site)
        counts = self.describe(opening.backend, opening.workers).automatic
        tuning = replace(opening.tuning, threads=opening.tuning.threads or counts["threads"])
        request = Request(tuning, opening.verify, opening.record, table_share=opening.table_share)
        state.feeder = site.feeder = feeder = Feeder(site.local, request, opening.partitions)
        feeder.start()
        state.opened.set()
        return feeder.capacity + self._worker.state.nthreads, feeder.request.notes

    def is_open(self, run: str) -> bool:
        return (self._runs.get(run) or _Run()).opened.is_set()

    def close(self, run: str) -> Report | None:
        state = self._runs.pop(run, None)
        if state is None or state.feeder is None:
            return None
        state.feeder.close()
        return state.feeder.report(self._worker.address)

    def unload(self, prover: str) -> None:
        """Frees the device. The key stays in the host's memory until newer ones push it out."""
        with self._lock:
            site = self._kept["sites"].pop(prover, None)
        if site is not None:
            site.stop()
            site.local.unload()

    def prove(self, order: Order) -> Report:
        state, address = self._runs.get(order.run) or _Run(), self._worker.address
        if not state.opened.wait(0.5) or state.feeder is None:
            return Report(address, needs_welcome=True)
        state.last_used = time.monotonic()
        source = unpacked(order.source, state.parts)
        if isinstance(source, SameFile):
            if not source.is_here():
                return Report(address, needs_contents=True)
            source = source.path
        job = JobResult(order.job, 1)
        try:
            state.feeder.prove(Partition(order.rank, job, source), secede)
        except BackendError as error:
            job.error = error
        proof = next(iter(job.finished.values()), None)
        return state.feeder.report(address, proof=proof, error=job.error)

    def _backend(self, name: str) -> Backend:
        backend = choose_backend(name)
        return CpuBackend(self._worker.state.nthreads) if backend.name == "cpu" else backend

    def _neighbours(self, workers: list[str]) -> int:
        hosts = [get_address_host(address) for address in workers]
        return max(1, hosts.count(get_address_host(self._worker.address)))

    def _recall(self, run: str, shelf: str, digest: str) -> bool:
        for other, state in list(self._runs.items()):
            if state.is_abandoned():
                self._runs.pop(other, None)
        self._runs.setdefault(run, _Run())
        if (value := self._kept[shelf].get(digest)) is not None:
            self._keep(run, shelf, digest, value)
        return value is not None

    def _keep(self, run: str, shelf: str, name: str, value: Any) -> None:
        with self._lock:
            kept = self._kept[shelf]
            kept.pop(name, None)
            kept[name] = self._runs[run].parts[name] = value
            if len(kept) > _MOST_KEPT[shelf]:
                del kept[next(iter(kept))]


def _host(worker: Any) -> Host:
    host: Host = vars(worker).setdefault("cuzk_nb_host", Host(worker))
    return host


async def ask(method: Callable[..., T], *arguments: Any, dask_worker: Any) -> T | CuzkError:
    """For `Client.run`, which would otherwise hold up the worker's heartbeats."""
    try:
        return await asyncio.to_thread(method, _host(dask_worker), *arguments)
    except CuzkError as error:
        return error


def prove(order: Order) -> Report:
    """The task for one partition. A job's error is its result, so Dask does not try it again."""
    return _host(get_worker()).prove(order)
