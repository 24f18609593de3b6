"""`cuzk-nb bench`: times kernels and whole proofs, and reports only results that were right."""

import json
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice

from cuzk_nb import progress
from cuzk_nb.circuits.workloads import dense, porep
from cuzk_nb.cli import trials
from cuzk_nb.cli.input_trials import UsersCircuit, workload_job
from cuzk_nb.cli.trials import Measurement, Proofs
from cuzk_nb.curves import BLS12_381, BN254, MAX_LOG_DOMAIN, named_curve
from cuzk_nb.errors import InputError, ProofError, naming
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.machine import available_memory, peak_memory, usable_cpus
from cuzk_nb.scheduling.tuning import Tuning
from cuzk_nb.timeline.words import size_text

_SYNTAX = (
    "msm-g1/CURVE/LOG or msm-g2/CURVE/LOG (then perhaps /equal, /small or /sparse), ntt/CURVE/LOG, "
    "porep-KIND/bls12-381/LOG with KIND steady, specialized, single, inputs or job, "
    "dense/bn254/LOG, dense-inputs/bn254/LOG, or one of " + ", ".join(UsersCircuit.ROWS)
)

_STANDARD = {
    "cuda": {
        "msm-g1/bls12-381": (16, 20, 22, 24, 26),
        "msm-g1/bn254": (16, 20, 22, 24),
        "msm-g2/bls12-381": (20, 22),
        "msm-g2/bn254": (20, 22),
        "ntt/bls12-381": (20, 22, 24, 27),
        "dense/bn254": (12, 20, 22),
        "porep-steady/bls12-381": (24, 27),
        "porep-single/bls12-381": (27,),
        "porep-inputs/bls12-381": (27,),
        "porep-specialized/bls12-381": (24,),
    },
    "cpu": {
        "msm-g1/bls12-381": (12, 16),
        "msm-g1/bn254": (12, 16),
        "msm-g2/bls12-381": (12,),
        "msm-g2/bn254": (12,),
        "ntt/bls12-381": (16, 20),
        "dense/bn254": (12,),
        "porep-single/bls12-381": (16,),
        "porep-inputs/bls12-381": (16,),
    },
}

_WORKLOADS = {
    "dense": (dense, BN254, 3),
    "porep-steady": (porep, BLS12_381, 16),
    "porep-specialized": (porep, BLS12_381, 16),
    "porep-single": (porep, BLS12_381, 16),
    "dense-inputs": (dense, BN254, 3),
    "porep-inputs": (porep, BLS12_381, 16),
    "porep-job": (porep, BLS12_381, 16),
}
"""For each kind of row: the function that makes its workload, its curve and its least LOG."""

_PARTITIONS_FROM_INPUTS = {"dense-inputs": 1, "porep-inputs": 1, "porep-job": 10}

_HOST_BYTES_PER_ROW, _DEVICE_BYTES_PER_ROW = 800, 400
"""The memory needed for each of 2^LOG points or constraints. A standard row must fit to run."""


@dataclass(frozen=True)
class Figures:
    median_ms: float
    least_ms: float
    most_ms: float
    peak_bytes: int
    """The most memory in use on the GPU. For the CPU backend, this process's peak so far."""
    multiplication_share: float | None
    table_bytes: int
    table_seconds: float

    HEADING = f"{'median ms':>11}{'least':>11}{'most':>11}{'peak':>13}{'products':>10}  tables"

    def __str__(self) -> str:
        times = "".join(f" {ms:>10.3f}" for ms in (self.median_ms, self.least_ms, self.most_ms))
        share = "" if self.multiplication_share is None else f"{self.multiplication_share:.0%}"
        line = f"{times}{size_text(self.peak_bytes):>13}{share:>10}"
        if self.table_bytes:
            line += f"  {size_text(self.table_bytes)} in {self.table_seconds:.2f} s"
        return line


def main(
    names: Sequence[str],
    backend_name: str,
    repeats: int,
    *,
    tables: bool,
    as_json: bool,
    circuit: tuple[str, str, str] | None,
) -> None:
    """`circuit` is the paths of a user's key, witness generator and inputs."""
    if repeats < 1:
        raise InputError(f"--repeats: expected 1 or more, got {repeats}")
    bench = Bench(backend := choose_backend(backend_name), tables, circuit)
    names = names or (UsersCircuit.ROWS if circuit else _standard_rows(backend))
    rows = {name: bench.row(name) for name in names}
    width = max(map(len, rows))
    if not as_json:
        print(f"{backend.name} backend ({backend.device}), {repeats} checked runs a row")
        print(f"products: the share of its measured {bench.rate / 1e9:,.0f} G 32-bit products/s")
        print(f"{'row':<{width}}{Figures.HEADING}", flush=True)
    figures = {}
    for name, row in rows.items():
        figures[name] = bench.measure(name, row(), repeats)
        if not as_json:
            print(f"{name:<{width}}{figures[name]}", flush=True)
    if as_json:
        hardware = {"backend": backend.name, "device": backend.device, "cpus": usable_cpus()}
        report = {
            "version": 1,
            "hardware": hardware | {"limb_products_per_second": bench.rate},
            "results": {name: row.median_ms for name, row in figures.items()},
            "details": {name: asdict(row) for name, row in figures.items()},
        }
        print(json.dumps(report, indent=1))


def _standard_rows(backend: Backend) -> list[str]:
    most = available_memory() // _HOST_BYTES_PER_ROW
    most = min(most, backend.free_bytes() // _DEVICE_BYTES_PER_ROW)
    rows = {f"{x}/{log}": log for x, logs in _STANDARD[backend.name].items() for log in logs}
    if left_out := [name for name, log in rows.items() if 1 << log > most]:
        progress.report(f"left out for lack of memory: {', '.join(left_out)}")
    return [name for name in rows if name not in left_out]


class Bench:
    def __init__(
        self, backend: Backend, tables: bool, circuit: tuple[str, str, str] | None
    ) -> None:
        self._backend, self._tables = backend, tables
        self._tuning = Tuning(tables="always" if tables else "never")
        self._circuit = circuit and UsersCircuit(*circuit, self._tuning, backend)
        self.rate = trials.multiplication_rate(backend)
        self._free_at_start = backend.free_bytes()
        self._proofs: dict[object, Proofs] = {}
        """Neighbouring rows of one workload share its key."""

    def row(self, name: str) -> Callable[[], Iterator[Measurement]]:
        """Checks a row's name, and returns a function that allocates and starts its trials."""
        if name in UsersCircuit.ROWS:
            if self._circuit is None:
                raise InputError(f"{name}: expected --circuit KEY WASM INPUT.json as well")
            return partial(self._circuit.trials, name)
        match = re.fullmatch(r"([^/]+)/([^/]+)/([0-9]{1,2})(?:/(equal|small|sparse))?", name)
        kinds = ("msm-g1", "msm-g2", *(() if match and match[4] else ("ntt", *_WORKLOADS)))
        if match is None or match[1] not in kinds or int(match[3]) > MAX_LOG_DOMAIN:
            raise InputError(f"{name}: expected {_SYNTAX}, with LOG up to {MAX_LOG_DOMAIN}")
        with naming(name):
            kind, curve, log = match[1], named_curve(match[2]), int(match[3])
        make, its_curve, least = _WORKLOADS.get(kind, (None, curve, 0))
        if curve != its_curve or log < least:
            raise InputError(f"{name}: expected {kind}/{its_curve}/LOG, with LOG from {least} up")
        is_specialized = kind == "porep-specialized"

        def start() -> Iterator[Measurement]:
            if (own := (make, log, is_specialized)) not in self._proofs:
                self._proofs.clear()
                if make is not None:
                    self._proofs[own] = Proofs(
                        make(log), self._tables, self._backend, is_specialized
                    )
            if make is not None and kind in _PARTITIONS_FROM_INPUTS:
                workload = make(log, _PARTITIONS_FROM_INPUTS[kind])
                return workload_job(self._proofs[own].prover, workload, self._tuning)
            if make is not None:
                return self._proofs[own].trials(steady=is_specialized or kind == "porep-steady")
            if kind == "ntt":
                return trials.ntt(curve, 1 << log, self._backend)
            group = curve.g1 if kind == "msm-g1" else curve.g2
            return trials.msm(group, 1 << log, match[4], self._tables, self._backend)

        return start

    def measure(self, name: str, series: Iterator[Measurement], repeats: int) -> Figures:
        """Sums up `repeats` trials, which follow one that warms up."""
        times, peak = [], 0
        for trial in islice(series, repeats + 1):
            if not trial.is_right:
                raise ProofError(f"{name}: the result is wrong, so no time is reported")
            times.append(1e3 * trial.seconds)
            used = self._free_at_start - self._backend.free_bytes()
            peak = max(peak, used if self._backend.has_own_memory else peak_memory())
        median, least, most = (f(times[1:]) for f in (statistics.median, min, max))
        share = trial.limb_products and trial.limb_products / self.rate / (median / 1e3)
        return Figures(median, least, most, peak, share, trial.table_bytes, trial.table_seconds)
