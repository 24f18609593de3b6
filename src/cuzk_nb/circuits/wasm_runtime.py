"""Runs the witness generator that circom 2 compiles to WebAssembly, so that it can be stopped."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

import wasmtime

from cuzk_nb.circuits.wasm_machine import Machine, check_module, limited_store
from cuzk_nb.errors import InputError
from cuzk_nb.interrupts import deferred_interrupts
from cuzk_nb.kernels import host

T = TypeVar("T")

_LOOPS = Path(__file__).with_name("wasm_loops.wat")


class Generator:
    """A compiled module. Each thread that uses it gets a machine of its own."""

    def __init__(self, code: bytes) -> None:
        self.code = code
        config = wasmtime.Config()
        config.epoch_interruption = True
        config.wasm_threads = False  # No interrupt would reach a module in an atomic wait.
        self._engine = wasmtime.Engine(config)
        try:
            self._module = wasmtime.Module(self._engine, code)
        except wasmtime.WasmtimeError as error:
            raise InputError(f"not a valid WebAssembly module: {_last_line(error)}") from None
        check_module(self._module)
        self._loops = wasmtime.Module(self._engine, _LOOPS.read_text("utf-8"))
        self._idle: list[Machine] = []
        self._lock = threading.Lock()

    def interrupt(self) -> None:
        """Stops the machines of cancelled threads. Any others that are running start again."""
        self._engine.increment_epoch()

    def run(self, work: Callable[[Machine], T]) -> T:
        """`work`, which may be begun more than once, on a free machine."""
        if threading.current_thread() is not threading.main_thread():
            return self._until_done(work)
        # Python hears Ctrl-C only on the main thread, and only between native calls.
        cancellation = host.Cancellation()

        def cancellable() -> T:
            with cancellation.watching():
                return self._until_done(work)

        with deferred_interrupts() as hear, ThreadPoolExecutor(1, "cuzk-nb wasm") as pool:
            try:
                future = pool.submit(cancellable)
                while wait([future], timeout=0.1).not_done:
                    hear()
            except BaseException:
                cancellation.cancel()
                self.interrupt()
                raise
        return future.result()

    def _until_done(self, work: Callable[[Machine], T]) -> T:
        """A machine that failed is not used again."""
        while True:
            try:
                machine = self._free_machine()
                result = work(machine)
            except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
                if getattr(error, "trap_code", None) is wasmtime.TrapCode.INTERRUPT:
                    continue
                raise InputError(f"the witness generator stopped: {_last_line(error)}") from None
            self._idle.append(machine)
            return result

    def _free_machine(self) -> Machine:
        with self._lock:
            machine = self._idle.pop() if self._idle else None
            store = machine.store if machine else limited_store(self._engine)
            # In this order, a cancellation comes either before the check or after the deadline.
            store.set_epoch_deadline(1)
            host.stop_if_cancelled()
            return machine or Machine(store, self._module, self._loops)


def _last_line(error: Exception) -> str:
    """The innermost cause. With RUST_BACKTRACE set, wasmtime's own stack may follow it."""
    return str(error).partition("Stack backtrace:")[0].strip().splitlines()[-1].strip()
