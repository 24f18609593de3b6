"""`cuzk-nb serve`: a daemon that speaks cuzk's protocol. Nothing here is a public interface."""

from collections.abc import Iterator
from contextlib import contextmanager

from cuzk_nb.errors import BackendError


@contextmanager
def needing_the_extra() -> Iterator[None]:
    """Says what to install if an import in the block fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BackendError(
            f"this needs gRPC and prometheus-client ({error}): "
            'run `pip install ".[serve]"` in cuzk-nb\'s source folder'
        ) from None
