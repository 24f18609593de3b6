"""`Prover`: a key that is loaded once, and the ways to have proofs made with it."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from cuzk_nb import progress
from cuzk_nb.errors import BackendError, CuzkError, InputError, shown_briefly
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.interrupts import deferred_interrupts
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backends
from cuzk_nb.pipeline.jobs import Job, Jobs, Partition, split
from cuzk_nb.pipeline.run import TICK_SECONDS, Collector, Run
from cuzk_nb.pipeline.tenant import Tenant
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import counted

if TYPE_CHECKING:
    from cuzk_nb.cluster.client import Cluster

_log = logging.getLogger("cuzk_nb")

_MOST_NAMED_FAILURES = 5
_DEFAULT_TUNING = Tuning()

OnTick = Callable[[str, Callable[[], Timeline]], None]
"""It is given a line of progress, and a function that returns the timeline so far."""


class Prover:
    """Proves with `key`, which goes to the device for the first proof and stays until `close()`,
    the end of a `with` block, or another key's need for the room.

    `backend` is "cuda" for every visible GPU, "cpu", or "auto" for the GPU if there is a usable
    one; the attributes `backend` and `device` say what was chosen. Any thread may use a prover at
    any time. All provers in a process share their devices, and higher priorities go first.

    With `cluster`, a `distributed.Client`, its workers prove, and each chooses by `backend`.
    """

    def __init__(
        self,
        key: ProvingKey,
        backend: str | Backend | Sequence[Backend] = "auto",
        *,
        cluster: Any = None,
    ) -> None:
        if not isinstance(key, ProvingKey):
            raise InputError(f"expected a proving key from load_key, got {type(key).__name__}")
        self._site = _site_for(key, backend, cluster)
        self.key, self.backend, self.device = key, self._site.backend, self._site.device
        self.last_run: Run | None = None
        """The latest run, also if it failed or was interrupted."""
        self._is_closed = False
        self._unfinished: dict[Future[Any], int] = {}
        """What `close` has to wait for. Each has the id of its process, in case of a fork."""
        _log.info("proving with the %s backend (%s)", self.backend, self.device)

    def prove(self, statement: Any, tuning: Tuning | None = None, *, verify: bool = True) -> Proof:
        """Proves a statement or a witness: the path of a `.wtns` file, or a value for every wire.

        Raises an error rather than return a proof that does not verify.
        """
        jobs = split([statement])
        _only_partition(jobs)
        return run_jobs(self, jobs, tuning, verify=verify).proofs[0]

    def submit(
        self,
        statement: Any,
        priority: int = 0,
        *,
        tuning: Tuning | None = None,
        verify: bool = True,
    ) -> Future[Proof]:
        """Starts to prove what `prove` takes, and returns a `concurrent.futures.Future` at once.

        A higher `priority` overtakes lower ones that are waiting, whichever prover they belong to.
        The future can be cancelled until the device has finished with it. A witness's values are
        read later, so do not change them before the future is done. No timeline is recorded.
        """
        partition = _only_partition(split([statement]))
        if Job(statement, priority=priority).priority:  # `Job` checks that it is an integer.
            partition = replace(partition, priority=priority)
        with deferred_interrupts(), self._in_use():
            order: Any = self._site.open(_checked(tuning), 1, verify=verify, record=False)
            [future] = self._site.submit(order, [partition])
            self._track(future)
        return future

    def run(
        self, jobs: Any, tuning: Tuning | None = None, *, verify: bool = True, record: bool = True
    ) -> Run:
        """Proves a list of statements, witnesses, workloads or `Job`s, or a single one.

        If a job fails the others still finish; then its error is raised, with the run as its `run`.
        After an interrupt, `last_run` has the finished proofs and the timeline.
        """
        return run_jobs(self, split(jobs), tuning, verify=verify, record=record)

    def close(self) -> None:
        """Waits for what has been submitted, and frees the key's device memory and buffers.

        An interrupt during the wait cancels the futures of `submit`.
        """
        self._is_closed = True
        try:
            while futures := self._own_unfinished():
                wait(futures, timeout=TICK_SECONDS)
        except KeyboardInterrupt:
            self._cancel_submitted()
            raise
        self._site.unload()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: object, __: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._cancel_submitted()
        self.close()

    def __repr__(self) -> str:
        return f"<Prover of {self.key.name} on the {self.backend} backend ({self.device})>"

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Refuses a closed prover, and keeps `close` waiting until the block has ended."""
        block = Future[None]()
        block.set_running_or_notify_cancel()
        self._track(block)
        try:
            if self._is_closed:
                raise InputError("this Prover is closed")
            yield
        finally:
            block.set_result(None)

    def _track(self, future: Future[Any]) -> None:
        self._unfinished[future] = os.getpid()
        future.add_done_callback(self._unfinished.pop)

    def _own_unfinished(self) -> list[Future[Any]]:
        own = (future for future, pid in self._unfinished.copy().items() if pid == os.getpid())
        return [future for future in own if not future.done()]

    def _cancel_submitted(self) -> None:
        for future in reversed(self._own_unfinished()):
            future.cancel()


def run_jobs(
    prover: Prover,
    jobs: Jobs,
    tuning: Tuning | None = None,
    *,
    verify: bool = True,
    record: bool = True,
    table_share: float = 1,
    on_tick: OnTick | None = None,
    stop: threading.Event | None = None,
) -> Run:
    """Does what `Prover.run` does, with more options for the widgets and `tune`.

    The calling thread calls `on_tick` about ten times a second. Once `stop` is set, the rest of the
    run is cancelled, and what had finished is returned.
    """
    site, tuning, shown = prover._site, _checked(tuning), ""
    partitions = [partition for job in jobs.values() for partition in job]
    options: dict[str, Any] = {"verify": verify, "record": record, "table_share": table_share}

    def keep_run() -> Run:
        seconds = (collector.ended or time.perf_counter()) - (recorder.began or start)
        facts = (tuning, site.backend, prover.key, seconds, verify, recorder.notes)
        timeline = replace(recorder.timeline(), counts=collector.counts())
        prover.last_run = run = Run(list(jobs), timeline, *facts)
        prover.backend, prover.device = site.backend, site.device
        return run

    def goes_on() -> bool:
        nonlocal shown
        message = f"proving on {site.device}: {collector.finished} of {len(partitions)}"
        if recorder.began is None:
            message = recorder.status or message
        if message != shown:
            progress.tick(shown := message)
        if on_tick is not None:
            on_tick(message, recorder.timeline)
        return stop is None or not stop.is_set()

    with prover._in_use():
        order: Any = site.open(tuning, len(partitions), is_run=True, **options)
        recorder, start = order.recorder, time.perf_counter()
        recorder.priorities = {each.job: each.priority for each in partitions if each.priority}
        is_brief = len(partitions) == 1 and site.is_brief(order, partitions[0])
        collector = Collector(jobs, partial(site.submit, order, may_run_here=is_brief))
        try:
            with deferred_interrupts() as hear, nullcontext() if is_brief else site.sampling(order):
                collector.run(goes_on, hear)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                shown_briefly(error)
            if recorder.began is not None:  # A run that did not get past loading is no run.
                run = keep_run()
                if isinstance(error, CuzkError):
                    error.run = run
            raise
    run = keep_run()
    if (failure := _failure(run)) is not None:
        failure.run = run
        raise failure
    return run


def automatic_counts(prover: Prover) -> dict[str, int]:
    """Returns what a run works out for the counts that its tuning leaves open."""
    return prover._site.automatic()


def _checked(tuning: Any) -> Tuning:
    if tuning and not isinstance(tuning, Tuning):
        raise InputError(f"expected a cz.Tuning, got {type(tuning).__name__}")
    return tuning or _DEFAULT_TUNING


def _only_partition(jobs: Jobs) -> Partition:
    [partitions] = jobs.values()
    if len(partitions) != 1:
        raise InputError(f"this job has {len(partitions)} partitions: prove it with `run`")
    return partitions[0]


def _site_for(key: ProvingKey, backend: Any, client: Any) -> "Tenant | Cluster":
    """Returns what proves for a prover: this process's scheduler, or a Dask client's workers."""
    if client is None:
        return Tenant(key, choose_backends(backend))
    try:
        from cuzk_nb.cluster.client import Cluster
    except ModuleNotFoundError as error:
        raise BackendError(
            f"a cluster needs Dask ({error}): "
            'run `pip install ".[dask]"` in cuzk-nb\'s source folder'
        ) from None
    return Cluster(client, key, backend)


def _failure(run: Run) -> CuzkError | None:
    failed = [(job.name, job.error) for job in run.jobs if job.error is not None]
    if len(run.jobs) == 1 and not run.jobs[0].is_named:
        return run.jobs[0].error
    if not failed:
        return None
    lines = [f"{name}: {error}" for name, error in failed[:_MOST_NAMED_FAILURES]]
    if len(failed) > len(lines):
        lines.append(f"and {len(failed) - len(lines):,} more")
    heading = f"{len(failed):,} of {counted(len(run.jobs), 'job')} failed ({run.verdict})"
    return type(failed[0][1])("\n".join([heading, *lines]))
