"""Tells the user about slow work. The library says what; the front end decides where."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


def _to_stderr(message: str) -> None:
    print(f"cuzk-nb: {message}", file=sys.stderr, flush=True)


_reporter: ContextVar[Callable[[str], None] | None] = ContextVar("reporter", default=None)


def report(message: str) -> None:
    (_reporter.get() or _to_stderr)(message)


def tick(message: str) -> None:
    """A frequent update, shown only where it replaces the one before."""
    if reporter := _reporter.get():
        reporter(message)


@contextmanager
def reporting_to(reporter: Callable[[str], None]) -> Iterator[None]:
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)
