"""Loading and saving keys, in whichever format a file has."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import InputError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.files import reading
from cuzk_nb.formats import bellman_key, snarkjs, zkey
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.formats.r1cs import R1csFile
from cuzk_nb.groth16.keys import ProvingKey, VerifyingKey, verifying_part, with_circuit
from cuzk_nb.storage import StrPath, as_path, check_outputs, real_path, replacing, write_files

_NETWORK_NAME = r"(?i)v\d\d-"


def load_key(path: StrPath, *, r1cs: StrPath | Circuit | None = None) -> ProvingKey:
    """Reads and checks a proving key: snarkjs's `.zkey`, or bellman's `.params`.

    A `.params` needs `r1cs`. With a `.zkey` it lets a failed proof name the violated constraint.
    The key holds its own compact copy, so the file may change afterwards.
    """
    circuit = None if r1cs is None else as_circuit(r1cs)
    with reading(path) as (resolved, data):
        if (curve := bellman_key.curve_of(data)) is None:
            key = zkey.read_key(data, resolved.name)
            if circuit is not None:
                key = with_circuit(key, circuit)
        elif circuit is None:
            raise InputError("a bellman key has no matrices: give the circuit's .r1cs as well")
        else:
            key = bellman_key.read_key(data, curve, resolved.name, circuit)
    _warn_if_forgeable(key.vk, resolved)
    beside = [circuit.path] if key.qap.h_is_monomial and isinstance(circuit, R1csFile) else []
    return replace(key, paths=(resolved.absolute(), *beside))


def load_vk(path: StrPath) -> VerifyingKey:
    """Reads `verification_key.json`, bellman's `.vk`, or that part of a proving key."""
    with reading(path) as (resolved, data):
        if data[:4].tobytes() == b"zkey":
            vk = zkey.read_verifying_key(data)
        elif (curve := bellman_key.curve_of(data)) is not None:
            vk = bellman_key.read_verifying_key(data, curve)
        else:
            vk = snarkjs.read_verifying_key(data)
    _warn_if_forgeable(vk, resolved)
    return vk


def save_key(key: ProvingKey, path: StrPath) -> None:
    """Writes a key from `setup`: as a `.zkey`, or for a Filecoin circuit as bellman's `.params`."""
    if not isinstance(key, ProvingKey) or key.unused is None:
        raise InputError("only a key from cz.setup can be saved; a loaded one already has its file")
    if key.qap.h_is_monomial:
        _write_for_bellman(path, ".params", bellman_key.key_bytes(key))
        return
    check_outputs([(path, FileKind.ZKEY)])
    with replacing(path) as file:
        file.writelines(zkey.key_bytes(key))


def save_vk(key: ProvingKey | VerifyingKey, path: StrPath) -> None:
    """Writes `verification_key.json`, without the `vk_alphabeta_12` that snarkjs never reads.

    If the path ends in `.vk`, a Filecoin circuit's key from `setup` is written as bellman's.
    """
    is_filecoin = isinstance(key, ProvingKey) and key.circuit and key.circuit.follows_bellman
    if not is_filecoin or as_path(path).suffix not in (".vk", ".params"):
        write_files({path: snarkjs.vk_json(verifying_part(key))})
    elif isinstance(key, ProvingKey) and key.is_single_party:
        _write_for_bellman(path, ".vk", bellman_key.verifying_key_bytes(key))
    else:
        raise InputError("only a key from cz.setup can be saved as a .vk; name the file .json")


def _write_for_bellman(path: StrPath, suffix: str, pieces: Iterable[memoryview]) -> None:
    named = as_path(path)
    if named.suffix in {".zkey", ".json", ".params", ".vk"} - {suffix}:
        raise InputError(f"{named}: this is written as bellman's {suffix}, so name it {suffix}")
    if any(re.match(_NETWORK_NAME, x.name) for x in (named, real_path(named))):
        raise InputError(
            f"{named}: Filecoin's own keys have names like this, and one from a single-party setup "
            f"must not be taken for them; choose a name such as insecure{suffix}"
        )
    check_outputs([(path, FileKind.BELLMAN_KEY)])
    with replacing(path) as file:
        file.writelines(pieces)


def _warn_if_forgeable(vk: VerifyingKey, path: Path) -> None:
    if vk.delta_g2 == vk.gamma_g2:
        warnings.warn(
            f"{path}: anyone can forge proofs under this key, because its delta equals its gamma. "
            "It needs a contribution, as from `snarkjs zkey contribute`.",
            stacklevel=3,
        )
