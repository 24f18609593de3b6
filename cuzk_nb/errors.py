"""The errors that we raise on purpose. Each message stands alone, without its traceback."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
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


def _users_line_and_message(error: BaseException) -> list[str]:
    """The user's line is the innermost that is in neither this package nor an installed one."""
    import sysconfig

    folders = (Path(__file__).parent, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    others = tuple(f"{folder}/" for folder in folders)
    frames = [
        x for x in traceback.extract_tb(error.__traceback__) if not x.filename.startswith(others)
    ]
    place = [f"in {x.name}, line {x.lineno}: {x.line}" for x in frames[-1:]]
    return [*place, f"{type(error).__name__}: {error}".removesuffix(": ")]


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
