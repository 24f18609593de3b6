"""One key, as a user of this process's scheduler. It turns a tuning into an order."""

import os
import time
from collections.abc import Sequence, Sized
from concurrent.futures import Future
from contextlib import AbstractContextManager

from cuzk_nb.errors import BackendError
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.script import Gate
from cuzk_nb.machine import available_memory, usable_cpus
from cuzk_nb.pipeline.device import Residence
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.memory import Demand, buffer_bytes_for, choose_layout, seats_for
from cuzk_nb.pipeline.scheduler import residences_of, the_scheduler
from cuzk_nb.pipeline.standing import Standing
from cuzk_nb.pipeline.task import Order, Task
from cuzk_nb.scheduling.limits import limits_for
from cuzk_nb.scheduling.placement import Placement
from cuzk_nb.scheduling.state import Limits, Needs
from cuzk_nb.scheduling.tuning import Tuning, on_cpu, plain_values
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.words import size_text

_HOST_SHARE = 0.8
"""Without `host_memory`, witnesses may take this share of what is available."""

_BUDGET_SECONDS = 0.05
"""Measuring the available memory reads several files, so one answer serves for this long."""

_BRIEF_DOMAIN = 1 << 22
"""A GPU proves this many rows in tens of milliseconds."""


def automatic_on(backend: str, neighbours: int) -> dict[str, int]:
    """Returns the counts that a tuning leaves open. Half of the CPUs are usually the cores."""
    cpus = max(1, usable_cpus() // neighbours)
    return {"concurrency": 1 if backend == "cpu" else max(1, cpus // 2), "threads": cpus}


class Tenant:
    def __init__(self, key: ProvingKey, backends: Sequence[Backend], neighbours: int = 1) -> None:
        """`neighbours` processes, this one included, share the host's CPUs and memory."""
        for each in backends:
            each.prepare(key.curve)
        self.backend, self.device = backends[0].name, ", ".join(each.device for each in backends)
        self.demand = Demand()
        self._key, self._backends, self._neighbours = key, backends, neighbours
        self._budget, self._budget_expiry = 0, 0.0
        self._enrol()

    @property
    def residences(self) -> list[Residence]:
        return residences_of(self._line)

    def automatic(self) -> dict[str, int]:
        return automatic_on(self.backend, self._neighbours)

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
    ) -> Order:
        """Returns the order for about this many partitions. Nothing is loaded or allocated yet.

        `table_share` is the share of them that counts towards building tables.
        """
        if self._scheduler is not the_scheduler():
            self._enrol_after_fork()
        key, backend = self._key, self._backends[0]
        names = [each.device for each in self._backends]
        recorder = standing.recorder if standing else Recorder(names, backend.clock, is_on=record)
        if not backend.has_own_memory:
            tuning, idle = on_cpu(tuning)
            if idle:
                recorder.note(f"no effect on the CPU backend: {', '.join(idle)}")
        nbytes = buffer_bytes_for(key.wires, key.domain_size, tuning)
        devices, work = len(self._backends), partitions + self._line.count
        seats = seats_for(key, backend, tuning) if work > devices * tuning.gpu_workers else 1
        budget = standing.witness_bytes if standing else self._automatic_budget()
        limits = self._limits(tuning, nbytes, seats, budget)
        if standing:
            self._check_that_it_fits(tuning)
            for residence in self.residences:
                residence.stays = standing.stays_on_device
        elif record:
            worked_out = {"concurrency": limits.concurrency, "host_memory": limits.key_bytes}
            recorder.tuning = plain_values(tuning) | worked_out

        self.demand.proofs += table_share * partitions / devices
        slots = min(tuning.gpu_workers, -(-work // devices))
        settings = (tuning.host_stages, tuning.residency, tuning.device_memory, tuning.tables)
        table_stage = self.demand.table_stage(key, tuning)
        needs = Needs((*settings, tuning.lock == "none"), slots, table_stage, seats)
        return Order(
            key=key,
            backend=backend,
            line=self._line,
            spare_buffers=self._spare_buffers,
            demand=self.demand,
            tuning=tuning,
            placement=Placement.of(tuning),
            limits=limits,
            needs=needs,
            buffer_bytes=nbytes,
            verify=verify,
            is_run=is_run,
            recorder=recorder,
            g2_turns=Gate("g2", room=devices * tuning.gpu_workers),
            standing=standing,
        )

    def change_order(self, order: Order) -> None:
        """Gives this order to the partitions that have not begun."""
        self._scheduler.change_order(order)

    def submit(
        self, order: Order, partitions: Sequence[Partition], *, may_run_here: bool = False
    ) -> list[Future[Proof]]:
        tasks = [Task(order, partition) for partition in partitions]
        self._scheduler.submit(tasks, may_run_here=may_run_here)
        return [task.future for task in tasks]

    def is_brief(self, order: Order, partition: Partition) -> bool:
        """Whether this is a small proof on a GPU, from a source that cannot block.

        Handing it between threads would add milliseconds, and it leaves no time for an interrupt
        to matter. Its caller may therefore prove it, and it needs no samples.
        """
        is_small = order.backend.has_own_memory and self._key.domain_size <= _BRIEF_DOMAIN
        if not is_small or order.tuning.host_stages:
            return False
        if isinstance(partition.source, str | os.PathLike):
            return os.path.isfile(partition.source)  # noqa: PTH113 (Path.is_file can raise.)
        return getattr(partition.source, "always_ends", isinstance(partition.source, Sized))

    def sampling(self, order: Order) -> AbstractContextManager[None]:
        """Samples the CPUs and the GPUs into the order's timeline, for as long as it is entered."""
        return order.recorder.sampling([backend.bus_id for backend in self._backends])

    def unload(self) -> None:
        """Waits for the key's work, and frees its memory on the devices and its buffers."""
        if self._scheduler is the_scheduler():
            self._scheduler.unload(self._line, self._spare_buffers)

    def _enrol(self) -> None:
        self._scheduler = the_scheduler()
        self._line, self._spare_buffers = self._scheduler.enrol(self._key, self._backends)

    def _enrol_after_fork(self) -> None:
        for backend in self._backends:  # A GPU's backend says here that CUDA cannot be forked.
            backend.prepare(self._key.curve)
        self._enrol()

    def _check_that_it_fits(self, tuning: Tuning) -> None:
        """Refuses a tuning with which no device could hold the key, before a proof fails of it."""
        largest = max(self._backends, key=lambda backend: backend.total_bytes)
        if largest.has_own_memory and (tuning.device_memory or tuning.residency == "resident"):
            most = min(largest.total_bytes, tuning.device_memory or largest.total_bytes)
            choose_layout(self._key, largest, tuning, most)

    def _automatic_budget(self) -> int:
        """Returns the bytes that witnesses may take if the tuning does not say."""
        if (now := time.monotonic()) >= self._budget_expiry:
            available = available_memory() / self._neighbours + self._scheduler.buffer_bytes()
            self._budget, self._budget_expiry = int(_HOST_SHARE * available), now + _BUDGET_SECONDS
        return self._budget

    def _limits(self, tuning: Tuning, nbytes: int, seats: int, automatic: int) -> Limits:
        if nbytes > (budget := tuning.host_memory or automatic):
            limit = "host_memory is" if tuning.host_memory else "the host has"
            needed = size_text(nbytes)
            raise BackendError(f"one partition needs {needed}, but {limit} {size_text(budget)}")
        return limits_for(
            tuning,
            concurrency=tuning.concurrency or self.automatic()["concurrency"],
            devices=len(self._backends),
            seats=seats,
            key_bytes=budget,
            host_bytes=max(budget, automatic),
        )
