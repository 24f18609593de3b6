"""What a circom witness generator says while it runs: its log, and why it failed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import wasmtime

from cuzk_nb.circuits.circom.log import Log
from cuzk_nb.errors import InputError

_CAUSES = {
    1: "it has no such signal",
    2: "too many signals were set",
    3: "a signal was set twice",
    4: "an assertion or constraint failed",
    5: "it ran out of memory",
    6: "an input has too many values",
    7: "an array index is out of bounds",
}

_LONGEST_MESSAGE = 1 << 16
_MOST_MESSAGES = 1 << 10


def shared_value(call: Callable[..., int]) -> int:
    """The field element that the module has put in its shared buffer."""
    words = range(min(call("getFieldNumLen32"), 32))
    return sum(call("readSharedRWMemory", j) % 2**32 << 32 * j for j in words)


class Messages:
    """The functions that a module imports, for one instance of it.

    A failure is kept here and raised after the run, because wasmtime passes a handler's exception
    through one variable that all threads share.
    """

    def __init__(self, module: wasmtime.Module) -> None:
        # Before circom 2.0.7, a log is one value with no line end, and a failure's text is not
        # sent: it waits in the module's buffer.
        self._sends_text = any(item.name == "writeBufferMessage" for item in module.imports)
        self._is_reading = False
        self._code: int | None = None
        self._errors: list[str] = []
        self._log = Log()

    def define_in(self, linker: wasmtime.Linker) -> None:
        i32 = wasmtime.ValType.i32()
        imports: list[tuple[str, list[Any], Callable[..., None]]] = [
            ("exceptionHandler", [i32], self.on_exception),
            ("printErrorMessage", [], self.on_error_text),
            ("writeBufferMessage", [], self.on_log_text),
            ("showSharedRWMemory", [], self.on_log_value),
            ("printDebug", [i32], lambda *_: None),  # circom 2.2.0 adds it to every module.
        ]
        for name, parameters, handler in imports:
            kind = wasmtime.FuncType(parameters, [])
            linker.define_func("runtime", name, kind, handler, access_caller=True)

    def on_exception(self, caller: Any, code: int) -> None:
        if self._code is None:
            if not self._sends_text:
                self.on_error_text(caller)
            self._code = code

    def on_error_text(self, caller: Any) -> None:
        if len(self._errors) < _MOST_MESSAGES and (text := self._text(caller).strip()):
            self._errors.append(text)

    def on_log_text(self, caller: Any) -> None:
        self._add_to_log(self._text(caller))

    def on_log_value(self, caller: Any) -> None:
        with self._reading(caller) as call:
            self._add_to_log(str(shared_value(call)))
        if not self._sends_text:
            self._add_to_log("\n")

    def raise_if_failed(self) -> None:
        if self._code is not None:
            cause = _CAUSES.get(self._code, f"it gave error code {self._code}")
            lines = [f"these inputs give no witness: {cause}", *self._errors]
            raise InputError("\n  ".join(lines)) from None

    def _add_to_log(self, text: str) -> None:
        if self._code is None:  # An old module goes on after it has failed.
            self._log.add(text)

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
