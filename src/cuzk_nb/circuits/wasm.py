"""A circom circuit's witness generator, and the checks on inputs that the generator leaves out.

The module only counts the values that it is given: it would take a missing input as zeros, and a
value above r as it is.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from cuzk_nb.circuits.inputs import as_list, check_size, field_elements, listing
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.circuits.witness import Witness
from cuzk_nb.curves import SCALAR_BYTES, Curve, scalar_field_curve
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import MAX_DEPTH
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.kernels.steps import Words

if TYPE_CHECKING:
    from cuzk_nb.circuits.wasm_machine import Machine


class WasmCircuit:
    def __init__(self, name: str, code: bytes, likely_names: Callable[[], Iterable[str]]) -> None:
        """The module knows its inputs only by their hashes; `likely_names` are names to try."""
        from cuzk_nb.circuits.wasm_runtime import Generator

        self.name, self._likely_names = name, likely_names
        self.generator = Generator(code)
        self.curve, self.wires, self._input_count = self.generator.run(_sizes)

    def statement(self, inputs: Mapping[str, Any], name: str) -> "WasmStatement":
        with naming(name):
            values: dict[str, Words] = {}
            for leaf, value in _leaves(inputs):
                if leaf in values:
                    raise InputError(f"input {leaf} is given twice")
                values[leaf] = to_words(field_elements(value, leaf, self.curve.r))
            self.generator.run(partial(self._check, values))
        return WasmStatement(self, values, name)

    def __repr__(self) -> str:
        return f"{self.name} on {self.curve}: {self._input_count:,} inputs, {self.wires:,} wires"

    def _check(self, values: dict[str, Words], machine: "Machine") -> None:
        sizes = {name: machine.input_size(name) for name in values}
        if unknown := [name for name in values if len(values[name]) and not sizes[name]]:
            close = difflib.get_close_matches(unknown[0], self._input_names(machine), 1)
            raise InputError(listing("unknown", unknown) + "".join(f" ({x}?)" for x in close))
        for name, size in sizes.items():
            check_size(name, size, len(values[name]))
            if _bus_of(name) != name and _bus_of(name) in values:
                raise InputError(f"input {name} is given twice: also as part of {_bus_of(name)}")
        if absent := self._input_count - sum(sizes.values()):
            by_parts = {_bus_of(name) for name in values if _bus_of(name) != name}
            missing = [
                name
                for name in self._input_names(machine)
                if name not in values and (_bus_of(name) in by_parts) == (_bus_of(name) != name)
            ]
            advice = "put the circuit's .sym beside its .wasm to have them named"
            count = (
                f"expected {self._input_count:,} values in all, got {self._input_count - absent:,}"
            )
            problem = listing("missing", missing) if missing else f"inputs are missing ({advice})"
            raise InputError(f"{problem}: {count}")

    def _input_names(self, machine: "Machine") -> list[str]:
        likely = (name for leaf in self._likely_names() for name in (_bus_of(leaf), leaf))
        return [name for name in dict.fromkeys(likely) if machine.input_size(name)]


def _sizes(machine: "Machine") -> tuple[Curve, int, int]:
    """The curve, and the numbers of wires and of input values. All of those live in its memory."""
    curve, most = scalar_field_curve(machine.prime()), machine.memory_bytes() // SCALAR_BYTES
    wires, inputs = machine.call("getWitnessSize"), machine.call("getInputSize")
    if not (1 <= wires <= most and 0 <= inputs <= most):
        raise InputError(
            f"expected at most {most:,} wires and inputs, as many as its memory holds, "
            f"got {wires:,} and {inputs:,}"
        )
    return curve, wires, inputs


def _bus_of(name: str) -> str:
    return re.split(r"[.\[]", name, maxsplit=1)[0]


def _leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """A bus given as objects answers to the full names of its leaves, such as `s[1].ends[0].x`."""
    if depth > MAX_DEPTH:
        raise InputError(f"input {_bus_of(name)} nests deeper than {MAX_DEPTH} levels")
    if isinstance(value, Mapping):
        for field, item in value.items():
            yield from _leaves(item, f"{name}.{field}" if name else str(field), depth + 1)
        return
    first = value
    for _ in range(MAX_DEPTH):
        if isinstance(first, list | tuple) and first:
            first = first[0]
    if isinstance(first, Mapping):
        for index, item in enumerate(as_list(value) or ()):
            yield from _leaves(item, f"{name}[{index}]", depth + 1)
    else:
        yield name, value


class WasmStatement(Statement):
    always_ends = False

    def __init__(self, source: WasmCircuit, inputs: dict[str, Words], name: str) -> None:
        self.name, self.curve, self.wires = name, source.curve, source.wires
        self._generator, self._inputs = source.generator, inputs

    def interrupt(self) -> None:
        self._generator.interrupt()

    def synthesize(self, target: Words, curve: Curve) -> int:
        with naming(self.name):
            self._generator.run(lambda machine: machine.run(self._inputs, target))
        return Witness.from_values(target, self.name).synthesize(target, curve)  # checks the range
