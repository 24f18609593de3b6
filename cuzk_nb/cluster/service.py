"""What a Dask worker does for its clients, and what it keeps between their calls."""

import asyncio
import multiprocessing
import pickle
import signal
import socket
import threading
import time
import uuid
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache, TTLCache
from distributed import get_worker, secede
from distributed.comm.addressing import get_address_host

from cuzk_nb.cluster.shipping import digest_of, parcel_of, unpacked
from cuzk_nb.errors import BackendError, CuzkError
from cuzk_nb.formats.key_files import load_key
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.task import Order
from cuzk_nb.pipeline.tenant import Tenant, automatic_on
from cuzk_nb.timeline.spans import Sample, Span
from cuzk_nb.timeline.words import size_text

_MOST_KEPT = {"keys": 4, "parts": 16, "tenants": 4}
_ABANDONED_SECONDS = 60.0
"""After this long, a run with no partition here stops being sampled. Its client may be gone."""
_PAUSES_AT = 0.8
"""Dask stops giving work to a worker that holds this share of its memory limit."""


@dataclass(eq=False)
class Member:
    """A Dask worker, as it describes itself. Its client fills in the last three fields."""

    id: str
    """It differs after a restart, even at the same address."""
    name: str
    address: str
    backend: str
    device: str
    clock: str
    bus_id: str | None
    automatic: dict[str, int]
    clock_offset: float = 0.0
    key_sent: Span | None = None
    parts: set[str] = field(default_factory=set)


@dataclass
class Report:
    """A partition's outcome, and the newest part of its order's timeline.

    With neither a proof nor an error, the Dask worker did not have the key or a part.
    """

    address: str
    proof: Proof | None = None
    error: CuzkError | None = None
    digest: str = ""
    """The digest of the packed statement that it was given."""
    spans: list[Span] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    began: float | None = None
    notes: tuple[str, ...] = ()
    tuning: dict[str, str | int] = field(default_factory=dict)


class Service:
    """Its public methods are the client's requests. `ClusterOrder` says what `terms` hold."""

    def __init__(self, worker: Any) -> None:
        self._worker, self._id, self._neighbours = worker, uuid.uuid4().hex, 1
        self._cpu = CpuBackend(worker.state.nthreads)
        self._lock, self._opening = threading.RLock(), threading.Lock()
        self._recent = {shelf: LRUCache[str, Any](most) for shelf, most in _MOST_KEPT.items()}
        self._alive = weakref.WeakValueDictionary[str, Any]()
        """The keys, parts and tenants that are recent or in use, and the orders in use."""
        self._arriving = TTLCache[str, list[Any]](maxsize=64, ttl=3600)
        self._running: dict[str, tuple[Order, Future[Proof]]] = {}
        self._cancelled = LRUCache[str, None](1024)
        self._run_has_ended: dict[str, threading.Event] = {}

    def describe(self, backend: str, addresses: list[str]) -> Member:
        worker, chosen = self._worker, self._backend(backend)
        hosts = [get_address_host(address) for address in addresses]
        self._neighbours = max(1, hosts.count(get_address_host(worker.address)))
        facts = (chosen.name, chosen.device, chosen.clock, chosen.bus_id)
        return Member(self._id, str(worker.name), worker.address, *facts, self._automatic(chosen))

    def clock(self) -> float:
        return time.perf_counter()

    def find_key(self, digest: str, nbytes: int, paths: tuple[Path, ...]) -> bool:
        """Whether it has the key, or can read it from a file with the same contents."""
        if self._look_up("keys", digest) is not None:
            return True
        if (limit := self._worker.memory_manager.memory_limit) and nbytes > _PAUSES_AT * limit:
            raise BackendError(
                f"the key takes {size_text(nbytes)}, but its memory_limit is {size_text(limit)}"
            )
        with suppress(CuzkError, OSError), warnings.catch_warnings(action="ignore"):
            if paths and paths[0].is_file():
                key = load_key(paths[0], r1cs=paths[1] if paths[1:] else None)
                if parcel_of(key)[0] == digest:
                    self._keep("keys", digest, key)
                    return True
        return False

    def find_part(self, digest: str) -> bool:
        return self._look_up("parts", digest) is not None

    def expect(self, transfer: str, sizes: list[int]) -> None:
        with self._lock:
            self._arriving[transfer] = [pages((size,), np.uint8) for size in sizes]

    def receive(self, transfer: str, pieces: list[tuple[int, int, bytes]]) -> None:
        with self._lock:
            arrays = self._arriving[transfer] = self._arriving[transfer]  # It expires anew.
        for index, offset, data in pieces:
            arrays[index][offset : offset + len(data)] = memoryview(data)

    def unpack(self, transfer: str, shelf: str, digest: str, header: bytes) -> None:
        with self._lock:
            arrays = self._arriving.pop(transfer)
        self._keep(shelf, digest, pickle.loads(header, buffers=arrays))

    def abandon(self, transfer: str) -> None:
        with self._lock:
            self._arriving.pop(transfer, None)

    def prove(
        self, name: str, partition: Partition, digests: list[str], terms: dict[str, Any]
    ) -> Report:
        """Proves a partition whose source is a packed statement, with the parts of `digests`."""
        parts = {digest: self._look_up("parts", digest) for digest in digests}
        if None in parts.values() or (opened := self._open(terms)) is None:
            return Report(self._worker.address)
        (tenant, order), digest = opened, digest_of(partition.source)
        partition = replace(partition, source=unpacked(partition.source, parts))
        with self._lock:
            if name in self._cancelled:
                return Report(self._worker.address)
            if terms["record"] and terms["order"] not in self._run_has_ended:
                ended = self._run_has_ended[terms["order"]] = threading.Event()
                arguments = (terms["order"], tenant, order, ended)
                threading.Thread(None, self._sample, "cuzk-nb run", arguments, daemon=True).start()
            [future] = tenant.submit(order, [partition])
            self._running[name] = order, future
        wait([future])
        with self._lock:
            del self._running[name]
        if future.cancelled():  # Its spans stay here until the run ends.
            return Report(self._worker.address)
        if (error := future.exception()) is not None:
            return self._report(order, error=_as_ours(error))
        return self._report(order, proof=future.result(), digest=digest)

    def cancel(self, name: str) -> bool:
        """Stops a partition, or keeps it from starting. Returns whether it was still running."""
        with self._lock:
            self._cancelled[name] = None
            running = self._running.get(name)
        if running is not None:
            running[1].cancel()
        return running is not None

    def end_run(self, order_id: str) -> Report | None:
        with self._lock:
            order = self._alive.get(order_id)
            if ended := self._run_has_ended.get(order_id):
                ended.set()
        return None if order is None else self._report(order)

    def unload(self, prover: str) -> None:
        """Frees the device. The key stays in the host's memory until newer ones push it out."""
        with self._lock:
            tenant = self._alive.pop(prover, None)
            self._recent["tenants"].pop(prover, None)
        if tenant is not None:
            tenant.unload()

    def _open(self, terms: dict[str, Any]) -> tuple[Tenant, Order] | None:
        """Returns the prover's tenant and the order, which are made when first needed."""
        with self._opening:
            backend = self._backend(terms["backend"])
            if (tenant := self._look_up("tenants", terms["prover"])) is None:
                if (key := self._look_up("keys", terms["key"])) is None:
                    return None
                tenant = Tenant(key, [backend], self._neighbours)
                self._keep("tenants", terms["prover"], tenant)
            if (order := self._alive.get(terms["order"])) is None:
                tenant.residences[0].stays = terms["stays_on_device"]
                tenant.demand.proofs = max(tenant.demand.proofs, terms["demand"])
                threads = terms["tuning"].threads or self._automatic(backend)["threads"]
                tuning = replace(terms["tuning"], threads=threads)
                options = {"verify": terms["verify"], "record": terms["record"], "table_share": 0}
                order = tenant.open(tuning, terms["partitions"], **options)
                self._alive[terms["order"]] = order
        return tenant, order

    def _sample(self, order_id: str, tenant: Tenant, order: Order, ended: threading.Event) -> None:
        with tenant.sampling(order):
            while not ended.wait(_ABANDONED_SECONDS):
                if all(other is not order for other, _ in self._running.copy().values()):
                    break
        with self._lock:
            del self._run_has_ended[order_id]

    def _report(self, order: Order, **outcome: Any) -> Report:
        recorder, report = order.recorder, Report(self._worker.address, **outcome)
        with self._lock:
            report.spans, report.samples = recorder.drain()
        report.began, report.notes, report.tuning = recorder.began, recorder.notes, recorder.tuning
        return report

    def _backend(self, name: str) -> Backend:
        backend = choose_backend(name)
        return self._cpu if backend.name == "cpu" else backend

    def _automatic(self, backend: Backend) -> dict[str, int]:
        counts = automatic_on(backend.name, self._neighbours)
        return counts | {"threads": self._cpu.threads} if backend is self._cpu else counts

    def _look_up(self, shelf: str, name: str) -> Any:
        if (value := self._alive.get(name)) is not None:
            self._keep(shelf, name, value)
        return value

    def _keep(self, shelf: str, name: str, value: Any) -> None:
        with self._lock:
            self._recent[shelf][name] = self._alive[name] = value


def _service(worker: Any) -> Service:
    service: Service = vars(worker).setdefault("cuzk_nb_service", Service(worker))
    return service


def _as_ours(error: BaseException) -> CuzkError:
    if isinstance(error, CuzkError):
        return error
    return BackendError(f"{type(error).__name__}: {error}")


async def answer(method: Callable[..., Any], *arguments: Any, dask_worker: Any) -> Any:
    """Serves `Client.run` on a thread, so that the Dask worker's heartbeats go on."""
    try:
        return await asyncio.to_thread(method, _service(dask_worker), *arguments)
    except CuzkError as error:
        return error


async def outlive_interrupts(client_host: str, client_pid: int) -> None:
    """Has this Dask worker ignore Ctrl-C, if the client's own process started it.

    A terminal and a kernel's stop button interrupt the whole group of processes, and Dask does not
    restart a worker that ends so. The worker still ends when its cluster or its parent does. This
    is a coroutine so that Dask runs it on the main thread, which alone may set a signal's handler.
    """
    parent = multiprocessing.parent_process()
    is_ours = parent is not None and (socket.gethostname(), parent.pid) == (client_host, client_pid)
    if is_ours and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, lambda *_: None)


def prove(*arguments: Any) -> Report:
    """The Dask task for one partition. An error is its result, so Dask does not try it again."""
    secede()  # It only waits for the scheduler, so Dask may use its thread for the next task.
    try:
        return _service(get_worker()).prove(*arguments)
    except Exception as error:
        return Report(get_worker().address, error=_as_ours(error))
