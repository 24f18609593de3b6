"""circom's `.wasm` witness generators and their `input.json`."""

import os
from collections.abc import Mapping
from typing import Any

from cuzk_nb.circuits.circom.statement import NoNeighbours, WasmCircuit, WasmStatement
from cuzk_nb.errors import InputError
from cuzk_nb.files import parse_json, wrong_kind
from cuzk_nb.formats.sources import BinarySource, Contents, reading_binary
from cuzk_nb.formats.wasm_neighbours import NeighbouringFiles
from cuzk_nb.groth16.keys import ProvingKey

_INPUTS = "a JSON object of inputs"


class WasmFile(WasmCircuit):
    def __call__(
        self, inputs: Mapping[str, Any] | BinarySource | None = None, /, **named: Any
    ) -> WasmStatement:
        """The statement for a dict of inputs, the path or bytes of an `input.json`, or keywords."""
        name = self.name
        if isinstance(inputs, str | os.PathLike | Contents):
            with reading_binary(inputs, "the inputs") as (path, data):
                name, inputs = str(path or name), parse_json(data, _INPUTS)
        if inputs is not None and not isinstance(inputs, Mapping):
            raise InputError(f"{name}: expected {_INPUTS}, got a {type(inputs).__name__}")
        return self.statement({**(inputs or {}), **named}, name)


def load_wasm(path: BinarySource, *, key: ProvingKey | None = None) -> WasmFile:
    """Compiles circom 2's witness generator. Call the result with inputs to get a statement.

    It takes a path or the file's bytes. A module does not say which signals are public, so
    `statement.public` learns that from `key`, or from the files beside the module.
    """
    if key is not None and not isinstance(key, ProvingKey):
        raise InputError(f"key: expected a proving key from load_key, got {type(key).__name__}")
    with reading_binary(path, "the witness generator") as (resolved, data):
        if data[:4].tobytes() != b"\0asm":
            raise wrong_kind("a .wasm witness generator", data)
        neighbours = NeighbouringFiles(resolved.absolute()) if resolved else NoNeighbours()
        wasm = WasmFile(resolved.name if resolved else "circuit", data.tobytes(), neighbours)
        if key is not None:
            if (key.curve, key.wires) != (wasm.curve, wasm.wires):
                raise InputError(
                    f"it has {wasm.wires:,} wires on {wasm.curve}, but the key has "
                    f"{key.wires:,} on {key.curve}"
                )
            wasm.public_counts = {"the key given to load_wasm": key.public_count}
        return wasm
