"""Tells the user about slow work. The library says what; the front end decides where."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


def _to_stderr(message: str) -> None:
    print(f"cuzk-nb: {message}", file=sys.stderr, flush=True)


_reporter: ContextVar[Callable[[str], None]] = ContextVar("reporter", default=_to_stderr)


def report(message: str) -> None:
    _reporter.get()(message)


@contextmanager
def reporting_to(reporter: Callable[[str], None]) -> Iterator[None]:
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)
