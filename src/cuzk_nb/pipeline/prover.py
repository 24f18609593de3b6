"""`Prover`: a key that is loaded once, and runs of proofs from it."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any, Self

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import BackendError, CuzkError, InputError
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backends
from cuzk_nb.machine import available_memory, usable_cpus
from cuzk_nb.pipeline.engine import Engine, is_brief
from cuzk_nb.pipeline.jobs import JobResult, Partition, split
from cuzk_nb.pipeline.memory import HostBuffer, Residence
from cuzk_nb.pipeline.run import Run
from cuzk_nb.pipeline.switching import quick_switching
from cuzk_nb.pipeline.tuning import Tuning, on_cpu
from cuzk_nb.pipeline.watch import Watch
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.words import counted, size_text

_log = logging.getLogger("cuzk_nb")

_HOST_SHARE = 0.8
"""Without `host_memory`, witnesses may take this share of what is available."""


class Prover:
    """Proves with `key`, which goes to the device in the first run and stays until `close()`, the
    end of a `with` block, or another key's need for the room.

    `backend` is "cuda" for every visible GPU, "cpu", or "auto" for the GPU if there is a usable
    one; the attributes `backend` and `device` say what was chosen. Threads may share a prover;
    their runs take turns.
    """

    def __init__(self, key: ProvingKey, backend: str | Backend | Sequence[Backend] = "auto"):
        if not isinstance(key, ProvingKey):
            raise InputError(f"expected a proving key from load_key, got {type(key).__name__}")
        backends = choose_backends(backend)
        for each in backends:
            each.prepare(key.curve)
        self.key = key
        self.backend = backends[0].name
        self.device = ", ".join(each.device for each in backends)
        self.last_run: Run | None = None
        """The latest run, also if it failed or was interrupted."""
        self._residences = [Residence(key, each) for each in backends]
        self._buffers: list[HostBuffer] = []
        self._turn = threading.Lock()
        _log.info("proving with the %s backend (%s)", self.backend, self.device)

    def prove(self, statement: Any, tuning: Tuning | None = None, *, verify: bool = True) -> Proof:
        """Proves a statement or a witness: the path of a `.wtns` file, or a value for every wire.

        Raises an error rather than return a proof that does not verify.
        """
        jobs, partitions = split([statement])
        if len(partitions) != 1:
            raise InputError(f"this job has {len(partitions)} partitions: prove it with `run`")
        return self._run(jobs, partitions, tuning, verify, True, Watch()).proofs[0]

    def run(
        self, jobs: Any, tuning: Tuning | None = None, *, verify: bool = True, record: bool = True
    ) -> Run:
        """Proves a list of statements, witnesses, workloads or `Job`s, or a single one.

        If a job fails the others still finish; then its error is raised, with the run as its `run`.
        After an interrupt, `last_run` has the finished proofs and the timeline.
        """
        return self._run(*split(jobs), tuning, verify, record, Watch())

    def watched_run(self, jobs: Any, tuning: Tuning, watch: Watch, *, verify: bool) -> Run:
        """For the widgets, and not public. If `watch` stops it, it returns what had finished."""
        return self._run(*split(jobs), tuning, verify, True, watch)

    def automatic(self) -> dict[str, int]:
        """The counts that a run works out when its tuning leaves them open. Not public."""
        return {"concurrency": _concurrency(self.backend != "cpu"), "threads": usable_cpus()}

    def close(self) -> None:
        """Frees the key's memory on the device, and the witness buffers."""
        with self._turn:
            self._unload()
            self._residences = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Prover of {self.key.name} on the {self.backend} backend ({self.device})>"

    def _unload(self) -> None:
        self._buffers.clear()
        for residence in self._residences:
            residence.unload()

    def _run(
        self,
        jobs: list[JobResult],
        partitions: list[Partition],
        tuning: Tuning | None,
        verify: bool,
        record: bool,
        watch: Watch,
    ) -> Run:
        if not isinstance(asked := tuning or Tuning(), Tuning):
            raise InputError(f"expected a cz.Tuning, got {type(tuning).__name__}")
        with self._turn, ExitStack() as stack:
            if not self._residences:
                raise InputError("this Prover is closed")
            residences = self._residences[: len(partitions)]
            backends = [residence.backend for residence in residences]
            tuning, notes = _fitted(asked, backends, len(partitions))
            recorder = Recorder([b.device for b in backends], backends[0].clock, is_on=record)
            watch.timeline = recorder.timeline
            if backends[0].has_own_memory:
                stack.enter_context(quick_switching())
            for index, residence in enumerate(residences):
                stack.callback(residence.release)
                start = time.perf_counter()
                if residence.acquire(tuning, -(-len(partitions) // len(residences))):
                    recorder.add([Span("load", "load", start, time.perf_counter())], device=index)
                recorder.sample("reserved_bytes", residence.nbytes, index)
            wait = self._fit_buffers(tuning, len(residences))
            brief = is_brief(residences[0], tuning, partitions)
            engine = Engine(
                residences,
                self._buffers,
                tuning,
                recorder,
                verify=verify,
                buffer_wait=wait,
                brief=brief,
            )
            start, fatal = time.perf_counter(), None
            try:
                with nullcontext() if brief else recorder.sampling([b.bus_id for b in backends]):
                    engine.run(partitions, watch)
            except BackendError as error:
                self._unload()
                fatal = error
            finally:
                seconds, timeline = time.perf_counter() - start, recorder.timeline()
                run = Run(jobs, timeline, asked, self.backend, self.key, seconds, verify, notes)
                self.last_run = run
        if (failure := fatal or _failure(run)) is not None:
            failure.run = run
            raise failure
        return run

    def _fit_buffers(self, tuning: Tuning, devices: int) -> str:
        """Keeps as many buffers as can be of use and fit the budget, and says what limits them."""
        rows = self.key.wires + 3 * self.key.domain_size * ("evaluate" in tuning.host_stages)
        if self._buffers and self._buffers[0].rows != rows:
            self._buffers.clear()
        if tuning.prestage == "off":
            for buffer in self._buffers:
                buffer.unpin()
        held = sum(buffer.nbytes for buffer in self._buffers)
        budget = tuning.host_memory or int(_HOST_SHARE * (available_memory() + held))
        if (allowed := budget // (rows * SCALAR_BYTES)) == 0:
            limit = "host_memory is" if tuning.host_memory else "the host has"
            needed = size_text(rows * SCALAR_BYTES)
            raise BackendError(f"one partition needs {needed}, but {limit} {size_text(budget)}")
        in_workers = devices * tuning.gpu_workers * (2 if "g2" in tuning.host_stages else 1)
        useful = (tuning.concurrency or 1) + tuning.queue_depth + in_workers
        del self._buffers[min(allowed, useful) :]
        self._buffers += (
            HostBuffer(rows) for _ in range(min(allowed, useful) - len(self._buffers))
        )
        return "host memory" if allowed < useful else "finalizer backlog"


def _fitted(
    tuning: Tuning, backends: list[Backend], partitions: int
) -> tuple[Tuning, tuple[str, ...]]:
    """`tuning` for this backend and this much work, and what the user should know of that."""
    notes = []
    if not backends[0].has_own_memory:
        tuning, idle = on_cpu(tuning)
        if idle:
            notes.append(f"no effect on the CPU backend: {', '.join(idle)}")
    return replace(
        tuning,
        concurrency=min(tuning.concurrency or _concurrency(backends[0].has_own_memory), partitions),
        gpu_workers=min(tuning.gpu_workers, -(-partitions // len(backends))),
    ), tuple(notes)


def _concurrency(on_gpu: bool) -> int:
    """Half of the CPUs are usually the cores. On the CPU backend, proving needs them all."""
    return max(1, usable_cpus() // 2) if on_gpu else 1


def _failure(run: Run) -> CuzkError | None:
    failed = [(job.name, job.error) for job in run.jobs if job.error is not None]
    if len(run.jobs) == 1 and run.jobs[0].name.startswith("job 1"):
        return run.jobs[0].error
    if not failed:
        return None
    lines = [f"{name}: {error}" for name, error in failed[:5]]
    more = [f"and {len(failed) - 5:,} more"] * (len(failed) > 5)
    heading = f"{len(failed):,} of {counted(len(run.jobs), 'job')} failed ({run.verdict})"
    return type(failed[0][1])("\n".join([heading, *lines, *more]))
