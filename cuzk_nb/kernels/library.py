"""Loads and calls the compiled CPU library. Its kernels run without the GIL."""

import ctypes
import functools
import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve, Group
from cuzk_nb.errors import BackendError
from cuzk_nb.kernels.constants import RunStatus
from cuzk_nb.kernels.library_file import find_library
from cuzk_nb.kernels.steps import Buffer, Launch
from cuzk_nb.machine import usable_cpus

_RUN_ARGUMENTS = (ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint, ctypes.c_void_p)
_MILLISECONDS_BETWEEN_SIGNAL_CHECKS = 50

NOT_FOUND = 2**64 - 1
"""The start value of a search for an invalid element. A kernel lowers it to any that it finds."""


@functools.cache
def loaded() -> ctypes.CDLL:
    library = ctypes.CDLL(str(find_library()))
    library.cuzk_find.restype = ctypes.c_void_p
    library.cuzk_find.argtypes = [ctypes.c_char_p]
    library.cuzk_signature.restype = ctypes.c_uint64
    library.cuzk_signature.argtypes = [ctypes.c_void_p]
    library.cuzk_run.argtypes = _RUN_ARGUMENTS
    return library


@functools.cache
def _run_interruptibly() -> Callable[..., int]:
    """Returns the entry point for the main thread.

    ctypes calls it with the GIL, and afterwards raises any exception that a signal handler raised.
    """
    return ctypes.PYFUNCTYPE(ctypes.c_int, *_RUN_ARGUMENTS)(("cuzk_run_interruptibly", loaded()))


@functools.cache
def _run_with_gil() -> Callable[..., int]:
    return ctypes.PYFUNCTYPE(ctypes.c_int, *_RUN_ARGUMENTS)(("cuzk_run", loaded()))


@functools.cache
def _interpreter() -> "ctypes.Array[ctypes.c_void_p]":
    """Fills in the C++ struct `Interpreter`, through which the library runs signal handlers."""
    python = ctypes.pythonapi
    functions = (python.PyEval_SaveThread, python.PyEval_RestoreThread, python.PyErr_CheckSignals)
    addresses = [ctypes.cast(function, ctypes.c_void_p) for function in functions]
    return (ctypes.c_void_p * 4)(*addresses, _MILLISECONDS_BETWEEN_SIGNAL_CHECKS)


def instruction_set() -> str:
    return "MULX and ADX" if loaded().cuzk_uses_adx() else "portable"


@functools.cache
def _find(kernel: str, over: Curve | Group | None) -> tuple[int, int]:
    """Returns a kernel's address in the library, and its signature."""
    name = f"{kernel}/{over.tag if over else ''}"
    address: int | None = loaded().cuzk_find(name.encode())
    if address is None:
        raise BackendError(
            f"the CPU library has no kernel {name}: "
            "it was built from other sources, so install the package again"
        )
    return address, loaded().cuzk_signature(address)


class Stopped(Exception):
    """A native call ended early: its run was cancelled, or a function that it called failed."""


class Cancellation:
    """Stops the native calls of every thread that is inside `watching()`."""

    def __init__(self) -> None:
        self._flag = ctypes.c_uint64()

    def cancel(self) -> None:
        self._flag.value = 1

    @property
    def is_set(self) -> bool:
        return bool(self._flag.value)

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _watched.set(ctypes.addressof(self._flag))
        try:
            yield
        finally:
            _watched.reset(token)


_watched: ContextVar[int | None] = ContextVar("watched", default=None)


def stop_if_cancelled() -> None:
    if (flag := _watched.get()) and ctypes.c_uint64.from_address(flag).value:
        raise Stopped


def run(
    launches: Sequence[Launch], threads: int | None = None, *, cancellable: bool = True
) -> None:
    """Checks the launches' arguments, and then runs them in order, in one native call.

    Inside `Cancellation.watching()`, that cancellation can stop it. Otherwise Ctrl-C can, on the
    main thread. Either way, the call's own threads have ended before the exception is raised.
    """
    script, flag = _script_of(launches), _watched.get() if cancellable else None
    work = (*script.buffer_info(), threads or usable_cpus())
    if cancellable and flag is None and threading.get_ident() == threading.main_thread().ident:
        status = _run_interruptibly()(*work, _interpreter())
    else:
        status = loaded().cuzk_run(*work, flag)
    if status == RunStatus.OUT_OF_MEMORY:
        raise BackendError("the host ran out of memory")
    if status == RunStatus.STOPPED:
        raise Stopped


def run_with_gil(launch: Launch) -> None:
    """Runs a brief kernel that cannot fail or wait. Taking the GIL back would take far longer."""
    script = _script_of([launch])
    _run_with_gil()(*script.buffer_info(), 1, None)


def _script_of(launches: Sequence[Launch]) -> "array[int]":
    return array("Q", b"".join([launch.encoded or _encode(launch) for launch in launches]))


def _encode(launch: Launch) -> bytes:
    address, signature = _find(launch.kernel, launch.over)
    launch.check(signature)
    launch.encoded = array("Q", [address, launch.items, *launch.words()]).tobytes()
    return launch.encoded


def call(
    kernel: str,
    over: Curve | Group | None,
    items: int,
    *arguments: NDArray[Any] | int | None,
    threads: int | None = None,
) -> None:
    """Runs one kernel on arrays of the host."""
    buffers = [Buffer.of(a) if isinstance(a, np.ndarray) else a for a in arguments]
    run([Launch(kernel, over, items, *buffers)], threads and min(threads, usable_cpus()))


def first_invalid(
    kernel: str, over: Curve | Group, items: int, *arguments: NDArray[Any] | int | None
) -> int | None:
    """Returns the index of the first invalid item, which the kernel's last argument receives."""
    first = np.array([NOT_FOUND], np.uint64)
    call(kernel, over, items, *arguments, first)
    return None if first[0] == NOT_FOUND else int(first[0])
