"""Turns each way in which a command can end into one message and an exit status.

Python's own status for an uncaught exception is 1, which scripts must be able to read as "the proof
does not verify". This module imports little, so that it can also report a failure to import.
"""

import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from cuzk_nb.errors import CuzkError, ProofError

SUCCESS, NOT_VERIFIED, FAILED = 0, 1, 2


def exit_status_of(command: Callable[[], int]) -> int:
    try:
        try:
            status = command()
        except SystemExit as request:  # argparse raises it after --help or a wrong argument.
            status = FAILED if request.code else SUCCESS
        _flush(sys.stdout)
        return status
    except ProofError as error:
        say(str(error))
        return NOT_VERIFIED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader has gone, as in `cuzk-nb bench | head`.
        return 128 + signal.SIGPIPE
    except Exception as error:
        say(_describe(error))
        return FAILED
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                _flush(stream)


def say(message: str) -> None:
    """Prints to stderr, if that can be done."""
    if sys.stderr is not None:
        with suppress(OSError, ValueError):
            print(f"cuzk-nb: {message}", file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, CuzkError):
        return str(error)
    if isinstance(error, MemoryError):
        return "the host ran out of memory"
    return f"stopped by {type(error).__name__}: {error}"


def _flush(stream: TextIO | None) -> None:
    """Flushes a stream, and closes it on failure. Otherwise Python would exit with 120."""
    if stream is None or stream.closed:
        return
    try:
        stream.flush()
    except OSError:
        stream.close()
        raise
