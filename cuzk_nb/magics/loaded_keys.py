"""Keeps what cells have loaded, so that running one again proves at once."""

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.formats.keys import load_key
from cuzk_nb.formats.r1cs import R1csFile, load_r1cs
from cuzk_nb.formats.wasm import WasmFile, load_wasm
from cuzk_nb.groth16.keys import ProvingKey, with_circuit
from cuzk_nb.machine import available_memory
from cuzk_nb.pipeline.setup_cache import cached_setup
from cuzk_nb.prover import Prover
from cuzk_nb.storage import StrPath, as_path

T = TypeVar("T")


_MOST_KEPT = 4
_SETUP_BYTES_PER_ROW = 512


class _Recent(Generic[T]):
    """The values made last, each for as long as what it was made from is the same."""

    def __init__(self) -> None:
        self.values: dict[object, T] = {}

    def get(self, identity: object, make: Callable[[], T]) -> T:
        value = self.values.pop(identity) if identity in self.values else make()
        self.values[identity] = value
        while len(self.values) > _MOST_KEPT:
            self.drop_oldest()
        return value

    def read(self, path: StrPath, load: Callable[[StrPath], T], *also: object) -> T:
        def make() -> T:
            progress.report(f"loading {as_path(path).name}")
            return load(path)

        return self.get((_file_identity(path), *also), make)

    def drop_oldest(self) -> None:
        del self.values[next(iter(self.values))]


class LoadedKeys:
    """On a device, keys make room for one another. On the host, this drops the oldest."""

    def __init__(self) -> None:
        self._keys, self._provers = _Recent[ProvingKey](), _Recent[Prover]()
        self._circuits, self._generators = _Recent[R1csFile](), _Recent[WasmFile]()

    def r1cs(self, path: StrPath) -> Circuit:
        return self._circuits.read(path, load_r1cs)

    def wasm(self, path: StrPath) -> WasmFile:
        return self._generators.read(path, load_wasm)

    def key(self, path: StrPath, circuit: Circuit | None) -> ProvingKey:
        def load(path: StrPath) -> ProvingKey:
            with suppress(OSError, ValueError):
                self._make_room(as_path(path).stat().st_size)
            return load_key(path, r1cs=circuit)

        return self._keys.read(path, load, circuit)

    def with_circuit(self, key: ProvingKey, circuit: Circuit) -> ProvingKey:
        return self._keys.get((key, circuit), lambda: with_circuit(key, circuit))

    def set_up(self, circuit: Circuit, backend: str) -> ProvingKey:
        def make() -> ProvingKey:
            self._make_room(_SETUP_BYTES_PER_ROW * circuit.shape.domain_size)
            return cached_setup(circuit, backend)

        return self._keys.get(circuit.digest, make)

    def prover(self, key: ProvingKey, backend: str, cluster: object = None) -> Prover:
        identity = (key, backend, id(cluster))  # The prover keeps its cluster, and so its id.
        return self._provers.get(identity, lambda: Prover(key, backend, cluster=cluster))

    def clear(self) -> None:
        for recent in (self._provers, self._keys, self._circuits, self._generators):
            recent.values.clear()

    def _make_room(self, nbytes: int) -> None:
        """For a new key, and as much again to prove with."""
        while (self._keys.values or self._provers.values) and available_memory() < 2 * nbytes:
            for recent in (self._provers, self._keys):
                if recent.values:
                    recent.drop_oldest()


def _file_identity(path: StrPath) -> object:
    try:
        status = as_path(path).stat()
    except (OSError, ValueError):
        return object()  # It equals nothing, so reading the file reports the cause.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
