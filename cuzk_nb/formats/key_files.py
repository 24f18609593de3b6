"""Loading and saving keys, in whichever format a file has."""

import warnings
from dataclasses import replace
from pathlib import Path

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import InputError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.files import reading
from cuzk_nb.formats import bellman, snarkjs, zkey
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.formats.r1cs import R1csFile
from cuzk_nb.groth16.keys import ProvingKey, VerifyingKey, verifying_part, with_circuit
from cuzk_nb.storage import StrPath, check_outputs, replacing, write_files


def load_key(path: StrPath, *, r1cs: StrPath | Circuit | None = None) -> ProvingKey:
    """Reads and checks a proving key: snarkjs's `.zkey`, or bellman's `.params`.

    A `.params` needs `r1cs`. With a `.zkey` it lets a failed proof name the violated constraint.
    The key holds its own compact copy, so the file may change afterwards.
    """
    circuit = None if r1cs is None else as_circuit(r1cs)
    with reading(path) as (resolved, data):
        if (curve := bellman.curve_of(data)) is None:
            key = zkey.read_key(data, resolved.name)
            if circuit is not None:
                key = with_circuit(key, circuit)
        elif circuit is None:
            raise InputError("a bellman key has no matrices: give the circuit's .r1cs as well")
        else:
            key = bellman.read_key(data, curve, resolved.name, circuit)
    _warn_if_forgeable(key.vk, resolved)
    beside = [circuit.path] if key.qap.h_is_monomial and isinstance(circuit, R1csFile) else []
    return replace(key, paths=(resolved.absolute(), *beside))


def load_vk(path: StrPath) -> VerifyingKey:
    """Reads `verification_key.json`, bellman's `.vk`, or that part of a proving key."""
    with reading(path) as (resolved, data):
        if data[:4].tobytes() == b"zkey":
            vk = zkey.read_verifying_key(data)
        elif (curve := bellman.curve_of(data)) is not None:
            vk = bellman.read_verifying_key(data, curve)
        else:
            vk = snarkjs.read_verifying_key(data)
    _warn_if_forgeable(vk, resolved)
    return vk


def save_key(key: ProvingKey, path: StrPath) -> None:
    """Writes a key from `setup` as a `.zkey`."""
    if not isinstance(key, ProvingKey) or key.unused is None:
        raise InputError("only a key from cz.setup can be saved; a loaded one already has its file")
    check_outputs([(path, FileKind.ZKEY)])
    with replacing(path) as file:
        file.writelines(zkey.key_bytes(key))


def save_vk(key: ProvingKey | VerifyingKey, path: StrPath) -> None:
    """Writes `verification_key.json`, without the `vk_alphabeta_12` that snarkjs never reads."""
    write_files({path: snarkjs.vk_json(verifying_part(key))})


def _warn_if_forgeable(vk: VerifyingKey, path: Path) -> None:
    if vk.delta_g2 == vk.gamma_g2:
        warnings.warn(
            f"{path}: anyone can forge proofs under this key, because its delta equals its gamma. "
            "It needs a contribution, as from `snarkjs zkey contribute`.",
            stacklevel=3,
        )
