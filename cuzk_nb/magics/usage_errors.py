"""Our errors as short messages in a cell."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.error import UsageError

from cuzk_nb.circuits.tracer import LIBRARIES, line_text
from cuzk_nb.errors import CircuitError, CuzkError, shown_briefly


@contextmanager
def as_usage_error() -> Iterator[None]:
    """IPython shows a UsageError as its message alone, without a traceback."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        shown_briefly(interrupt)
        raise
    except CuzkError as error:
        needs_a_place = isinstance(error, CircuitError) and "\n  in " not in str(error)
        raise UsageError(str(error) + (_users_line(error) if needs_a_place else "")) from error


def _users_line(error: Exception) -> str:
    """The innermost line of the user's own code that led to `error`, if any did."""
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not frame.f_code.co_filename.startswith(LIBRARIES):
            return f"\n  {line_text(frame.f_code, number)}"
    return ""
