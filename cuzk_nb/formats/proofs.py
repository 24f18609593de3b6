"""Loading and saving proofs: snarkjs's JSON, bellman's bytes, and Solidity calldata."""

from collections.abc import Iterable
from dataclasses import replace

from cuzk_nb.curves import named_curve
from cuzk_nb.errors import InputError
from cuzk_nb.files import looks_like_json, reading
from cuzk_nb.formats import bellman, snarkjs
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.groth16.proof_values import with_integers
from cuzk_nb.storage import StrPath, check_writable, write_files

FORMATS = {"snarkjs": snarkjs.proof_json, "bellman": bellman.proof_bytes}


def load_proof(proof_path: StrPath, public_path: StrPath, *, index: int | None = None) -> Proof:
    """Reads a proof from the first file and its public signals from the second.

    The proof may be snarkjs's `proof.json`, its `{proof, publicSignals}` or its Solidity calldata,
    Semaphore's proof object or its eight packed numbers, or bellman's 192 bytes. A file that also
    holds the signals may be given as both. `index` picks one of several bellman proofs that stand
    end to end in a file.
    """
    with reading(proof_path) as (_, data):
        if looks_like_json(data) or not bellman.looks_like_proofs(data):
            proof = snarkjs.read_proof(data)
            if index:
                raise InputError(f"it holds one proof, so there is none at index {index}")
        else:
            proofs = data.reshape(-1, bellman.PROOF_BYTES)
            if not (len(proofs) == 1 if index is None else 0 <= index < len(proofs)):
                raise InputError(f"it holds {len(proofs)} proofs: choose one by its index, from 0")
            proof = bellman.read_proof(proofs[index or 0].tobytes())
    with reading(public_path) as (_, data):
        return replace(proof, public=snarkjs.read_public(data))


def save_proof(
    proof: Proof, proof_path: StrPath, public_path: StrPath, *, format: str = "snarkjs"
) -> None:
    """Writes the proof and `public.json`: both of them, or neither.

    `format` is "snarkjs" for `proof.json`, or "bellman" for 192 bytes on BLS12-381.
    """
    proof = _writable(proof)
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}: expected {' or '.join(FORMATS)}")
    check_writable(proof_path, public_path)  # The dictionary would merge two equal paths.
    write_files({proof_path: FORMATS[format](proof), public_path: snarkjs.public_json(proof)})


def calldata(proof: Proof) -> str:
    """The arguments of a Solidity verifier, as `snarkjs zkey export soliditycalldata` prints them.

    The EVM takes c1 before c0.
    """
    proof = _writable(proof)

    def listed(values: Iterable[int], separator: str = ", ") -> str:
        return "[" + separator.join(f'"0x{value:064x}"' for value in values) + "]"

    a, c = (listed(point) for point in (proof.a, proof.c))
    x0, x1, y0, y1 = proof.b
    return f"{a},[{listed((x1, x0))},{listed((y1, y0))}],{c},{listed(proof.public, ',')}"


def _writable(proof: Proof) -> Proof:
    """Returns the proof with plain integers, and refuses one with a value outside its field."""
    if not isinstance(proof, Proof):
        raise InputError(f"expected a proof, got {type(proof).__name__}")
    curve = named_curve(proof.curve)
    proof = replace(with_integers(proof), curve=curve.name)
    for name, point, count in (("A", proof.a, 2), ("B", proof.b, 4), ("C", proof.c, 2)):
        if len(point) != count:
            raise InputError(f"point {name} has {len(point)} coordinates, not {count}")
    if not all(0 <= value < curve.q for value in (*proof.a, *proof.b, *proof.c)):
        raise InputError(f"the proof has a coordinate outside the field of {curve}")
    if not all(0 <= value < curve.r for value in proof.public):
        raise InputError(f"the proof has a public signal outside the field of {curve}")
    return proof
