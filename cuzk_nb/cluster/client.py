"""The client's side of proving on a Dask cluster.

`Cluster` queues one prover's partitions, and hands a Dask worker only as many as keep it busy. Each
of those has a thread here. While there is any work, one more thread notices who has joined or left.
"""

import copy
import heapq
import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from random import random
from typing import Any

import distributed

from cuzk_nb.cluster.flight import ClusterOrder, Flight
from cuzk_nb.cluster.roster import Roster
from cuzk_nb.cluster.service import Member, Service
from cuzk_nb.errors import BackendError, CuzkError, InputError
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.kernels.choice import check_backend_name
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.standing import Standing
from cuzk_nb.pipeline.tenant import automatic_on
from cuzk_nb.pipeline.threads import Threads
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.words import hardware_text

NO_WORKER_SECONDS = 120.0
_STARTING_SECONDS = 2.0
"""A local cluster that has been asked for a worker begins to start it within this time."""
_ROLL_CALL_SECONDS = 0.5
_LAST_SPANS_SECONDS = 2.0
"""A run that has ended waits this long at most for its Dask workers' last spans."""


class Cluster:
    """A cluster's stand-in for a `Tenant`, with the same methods for a prover or a daemon."""

    def __init__(self, client: Any, key: ProvingKey, backend: Any) -> None:
        if not isinstance(client, distributed.Client) or client.asynchronous:
            kind = "an asynchronous one" if isinstance(client, distributed.Client) else None
            raise InputError(
                f"cluster: expected a distributed.Client, got {kind or type(client).__name__}"
            )
        check_backend_name(backend)
        self._roster, self._threads = Roster(client, key, backend), Threads()
        self._lock, self._arrivals, self._demand = threading.Lock(), itertools.count(), 0.0
        self._unfinished: set[Flight] = set()
        self._waiting: list[tuple[int, int, Flight]] = []
        """A heap by priority and then by arrival. A cancelled flight stays until it is on top."""
        self._in_hand: dict[Flight, Member] = {}
        self._is_watching = self._may_start = False
        self._news, self._refreshed_at = threading.Event(), 0.0
        with self._roster.connected():
            self._roster.call_roll()

    @property
    def backend(self) -> str:
        return "cuda" if any(x.backend == "cuda" for x in self._roster.members.values()) else "cpu"

    @property
    def device(self) -> str:
        devices = [member.device for member in self._roster.members.values()]
        return hardware_text(devices, True) or "no worker yet"

    def automatic(self) -> dict[str, int]:
        """Returns the counts of a Dask worker with the best backend."""
        best = (x.automatic for x in self._roster.members.values() if x.backend == self.backend)
        return next(best, automatic_on("cpu", 1))

    def open(
        self,
        tuning: Tuning,
        partitions: int,
        *,
        verify: bool,
        record: bool,
        table_share: float = 1,
        is_run: bool = False,
        standing: Standing | None = None,
    ) -> ClusterOrder:
        """Asks nothing of the cluster, since the order's terms travel with each partition."""
        with self._lock:
            self._demand += table_share * partitions / max(1, len(self._roster.members))
            terms = {"tuning": tuning, "partitions": partitions, "demand": self._demand}
        return ClusterOrder(self._roster, standing, verify=verify, record=record, **terms)

    def change_order(self, order: ClusterOrder) -> None:
        """Gives this order to the partitions that have not been handed out."""
        with self._lock:
            for *_, flight in self._waiting:
                flight.order = order
        self._hand_out()

    def submit(
        self, order: ClusterOrder, partitions: Sequence[Partition], *, may_run_here: bool = False
    ) -> list[Future[Proof]]:
        with self._lock:
            flights = [Flight(order, x, next(self._arrivals), self._forget) for x in partitions]
            for flight in flights:
                heapq.heappush(self._waiting, (*flight.rank, flight))
            self._unfinished.update(flights)
            must_watch, self._is_watching = not self._is_watching, True
            if must_watch:  # After a pause, the roster may be out of date.
                self._may_start = time.monotonic() < self._refreshed_at + _ROLL_CALL_SECONDS
        if must_watch:
            self._start(self._watch, self._end_all)
        self._hand_out()
        return [flight.future for flight in flights]

    def is_brief(self, order: ClusterOrder, partition: Partition) -> bool:
        return False

    @contextmanager
    def sampling(self, order: ClusterOrder) -> Iterator[None]:
        """A Dask worker samples from its first partition of the order until this block ends."""
        try:
            yield
        finally:
            if order.recorder.is_on:
                wait([self._threads.submit(order.end)], _LAST_SPANS_SECONDS)

    def unload(self) -> None:
        with suppress(BackendError), self._roster.connected():
            self._roster.ask(self._roster.members, Service.unload, self._roster.prover_id)

    def _hand_out(self) -> None:
        """Starts the best waiting flights, each towards the Dask worker with the most room."""
        while True:
            with self._lock:
                while self._waiting and self._waiting[0][-1] not in self._unfinished:
                    heapq.heappop(self._waiting)
                if not (self._waiting and self._may_start):
                    return
                flight = self._waiting[0][-1]
                if (member := self._member_for(flight)) is None:
                    return
                self._in_hand[heapq.heappop(self._waiting)[-1]] = member
            self._start(partial(self._carry, flight, member), flight.abort)

    def _member_for(self, flight: Flight) -> Member | None:
        """As in a process's scheduler, lower priorities count only towards twice the limit."""
        totals, choices = Counter(self._in_hand.values()), []
        peers = Counter(x for other, x in self._in_hand.items() if other.rank[0] <= flight.rank[0])
        for member in self._roster.ready.copy().values():
            limit = _appetite(member, flight.order.terms["tuning"])
            if peers[member] < limit and totals[member] < 2 * limit:
                # Chance breaks a tie, so that provers with little work do not all choose alike.
                choices.append(((peers[member] + 1) / limit, totals[member], random(), member))
        return min(choices, key=lambda choice: choice[:3])[3] if choices else None

    def _carry(self, flight: Flight, member: Member) -> None:
        if flight.carry(member):
            return
        with self._lock:  # It queues again, in its old place.
            self._in_hand.pop(flight, None)
            heapq.heappush(self._waiting, (*flight.rank, flight))
        self._hand_out()

    def _forget(self, flight: Flight) -> None:
        with self._lock:
            self._unfinished.discard(flight)
            self._in_hand.pop(flight, None)
            if not self._unfinished:
                self._news.set()
        self._hand_out()

    def _watch(self) -> None:
        """Keeps the roster up to date for as long as there is work."""
        staffed_at = hopeful_at = time.monotonic()
        try:
            while self._keeps_watching():
                if time.monotonic() >= self._refreshed_at + _ROLL_CALL_SECONDS:
                    with self._roster.connected():
                        if not self._roster.refresh(self._announce):
                            continue
                    self._announce("")
                    self._may_start, self._refreshed_at = True, time.monotonic()
                    self._hand_out()
                if self._roster.members:
                    staffed_at = time.monotonic()
                elif (seconds := time.monotonic() - staffed_at) > NO_WORKER_SECONDS:
                    raise BackendError(f"the cluster had no worker for {seconds:.0f} s")
                if self._roster.members or not self._roster.has_lost_local_workers():
                    hopeful_at = time.monotonic()
                elif time.monotonic() - hopeful_at > _STARTING_SECONDS:
                    raise BackendError(
                        "the local cluster's workers have ended, as they do if an interrupt comes "
                        "before the first proof: close the client, and make a new one"
                    )
                self._news.wait(self._refreshed_at + _ROLL_CALL_SECONDS - time.monotonic())
        except Exception as error:
            self._end_all(error)

    def _keeps_watching(self) -> bool:
        with self._lock:
            self._news.clear()
            self._is_watching = bool(self._unfinished)
            return self._is_watching

    def _announce(self, status: str) -> bool:
        """Shows the status in every order that is waiting. Returns whether there is any."""
        with self._lock:
            for flight in self._unfinished:
                flight.order.recorder.status = status
            return bool(self._unfinished)

    def _end_all(self, error: Exception) -> None:
        with self._lock:
            flights, self._waiting = list(self._unfinished), []
            self._is_watching, self._refreshed_at = False, 0.0
        for flight in flights:
            flight.abort(copy.copy(error) if isinstance(error, CuzkError) else error)

    def _start(self, work: Callable[[], None], if_refused: Callable[[Exception], None]) -> None:
        try:
            self._threads.start(work)
        except RuntimeError as error:
            if_refused(BackendError(f"the system refused a thread: {error}"))


def _appetite(member: Member, tuning: Tuning) -> int:
    """Returns how many partitions keep a Dask worker busy, counting those on their way."""
    concurrency = tuning.concurrency or member.automatic["concurrency"]
    if member.backend == "cpu":
        return concurrency + 2
    return concurrency + tuning.queue_depth + 2 * tuning.gpu_workers + 2
