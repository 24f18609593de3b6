"""Our errors as short messages in a cell."""

from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.error import UsageError

from cuzk_nb.errors import CircuitError, CuzkError, shown_briefly, users_line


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
        line = users_line(error) if needs_a_place else None
        raise UsageError(f"{error}\n  {line}" if line else str(error)) from error
