"""Loading and saving keys, in whichever format a file has."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import InputError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.files import Bytes
from cuzk_nb.formats import bellman_key, cuzk_key, snarkjs, zkey
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.formats.r1cs import R1csFile
from cuzk_nb.formats.sources import BinarySource, JsonSource, reading_binary, reading_json
from cuzk_nb.groth16.keys import ProvingKey, VerifyingKey, verifying_part, with_circuit
from cuzk_nb.groth16.qap import KeyForm
from cuzk_nb.storage import (
    Destination,
    check_outputs,
    path_of,
    real_path,
    write_files,
    write_pieces,
)

_NETWORK_NAME = r"(?i)v\d\d-"


def load_key(path: BinarySource, *, r1cs: BinarySource | Circuit | None = None) -> ProvingKey:
    """Reads and checks a proving key: snarkjs's `.zkey`, bellman's `.params`, or our `.cuzk`.

    A `.params` needs `r1cs`. With the others it lets a failed proof name the violated constraint.
    The key holds its own compact copy, so the file may change afterwards. Either file may be given
    as its bytes.
    """
    circuit = None if r1cs is None else as_circuit(r1cs)
    with reading_binary(path, "the key") as (resolved, data):
        name = resolved.name if resolved else "key"
        if cuzk_key.is_cuzk_key(data):
            key = cuzk_key.read_key(data, name, circuit)
        elif (curve := bellman_key.curve_of(data)) is None:
            key = zkey.read_key(data, name)
            if circuit is not None:
                key = with_circuit(key, circuit)
        elif circuit is None:
            raise InputError("a bellman key has no matrices: give the circuit's .r1cs as well")
        else:
            key = bellman_key.read_key(data, curve, name, circuit)
    warn_if_forgeable(key.vk, resolved)
    if resolved is None:
        return key
    beside = (
        [circuit.path] if key.qap.form is KeyForm.BELLMAN and isinstance(circuit, R1csFile) else []
    )
    return replace(key, paths=(resolved.absolute(), *filter(None, beside)))


def load_vk(path: JsonSource) -> VerifyingKey:
    """Reads `verification_key.json`, bellman's `.vk`, or that part of a proving key.

    It takes a path, a file's bytes, or the JSON as a dict.
    """
    with reading_json(path, "the verification key") as (resolved, data):
        vk = read_vk(data)
    warn_if_forgeable(vk, resolved)
    return vk


def read_vk(data: Bytes) -> VerifyingKey:
    if data[:4].tobytes() == b"zkey":
        return zkey.read_verifying_key(data)
    if cuzk_key.is_cuzk_key(data):
        return cuzk_key.read_verifying_key(data)
    if (curve := bellman_key.curve_of(data)) is not None:
        return bellman_key.read_verifying_key(data, curve)
    return snarkjs.read_verifying_key(data)


def save_key(key: ProvingKey, path: Destination) -> None:
    """Writes a key from `setup` or `contribute` as a `.zkey`, or a Filecoin key as a `.params`.

    A key from `specialize` is written as a `.cuzk`. An open binary file may stand for the path.
    """
    if isinstance(key, ProvingKey) and key.is_specialized and key.circuit is not None:
        if (named := path_of(path)) is not None:
            check_cuzk_name(named, key.vk)
        check_outputs([(path, FileKind.CUZK_KEY)])
        write_pieces(path, cuzk_key.key_bytes(key))
        return
    if not isinstance(key, ProvingKey) or key.unused is None:
        raise InputError(
            "only a key from cz.setup, cz.contribute or cz.specialize can be saved; a loaded one "
            "has its file"
        )
    if (named := path_of(path)) is not None and named.suffix == ".cuzk":
        warnings.warn(f"{named}: despite its name, this key is not specialised", stacklevel=2)
    if key.qap.form is KeyForm.BELLMAN:
        _write_for_bellman(path, ".params", bellman_key.key_bytes(key))
        return
    check_outputs([(path, FileKind.ZKEY)])
    write_pieces(path, zkey.key_bytes(key))


def save_vk(key: ProvingKey | VerifyingKey, path: Destination) -> None:
    """Writes `verification_key.json`, without the `vk_alphabeta_12` that snarkjs never reads.

    If the path ends in `.vk`, a Filecoin circuit's key from `setup` is written as bellman's. An
    open binary file may stand for the path, and always gets JSON.
    """
    is_filecoin = isinstance(key, ProvingKey) and key.circuit and key.circuit.follows_bellman
    if (named := path_of(path)) is None:
        write_pieces(path, [snarkjs.vk_json(verifying_part(key))])
    elif not is_filecoin or named.suffix not in (".vk", ".params"):
        write_files({named: snarkjs.vk_json(verifying_part(key))})
    elif isinstance(key, ProvingKey) and key.unused is not None:
        _write_for_bellman(path, ".vk", bellman_key.verifying_key_bytes(key))
    else:
        raise InputError("only a key from cz.setup can be saved as a .vk; name the file .json")


def _write_for_bellman(path: Destination, suffix: str, pieces: Iterable[memoryview]) -> None:
    if (named := path_of(path)) is not None:
        _check_bellman_name(named, suffix)
    check_outputs([(path, FileKind.BELLMAN_KEY)])
    write_pieces(path, pieces)


def _check_bellman_name(named: Path, suffix: str) -> None:
    if named.suffix in {".zkey", ".json", ".params", ".vk"} - {suffix}:
        raise InputError(f"{named}: this is written as bellman's {suffix}, so name it {suffix}")
    _refuse_network_name(named, suffix)


def check_cuzk_name(named: Path, vk: VerifyingKey) -> None:
    if named.suffix in (".zkey", ".json", ".params", ".vk"):
        raise InputError(f"{named}: only cuzk-nb reads a specialised key, so name it .cuzk")
    if vk.is_single_party:
        _refuse_network_name(named, ".cuzk")


def _refuse_network_name(named: Path, suffix: str) -> None:
    if any(re.match(_NETWORK_NAME, x.name) for x in (named, real_path(named))):
        raise InputError(
            f"{named}: Filecoin's own keys have names like this, and one from a single-party setup "
            f"must not be taken for them; choose a name such as insecure{suffix}"
        )


def warn_if_forgeable(vk: VerifyingKey, name: Path | str | None) -> None:
    if vk.forgery_notice:
        warnings.warn(f"{name or 'the key'}: {vk.forgery_notice}", stacklevel=3)
