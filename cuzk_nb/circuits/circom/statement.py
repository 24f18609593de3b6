"""A circom circuit's witness generator, and the statements that it makes from inputs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from cuzk_nb.circuits.circom import named_inputs
from cuzk_nb.circuits.circom.generator import Generator
from cuzk_nb.circuits.circom.named_inputs import ArrayShape
from cuzk_nb.circuits.inputs import field_elements
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.curves import Curve
from cuzk_nb.errors import InputError, naming
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.kernels.steps import Words
from cuzk_nb.witness.values import Witness


class Neighbours(Protocol):
    """The files beside a module, which tell what the module does not.

    `input_sizes` always holds the number of values in each whole input of the circuit.
    """

    def likely_input_names(self) -> Iterable[str]:
        """Guesses the inputs' names, best first. The module knows only their hashes."""

    def input_shapes(self, input_sizes: Mapping[str, int]) -> Mapping[str, ArrayShape]:
        """The shapes of the inputs and of their buses' fields, or nothing if no file has them."""

    def public_counts(
        self, code: bytes, curve: Curve, wires: int, input_sizes: Mapping[str, int]
    ) -> dict[str, int]:
        """The number of public signals, by the name of each file that gives it for this code."""


class NoNeighbours:
    """The `Neighbours` of a module that was given as its bytes."""

    def likely_input_names(self) -> Iterable[str]:
        return ()

    def input_shapes(self, input_sizes: Mapping[str, int]) -> Mapping[str, ArrayShape]:
        return {}

    def public_counts(
        self, code: bytes, curve: Curve, wires: int, input_sizes: Mapping[str, int]
    ) -> dict[str, int]:
        return {}


class WasmCircuit:
    def __init__(self, name: str, code: bytes, neighbours: Neighbours) -> None:
        self.name, self.neighbours = name, neighbours
        self.generator = Generator(code)
        self.curve, self.wires = self.generator.curve, self.generator.wires
        self._input_count = self.generator.input_count
        self._shapes: Mapping[str, ArrayShape] = {}
        self.public_counts: dict[str, int] = {}
        """The number of public signals, by the name of each source that came with the module."""

    def statement(self, inputs: Mapping[str, Any], name: str) -> "WasmStatement":
        with naming(name):
            return WasmStatement(self, self._checked(named_inputs.by_leaf(inputs)), name)

    def __repr__(self) -> str:
        return f"{self.name} on {self.curve}: {self._input_count:,} inputs, {self.wires:,} wires"

    def _checked(self, values: dict[str, Any]) -> dict[str, Words]:
        """The inputs as field elements, if their names, values, sizes and shapes are all right."""
        ask, likely_names = self.generator.ask, self.neighbours.likely_input_names
        declared = ask(lambda inputs: named_inputs.declared_sizes(inputs, values, likely_names()))
        words = {
            name: to_words(field_elements(values[name], name, self.curve.r)) for name in values
        }
        sizes = {name: len(words[name]) for name in words}
        named_inputs.check_sizes(declared, sizes)
        if sum(sizes.values()) != self._input_count:
            raise ask(lambda inputs: named_inputs.missing_inputs(inputs, sizes, likely_names()))
        shapes = {name: named_inputs.given_shape(name, values[name]) for name in values}
        if nested := [name for name in shapes if len(shapes[name]) > 1]:
            self._shapes = self._shapes or self.neighbours.input_shapes(_whole_input_sizes(words))
            for name in nested:
                if name in self._shapes:
                    named_inputs.check_shape(name, self._shapes[name], shapes[name])
        return words


def _whole_input_sizes(inputs: Mapping[str, Words]) -> Counter[str]:
    """The number of values in each input, with the fields of a bus counted together."""
    sizes = Counter[str]()
    for name, values in inputs.items():
        sizes[named_inputs.top_name(name)] += len(values)
    return sizes


class WasmStatement(Statement):
    always_ends = False
    curve: Curve

    def __init__(self, source: WasmCircuit, inputs: dict[str, Words], name: str) -> None:
        self.name, self.curve, self.wires = name, source.curve, source.wires
        self._generator, self._neighbours = source.generator, source.neighbours
        self._inputs, self._given_public_counts = inputs, source.public_counts
        self._public_count_by_key: dict[str, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the constraints, which are large and which synthesis does not use."""
        return {name: value for name, value in vars(self).items() if name != "circuit"}

    @property
    def public(self) -> list[int]:
        """The outputs and the public inputs, computed without proving."""
        count = self._public_count()
        return self.witness(self.curve).public(count)

    def note_public_count(self, count: int, key_name: str) -> None:
        self._public_count_by_key = {f"the key {key_name}": count}

    def interrupt(self) -> None:
        self._generator.interrupt()

    def synthesize(self, target: Words, curve: Curve) -> Witness:
        with naming(self.name):
            return self._generator.synthesize(self._inputs, target)

    def _public_count(self) -> int:
        """Finds the number of public signals, which the module does not hold.

        Every source must agree, because a number that is too high would show private values.
        """
        code, sizes = self._generator.code, _whole_input_sizes(self._inputs)
        counts = self._neighbours.public_counts(code, self.curve, self.wires, sizes)
        counts |= self._given_public_counts | self._public_count_by_key
        if not counts:
            raise InputError(
                f"{self.name}: a .wasm does not say which signals are public. Put the .r1cs or "
                ".zkey of the same build beside it, under the same name, or give `cz.load_wasm` "
                "the key as `key=`, or prove the statement and use `proof.public`"
            )
        if len(set(counts.values())) > 1:
            claims = ", ".join(f"{source} has {count:,}" for source, count in counts.items())
            raise InputError(
                f"{self.name}: the number of public signals is unclear: {claims}. "
                "Replace the file that comes from another build"
            )
        return next(iter(counts.values()))
