"""Our errors and interrupts as short messages in a cell."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from cuzk_nb.errors import CircuitError, CuzkError, users_line

_HANDLED = (KeyboardInterrupt,)


@contextmanager
def as_usage_error() -> Iterator[None]:
    """IPython shows a UsageError as its message alone, without a traceback."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        _shorten(interrupt)
        raise
    except CuzkError as error:
        needs_a_place = isinstance(error, CircuitError) and "\n  in " not in str(error)
        line = users_line(error) if needs_a_place else None
        raise UsageError(f"{error}\n  {line}" if line else str(error)) from error


def shorten_interrupts(shell: InteractiveShell) -> None:
    """Has the shell show an interrupt of any of our functions without our frames.

    A shell has room for only one handler of exceptions, so one that is there already stays.
    """
    if not shell.custom_exceptions:
        shell.set_custom_exc(_HANDLED, _show_interrupt)


def restore_interrupts(shell: InteractiveShell) -> None:
    """Undoes `shorten_interrupts`, unless another handler has replaced ours since."""
    if shell.custom_exceptions is _HANDLED:
        shell.set_custom_exc((), None)


def _show_interrupt(
    shell: InteractiveShell,
    _kind: type[BaseException],
    interrupt: BaseException,
    frames: TracebackType,
    tb_offset: int | None = None,
) -> None:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(frames))
    if any(module.startswith("cuzk_nb.") for module in modules):
        _shorten(interrupt)
    shell.showtraceback(tb_offset=tb_offset, running_compiled_code=True)


def _shorten(interrupt: BaseException) -> None:
    """Leaves the user's line, unless that is only the call into which IPython turned a magic."""
    line = users_line(interrupt)
    lines = [line] if line and ": get_ipython().run_" not in line else []
    vars(interrupt)["_render_traceback_"] = lambda: [*lines, type(interrupt).__name__]
