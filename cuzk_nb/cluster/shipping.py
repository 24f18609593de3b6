"""What travels to a worker: keys, circuits and generators once, by their hash, then inputs."""

import hashlib
import io
import pickle
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import cuzk_nb
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.circuits.frontend import PythonCircuit
from cuzk_nb.circuits.template import Template
from cuzk_nb.circuits.wasm_runtime import Generator
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.machine import usable_cpus
from cuzk_nb.storage import StrPath, as_path

PIECE_BYTES = 64 << 20

_STAYS_HOME = {PythonCircuit: ("_function", "_signature"), Template: ("_routine",)}
"""A worker runs the traced program, and makes its own native copy of it."""


@cache
def build() -> str:
    """The version, and a hash of the sources that tells two builds of one version apart."""
    state, package = hashlib.sha256(), Path(cuzk_nb.__file__).parent
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".cpp", ".hpp", ".cu", ".cuh", ".wat"):
            state.update(path.read_bytes())
    return f"{cuzk_nb.__version__} (sources {state.hexdigest()[:8]})"


@dataclass(frozen=True)
class Parcel:
    """An object as a pickle, and its arrays where they lie."""

    digest: str
    header: bytes
    buffers: list[memoryview]

    def pieces(self) -> Iterator[list[tuple[int, int, memoryview]]]:
        """Messages of about PIECE_BYTES: for each part, its buffer's number and its offset."""
        message, size = [], 0
        for part in _parts(self.buffers):
            message.append(part)
            if (size := size + part[2].nbytes) >= PIECE_BYTES:
                yield message
                message, size = [], 0
        yield message


def _parts(buffers: list[memoryview]) -> Iterator[tuple[int, int, memoryview]]:
    for index, buffer in enumerate(buffers):
        for offset in range(0, buffer.nbytes, PIECE_BYTES):
            yield index, offset, buffer[offset : offset + PIECE_BYTES]


class _Whole(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Generator):
            return Generator, (value.code,)
        if (left_out := _STAYS_HOME.get(type(value))) is None:
            return NotImplemented
        state = {name: x for name, x in vars(value).items() if name not in left_out}
        return object.__new__, (type(value),), state


_parcels: weakref.WeakKeyDictionary[object, Parcel] = weakref.WeakKeyDictionary()


def parcel_of(value: ProvingKey | Circuit | Generator) -> Parcel:
    if value not in _parcels:
        file, buffers = io.BytesIO(), list[memoryview]()
        sent = value
        if isinstance(value, ProvingKey):  # The client keeps the circuit, to explain failures.
            sent = replace(value, circuit=None, unused=None, paths=())
        _Whole(file, 5, buffer_callback=lambda buffer: buffers.append(buffer.raw())).dump(sent)
        described = _description(value) if isinstance(value, ProvingKey) else file.getvalue()
        state = hashlib.sha256(described + repr([x.nbytes for x in buffers]).encode())
        with ThreadPoolExecutor(usable_cpus()) as pool:
            for digest in pool.map(lambda x: hashlib.sha256(x[2]).digest(), _parts(buffers)):
                state.update(digest)
        _parcels[value] = Parcel(state.hexdigest(), file.getvalue(), buffers)
    return _parcels[value]


def _description(key: ProvingKey) -> bytes:
    """All of a key but its arrays, the same in every process, which a pickle need not be."""
    vk, lengths = key.vk, [bases.length for bases in (key.a, key.b, key.l, key.h)]
    points = (point.data for point in (vk.alpha_g1, vk.beta_g2, vk.gamma_g2, vk.delta_g2))
    return repr((key.curve.name, key.g, key.h_is_monomial, lengths, *points)).encode()


@dataclass(frozen=True)
class SameFile:
    """A file of the client's, for a worker that sees the same size and time at the same path."""

    path: Path
    stamp: tuple[int, int]

    @classmethod
    def at(cls, path: StrPath) -> "SameFile | None":
        with suppress(OSError, ValueError):
            if (found := as_path(path).absolute()).is_file():
                return cls(found, (found.stat().st_size, found.stat().st_mtime_ns))
        return None

    def is_here(self) -> bool:
        return self.at(self.path) == self


@dataclass(frozen=True)
class Order:
    """One partition. Dask logs and shows reprs, so this one has none of the inputs."""

    run: str
    job: str
    rank: tuple[int, int, int]
    source: bytes = field(repr=False)


class _Referring(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return parcel_of(value).digest if isinstance(value, Circuit | Generator) else None


def shared_parts(source: Any) -> list[Circuit | Generator]:
    """What `packed` leaves out of a statement."""
    held = getattr(source, "__dict__", {}).values()
    return [value for value in held if isinstance(value, Circuit | Generator)]


def packed(source: Any) -> bytes:
    file = io.BytesIO()
    _Referring(file, 5).dump(source)
    return file.getvalue()


def unpacked(data: bytes, parts: Mapping[str, Any]) -> Any:
    class Resolving(pickle.Unpickler):
        def persistent_load(self, digest: str) -> Any:
            return parts[digest]

    return Resolving(io.BytesIO(data)).load()
