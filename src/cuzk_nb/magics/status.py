"""A line of progress that is gone when the work is done."""

from collections.abc import Iterator
from contextlib import contextmanager

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from cuzk_nb import progress


def has_widgets(shell: InteractiveShell) -> bool:
    """False in a terminal."""
    return hasattr(shell, "kernel")


@contextmanager
def status_line(shell: InteractiveShell) -> Iterator[None]:
    if not has_widgets(shell):  # A terminal cannot take a line back.
        yield
        return
    # It starts and ends empty, so a saved notebook is the same whether or not anything compiled.
    handle = display({"text/plain": ""}, raw=True, display_id=True)
    try:
        with progress.reporting_to(lambda text: handle.update({"text/plain": text}, raw=True)):
            yield
    finally:
        handle.update({"text/plain": ""}, raw=True)
