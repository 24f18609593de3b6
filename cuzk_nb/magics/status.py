"""A line of progress that is gone when the work is done."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from cuzk_nb import progress


def has_widgets(shell: InteractiveShell) -> bool:
    """Whether the shell can show widgets, which a terminal cannot."""
    return hasattr(shell, "kernel")


def empty_output() -> Any:
    """A place in the cell's output, which its `update` fills later."""
    return display({"text/plain": ""}, raw=True, display_id=True)


@contextmanager
def status_line(shell: InteractiveShell) -> Iterator[None]:
    if not has_widgets(shell):  # A terminal cannot take a line back.
        yield
        return
    # It starts and ends empty, so a saved notebook is the same whether or not anything compiled.
    handle = empty_output()
    try:
        with progress.reporting_to(lambda text: handle.update({"text/plain": text}, raw=True)):
            yield
    finally:
        handle.update({"text/plain": ""}, raw=True)
