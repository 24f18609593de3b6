"""Starts `cuzk-nb` as a process of its own, where start-up can be half of a small proof's time."""

import gc
import os
import sys


def main() -> int:
    # NumPy's BLAS is never used, yet its threads would spin on every core for a while.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What the imports make lives to the end, so no collection need look at it, not even the last.
    gc.disable()
    from cuzk_nb import cli

    gc.freeze()
    gc.enable()
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
