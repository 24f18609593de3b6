"""The errors that we raise on purpose. Each message stands alone, without its traceback."""

import linecache
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType
from typing import Any


class CuzkError(Exception):
    """Base of every error that cuzk-nb raises on purpose."""

    run: Any = None
    """The run that this error ended, if any. It holds the proofs of the jobs that finished."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines instead of the frames inside cuzk-nb."""
        return _users_line_and_message(self)


class InputError(CuzkError, ValueError):
    """A file or an argument is not what it should be."""


class ProofError(CuzkError):
    """The inputs were well formed, but gave no valid proof."""


class CircuitError(CuzkError):
    """A circuit's Python code does something that constraints cannot express."""


class BackendError(CuzkError):
    """A backend is missing, out of memory or broken."""

    ends_run = True
    """If False, it fails only the job that met it, as a bad witness does."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Starts the message of any input error in the block with `subject`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def shown_briefly(interrupt: KeyboardInterrupt) -> None:
    """Has IPython show an interrupt as it shows our errors."""
    vars(interrupt)["_render_traceback_"] = lambda: _users_line_and_message(interrupt)


def line_text(code: CodeType, number: int) -> str:
    text = linecache.getline(code.co_filename, number).strip()
    # IPython 7, which Colab has, names a cell's own code "<cell line: 0>".
    name = "<module>" if code.co_name.startswith("<cell line") else code.co_name
    place = f"in {name}, line {number}"
    return f"{place}: {text}" if text else place


def users_line(error: BaseException) -> str | None:
    """Returns the traceback's innermost line outside this package and the installed ones."""
    import sysconfig

    others = (f"{Path(__file__).parent}/", f"{sysconfig.get_path('stdlib')}/")
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        name = frame.f_code.co_filename
        if not (name.startswith(others) or "/site-packages/" in name or "/dist-packages/" in name):
            return line_text(frame.f_code, number)
    return None


def _users_line_and_message(error: BaseException) -> list[str]:
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return [line, message] if (line := users_line(error)) else [message]


def without_locals(error: BaseException) -> BaseException:
    """Readies an error for being kept. Its frames would keep witnesses and device memory alive."""
    if isinstance(error, CuzkError) and not isinstance(error, BackendError):
        error.__context__ = None
        return error.with_traceback(None)
    cause: BaseException | None = error
    while cause is not None:
        traceback.clear_frames(cause.__traceback__)
        cause = cause.__context__
    return error
