"""Runs a witness generator in wasmtime, so that it can be stopped."""

import functools
import os
import resource
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

import wasmtime

from cuzk_nb.circuits.circom.machine import Machine, check_module, limited_store
from cuzk_nb.errors import InputError
from cuzk_nb.interrupts import deferred_interrupts
from cuzk_nb.kernels import library
from cuzk_nb.machine import usable_cpus

T = TypeVar("T")

_LOOPS = Path(__file__).with_name("loops.wat")

_ROOM_TO_GROW = 16 << 20
"""Under `ulimit -v`, the bytes by which a module's memory can grow before it has to move."""

_COMPILER_THREAD_BYTES = 66 << 20
"""The address space that each thread of the compiler keeps: its stack and its malloc arena."""


def _engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.epoch_interruption = True
    config.wasm_threads = False  # No interrupt would reach a module in an atomic wait.
    # wasmtime starts its compiler's threads once. A forked child would wait for them forever.
    in_parallel = _first_process_to_compile() == os.getpid()
    address_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_limit != resource.RLIM_INFINITY:
        # By default each memory reserves 4 GiB of addresses, so that no access needs a check.
        config.memory_reservation = 0
        config.memory_reservation_for_growth = _ROOM_TO_GROW
        config.memory_guard_size = 1 << 16
        if usable_cpus() * _COMPILER_THREAD_BYTES > address_limit // 8:
            in_parallel = False
    config.parallel_compilation = in_parallel
    return wasmtime.Engine(config)


@functools.cache
def _first_process_to_compile() -> int:
    """This process's id, unless it was forked from a process that had compiled a module."""
    return os.getpid()


class Reference:
    """A module in wasmtime. Each thread that uses it gets a machine of its own."""

    def __init__(self, code: bytes) -> None:
        self._engine = _engine()
        try:
            self._module = wasmtime.Module(self._engine, code)
        except wasmtime.WasmtimeError as error:
            raise InputError(f"not a valid WebAssembly module: {_last_line(error)}") from None
        check_module(self._module)
        self._loops = wasmtime.Module(self._engine, _LOOPS.read_text("utf-8"))
        self._idle: list[Machine] = []

    def interrupt(self) -> None:
        """Stops the machines of cancelled threads. Any others that are running start again."""
        self._engine.increment_epoch()

    def run(self, work: Callable[[Machine], T]) -> T:
        """Calls `work` on a free machine. An interrupt for another thread makes it start again."""
        if threading.current_thread() is not threading.main_thread():
            return self._until_done(work)
        # Python hears Ctrl-C only on the main thread, and only between native calls.
        cancellation = library.Cancellation()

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
        """Repeats `work` until no interrupt stops it. A machine that failed is not used again."""
        while True:
            try:
                machine = self._free_machine()
                result = work(machine)
            except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
                if getattr(error, "trap_code", None) is wasmtime.TrapCode.INTERRUPT:
                    continue
                raise InputError(f"the witness generator stopped: {_last_line(error)}") from None
            if not machine.has_run:
                self._idle.append(machine)
            return result

    def _free_machine(self) -> Machine:
        """Returns an idle machine, or a new one.

        It takes no lock, because a forked child could inherit one that another thread held.
        """
        try:
            machine = self._idle.pop()
        except IndexError:
            machine = None
        store = machine.store if machine else limited_store(self._engine)
        # In this order, a cancellation comes either before the check or after the deadline.
        store.set_epoch_deadline(1)
        library.stop_if_cancelled()
        return machine or Machine(store, self._module, self._loops)


def _last_line(error: Exception) -> str:
    """The error's root cause. With RUST_BACKTRACE set, wasmtime's own stack may follow it."""
    return str(error).partition("Stack backtrace:")[0].strip().splitlines()[-1].strip()
