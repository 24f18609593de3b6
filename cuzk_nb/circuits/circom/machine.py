"""One instance of a circom 2 witness generator: its calling convention and its limits."""

import ctypes
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import wasmtime

from cuzk_nb.circuits.circom.input_table import (
    COMPILE_AGAIN,
    OLD_ENTRY,
    USE_SNARKJS,
    Place,
    name_hash,
    old_places,
)
from cuzk_nb.circuits.circom.messages import Messages, shared_value
from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve, scalar_field_curve
from cuzk_nb.errors import InputError
from cuzk_nb.kernels.steps import Words
from cuzk_nb.machine import available_memory
from cuzk_nb.timeline.words import size_text
from cuzk_nb.witness.values import Packer, Witness

MAX_MEMORY = 1 << 32
"""The most bytes that a module can use, since circom's addresses have 32 bits."""

_PAGE_BYTES = 1 << 16
_MAX_TABLE = 1 << 20

_FUNCTIONS = {
    "init": (1, 0),
    "getFieldNumLen32": (0, 1),
    "getRawPrime": (0, 0),
    "getWitnessSize": (0, 1),
    "getInputSize": (0, 1),
    "getMessageChar": (0, 1),
    "readSharedRWMemory": (1, 1),
    "writeSharedRWMemory": (2, 0),
    "setInputSignal": (3, 0),
    "getWitness": (1, 0),
}
"""For each function that a module must export, how many 32-bit words it takes and returns."""

_LATER_FUNCTIONS = {
    "getInputSignalSize": (2, 1),
    "getMinorVersion": (0, 1),
    "getPatchVersion": (0, 1),
}
"""The functions that the first releases of circom 2 do not export."""

_OLD_INPUT_ENTRIES = 256
_OLD_INPUT_TABLE_OFFSET = 40
"""The distance in bytes from the shared buffer to circom 2.0.3's table of inputs."""

_VALUES_AT_ONCE = 1 << 15
"""The memory of `loops.wat` holds this many values."""


def check_module(module: wasmtime.Module) -> None:
    """Refuses a module that is no witness generator, or that starts with too much memory."""
    exports = {export.name: export.type for export in module.exports}
    if "getFrLen" in exports:
        raise InputError(
            f"this is circom 1's witness generator, and only circom 2's can be run: {USE_SNARKJS}"
        )

    def lacks(what: str) -> InputError:
        return InputError(
            f"expected a witness generator from circom 2, but it has no {what}; {COMPILE_AGAIN}"
        )

    expected = _FUNCTIONS | {name: x for name, x in _LATER_FUNCTIONS.items() if name in exports}
    if "getInputSignalSize" not in exports:
        expected["getSharedRWMemoryStart"] = (0, 1)
    for name, words in expected.items():
        if not isinstance(function := exports.get(name), wasmtime.FuncType):
            raise lacks(name)
        types = [list(map(str, side)) for side in (function.params, function.results)]
        if types != [["i32"] * count for count in words]:
            raise lacks(f"{name} of the usual type")
    if not isinstance(memory := exports.get("memory"), wasmtime.MemoryType):
        raise lacks("memory")
    if (needed := _PAGE_BYTES * memory.limits.min) > (limit := _memory_limit()):
        bound = "the limit is" if limit == MAX_MEMORY else "the host has"
        raise InputError(f"it needs {size_text(needed)} of memory, but {bound} {size_text(limit)}")


def _memory_limit() -> int:
    return min(MAX_MEMORY, available_memory())


def limited_store(engine: wasmtime.Engine) -> wasmtime.Store:
    """Makes a store with room for one module's memory and table, and for our loops' memory."""
    store = wasmtime.Store(engine)
    store.set_limits(memory_size=_memory_limit(), memories=2, table_elements=_MAX_TABLE, tables=1)
    return store


def _hash_halves(name: str) -> tuple[int, int]:
    """The high and low halves of the name's hash, as signed words."""
    value = name_hash(name)
    return ctypes.c_int32(value >> 32).value, ctypes.c_int32(value).value


class Machine:
    """An instance of the module with a memory of its own, for one thread at a time."""

    def __init__(self, store: wasmtime.Store, module: wasmtime.Module, loops: wasmtime.Module):
        self.store = store
        self.has_run = False
        """A module never clears its signals, so a second run could show values of the first."""
        self._messages = Messages(module)
        linker = wasmtime.Linker(store.engine)
        self._messages.define_in(linker)
        circuit = linker.instantiate(store, module)
        linker.define_instance(store, "circuit", circuit)
        self._circuit: Any = circuit.exports(store)
        self._loops: Any = linker.instantiate(store, loops).exports(store)

    def call(self, name: str, *arguments: int) -> int:
        result: int = self._circuit[name](self.store, *arguments)
        return result

    def memory_bytes(self) -> int:
        size: int = self._circuit["memory"].data_len(self.store)
        return size

    @property
    def input_count(self) -> int:
        return self.call("getInputSize")

    def sizes(self) -> tuple[Curve, int, int]:
        """Asks the module for its curve, and for its numbers of wires and of input values."""
        self.call("getRawPrime")
        curve = scalar_field_curve(shared_value(self.call))
        most, wires = self.memory_bytes() // SCALAR_BYTES, self.call("getWitnessSize")
        inputs = self.input_count
        if not (1 <= wires <= most and 0 <= inputs <= most):
            raise InputError(
                f"expected at most {most:,} wires and inputs, as many as its memory holds, "
                f"got {wires:,} and {inputs:,}"
            )
        self._check_that_it_runs()
        return curve, wires, inputs

    def _check_that_it_runs(self) -> None:
        """Refuses a module that would never run its circuit, and so would give only zeros."""
        version_parts = ("getMinorVersion", "getPatchVersion")  # circom 2.0.7 added these.
        if self.input_count or not all(map(self._exports, version_parts)):
            return
        minor, patch = map(self.call, version_parts)
        if (minor, patch) < (1, 6):
            raise InputError(
                f"the circuit has no inputs, and a generator from circom 2.{minor}.{patch} never "
                f"runs such a circuit; {COMPILE_AGAIN}"
            )

    def input_size(self, name: str) -> int:
        """The number of values in an input; 0 if there is none of that name."""
        if not self._exports("getInputSignalSize"):
            return self._old_places.get(name_hash(name), Place(0, 0)).size
        return max(self.call("getInputSignalSize", *_hash_halves(name)), 0)

    def run(self, inputs: Mapping[str, Words], curve: Curve, wires: int, target: Words) -> Witness:
        """Makes the witness. `inputs` must be complete, as the last one starts the circuit."""
        memory = self._loops["memory"].get_buffer_ptr(self.store)
        buffer = np.frombuffer(memory, np.uint64).reshape(-1, SCALAR_WORDS)
        self.has_run = True
        try:
            self.call("init", 0)
            for name, values in inputs.items():
                for first in range(0, len(values), _VALUES_AT_ONCE):
                    part = values[first : first + _VALUES_AT_ONCE]
                    buffer[: len(part)] = part
                    self._loops["set_inputs"](self.store, *_hash_halves(name), first, len(part))
        finally:  # An old module goes on after it has failed, and may then trap.
            self._messages.raise_if_failed()
        packer = Packer(curve, wires, target)
        for first in range(0, wires, _VALUES_AT_ONCE):
            count = min(_VALUES_AT_ONCE, wires - first)
            self._loops["get_wires"](self.store, first, count)
            packer.add(first, buffer[:count].reshape(-1).view(np.uint8))
        return packer.witness()

    def _exports(self, name: str) -> bool:
        return self._circuit.get(name) is not None

    @cached_property
    def _old_places(self) -> dict[int, Place]:
        """The inputs of a module from circom 2.0.3, which neither tells nor checks their sizes."""
        start = self.call("getSharedRWMemoryStart") % MAX_MEMORY + _OLD_INPUT_TABLE_OFFSET
        end = start + _OLD_INPUT_ENTRIES * OLD_ENTRY.size
        if end > self.memory_bytes():
            raise InputError(f"its table of inputs lies outside its memory; {COMPILE_AGAIN}")
        table = bytes(self._circuit["memory"].read(self.store, start, end))
        return old_places(table, self.input_count)
