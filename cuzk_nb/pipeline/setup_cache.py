"""`cz.setup`, and a bounded folder of its keys, which `%%prove` fills and processes may share.

A file there is a zkey followed by a seal: the SHA-256 of the circuit's digest and the zkey.
Parsing the zkey would not find all damage: a block of zeros reads as valid points at infinity.
"""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cuzk_nb import progress
from cuzk_nb.caches import bound_in_bytes, cache_directory, evict_beside, note_use
from cuzk_nb.ceremony.first_key import first_key
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import BackendError, InputError
from cuzk_nb.files import reading
from cuzk_nb.formats import zkey
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.formats.sources import BinarySource
from cuzk_nb.groth16.ceremony_record import SINGLE_PARTY_NOTICE
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.setup import generate_key
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.storage import locked, replacing
from cuzk_nb.timeline.words import counted

_DEFAULT_MIB = 2048
_SEAL_BYTES = 32


def setup(
    circuit: Any, *, ptau: BinarySource | None = None, backend: str | Backend = "auto"
) -> ProvingKey:
    """A new key for a Python circuit, a workload, or the path of an `.r1cs`.

    With the path or bytes of a prepared `.ptau`, this starts a ceremony: the key is safe only once
    `contribute` has been called on it. Without one, this is a single-party setup for development:
    a verifier must trust that this process forgot its secrets.
    """
    with suppress(MemoryError):  # Its traceback would keep all that the setup had allocated.
        circuit, chosen = as_circuit(circuit), choose_backend(backend)
        size = counted(circuit.constraints, "constraint")
        if ptau is None:
            progress.report(f"setting up {circuit.name}, {size} ({SINGLE_PARTY_NOTICE})")
            return generate_key(circuit, chosen)
        progress.report(f"setting up {circuit.name}, {size} (the key will need a contribution)")
        return first_key(circuit, ptau, chosen)
    raise BackendError("the host ran out of memory during the setup")


def cached_setup(circuit: Circuit, backend: str) -> ProvingKey:
    """The key that an earlier call stored for the same constraints, or else a new one."""
    store = SetupCache(cache_directory() / "keys-1")
    return store.find(circuit) or store.add(circuit, setup(circuit, backend=backend))


class SetupCache:
    """A folder of keys, each named by its circuit's digest, that drops the least recently used."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bound = bound_in_bytes("CUZK_NB_KEY_CACHE_MIB", _DEFAULT_MIB)

    def find(self, circuit: Circuit) -> ProvingKey | None:
        """The circuit's stored key, or None if that is absent or damaged."""
        path, seal = self._path(circuit), _seal(circuit)
        with suppress(InputError), reading(path) as (_, data):
            seal.update(data[:-_SEAL_BYTES])
            if seal.digest() == data[-_SEAL_BYTES:].tobytes():
                note_use(path)
                return replace(zkey.read_key(data, circuit.name, whole=True), circuit=circuit)
        return None

    def add(self, circuit: Circuit, key: ProvingKey) -> ProvingKey:
        """Stores and returns `key`. If another process stored one first, returns that instead."""
        if circuit.follows_bellman:  # A zkey cannot hold such a key.
            return key
        if zkey.file_size(key) + _SEAL_BYTES > self._bound:
            return key
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with locked(self._folder / "lock"):
                if (earlier := self.find(circuit)) is not None:
                    return earlier
                self._write(circuit, key)
                # Only now, so that a failed write costs no key.
                evict_beside(self._path(circuit), self._bound)
        except (InputError, OSError) as error:
            progress.report(f"the key stays in memory only, because the cache failed: {error}")
        return key

    def _path(self, circuit: Circuit) -> Path:
        return self._folder / f"{circuit.digest}.zkey"

    def _write(self, circuit: Circuit, key: ProvingKey) -> None:
        seal = _seal(circuit)
        with replacing(self._path(circuit), is_cache_entry=True) as file:
            for piece in zkey.key_bytes(key):
                file.write(piece)
                seal.update(piece)
            file.write(seal.digest())


def _seal(circuit: Circuit) -> Any:
    """Starts the hash of a seal. The caller adds the zkey's bytes."""
    return hashlib.sha256(circuit.digest.encode())
