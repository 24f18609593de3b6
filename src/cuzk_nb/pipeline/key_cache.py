"""Keeps what a cell last loaded, so that running it again proves at once."""

from collections.abc import Callable
from typing import Generic, TypeVar

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.formats.keys import load_key
from cuzk_nb.formats.r1cs import R1csFile, load_r1cs
from cuzk_nb.formats.wasm import WasmFile, load_wasm
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.pipeline.prover import Prover
from cuzk_nb.pipeline.setup import cached_setup
from cuzk_nb.storage import StrPath, as_path

T = TypeVar("T")


class _Last(Generic[T]):
    """The value that was made last, for as long as what it was made from is the same."""

    def __init__(self) -> None:
        self._entry: tuple[object, T] | None = None

    def get(self, identity: object, make: Callable[[], T]) -> T:
        if self._entry is None or self._entry[0] != identity:
            self.clear()  # Two may not fit in memory.
            self._entry = identity, make()
        return self._entry[1]

    def read(self, path: StrPath, load: Callable[[StrPath], T], *also: object) -> T:
        def make() -> T:
            progress.report(f"loading {as_path(path).name}")
            return load(path)

        return self.get((_file_identity(path), *also), make)

    def clear(self) -> None:
        self._entry = None


class KeyCache:
    def __init__(self) -> None:
        self._keys, self._provers = _Last[ProvingKey](), _Last[Prover]()
        self._circuits, self._generators = _Last[R1csFile](), _Last[WasmFile]()

    def r1cs(self, path: StrPath) -> Circuit:
        return self._circuits.read(path, load_r1cs)

    def wasm(self, path: StrPath) -> WasmFile:
        return self._generators.read(path, load_wasm)

    def key(self, path: StrPath, circuit: Circuit | None) -> ProvingKey:
        return self._keys.read(path, lambda p: load_key(p, r1cs=circuit), circuit)

    def set_up(self, circuit: Circuit, backend: str) -> ProvingKey:
        return self._keys.get(circuit.digest, lambda: cached_setup(circuit, backend))

    def prover(self, key: ProvingKey, backend: str) -> Prover:
        return self._provers.get((key, backend), lambda: Prover(key, backend))

    def clear(self) -> None:
        for last in (self._provers, self._keys, self._circuits, self._generators):
            last.clear()


def _file_identity(path: StrPath) -> object:
    try:
        status = as_path(path).stat()
    except (OSError, ValueError):
        return object()  # It equals nothing, so reading the file reports the cause.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
