"""The compiled CPU library. Every call into it releases the GIL."""

import ctypes
import functools
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve, Group
from cuzk_nb.errors import BackendError
from cuzk_nb.kernels.backend import Buffer, Launch

NOT_FOUND = 2**64 - 1
"""What a kernel that looks for an invalid element leaves in its index when there is none."""


@functools.cache
def library() -> ctypes.CDLL:
    # An editable install keeps the library in a second folder of this package.
    for folder in sys.modules["cuzk_nb.kernels"].__path__:
        if (path := Path(folder, "libcuzk_cpu.so")).exists():
            break
    else:
        raise BackendError("the compiled CPU library is missing: run `pip install .` in the source")
    loaded = ctypes.CDLL(str(path))
    loaded.cuzk_find.restype = ctypes.c_void_p
    loaded.cuzk_find.argtypes = [ctypes.c_char_p, ctypes.c_uint64]
    loaded.cuzk_run.argtypes = [ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint, ctypes.c_void_p]
    return loaded


def instruction_set() -> str:
    return "MULX and ADX" if library().cuzk_uses_adx() else "portable"


@functools.cache
def usable_cpus() -> int:
    """The CPUs that this process may really use, within its affinity and its cgroup's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, cgroup_cpus(Path("/sys/fs/cgroup")) or sys.maxsize)


def cgroup_cpus(root: Path) -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        try:
            quota, period = (int(x) for name in files for x in (root / name).read_text().split())
        except (OSError, ValueError):  # no such cgroup, or a quota of "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None


@functools.cache
def _find(kernel: str, over: Curve | Group | None, arguments: int) -> int:
    name = f"{kernel}/{over.tag if over else ''}"
    address: int | None = library().cuzk_find(name.encode(), arguments)
    if address is None:
        raise BackendError(
            f"the CPU library has no kernel {name} of {arguments} arguments: "
            "it was built from other sources, so install the package again"
        )
    return address


class Script:
    """Launches that one native call runs in order."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._launches = launches  # They keep their buffers alive.
        words: list[int] = []
        for launch in launches:
            words += [_find(launch.kernel, launch.over, len(launch.arguments)), launch.items]
            words += launch.words()
        self._words = (ctypes.c_uint64 * len(words))(*words)

    def run(self, threads: int | None = None) -> float:
        """Returns the seconds that the native call took."""
        seconds = ctypes.c_double()
        threads = threads or usable_cpus()
        if library().cuzk_run(self._words, len(self._words), threads, ctypes.byref(seconds)):
            raise BackendError("the host ran out of memory")
        return seconds.value


def call(kernel: str, over: Curve | Group, items: int, *arguments: NDArray[Any] | int) -> None:
    """Runs one kernel on arrays of the host."""
    buffers = (Buffer.of(a) if isinstance(a, np.ndarray) else a for a in arguments)
    Script([Launch(kernel, over, items, *buffers)]).run()


def first_invalid(
    kernel: str, over: Curve | Group, items: int, *arguments: NDArray[Any] | int
) -> int | None:
    """Runs a kernel whose last argument takes the index of the first invalid item."""
    first = np.array([NOT_FOUND], np.uint64)
    call(kernel, over, items, *arguments, first)
    return None if first[0] == NOT_FOUND else int(first[0])
