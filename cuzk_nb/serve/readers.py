"""Where slow work runs, so that the event loop goes on answering calls.

Reading a large payload is a second of Python. On a thread it would hold the GIL against the other
calls and against the threads that feed the GPU, so it is done in another process.
"""

import asyncio
import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import TypeVar

from cuzk_nb.errors import BackendError
from cuzk_nb.filecoin.statement import FilecoinJob
from cuzk_nb.pipeline.threads import Threads
from cuzk_nb.serve.requests import WINNING, Request

T = TypeVar("T")

LARGE_BYTES = 1 << 20
"""A request of this weight or more is read in another process."""

_READERS = 2
_ATTEMPTS = 2

_threads = Threads()


async def on_a_thread(work: Callable[[], T]) -> T:
    """Unlike in asyncio's own pool, urgent work never waits here for a thread to come free."""
    return await asyncio.wrap_future(_threads.submit(work))


class Readers:
    def __init__(self) -> None:
        self._small, self._large = asyncio.Semaphore(_READERS), asyncio.Semaphore(_READERS)
        self._pool: ProcessPoolExecutor | None = None

    async def read(self, request: Request) -> FilecoinJob:
        if request.weight >= LARGE_BYTES:
            async with self._large:
                return await self._read_in_a_process(request)
        if request.kind == WINNING:
            return await on_a_thread(request.read)
        async with self._small:
            return await on_a_thread(request.read)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._pool = None

    async def _read_in_a_process(self, request: Request) -> FilecoinJob:
        for _ in range(_ATTEMPTS):  # A process may have been killed while it was idle.
            if self._pool is None:
                spawning = multiprocessing.get_context("spawn")
                self._pool = ProcessPoolExecutor(_READERS, spawning, _follow_the_daemon)
            pool = self._pool
            with suppress(BrokenProcessPool):
                return await asyncio.wrap_future(pool.submit(request.read))
            if pool is self._pool:
                self.close()
        raise BackendError("the process that read this payload died, perhaps for lack of memory")


def _follow_the_daemon() -> None:
    """Takes a reader out of reach of signals to the daemon's group, and ends it with the daemon."""
    os.setsid()

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
