"""`Prover`: a key that is loaded once, and runs of proofs from it."""

import logging
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from cuzk_nb.errors import BackendError, CuzkError, InputError
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backends
from cuzk_nb.pipeline.jobs import JobResult, Partition, split
from cuzk_nb.pipeline.local import Local
from cuzk_nb.pipeline.request import Request
from cuzk_nb.pipeline.run import Run
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.timeline.words import counted

if TYPE_CHECKING:
    from cuzk_nb.cluster.client import Cluster

_log = logging.getLogger("cuzk_nb")


class Prover:
    """Proves with `key`, which goes to the device in the first run and stays until `close()`, the
    end of a `with` block, or another key's need for the room.

    `backend` is "cuda" for every visible GPU, "cpu", or "auto" for the GPU if there is a usable
    one; the attributes `backend` and `device` say what was chosen. Threads may share a prover;
    their runs take turns.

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
        self._site: Local | Cluster = (
            Local(key, choose_backends(backend)) if cluster is None else _on(cluster, key, backend)
        )
        self.key, self.backend, self.device = key, self._site.backend, self._site.device
        self.last_run: Run | None = None
        """The latest run, also if it failed or was interrupted."""
        self._turn, self._is_closed = threading.Lock(), False
        _log.info("proving with the %s backend (%s)", self.backend, self.device)

    def prove(self, statement: Any, tuning: Tuning | None = None, *, verify: bool = True) -> Proof:
        """Proves a statement or a witness: the path of a `.wtns` file, or a value for every wire.

        Raises an error rather than return a proof that does not verify.
        """
        jobs, partitions = split([statement])
        if len(partitions) != 1:
            raise InputError(f"this job has {len(partitions)} partitions: prove it with `run`")
        return self._run(jobs, partitions, Request(tuning or Tuning(), verify)).proofs[0]

    def run(
        self, jobs: Any, tuning: Tuning | None = None, *, verify: bool = True, record: bool = True
    ) -> Run:
        """Proves a list of statements, witnesses, workloads or `Job`s, or a single one.

        If a job fails the others still finish; then its error is raised, with the run as its `run`.
        After an interrupt, `last_run` has the finished proofs and the timeline.
        """
        return self._run(*split(jobs), Request(tuning or Tuning(), verify, record))

    def close(self) -> None:
        """Frees the key's memory on the device, and the witness buffers."""
        with self._turn:
            self._site.unload()
            self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Prover of {self.key.name} on the {self.backend} backend ({self.device})>"

    def _run(self, jobs: list[JobResult], partitions: list[Partition], request: Request) -> Run:
        if not isinstance(request.tuning, Tuning):
            raise InputError(f"expected a cz.Tuning, got {type(request.tuning).__name__}")
        with self._turn:
            if self._is_closed:
                raise InputError("this Prover is closed")
            fatal = None
            try:
                self._site.run(request, partitions)
            except BackendError as error:
                if request.seconds is None:
                    raise
                fatal = error
            finally:
                self.backend, self.device = self._site.backend, self._site.device
                if request.seconds is not None:
                    run = self.last_run = Run(
                        jobs,
                        request.watch.timeline(),
                        request.tuning,
                        self.backend,
                        self.key,
                        request.seconds,
                        request.verify,
                        tuple(dict.fromkeys(request.notes)),
                    )
        if (failure := fatal or _failure(run)) is not None:
            failure.run = run
            raise failure
        return run


def run_request(prover: Prover, jobs: Any, request: Request) -> Run:
    """For the widgets and `tune`. If its watch stops the run, this returns what had finished."""
    return prover._run(*split(jobs), request)


def automatic_counts(prover: Prover) -> dict[str, int]:
    """What a run works out for the counts that its tuning leaves open."""
    return prover._site.automatic()


def _on(client: Any, key: ProvingKey, backend: Any) -> "Cluster":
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
    lines = [f"{name}: {error}" for name, error in failed[:5]]
    more = [f"and {len(failed) - 5:,} more"] * (len(failed) > 5)
    heading = f"{len(failed):,} of {counted(len(run.jobs), 'job')} failed ({run.verdict})"
    return type(failed[0][1])("\n".join([heading, *lines, *more]))
