"""`cz.setup`, and the setup that `%%prove` does once for a circuit."""

from contextlib import suppress
from typing import Any

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import BackendError
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.setup import NOTICE, generate_key
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.pipeline.key_store import KeyStore
from cuzk_nb.storage import cache_directory
from cuzk_nb.timeline.words import counted


def setup(circuit: Any, *, backend: str | Backend = "auto") -> ProvingKey:
    """A new key for a Python circuit, a workload, or the path of an `.r1cs`.

    This is a single-party setup: a verifier must trust that this process forgot its secrets.
    Production needs a ceremony.
    """
    with suppress(MemoryError):  # Its traceback would keep all that the setup had allocated.
        circuit, chosen = as_circuit(circuit), choose_backend(backend)
        size = counted(circuit.constraints, "constraint")
        progress.report(f"setting up {circuit.name}, {size} ({NOTICE})")
        return generate_key(circuit, chosen)
    raise BackendError("the host ran out of memory during the setup")


def cached_setup(circuit: Circuit, backend: str) -> ProvingKey:
    """The key that an earlier call stored for the same constraints, or else a new one."""
    store = KeyStore(cache_directory() / "keys-1")
    return store.find(circuit) or store.add(circuit, setup(circuit, backend=backend))
