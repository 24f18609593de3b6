"""One instance of a circom 2 witness generator: its calling convention, limits and messages."""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import wasmtime

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError
from cuzk_nb.kernels.steps import Words
from cuzk_nb.machine import available_memory
from cuzk_nb.timeline.words import size_text

MAX_MEMORY = 1 << 32
"""All that circom's 32-bit addresses reach."""

_PAGE_BYTES = 1 << 16
_MAX_TABLE = 1 << 20

_FUNCTIONS = {
    "init": (1, 0),
    "getFieldNumLen32": (0, 1),
    "getRawPrime": (0, 0),
    "getWitnessSize": (0, 1),
    "getInputSize": (0, 1),
    "getInputSignalSize": (2, 1),
    "getMessageChar": (0, 1),
    "readSharedRWMemory": (1, 1),
    "writeSharedRWMemory": (2, 0),
    "setInputSignal": (3, 0),
    "getWitness": (1, 0),
}
"""How many 32-bit words each takes and returns."""

_CAUSES = {
    1: "it has no such signal",
    2: "too many signals were set",
    3: "a signal was set twice",
    4: "an assertion or constraint failed",
    5: "it ran out of memory",
    6: "an input has too many values",
    7: "an array index is out of bounds",
}

_VALUES_AT_ONCE = 1 << 15
_LONGEST_MESSAGE = 1 << 16
_MOST_MESSAGES = 1 << 10


def check_module(module: wasmtime.Module) -> None:
    """Refuses one that is no witness generator, or that starts with too much memory."""
    exports = {export.name: export.type for export in module.exports}

    def lacks(what: str) -> InputError:
        return InputError(
            f"expected a witness generator from circom 2, but it has no {what}; "
            "compile the circuit again with a current circom"
        )

    for name, words in _FUNCTIONS.items():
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
    """With room for one machine: the module's memory and table, and the memory of our loops."""
    store = wasmtime.Store(engine)
    store.set_limits(memory_size=_memory_limit(), memories=2, table_elements=_MAX_TABLE, tables=1)
    return store


def _name_hash(name: str) -> tuple[int, int]:
    """The halves of the name's 64-bit FNV-1a, as signed words."""
    value = 0xCBF29CE484222325
    for byte in name.encode(errors="replace"):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return ctypes.c_int32(value >> 32).value, ctypes.c_int32(value).value


class Machine:
    def __init__(self, store: wasmtime.Store, module: wasmtime.Module, loops: wasmtime.Module):
        self.store = store
        self._report = report = _Report()
        linker = wasmtime.Linker(store.engine)
        i32 = wasmtime.ValType.i32()
        imports: list[tuple[str, list[Any], Callable[..., None]]] = [
            ("exceptionHandler", [i32], report.on_exception),
            ("printErrorMessage", [], report.on_error_text),
            ("writeBufferMessage", [], report.on_log_text),
            ("showSharedRWMemory", [], report.on_log_value),
        ]
        for name, parameters, handler in imports:
            kind = wasmtime.FuncType(parameters, [])
            linker.define_func("runtime", name, kind, handler, access_caller=True)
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

    def prime(self) -> int:
        self.call("getRawPrime")
        return _shared_value(self.call)

    def input_size(self, name: str) -> int:
        """The number of values in an input; 0 if there is none of that name."""
        size = self.call("getInputSignalSize", *_name_hash(name))
        return max(size, 0)

    def run(self, inputs: Mapping[str, Words], witness: Words) -> None:
        """Setting the last input runs the circuit, so `inputs` must be complete."""
        memory = self._loops["memory"].get_buffer_ptr(self.store)
        window = np.frombuffer(memory, np.uint64).reshape(-1, SCALAR_WORDS)
        self._report.clear()
        self.call("init", 0)
        for name, values in inputs.items():
            for first in range(0, len(values), _VALUES_AT_ONCE):
                part = values[first : first + _VALUES_AT_ONCE]
                window[: len(part)] = part
                self._loops["set_inputs"](self.store, *_name_hash(name), first, len(part))
        self._report.raise_if_failed()
        for first in range(0, len(witness), _VALUES_AT_ONCE):
            part = witness[first : first + _VALUES_AT_ONCE]
            self._loops["get_wires"](self.store, first, len(part))
            part[:] = window[: len(part)]


def _shared_value(call: Callable[..., int]) -> int:
    words = range(min(call("getFieldNumLen32"), 32))
    return sum(call("readSharedRWMemory", j) % 2**32 << 32 * j for j in words)


class _Report:
    """What the module says while it runs. A handler that returns lets a failed run go on, so the
    failure is kept here and raised afterwards."""

    def __init__(self) -> None:
        self._is_reading = False
        self.clear()

    def clear(self) -> None:
        self._code: int | None = None
        self._errors: list[str] = []
        self._log: list[str] = []

    def on_exception(self, _: Any, code: int) -> None:
        self._code = code if self._code is None else self._code

    def on_error_text(self, caller: Any) -> None:
        if len(self._errors) < _MOST_MESSAGES:
            self._errors.append(self._text(caller).strip())

    def on_log_text(self, caller: Any) -> None:
        self._add_to_log(self._text(caller))

    def on_log_value(self, caller: Any) -> None:
        with self._reading(caller) as call:
            self._add_to_log(str(_shared_value(call)))

    def raise_if_failed(self) -> None:
        if self._code is not None:
            cause = _CAUSES.get(self._code, f"it gave error code {self._code}")
            raise InputError("\n  ".join([f"these inputs give no witness: {cause}", *self._errors]))

    def _add_to_log(self, text: str) -> None:
        if text != "\n":
            self._log.append(text)
        if text == "\n" or len(self._log) == _MOST_MESSAGES:
            print(" ".join(self._log))
            self._log = []

    def _text(self, caller: Any) -> str:
        text = bytearray()
        with self._reading(caller) as call:
            while len(text) < _LONGEST_MESSAGE and (byte := call("getMessageChar") % 256):
                text.append(byte)
        return text.decode(errors="replace")

    @contextmanager
    def _reading(self, caller: Any) -> Iterator[Callable[..., int]]:
        """Calls back into the module, which must not answer with another message."""
        if self._is_reading:
            raise InputError("the witness generator stopped: it sent a message within a message")
        self._is_reading = True
        try:
            yield lambda name, *arguments: caller[name](caller, *arguments)
        finally:
            self._is_reading = False
