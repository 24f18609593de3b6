"""Starts `cuzk-nb` as a process of its own, where start-up can be half of a small proof's time."""

import gc
import io
import mmap
import os
import sys

from cuzk_nb.cli.exit_status import exit_status_of

_IMPORT_BYTES = 96 << 20
"""The address space that importing NumPy takes."""

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""More objects than the imports for a proof make."""


def main() -> int:
    return exit_status_of(_start)


def _start() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may be in any encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # NumPy's BLAS is never used, yet its threads would spin on every core for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Without this much room BLAS would call exit(1) as it loads, which nothing can catch.
    mmap.mmap(-1, _IMPORT_BYTES, flags=mmap.MAP_PRIVATE).close()
    # Imported objects live until exit, so scanning them for garbage would be wasted work.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from cuzk_nb.cli.main import main as run_command

    status = run_command()
    gc.freeze()  # Otherwise Python scans them all as it exits.
    return status


if __name__ == "__main__":
    sys.exit(main())
