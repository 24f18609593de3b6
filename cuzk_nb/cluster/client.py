"""A Dask client's workers, as a place where runs can take place."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import distributed

from cuzk_nb.cluster import shipping, worker
from cuzk_nb.cluster.dispatch import Dispatch
from cuzk_nb.cluster.worker import Description, Host
from cuzk_nb.errors import BackendError, CuzkError, InputError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.choice import check_backend_name
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.local import automatic_on
from cuzk_nb.pipeline.request import Request
from cuzk_nb.timeline.words import hardware_text


class Cluster:
    def __init__(self, client: Any, key: ProvingKey, backend: Any) -> None:
        if not isinstance(client, distributed.Client) or client.asynchronous:
            kind = "an asynchronous one" if isinstance(client, distributed.Client) else None
            raise InputError(
                f"cluster: expected a distributed.Client, got {kind or type(client).__name__}"
            )
        check_backend_name(backend)
        self.client, self.key, self.asked, self.id = client, key, backend, uuid.uuid4().hex
        self.workers: dict[str, Description] = {}
        with self.connected():
            self.roll_call()

    @property
    def backend(self) -> str:
        return "cuda" if any(x.backend == "cuda" for x in self.workers.values()) else "cpu"

    @property
    def device(self) -> str:
        return hardware_text([x.device for x in self.workers.values()], True) or "no worker yet"

    def automatic(self) -> dict[str, int]:
        """Those of a worker with the best backend."""
        best = (x.automatic for x in self.workers.values() if x.backend == self.backend)
        return next(best, automatic_on("cpu", 1))

    def unload(self) -> None:
        with suppress(BackendError), self.connected():
            self.ask(list(self.workers), Host.unload, self.id)

    def run(self, request: Request, partitions: Sequence[Partition]) -> None:
        with self.connected():
            Dispatch(self, request, partitions).run()

    @contextmanager
    def connected(self) -> Iterator[None]:
        if self.client.status != "running":
            raise BackendError(f"the Dask client is {self.client.status}")
        try:
            yield
        except (OSError, CancelledError) as error:
            raise BackendError(f"the Dask scheduler was lost: {error!r}") from None

    def roll_call(self) -> None:
        """Brings `workers` up to date, and checks the new ones."""

        def build_there() -> str:  # Nested, so that Dask sends its code and not its name.
            import cuzk_nb

            try:
                from cuzk_nb.cluster.shipping import build
            except ImportError:
                return cuzk_nb.__version__
            return build()

        present = self.client.nthreads()
        self.workers = {x: known for x, known in self.workers.items() if x in present}
        if new := [address for address in present if address not in self.workers]:
            builds = self._answers(self.client.run(build_there, workers=new, on_error="return"))
            for address, build in builds.items():
                if build != shipping.build():
                    raise BackendError(
                        f"{self.named(address)} has cuzk-nb {build}, but the client has "
                        f"{shipping.build()}: install the same on both"
                    )
            self.workers |= self.ask(list(builds), Host.describe, self.asked, list(present))

    def ask(self, addresses: list[str], method: Callable[..., Any], *given: Any) -> dict[str, Any]:
        """Each worker's answer. One that has died gives none."""
        if not (addresses := list(self.client.nthreads().keys() & addresses)):
            return {}
        replies = self.client.run(worker.ask, method, *given, workers=addresses, on_error="return")
        return self._answers(replies)

    def _answers(self, replies: dict[str, Any]) -> dict[str, Any]:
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
        """The scheduler may hear of a death a moment after a call has met it."""
        for _ in range(20):
            if address not in self.client.nthreads():
                return True
            time.sleep(0.1)
        return False

    def named(self, address: str) -> str:
        known = self.workers.get(address)
        return (
            f"worker {known.name} ({address})"
            if known and known.name != address
            else f"worker {address}"
        )
