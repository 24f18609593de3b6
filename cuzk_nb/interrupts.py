"""Ctrl-C at moments of our own choosing.

Python raises KeyboardInterrupt wherever the main thread happens to be. Inside a finalizer it is
lost, and inside `threading` it can leave a lock held. Either would leave other threads running.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], None]]:
    """Gives a function that raises an interrupt if one has come. The block's end does so too."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGINT) if is_main else None
    if not callable(handler):
        yield lambda: None
        return
    heard: list[Any] = []

    def deliver() -> None:
        if heard:
            heard.clear()
            handler(signal.SIGINT, None)

    signal.signal(signal.SIGINT, lambda *_: heard.append(True))
    try:
        yield deliver
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()
