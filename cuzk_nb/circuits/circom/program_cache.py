"""A bounded folder of compiled witness generators. They hold nothing of anyone's inputs."""

import functools
import hashlib
import time
from collections.abc import Callable
from contextlib import suppress

from cuzk_nb import caches
from cuzk_nb.kernels.library_file import find_library
from cuzk_nb.witness.program import Program

_FIRST_LINE = b"cuzk-nb witness program 1\n"
_DEFAULT_MIB = 512

LEAST_SECONDS = 0.02
"""A program that compiles sooner than this is not worth a file."""


def fill(program: Program, code: bytes, compile_it: Callable[[], None]) -> None:
    """Gives the program the routines of this module, from the cache or from `compile_it`."""
    bound = caches.bound_in_bytes("CUZK_NB_PROGRAM_CACHE_MIB", _DEFAULT_MIB)
    name = hashlib.sha256(_library_digest())
    name.update(code)
    path = caches.cache_directory() / "programs-1" / f"{name.hexdigest()}.program"
    if (stored := caches.read_entry(path, _FIRST_LINE)) is not None:
        caches.note_use(path)
        program.restore(stored)
        return
    start = time.perf_counter()
    compile_it()
    if time.perf_counter() - start >= LEAST_SECONDS and len(routines := program.routines()) < bound:
        caches.write_entry(path, _FIRST_LINE, routines.tobytes())
        with suppress(OSError):  # The write failed, or another process is evicting too.
            caches.evict_beside(path, bound)


@functools.cache
def _library_digest() -> bytes:
    """Stored routines are in the library's own layout, so each build has its own entries."""
    return hashlib.sha256(find_library().read_bytes()).digest()
