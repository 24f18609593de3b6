"""What the daemon proves on: this machine's devices, or the workers of a Dask scheduler."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

from cuzk_nb.curves import BLS12_381
from cuzk_nb.errors import BackendError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.choice import choose_backends, cuda_backend
from cuzk_nb.pipeline.tenant import Tenant, automatic_on
from cuzk_nb.serve.settings import Settings
from cuzk_nb.timeline.recorder import Recorder

if TYPE_CHECKING:
    from cuzk_nb.cluster.client import Cluster


class DeviceStatus(NamedTuple):
    ordinal: int
    name: str
    total_bytes: int
    free_bytes: int


class LocalDevices:
    is_remote = False

    def __init__(self, settings: Settings) -> None:
        chosen = [cuda_backend(index) for index in settings.gpus]
        self._backends = chosen or choose_backends(settings.backend)
        for backend in self._backends:
            backend.prepare(BLS12_381)  # No proof should have to wait for the compiler.
        first, names = self._backends[0], [backend.device for backend in self._backends]
        self.name, self.on_cpu = ", ".join(names), not first.has_own_memory
        self.automatic = automatic_on(first.name, neighbours=1)
        self.recorder = Recorder(names, first.clock)
        self.check()

    def site_for(self, key: ProvingKey) -> Tenant:
        return Tenant(key, self._backends)

    def sampling(self) -> AbstractContextManager[None]:
        return self.recorder.sampling([backend.bus_id for backend in self._backends])

    def check(self) -> None:
        """Brings `statuses` up to date. After a fatal error a GPU refuses even this question."""
        self.statuses = [
            DeviceStatus(
                getattr(backend, "index", 0),
                backend.device,
                backend.total_bytes,
                min(backend.free_bytes(), backend.total_bytes),
            )
            for backend in self._backends
        ]

    def close(self) -> None:
        pass


class DaskWorkers:
    is_remote = True

    def __init__(self, settings: Settings) -> None:
        try:
            import distributed
        except ModuleNotFoundError:
            raise BackendError(
                '--cluster needs Dask: run `pip install ".[dask]"` in cuzk-nb\'s source folder'
            ) from None
        self.name, self._backend = f"the workers of {settings.cluster}", settings.backend
        try:
            self._client = distributed.Client(settings.cluster, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise BackendError(
                f"no Dask scheduler answers at {settings.cluster}: {error}"
            ) from None
        self.on_cpu = settings.backend == "cpu"
        self.automatic = automatic_on("cpu" if self.on_cpu else "cuda", neighbours=1)
        self.recorder = Recorder([], "")
        self.statuses: list[DeviceStatus] = []

    def site_for(self, key: ProvingKey) -> "Cluster":
        from cuzk_nb.cluster.client import Cluster

        site = Cluster(self._client, key, self._backend)
        self.automatic = site.automatic()
        return site

    def sampling(self) -> AbstractContextManager[None]:
        """The workers sample themselves."""
        return nullcontext()

    def check(self) -> None:
        if self._client.status == "closed":  # Dask has given up connecting again.
            raise BackendError("the Dask scheduler was lost")

    def close(self) -> None:
        self._client.close()


Devices = LocalDevices | DaskWorkers
