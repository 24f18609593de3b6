"""Tells the user about slow work. The library says what; the front end decides where."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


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


@contextmanager
def reporting_to(reporter: Callable[[str], None]) -> Iterator[None]:
    """Makes `reporter` the current reporter for the block."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)
