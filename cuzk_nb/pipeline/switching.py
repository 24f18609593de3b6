"""Shortens Python's thread switch interval while a GPU is being fed.

Scripts keep the GIL out of a proof, but a worker needs it some dozens of times between proofs.
Beside a busy Python thread each time costs a whole interval, 5 ms by default.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_INTERVAL = 2e-4

_lock = threading.Lock()
_restore: list[float] = []


@contextmanager
def quick_switching() -> Iterator[None]:
    with _lock:
        _restore.append(sys.getswitchinterval())
        sys.setswitchinterval(min(_INTERVAL, _restore[-1]))
    try:
        yield
    finally:
        with _lock:
            sys.setswitchinterval(_restore.pop())
