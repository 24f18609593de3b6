"""Loading and saving proofs: snarkjs's JSON, bellman's bytes, and Solidity calldata."""

from collections.abc import Iterable
from dataclasses import replace

from cuzk_nb.curves import named_curve
from cuzk_nb.errors import InputError
from cuzk_nb.files import looks_like_json
from cuzk_nb.formats import bellman, snarkjs
from cuzk_nb.formats.sources import JsonSource, reading_json
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.groth16.proof_values import with_integers
from cuzk_nb.storage import Destination, check_writable, path_of, write_files, write_pieces

FORMATS = {"snarkjs": snarkjs.proof_json, "bellman": bellman.proof_bytes}


def load_proof(
    proof_path: JsonSource, public_path: JsonSource | None = None, *, index: int | None = None
) -> Proof:
    """Reads a proof and its public signals. Each is a path, a file's bytes, or a dict or list.

    The proof may be snarkjs's `proof.json`, its `{proof, publicSignals}` or its Solidity calldata,
    Semaphore's proof object or its eight packed numbers, or bellman's 192 bytes. If it also holds
    the signals, the second argument may be left out. `index` picks one of several bellman proofs
    that stand end to end in a file.
    """
    with reading_json(proof_path, "the proof") as (_, data):
        if looks_like_json(data) or not bellman.looks_like_proofs(data):
            proof = snarkjs.read_proof(data)
            if index:
                raise InputError(f"it holds one proof, so there is none at index {index}")
            if public_path is None:
                return replace(proof, public=snarkjs.read_public_beside_proof(data))
        elif public_path is None:
            raise InputError(snarkjs.NO_PUBLIC_SIGNALS)
        else:
            proofs = data.reshape(-1, bellman.PROOF_BYTES)
            if not (len(proofs) == 1 if index is None else 0 <= index < len(proofs)):
                raise InputError(f"it holds {len(proofs)} proofs: choose one by its index, from 0")
            proof = bellman.read_proof(proofs[index or 0].tobytes())
    return replace(proof, public=load_public(public_path))


def load_public(source: JsonSource) -> list[int]:
    with reading_json(source, "the public signals") as (_, data):
        return snarkjs.read_public(data)


def save_proof(
    proof: Proof, proof_path: Destination, public_path: Destination, *, format: str = "snarkjs"
) -> None:
    """Writes the proof and `public.json`: both of them, or neither.

    `format` is "snarkjs" for `proof.json`, or "bellman" for 192 bytes on BLS12-381. An open
    binary file may stand for either path, and is written after any path.
    """
    proof = _writable(proof)
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}: expected {' or '.join(FORMATS)}")
    check_writable(proof_path, public_path)  # The dictionary would merge two equal paths.
    if proof_path is public_path:
        raise InputError("the same open file is given for two different outputs")
    outputs = [(proof_path, FORMATS[format](proof)), (public_path, snarkjs.public_json(proof))]
    write_files({path: data for given, data in outputs if (path := path_of(given))})
    for given, data in outputs:
        if path_of(given) is None:
            write_pieces(given, [data])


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
