"""Runs the witness generator that circom 2 compiles to WebAssembly, through wasmtime."""

import ctypes
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import wasmtime

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError
from cuzk_nb.kernels.steps import Words

_EXPORTS = """init getFieldNumLen32 getRawPrime getWitnessSize getInputSize getInputSignalSize
getMessageChar readSharedRWMemory writeSharedRWMemory setInputSignal getWitness"""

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


class Generator:
    """A compiled module. Each thread that uses it gets a machine of its own."""

    def __init__(self, code: bytes) -> None:
        self.code, config = code, wasmtime.Config()
        config.epoch_interruption = True
        self._engine = engine = wasmtime.Engine(config)
        try:
            module = wasmtime.Module(engine, code)
        except wasmtime.WasmtimeError as error:
            raise InputError(f"not a valid WebAssembly module: {_last_line(error)}") from None
        exported = {export.name for export in module.exports}
        if missing := [name for name in _EXPORTS.split() if name not in exported]:
            raise InputError(
                f"expected a witness generator from circom 2, but it has no {missing[0]}; "
                "compile the circuit again with a current circom"
            )
        loops = wasmtime.Module(
            engine, Path(__file__).with_name("wasm_loops.wat").read_text("utf-8")
        )
        self._start: Callable[[], Machine] = lambda: Machine(engine, module, loops)
        self._idle: list[Machine] = []
        self._lock = threading.Lock()

    def interrupt(self) -> None:
        """Makes every machine that is running now stop with an error."""
        self._engine.increment_epoch()

    @contextmanager
    def machine(self) -> Iterator["Machine"]:
        """One that failed is not used again."""
        try:
            with self._lock:
                machine = self._idle.pop() if self._idle else self._start()
            machine.store.set_epoch_deadline(1)
            yield machine
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            raise InputError(f"the witness generator stopped: {_last_line(error)}") from None
        self._idle.append(machine)


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1].strip()


def _name_hash(name: str) -> tuple[int, int]:
    """The halves of the name's 64-bit FNV-1a, as signed words."""
    value = 0xCBF29CE484222325
    for byte in name.encode(errors="replace"):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return ctypes.c_int32(value >> 32).value, ctypes.c_int32(value).value


class Machine:
    def __init__(self, engine: wasmtime.Engine, module: wasmtime.Module, loops: wasmtime.Module):
        self.store = store = wasmtime.Store(engine)
        store.set_epoch_deadline(1)
        self._report = report = _Report()
        linker = wasmtime.Linker(engine)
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
        self.clear()

    def clear(self) -> None:
        self._code: int | None = None
        self._errors: list[str] = []
        self._log: list[str] = []

    def on_exception(self, _: Any, code: int) -> None:
        self._code = code if self._code is None else self._code

    def on_error_text(self, caller: Any) -> None:
        self._errors.append(self._text(caller).strip())

    def on_log_text(self, caller: Any) -> None:
        if (text := self._text(caller)) == "\n":
            print(" ".join(self._log))
            self._log = []
        else:
            self._log.append(text)

    def on_log_value(self, caller: Any) -> None:
        self._log.append(str(_shared_value(lambda name, *given: caller[name](caller, *given))))

    def raise_if_failed(self) -> None:
        if self._code is not None:
            cause = _CAUSES.get(self._code, f"it gave error code {self._code}")
            raise InputError("\n  ".join([f"these inputs give no witness: {cause}", *self._errors]))

    @staticmethod
    def _text(caller: Any) -> str:
        text, next_byte = bytearray(), caller["getMessageChar"]
        while len(text) < _LONGEST_MESSAGE and (byte := next_byte(caller) % 256):
            text.append(byte)
        return text.decode(errors="replace")
