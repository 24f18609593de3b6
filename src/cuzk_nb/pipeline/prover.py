"""`Prover`: a key loaded onto a backend once, and proofs from it."""

import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cuzk_nb.circuits.witness import Witness, as_integer
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.formats.wtns import load_witness
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.groth16.prove import ResidentKey
from cuzk_nb.groth16.verify import objection
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.pipeline.run import Run
from cuzk_nb.timeline.spans import Span, Timeline, host_span

_log = logging.getLogger("cuzk_nb")


class Prover:
    """Puts `key` on a backend, where it stays until `close()` or the end of a `with` block.

    `backend` is "cuda", "cpu", or "auto" for the GPU if there is a usable one; the attributes
    `backend` and `device` say what was chosen. Threads may share a prover; they take turns.
    """

    def __init__(self, key: ProvingKey, backend: str | Backend = "auto") -> None:
        if not isinstance(key, ProvingKey):
            raise InputError(f"expected a proving key from load_key, got {type(key).__name__}")
        chosen = choose_backend(backend)
        self.key = key
        self.backend = chosen.name
        self.device = chosen.device
        self._clock = chosen.clock
        self._turn = threading.Lock()
        self._resident: ResidentKey | None = ResidentKey(key, chosen)
        _log.info("proving with the %s backend (%s)", self.backend, self.device)

    def prove(self, witness: Any, *, verify: bool = True) -> Proof:
        """Proves a witness: the path of a `.wtns` file, or a value for every wire.

        Raises an error rather than return a proof that does not verify.
        """
        return self.run([witness], verify=verify).proofs[0]

    def run(self, witnesses: Any, *, verify: bool = True) -> Run:
        """Proves each of `witnesses`, or a single one, and records when every stage ran."""
        proofs: list[Proof] = []
        spans: list[Span] = []
        for job, given in enumerate(as_jobs(witnesses)):
            own: list[Span] = []
            proofs.append(self._prove(as_witness(given), verify, own))
            spans += (replace(span, job=job) for span in own)
        if not proofs:
            raise InputError("there is nothing to prove: the list of witnesses is empty")
        return Run(proofs, verify, Timeline(tuple(spans), self.device, self._clock), self.backend)

    def close(self) -> None:
        """Frees the key's memory on the backend."""
        with self._turn:
            self._resident = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Prover of {self.key.name} on the {self.backend} backend ({self.device})>"

    def _prove(self, witness: Witness, verify: bool, spans: list[Span]) -> Proof:
        with self._turn:
            if self._resident is None:
                raise InputError("this Prover is closed")
            proof = self._resident.prove(witness, spans)
        if verify:
            with host_span(spans, "verify"):
                valid = objection(self.key.vk, proof) is None
            if not valid:
                raise ProofError(
                    f"{witness.name}: the proof does not verify. The witness may not satisfy the "
                    f"circuit, or {self.key.name} may be the wrong key; a zkey alone cannot tell "
                    "which. `snarkjs wtns check` with the circuit's .r1cs can."
                )
        return proof


def as_jobs(given: Any) -> Iterable[Any]:
    """A collection of witnesses as it is, and a single witness as a list of one."""
    if isinstance(given, np.ndarray):
        return given if given.ndim == 3 else [given]
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        return [given]
    if isinstance(given, Sequence) and given:
        starts_with_a_value = as_integer(given[0]) is not None or isinstance(given[0], float)
        return [given] if starts_with_a_value else given
    return given


def as_witness(given: Any) -> Witness:
    if isinstance(given, Witness):
        return given
    if isinstance(given, str | os.PathLike):
        return load_witness(given)
    if isinstance(given, bytes | Mapping | set) or not isinstance(given, Iterable):
        raise InputError(
            "expected a witness: the path of a .wtns file, or a value for every wire; "
            f"got {type(given).__name__}"
        )
    return Witness.from_values(given)
