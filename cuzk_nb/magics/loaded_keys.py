"""Keeps what cells have loaded, so that running one again proves at once."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from cachetools import LRUCache

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import naming
from cuzk_nb.formats.key_files import load_key
from cuzk_nb.formats.r1cs import R1csFile, load_r1cs
from cuzk_nb.groth16.keys import ProvingKey, with_circuit
from cuzk_nb.machine import available_memory
from cuzk_nb.prover import Prover
from cuzk_nb.storage import StrPath, as_path

if TYPE_CHECKING:
    from cuzk_nb.formats.wasm_file import WasmFile

T = TypeVar("T")

_MOST_KEPT = 4
_SETUP_BYTES_PER_ROW = 512


class LoadedKeys:
    """The keys, provers, circuits and witness generators that cells have used most recently.

    When the host is short of memory for a new key, the least recently used keys are dropped.
    """

    def __init__(self) -> None:
        self._keys: LRUCache[object, ProvingKey] = LRUCache(_MOST_KEPT)
        self._provers: LRUCache[object, Prover] = LRUCache(_MOST_KEPT)
        self._circuits: LRUCache[object, R1csFile] = LRUCache(_MOST_KEPT)
        self._generators: LRUCache[object, WasmFile] = LRUCache(_MOST_KEPT)
        self._genuine: set[object] = set()
        """The Filecoin keys whose digests have been checked."""

    def r1cs(self, path: StrPath) -> Circuit:
        return _get_or_load(self._circuits, path, load_r1cs)

    def wasm(self, path: StrPath) -> "WasmFile":
        from cuzk_nb.formats.wasm_file import load_wasm

        return _get_or_load(self._generators, path, load_wasm)

    def key(self, path: StrPath, circuit: Circuit | None) -> ProvingKey:
        def load(path: StrPath) -> ProvingKey:
            with suppress(OSError, ValueError):
                self._make_room(as_path(path).stat().st_size)
            return load_key(path, r1cs=circuit)

        return _get_or_load(self._keys, path, load, circuit)

    def filecoin_key(self, folder: StrPath, job: object, *, checked: bool) -> ProvingKey:
        from cuzk_nb.filecoin import parameters, statement

        with naming("--params"):
            circuit = statement.circuit_in(job)
        path = parameters.find(circuit.kind, circuit.size, folder, original=checked)
        if checked and (identity := (_file_identity(path), circuit)) not in self._genuine:
            parameters.require_digest(path, parameters.expected_digest(circuit.kind, circuit.size))
            self._genuine.add(identity)
        return self.key(path, circuit)

    def with_circuit(self, key: ProvingKey, circuit: Circuit) -> ProvingKey:
        return _get_or_make(self._keys, (key, circuit), lambda: with_circuit(key, circuit))

    def set_up(self, circuit: Circuit, backend: str) -> ProvingKey:
        from cuzk_nb.pipeline.setup_cache import cached_setup

        def make() -> ProvingKey:
            self._make_room(_SETUP_BYTES_PER_ROW * circuit.shape.domain_size)
            return cached_setup(circuit, backend)

        return _get_or_make(self._keys, circuit.digest, make)

    def prover(self, key: ProvingKey, backend: str, cluster: object = None) -> Prover:
        # The prover keeps its cluster alive, so no other object can take the cluster's id.
        identity = (key, backend, id(cluster))
        return _get_or_make(self._provers, identity, lambda: Prover(key, backend, cluster=cluster))

    def clear(self) -> None:
        for cache in (self._provers, self._keys, self._circuits, self._generators):
            cache.clear()

    def _make_room(self, nbytes: int) -> None:
        """Drops keys until there is room for a new one of `nbytes`, and as much again to prove."""
        while (self._keys or self._provers) and available_memory() < 2 * nbytes:
            for cache in (self._provers, self._keys):
                if cache:
                    cache.popitem()


def _get_or_make(cache: LRUCache[object, T], identity: object, make: Callable[[], T]) -> T:
    if identity not in cache:
        cache[identity] = make()
    return cache[identity]


def _get_or_load(
    cache: LRUCache[object, T],
    path: StrPath,
    load: Callable[[StrPath], T],
    circuit: Circuit | None = None,
) -> T:
    """Loads the file, unless it is cached and unchanged. A key is cached with its `circuit`."""

    def make() -> T:
        progress.report(f"loading {as_path(path).name}")
        return load(path)

    return _get_or_make(cache, (_file_identity(path), circuit), make)


def _file_identity(path: StrPath) -> object:
    """A value that changes whenever the file does."""
    try:
        status = as_path(path).stat()
    except (OSError, ValueError):
        return object()  # It equals nothing, so reading the file reports the cause.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
