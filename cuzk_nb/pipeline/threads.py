"""The scheduler's threads.

`ThreadPoolExecutor` would not do here. Its threads never end while it lives, and Python joins them
at exit, so a thread that is blocked on a pipe would keep the process from exiting.
"""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

_IDLE_SECONDS = 0.25
"""A thread ends after this long without work."""


class Threads:
    """Starts work at once, on an idle thread or else on a new one."""

    def __init__(self) -> None:
        self._work = queue.SimpleQueue[Callable[[], None]]()
        self._idle = 0
        self._lock = threading.Lock()

    def start(self, work: Callable[[], None]) -> None:
        """Raises RuntimeError if the system has no thread to give. `work` must raise nothing."""
        with self._lock:
            if self._idle:
                self._idle -= 1
                self._work.put(work)
                return
        # The thread takes its work out of the list, so that it does not keep it for its whole life.
        threading.Thread(target=self._serve, args=([work],), name="cuzk-nb", daemon=True).start()

    def submit(self, work: Callable[[], None]) -> Future[None]:
        future = Future[None]()

        def report() -> None:
            try:
                work()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(None)

        self.start(report)
        return future

    def _serve(self, given: list[Callable[[], None]]) -> None:
        while given:
            given.pop()()
            with self._lock:
                self._idle += 1
            try:
                given.append(self._work.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                with self._lock:
                    if self._work.empty():
                        self._idle -= 1
                    else:  # Work was put there for this thread at the last moment.
                        given.append(self._work.get())
