"""A Groth16 prover that lives in Jupyter: `%load_ext cuzk_nb`, then `%%prove?`.

The names in `__all__` are the public interface. The submodules are not. `__init__.pyi` lists the
names, and each is imported on first use, so that a command loads only what it runs.
"""

import functools
import sys

if sys.platform == "win32":
    raise ImportError("cuzk-nb does not run on native Windows. Use Linux, for example in WSL2.")

__version__ = "0.1.0"


@functools.cache
def _read_stub():
    """Parsing the stub takes longer than the rest of this import, so it waits for the first use."""
    import lazy_loader

    import_public_name, _, public_names = lazy_loader.attach_stub(__name__, __file__)
    return import_public_name, public_names


def __getattr__(name: str) -> object:
    import_public_name, public_names = _read_stub()
    if name == "__all__":
        return public_names
    if name not in public_names:  # These are Python's usual words, which lazy_loader's are not.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_public_name(name)


def __dir__() -> list[str]:
    _, public_names = _read_stub()
    return sorted({*globals(), "__all__", *public_names})


def load_ipython_extension(shell) -> None:
    from cuzk_nb.magics.extension import ProverMagics

    shell.register_magics(ProverMagics)


def unload_ipython_extension(shell) -> None:
    shell.magics_manager.registry["ProverMagics"].close()
