"""A prover's Dask workers: who they are, what they have been sent, and the calls to them."""

import os
import socket
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import distributed

from cuzk_nb.cluster.service import Member, Service, answer, outlive_interrupts, prove
from cuzk_nb.cluster.shipping import Part, build, messages, parcel_of
from cuzk_nb.errors import BackendError, CuzkError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.words import counted

_CLOCK_READINGS = 5
_CLOCK_SECONDS = 30.0
"""Two hosts' clocks drift about a millisecond apart in this time, so they are then read again."""
_LARGE_TASK_BYTES = 1 << 20
"""Dask may warn of a larger task, as it is when a witness has to travel."""

_changing_filters = threading.Lock()


class Roster:
    """Only one thread at a time may call the roll or refresh. Any thread may use the rest."""

    def __init__(self, client: Any, key: ProvingKey, backend: str) -> None:
        self.client, self.key, self.backend = client, key, backend
        self.prover_id = uuid.uuid4().hex
        self.members: dict[str, Member] = {}
        self.ready: dict[str, Member] = {}
        """The members that have the key, by their addresses."""
        self._aligned_at = 0.0
        self._sending_parts = threading.Lock()

    @contextmanager
    def connected(self) -> Iterator[None]:
        if self.client.status != "running":
            raise BackendError(f"the Dask client is {self.client.status}")
        try:
            yield
        except (OSError, CancelledError) as error:
            raise BackendError(f"the Dask scheduler was lost: {error!r}") from None

    def call_roll(self) -> list[Member]:
        """Brings `members` up to date. Returns those that are not ready, after checking them."""
        present = self.client.nthreads()
        for address in self.members.keys() - present:
            self.ready.pop(address, None)
        new = self.check_builds([address for address in present if address not in self.ready])
        self._run(new, outlive_interrupts, socket.gethostname(), os.getpid())
        described = self.ask(new, Service.describe, self.backend, list(present))
        self.members = {x: known for x, known in self.members.items() if x in present} | described
        return list(described.values())

    def has_lost_local_workers(self) -> bool:
        """Whether a local cluster should have workers, but all have ended and none is starting."""
        cluster = self.client.cluster
        if not isinstance(cluster, distributed.LocalCluster) or not cluster.worker_spec:
            return False
        if cluster._lock.locked():  # Dask holds this while workers start, and lists them later.
            return False
        return all(x.status is distributed.Status.closed for x in list(cluster.workers.values()))

    def check_builds(self, addresses: list[str]) -> list[str]:
        """Refuses a Dask worker that has other code. Returns those that are alive."""

        def build_there() -> str:  # It is nested, so that Dask sends its code and not its name.
            import cuzk_nb

            try:
                from cuzk_nb.cluster.shipping import build
            except ImportError:
                return cuzk_nb.__version__
            return build()

        builds = self._run(addresses, build_there)
        for address, theirs in builds.items():
            if theirs != build():
                raise BackendError(
                    f"{self.named(address)} has cuzk-nb {theirs}, but the client has "
                    f"{build()}: install the same on both"
                )
        return list(builds)

    def refresh(self, go_on: Callable[[str], bool]) -> bool:
        """Makes every Dask worker ready. Returns False if it was told not to go on.

        Before each long step it calls `go_on` with words for what it is doing.
        """
        key, new, start = self.key, self.call_roll(), time.perf_counter()
        if new:
            status = f"loading {key.name} onto {counted(len(new), 'worker')}"
            if not go_on(status):
                return False
            digest, addresses = parcel_of(key)[0], [member.address for member in new]
            found = self.ask(addresses, Service.find_key, digest, key.nbytes, key.paths)
            if not self._send(key, found, lambda: go_on(status)):
                return False
            for member in new:
                if not found.get(member.address):
                    member.key_sent = Span("load", "load", start, time.perf_counter())
        aligned = list(new)
        if time.monotonic() > self._aligned_at + _CLOCK_SECONDS:
            aligned += self.ready.copy().values()
            self._aligned_at = time.monotonic()
        for member in aligned:
            self._align_clock(member)
        self.ready.update({member.address: member for member in new})
        return True

    def supply(self, member: Member, parts: Mapping[str, Part]) -> None:
        """If this member lacks one of the parts, sends it to all that do."""
        for digest in parts.keys() - member.parts:
            with self._sending_parts:
                members = [
                    x for x in {member, *self.ready.copy().values()} if digest not in x.parts
                ]
                found = self.ask([x.address for x in members], Service.find_part, digest)
                self._send(parts[digest], found, lambda: True)
                for each in members:
                    each.parts.add(digest)

    def submit(
        self, member: Member, partition: Partition, parts: list[str], terms: dict[str, Any]
    ) -> Any:
        """Returns a packed partition's Dask task. Dask moves it if the member cannot run it."""
        name = f"prove-{uuid.uuid4().hex}"
        ours = {"prover": self.prover_id, "key": parcel_of(self.key)[0], "backend": self.backend}
        with ExitStack() as stack:
            if len(partition.source) > _LARGE_TASK_BYTES:
                stack.enter_context(_changing_filters)
                stack.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(
                prove,
                *(name, partition, parts, terms | ours),
                key=name,
                workers=[member.address],
                allow_other_workers=True,
                priority=float(partition.priority),
                fifo_timeout="0 ms",
            )

    def recall(self, member: Member, task: Any) -> None:
        """Cancels a task. Returns once no Dask worker is working on it, or ever will."""
        task.cancel()
        is_there = any(self.ask([member.address], Service.cancel, task.key).values())
        addresses = [member.address] if is_there else list(self.members)
        while any(self.ask(addresses, Service.cancel, task.key).values()):
            time.sleep(0.02)

    def fate(self, task: Any) -> tuple[bool, int]:
        """Returns whether Dask has no worker for the task, and how many have died under it."""

        def look_up(name: str, dask_scheduler: Any) -> tuple[bool, int]:
            known = dask_scheduler.tasks.get(name)
            return (known.state == "no-worker", known.suspicious) if known else (False, 0)

        is_stranded, deaths = self.client.run_on_scheduler(look_up, task.key)
        return is_stranded, deaths

    def ask(
        self, addresses: Iterable[str], method: Callable[..., Any], *arguments: Any
    ) -> dict[str, Any]:
        """Returns the answer of each Dask worker's service. One that has died gives none."""
        return self._run(addresses, answer, method, *arguments)

    def named(self, address: str) -> str:
        known = self.members.get(address)
        if known is None or known.name == address:
            return f"worker {address}"
        return f"worker {known.name} ({address})"

    def _send(
        self, value: ProvingKey | Part, found: dict[str, bool], go_on: Callable[[], bool]
    ) -> bool:
        """Sends it to those that have not found it. Returns False if it was told not to go on."""
        if not (lacking := [address for address, has_it in found.items() if not has_it]):
            return True
        (digest, header, arrays), transfer = parcel_of(value), uuid.uuid4().hex
        sizes = [array.nbytes for array in arrays]
        shelf = "keys" if isinstance(value, ProvingKey) else "parts"
        try:
            lacking = list(self.ask(lacking, Service.expect, transfer, sizes))
            for message in messages(arrays):
                if not go_on():
                    self.ask(lacking, Service.abandon, transfer)
                    return False
                lacking = list(self.ask(lacking, Service.receive, transfer, message))
            self.ask(lacking, Service.unpack, transfer, shelf, digest, header)
        except BackendError as error:
            with suppress(BackendError):
                self.ask(lacking, Service.abandon, transfer)
            what = getattr(value, "name", "the witness generator")
            raise BackendError(f"{error}; so it has no way to get {what}") from None
        return True

    def _align_clock(self, member: Member) -> None:
        """Goes by the quickest of a few round trips, and is right to within half of that trip."""
        readings = []
        for _ in range(_CLOCK_READINGS):
            before = time.perf_counter()
            for theirs in self.ask([member.address], Service.clock).values():
                after = time.perf_counter()
                readings.append((after - before, (before + after) / 2 - theirs))
        if readings:
            member.clock_offset = min(readings)[1]

    def _run(self, addresses: Iterable[str], *call: Any) -> dict[str, Any]:
        wanted = set(addresses)
        if not wanted or not (present := list(wanted & self.client.nthreads().keys())):
            return {}
        replies = self.client.run(*call, workers=present, on_error="return")
        failed = {x: reply for x, reply in replies.items() if isinstance(reply, BaseException)}
        for address, error in failed.items():
            if isinstance(error, OSError) and self._has_left(address):
                continue
            cause = str(error) if isinstance(error, CuzkError) else repr(error)
            if isinstance(error, ModuleNotFoundError) and error.name == "cuzk_nb":
                cause = "cuzk-nb is not installed there"
            raise BackendError(f"{self.named(address)}: {cause}")
        return {address: reply for address, reply in replies.items() if address not in failed}

    def _has_left(self, address: str) -> bool:
        """Dask's scheduler may hear of a death a moment after a call has met it."""
        for _ in range(20):
            if address not in self.client.nthreads():
                return True
            time.sleep(0.1)
        return False
