"""The scheduler's threads.

`ThreadPoolExecutor` would not do here. Its threads never end while it lives, and Python joins them
at exit, so a thread that is blocked on a pipe would keep the process from exiting. Nor would a
`SimpleQueue` of work: in Python 3.11 its `get` now and then misses its timeout, and waits on.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 0.25
"""A thread ends after this long without work."""


class Threads:
    """Starts work at once, on an idle thread or else on a new one."""

    def __init__(self) -> None:
        self._idle: dict[threading.Lock, list[Callable[[], None]]] = {}
        """For each idle thread, the lock that it waits for and the list that it takes work from."""
        self._lock = threading.Lock()

    def start(self, work: Callable[[], None]) -> None:
        """Raises RuntimeError if the system has no thread to give. `work` must raise nothing."""
        with self._lock:
            if self._idle:
                alarm, given = self._idle.popitem()  # The thread that has been idle the shortest.
                given.append(work)
                alarm.release()
                return
        # The thread takes its work out of the list, so that it does not keep it for its whole life.
        threading.Thread(target=self._serve, args=([work],), name="cuzk-nb", daemon=True).start()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """The work starts at once, so its future cannot be cancelled."""
        future = Future[T]()
        future.set_running_or_notify_cancel()

        def report() -> None:
            try:
                result = work()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(result)

        self.start(report)
        return future

    def _serve(self, given: list[Callable[[], None]]) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while given:
            given.pop()()
            with self._lock:
                self._idle[alarm] = given
            if not alarm.acquire(timeout=_IDLE_SECONDS):
                with self._lock:
                    if given:  # Work came at the last moment.
                        alarm.acquire()
                    else:
                        del self._idle[alarm]
