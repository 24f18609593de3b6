"""The errors that we raise on purpose. Each message stands alone, without its traceback."""


class CuzkError(Exception):
    """Base of every error that cuzk-nb raises on purpose."""


class InputError(CuzkError, ValueError):
    """A file or an argument is not what it should be."""


class ProofError(CuzkError):
    """The inputs were well formed, but gave no valid proof."""


class BackendError(CuzkError):
    """A backend is missing, out of memory or broken."""
