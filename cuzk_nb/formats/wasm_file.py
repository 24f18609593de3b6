"""circom's `.wasm` witness generators and their `input.json`."""

import os
from collections.abc import Mapping
from typing import Any

from cuzk_nb.circuits.circom.statement import WasmCircuit, WasmStatement
from cuzk_nb.errors import InputError
from cuzk_nb.files import parse_json, reading, wrong_kind
from cuzk_nb.formats.wasm_neighbours import NeighbouringFiles
from cuzk_nb.storage import StrPath

_INPUTS = "a JSON object of inputs"


class WasmFile(WasmCircuit):
    def __call__(
        self, inputs: Mapping[str, Any] | StrPath | None = None, /, **named: Any
    ) -> WasmStatement:
        """The statement for a dictionary of inputs, the path of an `input.json`, or keywords."""
        name = self.name
        if isinstance(inputs, str | os.PathLike):
            with reading(inputs) as (path, data):
                name, inputs = str(path), parse_json(data, _INPUTS)
        if inputs is not None and not isinstance(inputs, Mapping):
            raise InputError(f"{name}: expected {_INPUTS}, got a {type(inputs).__name__}")
        return self.statement({**(inputs or {}), **named}, name)


def load_wasm(path: StrPath) -> WasmFile:
    """Compiles circom 2's witness generator. Call the result with inputs to get a statement."""
    with reading(path) as (resolved, data):
        if data[:4].tobytes() != b"\0asm":
            raise wrong_kind("a .wasm witness generator", data)
        return WasmFile(resolved.name, data.tobytes(), NeighbouringFiles(resolved.absolute()))
