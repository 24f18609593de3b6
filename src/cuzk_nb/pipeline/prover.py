"""`Prover`: a key loaded onto a backend once, and proofs from it."""

import logging
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from cuzk_nb.circuits.inputs import as_integer
from cuzk_nb.circuits.statement import Statement, Workload
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.formats.circuits import as_statement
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

    def prove(self, statement: Any, *, verify: bool = True) -> Proof:
        """Proves a statement or a witness: the path of a `.wtns` file, or a value for every wire.

        Raises an error rather than return a proof that does not verify.
        """
        partitions = partitions_of(statement)
        if len(partitions) != 1:
            raise InputError(f"this job has {len(partitions)} partitions: prove it with `run`")
        return self.run(partitions, verify=verify).proofs[0]

    def run(self, jobs: Any, *, verify: bool = True) -> Run:
        """Proves a list of statements, witnesses or workloads, or one, and records every stage."""
        proofs: list[Proof] = []
        spans: list[Span] = []
        for statement in (s for job in as_jobs(jobs) for s in partitions_of(job)):
            own: list[Span] = []
            proofs.append(self._prove(statement, verify, own))
            spans += (replace(span, job=len(proofs) - 1) for span in own)
        if not proofs:
            raise InputError("there is nothing to prove: the list of witnesses is empty")
        timeline = Timeline(tuple(spans), self.device, self._clock)
        return Run(proofs, verify, timeline, self.backend, self.key)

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

    def _prove(self, witness: Statement, verify: bool, spans: list[Span]) -> Proof:
        with self._turn:
            if self._resident is None:
                raise InputError("this Prover is closed")
            proof = self._resident.prove(witness, spans)
        if verify:
            with host_span(spans, "verify"):
                valid = objection(self.key.vk, proof) is None
            if not valid:
                raise explain_failure(self.key, witness)
        return proof


def explain_failure(key: ProvingKey, statement: Statement) -> ProofError:
    """Why a proof did not verify, as far as the key can tell."""
    failed = f"{statement.name}: the proof does not verify"
    circuit = statement.circuit or key.circuit
    if circuit is None:
        return ProofError(
            f"{failed}. The witness may not satisfy the circuit, or {key.name} may be the wrong "
            "key; a zkey alone cannot tell which. Give the circuit's .r1cs (--r1cs) to find out."
        )
    violation = circuit.violation(statement.values(key.curve), statement.name)
    return violation or ProofError(
        f"{failed}, though the witness satisfies {circuit.name}: {key.name} is the wrong key"
    )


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


def partitions_of(job: Any) -> Sequence[Statement]:
    return job.draw() if isinstance(job, Workload) else [as_statement(job)]
