"""`cuzk-nb info`: what a key, a circuit, a witness, a `.wasm` or a `.ptau` is."""

from collections.abc import Callable
from pathlib import Path

import cuzk_nb as cz
from cuzk_nb.errors import InputError
from cuzk_nb.files import SWAP_HINT, Bytes, looks_like_json, reading, wrong_kind
from cuzk_nb.formats import bellman_key, cuzk_key, zkey
from cuzk_nb.formats.key_files import read_vk, warn_if_forgeable
from cuzk_nb.formats.ptau import PowersOfTau
from cuzk_nb.formats.r1cs import load_r1cs
from cuzk_nb.formats.wtns import load_witness
from cuzk_nb.storage import as_path

Facts = dict[str, object]

_KINDS = "a key, a verification key, or an .r1cs, .wasm, .wtns or .ptau file"


def main(given: str) -> None:
    path = as_path(given)
    with reading(path) as (_, data):
        if not path.is_file():
            raise InputError("expected a file, but this is a pipe")
        magic = data[:4].tobytes()
        if magic not in _BY_PATH:
            facts = _ptau(data) if magic == b"ptau" else _key(data, path)
    if magic in _BY_PATH:  # Inside the block, its errors would name the file twice.
        facts = _BY_PATH[magic](path)
    for name, value in facts.items():
        print(f"{name:<15}{value:,}" if isinstance(value, int) else f"{name:<15}{value}")


def _key(data: Bytes, path: Path) -> Facts:
    sizes: Facts = {}
    if data[:4].tobytes() == b"zkey":
        kind = "snarkjs's proving key"
        sizes["wires"], sizes["domain"] = zkey.read_sizes(data)
    elif cuzk_key.is_cuzk_key(data):
        kind = "specialised proving key"
        sizes["wires"] = cuzk_key.read_wires(data)
    elif bellman_key.curve_of(data):
        kind = "bellman's key"
    elif looks_like_json(data):
        kind = "snarkjs's verification key"
    else:
        raise wrong_kind(_KINDS, data)
    try:
        vk = read_vk(data)
    except InputError as error:  # This command takes one file, so none can be swapped.
        raise InputError(str(error).removesuffix(SWAP_HINT)) from None
    warn_if_forgeable(vk, path)
    facts = {"kind": kind, "curve": vk.curve, "public": vk.public_count, **sizes}
    return facts | {"ceremony": vk.ceremony or "the file has no record of one"}


def _ptau(data: Bytes) -> Facts:
    powers = PowersOfTau(data)
    return {
        "kind": "powers of tau",
        "curve": powers.curve,
        "power": powers.power,
        "largest domain": 1 << powers.power,
        "prepared": "yes" if powers.is_prepared else "no",
        "contributions": powers.contribution_count,
    }


def _circuit(path: Path) -> Facts:
    circuit = load_r1cs(path)
    shape = circuit.shape
    return {
        "kind": "constraint system",
        "curve": circuit.curve,
        "constraints": shape.constraints,
        "wires": shape.wires,
        "outputs": shape.outputs,
        "public inputs": shape.public_inputs,
        "private inputs": shape.private_inputs,
        "domain": shape.domain_size,
        ".ptau": f"needs power {shape.domain_size.bit_length() - 1} or more",
    }


def _generator(path: Path) -> Facts:
    wasm = cz.load_wasm(path)
    return {"kind": "witness generator", "curve": wasm.curve, "wires": wasm.wires}


def _witness(path: Path) -> Facts:
    witness = load_witness(path)
    return {"kind": "witness", "curve": witness.curve, "wires": witness.wires}


_BY_PATH: dict[bytes, Callable[[Path], Facts]] = {
    b"r1cs": _circuit,
    b"\0asm": _generator,
    b"wtns": _witness,
}
"""These readers open the file themselves. The key is the file's first four bytes."""
