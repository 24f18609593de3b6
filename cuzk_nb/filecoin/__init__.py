"""Filecoin's four proofs: PoRep, WindowPoSt, WinningPoSt and SnapDeals.

`porep`, `window_post`, `winning_post` and `snap` each read a request, and return a job that
`Prover.run` takes. The names in `__all__` are the public interface. The submodules are not.
"""

from dataclasses import replace
from typing import Any

from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.filecoin import made_up_sectors, parameters
from cuzk_nb.filecoin.payloads.arguments import whole_number
from cuzk_nb.filecoin.payloads.porep import porep
from cuzk_nb.filecoin.payloads.post import window_post, winning_post
from cuzk_nb.filecoin.payloads.snap import snap
from cuzk_nb.filecoin.sectors import check_kind, size_named
from cuzk_nb.filecoin.statement import FilecoinCircuit, FilecoinJob, circuit_in, circuit_of
from cuzk_nb.formats import bellman, key_files
from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.storage import StrPath

__all__ = [
    "circuit",
    "load_key",
    "made_up",
    "porep",
    "proof_bytes",
    "snap",
    "window_post",
    "winning_post",
]


def circuit(kind: str, sector_size: str | int) -> FilecoinCircuit:
    """The network's circuit for one partition of "porep", "window", "winning" or "snap".

    The size is "2KiB", "8MiB", "512MiB", "32GiB" or "64GiB", or its number of bytes.
    """
    return circuit_of(check_kind(kind), size_named(sector_size))


def made_up(kind: str, sector_size: str | int, *, seed: int = 0) -> FilecoinJob:
    """A job for made-up sectors, which satisfy the real circuit though nothing was sealed."""
    settings = check_kind(kind), size_named(sector_size), whole_number("seed", seed)
    job = made_up_sectors.request(*settings)()
    for statement in job.statements:
        statement.name, statement.notes = f"made-up {statement.name}", (made_up_sectors.NOTICE,)
    return replace(job, name=f"made-up {job.name}")


def load_key(job: Any, folder: StrPath, *, check_digest: bool = False) -> ProvingKey:
    """Reads a job's or a circuit's key from a parameter folder, where it has the network's name.

    A specialised `.cuzk` of that name is preferred, and the path of a key's file will do too. With
    `check_digest` the key must be the network's own `.params`, to the last byte, which takes about
    a second more for each GiB.
    """
    own = circuit_in(job)
    path = parameters.find(own.kind, own.size, folder, original=check_digest)
    if check_digest:
        parameters.require_digest(path, parameters.expected_digest(own.kind, own.size))
    return key_files.load_key(path, r1cs=own)


def proof_bytes(run: Any) -> bytes:
    """What goes on the chain: 192 bytes for each partition.

    It takes a run of one job, one of `run.jobs`, a proof, or a list of the partitions' proofs.
    """
    if len(jobs := getattr(run, "jobs", [run])) != 1:
        raise InputError(f"this run has {len(jobs):,} jobs: pass one of them, as in run.jobs[0]")
    [job] = jobs
    proofs = [job] if isinstance(job, Proof) else getattr(job, "proofs", job)
    if hasattr(job, "proofs") and len(proofs) != job.partitions:
        raise ProofError("the job did not finish, so it has no proof for the chain")
    if not (isinstance(proofs, list | tuple) and {*map(type, proofs)} == {Proof}):
        raise InputError("expected a run, one of run.jobs, a proof, or a list of some proofs")
    return b"".join(map(bellman.proof_bytes, proofs))
