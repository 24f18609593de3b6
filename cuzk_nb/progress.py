"""Tells the user about slow work. The library says what; the front end decides where."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
"""Hears how many more pieces of some work are done, as `Meter.advance` does."""

_SECONDS_BETWEEN_REPORTS = 3.0


def _to_stderr(message: str) -> None:
    print(f"cuzk-nb: {message}", file=sys.stderr, flush=True)


_reporter: ContextVar[Callable[[str], None] | None] = ContextVar("reporter", default=None)


def report(message: str) -> None:
    """Shows a message through the current reporter, or on stderr if there is none."""
    (_reporter.get() or _to_stderr)(message)


def tick(message: str) -> None:
    """Shows a frequent update through the current reporter. On stderr these would pile up."""
    if reporter := _reporter.get():
        reporter(message)


class Meter:
    """Reports every few seconds what share of some work is done. Quick work reports nothing."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._last_report = time.monotonic()

    def advance(self, count: int) -> None:
        self._done += count
        if (now := time.monotonic()) - self._last_report >= _SECONDS_BETWEEN_REPORTS:
            self._last_report = now
            report(f"{self._title}: {100 * self._done // self._total}%")


@contextmanager
def reporting_to(reporter: Callable[[str], None]) -> Iterator[None]:
    """Makes `reporter` the current reporter for the block."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)
