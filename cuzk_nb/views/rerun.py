"""Proves the same jobs again and again in the background, always with the latest settings."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cuzk_nb.errors import CuzkError
from cuzk_nb.pipeline.request import Request
from cuzk_nb.pipeline.run import Run
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.pipeline.watch import Watch
from cuzk_nb.prover import Prover, run_request


@dataclass(frozen=True)
class Outcome:
    run: Run | None
    error: str
    stopped: bool
    superseded: bool
    """Whether another run follows at once."""


class Rerunner:
    """At most one thread, which ends when nothing more is asked of it."""

    def __init__(
        self,
        prover: Prover,
        jobs: list[Any],
        on_tick: Callable[[Watch], None],
        on_done: Callable[[Outcome], None],
        *,
        verify: bool,
    ) -> None:
        self._prover, self._jobs, self._verify = prover, jobs, verify
        self._on_tick, self._on_done = on_tick, on_done
        self._next: Tuning | None = None
        self._watch = Watch()
        self._thread: threading.Thread | None = None
        self._working = False
        self._lock = threading.Lock()

    def start(self, tuning: Tuning) -> None:
        with self._lock:
            self._next = tuning
            self._watch.stop()
            if not self._working:
                self._working = True
                self._thread = threading.Thread(
                    target=self._work, name="cuzk-nb rerun", daemon=True
                )
                self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._next = None
            self._watch.stop()

    def wait(self) -> None:
        if self._thread is not None:
            self._thread.join()

    def _work(self) -> None:
        try:
            while (tuning := self._take()) is not None:
                self._on_done(self._prove(tuning, self._watch))
        except BaseException:
            with self._lock:
                self._working = False
            raise

    def _take(self) -> Tuning | None:
        with self._lock:
            tuning, self._next = self._next, None
            self._watch, self._working = Watch(self._on_tick), tuning is not None
            return tuning

    def _prove(self, tuning: Tuning, watch: Watch) -> Outcome:
        run, message = None, ""
        try:
            run = run_request(self._prover, self._jobs, Request(tuning, self._verify, watch=watch))
        except CuzkError as error:
            run, message = error.run, str(error)
        except Exception as error:  # A thread's traceback would reach no cell.
            message = f"{type(error).__name__}: {error}"
        stopped = watch.stopped and (run is None or run.unfinished > 0)
        return Outcome(run, message, stopped, self._next is not None)
