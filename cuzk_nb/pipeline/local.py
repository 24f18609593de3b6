"""This process's devices and witness buffers, and runs on them."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import BackendError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.backend import PIN_REFUSED, Backend
from cuzk_nb.machine import available_memory, usable_cpus
from cuzk_nb.pipeline.engine import Engine, is_brief
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.memory import HostBuffer, Residence
from cuzk_nb.pipeline.queues import Feed
from cuzk_nb.pipeline.request import Request
from cuzk_nb.pipeline.switching import quick_switching
from cuzk_nb.pipeline.tuning import Tuning, on_cpu
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.words import size_text

_HOST_SHARE = 0.8
"""Without `host_memory`, witnesses may take this share of what is available."""


def automatic_on(backend: str, neighbours: int) -> dict[str, int]:
    """Half of the CPUs are usually the cores. On the CPU backend, proving needs them all."""
    cpus = max(1, usable_cpus() // neighbours)
    return {"concurrency": 1 if backend == "cpu" else max(1, cpus // 2), "threads": cpus}


class Local:
    def __init__(self, key: ProvingKey, backends: Sequence[Backend], neighbours: int = 1) -> None:
        """`neighbours` processes, this one included, share the host's CPUs and memory."""
        for each in backends:
            each.prepare(key.curve)
        self.backend, self.device = backends[0].name, ", ".join(each.device for each in backends)
        self.residences = [Residence(key, each) for each in backends]
        self.buffers: list[HostBuffer] = []
        self._key, self._neighbours = key, neighbours

    def automatic(self) -> dict[str, int]:
        return automatic_on(self.backend, self._neighbours)

    def unload(self) -> None:
        self.buffers.clear()
        for residence in self.residences:
            residence.unload()

    def run(self, request: Request, partitions: Sequence[Partition]) -> None:
        self.run_from(request, Feed(partitions), len(partitions))

    def run_from(self, request: Request, feed: Feed[Partition], most: int) -> None:
        """Proves what the feed gives, which is at most `most` partitions."""
        residences = self.residences[:most]
        backends = [residence.backend for residence in residences]
        tuning, each = self._fitted(request, most), -(-most // len(backends))
        devices = [backend.device for backend in backends]
        recorder = request.recorder = Recorder(devices, backends[0].clock, is_on=request.record)
        request.watch.timeline = recorder.timeline
        with ExitStack() as stack:
            if backends[0].has_own_memory:
                stack.enter_context(quick_switching())
            for index, residence in enumerate(residences):
                stack.callback(residence.release)
                start = time.perf_counter()
                if residence.acquire(tuning, round(each * request.table_share)):
                    recorder.add([Span("load", "load", start, time.perf_counter())], device=index)
                recorder.sample("reserved_bytes", residence.nbytes, index)
            wait = self._fit_buffers(tuning, len(residences))
            self._note_refused_pins(request)  # A cluster's worker sends its notes before it proves.
            stack.callback(self._note_refused_pins, request)
            brief = is_brief(residences[0], tuning, feed)
            engine = Engine(
                residences,
                self.buffers,
                tuning,
                recorder,
                verify=request.verify,
                buffer_wait=wait,
                brief=brief,
            )
            sampling = nullcontext() if brief else recorder.sampling([b.bus_id for b in backends])
            try:
                with request.timed(), sampling:
                    engine.run(feed, request.watch)
            except BackendError:
                self.unload()
                raise

    def _note_refused_pins(self, request: Request) -> None:
        slots = (slot for r in self.residences if r.backend.has_own_memory for slot in r.slots)
        refusals = [slot.was_refused_a_pin for slot in slots]
        if any(refusals) or any(buffer.was_refused_a_pin for buffer in self.buffers):
            request.notes.append(PIN_REFUSED)

    def _fitted(self, request: Request, partitions: int) -> Tuning:
        """The tuning for this backend and this much work."""
        tuning = request.tuning
        if not self.residences[0].backend.has_own_memory:
            tuning, idle = on_cpu(tuning)
            if idle:
                request.notes.append(f"no effect on the CPU backend: {', '.join(idle)}")
        return replace(
            tuning,
            concurrency=min(tuning.concurrency or self.automatic()["concurrency"], partitions),
            gpu_workers=min(tuning.gpu_workers, -(-partitions // len(self.residences))),
        )

    def _fit_buffers(self, tuning: Tuning, devices: int) -> str:
        """Keeps as many buffers as can be of use and fit the budget, and says what limits them."""
        key, buffers = self._key, self.buffers
        rows = key.wires + 3 * key.domain_size * ("evaluate" in tuning.host_stages)
        if buffers and buffers[0].rows != rows:
            buffers.clear()
        if tuning.prestage == "off":
            for buffer in buffers:
                buffer.unpin()
        held = sum(buffer.nbytes for buffer in buffers)
        budget = tuning.host_memory or int(
            _HOST_SHARE * (available_memory() / self._neighbours + held)
        )
        if (allowed := budget // (rows * SCALAR_BYTES)) == 0:
            limit = "host_memory is" if tuning.host_memory else "the host has"
            needed = size_text(rows * SCALAR_BYTES)
            raise BackendError(f"one partition needs {needed}, but {limit} {size_text(budget)}")
        in_workers = devices * tuning.gpu_workers * (2 if "g2" in tuning.host_stages else 1)
        useful = (tuning.concurrency or 1) + tuning.queue_depth + in_workers
        del buffers[min(allowed, useful) :]
        buffers += (HostBuffer(rows) for _ in range(min(allowed, useful) - len(buffers)))
        return "host memory" if allowed < useful else "finalizer backlog"
