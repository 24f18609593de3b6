"""The circuit that `%%circom` makes: circom's constraints and its witness generator together."""

from collections.abc import Collection, Mapping
from typing import Any

from cuzk_nb.circuits.circom.builds import Build
from cuzk_nb.circuits.circom.compiler import R1CS, WASM
from cuzk_nb.circuits.circom.statement import WasmStatement
from cuzk_nb.formats import sym
from cuzk_nb.formats.r1cs import R1csFile, load_r1cs
from cuzk_nb.formats.sources import BinarySource
from cuzk_nb.formats.wasm_file import WasmFile
from cuzk_nb.formats.wasm_neighbours import NeighbouringFiles


class CircomCircuit(R1csFile):
    """A compiled circuit. Call it with its inputs to get a statement."""

    def __init__(self, name: str, build: Build) -> None:
        constraints = load_r1cs((build.folder / R1CS).read_bytes())
        super().__init__(None, constraints.shape, constraints.matrices())
        self.name, self._build = name, build
        self.wasm = (build.folder / WASM).read_bytes()
        """The bytes of the witness generator, for `cz.load_wasm` or snarkjs."""
        self._generator = WasmFile(name, self.wasm, NeighbouringFiles(build.folder / WASM))
        self._generator.public_counts = {f"the circuit {name}": self.shape.public}

    def __call__(
        self, inputs: Mapping[str, Any] | BinarySource | None = None, /, **named: Any
    ) -> WasmStatement:
        """The statement for a dict of inputs, the path or bytes of an `input.json`, or keywords."""
        statement = self._generator(inputs, **named)
        statement.circuit = self
        return statement

    def wire_names(self, wires: Collection[int]) -> dict[int, str]:
        return sym.wire_names(self._build.folder / R1CS, wires)
