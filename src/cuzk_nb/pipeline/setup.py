"""`cz.setup`, and the bounded folder of keys that `%%prove` has set up."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import InputError
from cuzk_nb.files import reading
from cuzk_nb.formats import zkey
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.groth16.keys import ProvingKey, with_circuit
from cuzk_nb.groth16.setup import NOTICE, generate_key
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.storage import cache_directory
from cuzk_nb.timeline.words import counted

_DEFAULT_CACHE_MIB = 2048


def setup(circuit: Any, *, backend: str | Backend = "auto") -> ProvingKey:
    """A new key for a Python circuit, a workload, or the path of an `.r1cs`.

    This is a single-party setup: a verifier must trust that this process forgot its secrets.
    Production needs a ceremony.
    """
    circuit, chosen = as_circuit(circuit), choose_backend(backend)
    size = counted(circuit.constraints, "constraint")
    progress.report(f"setting up {circuit.name}, {size} ({NOTICE})")
    return generate_key(circuit, chosen)


def cached_setup(circuit: Circuit, backend: str) -> ProvingKey:
    """The key that an earlier call stored for the same constraints, or else a new one."""
    path = cache_directory() / "keys-1" / f"{circuit.digest}.zkey"
    with suppress(InputError, OSError):  # absent or damaged
        with reading(path) as (_, data):
            key = zkey.read_key(data, circuit.name, whole=True)
        key = with_circuit(key, circuit)
        with suppress(OSError):
            path.touch()
        return key
    room = _cache_bytes()
    key = setup(circuit, backend=backend)
    room -= zkey.file_size(key)
    if room >= 0:
        with suppress(InputError, OSError):  # Without a cache, the key stays in memory only.
            path.parent.mkdir(parents=True, exist_ok=True)
            _evict(path.parent, room)
            zkey.write_key(key, path)
    return key


def _cache_bytes() -> int:
    text = os.environ.get("CUZK_NB_KEY_CACHE_MIB") or str(_DEFAULT_CACHE_MIB)
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"CUZK_NB_KEY_CACHE_MIB: expected a whole number, got {text!r}")
    return int(text) << 20


def _evict(folder: Path, room: int) -> None:
    """Keeps the most recently used keys that fit in `room` bytes."""
    stored = [(path.stat(), path) for path in folder.glob("*.zkey")]
    for status, path in sorted(stored, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
