"""Host arrays on pages of their own, which is what a GPU driver can pin in place.

Pinning memory that is already in use is many times faster than allocating pinned memory, and it
does not hold up other threads' CUDA calls for as long.
"""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cuzk_nb.errors import BackendError


def pages(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Returns an array of zeros, which takes no memory until it is written."""
    count = math.prod(shape)
    nbytes = max(1, count * np.dtype(dtype).itemsize)
    try:
        memory = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except OSError:
        raise BackendError(f"the host cannot give {nbytes / 2**20:,.0f} MiB of memory") from None
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype, count).reshape(shape)


def on_pages(array: NDArray[Any]) -> NDArray[Any]:
    """Returns `array` if it came from `pages`, and otherwise a copy on such pages."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, memoryview) and isinstance(base.obj, mmap.mmap) and not base.readonly:
        return array
    copy = pages(array.shape, array.dtype)
    copy[...] = array
    return copy
