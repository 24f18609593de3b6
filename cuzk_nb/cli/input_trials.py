"""The rows of `cuzk-nb bench` that start from inputs, as a user's work does.

No trial reuses anything of an earlier witness. The clock includes each proof's verification.
"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cuzk_nb.circuits.statement import Workload
from cuzk_nb.cli.trials import Measurement
from cuzk_nb.errors import InputError
from cuzk_nb.files import parse_json, reading
from cuzk_nb.formats.circuits import save_witness
from cuzk_nb.formats.key_files import load_key
from cuzk_nb.formats.wasm_file import load_wasm
from cuzk_nb.groth16.checks import check_fits
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.groth16.verify import verify
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.pipeline.jobs import Job
from cuzk_nb.prover import Prover
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.witness.values import Witness

_STREAM_SECONDS = 1.0
"""A stream has as many proofs as would take this long, but at least _LEAST_STREAM."""
_LEAST_STREAM = 8


def _timed(
    prover: Prover, work: Callable[[], Sequence[Proof]], *, each: bool = False
) -> Measurement:
    """Times the work, or with `each` one proof of it. Then it checks the last proof once more."""
    start = time.perf_counter()
    proofs = work()
    seconds = time.perf_counter() - start
    return Measurement(seconds / (len(proofs) if each else 1), verify(prover.key, proofs[-1]), None)


def workload_job(prover: Prover, workload: Workload, tuning: Tuning) -> Iterator[Measurement]:
    while True:
        job = Job(workload.draw())
        yield _timed(prover, lambda: prover.run(job, tuning).proofs)  # noqa: B023


class UsersCircuit:
    """A circom circuit with its key, and inputs that are already in memory."""

    ROWS = ("circuit/witness", "circuit/single", "circuit/stream", "circuit/wtns")

    def __init__(self, key: str, wasm: str, inputs: str, tuning: Tuning, backend: Backend) -> None:
        self._generator, self._tuning = load_wasm(wasm), tuning
        with reading(inputs) as (_, data):
            self._inputs: Any = parse_json(data, "a JSON object of inputs")
            if not isinstance(self._inputs, dict):
                raise InputError("expected a JSON object of inputs")
        self._prover = Prover(load_key(key), backend)
        check_fits(self._prover.key, self._generator(inputs))

    def trials(self, row: str) -> Iterator[Measurement]:
        series = (self._witnesses, self._singles, self._streams, self._from_files)
        return dict(zip(self.ROWS, series, strict=True))[row]()

    def _proofs(self, count: int) -> list[Proof]:
        statements = [self._generator(self._inputs) for _ in range(count)]
        return self._prover.run(statements, self._tuning).proofs

    def _witnesses(self) -> Iterator[Measurement]:
        key = self._prover.key
        room = Witness.new_room(key.wires)
        while True:
            start = time.perf_counter()
            witness = self._generator(self._inputs).synthesize(room, key.curve)
            seconds = time.perf_counter() - start
            proof = self._prover.submit(witness.values(), verify=False).result()
            yield Measurement(seconds, verify(key, proof), None)

    def _singles(self) -> Iterator[Measurement]:
        while True:
            yield _timed(self._prover, lambda: self._proofs(1))

    def _streams(self) -> Iterator[Measurement]:
        count = _LEAST_STREAM
        while True:
            measurement = _timed(self._prover, lambda: self._proofs(count), each=True)  # noqa: B023
            count = max(_LEAST_STREAM, round(_STREAM_SECONDS / measurement.seconds))
            yield measurement

    def _from_files(self) -> Iterator[Measurement]:
        """This is the part that other provers do: from a `.wtns` to a proof, unverified."""
        with tempfile.TemporaryDirectory() as folder:
            save_witness(self._generator(self._inputs), path := Path(folder, "witness.wtns"))
            while True:
                yield _timed(
                    self._prover, lambda: self._prover.run(path, self._tuning, verify=False).proofs
                )
