"""A Groth16 prover that lives in Jupyter: `%load_ext cuzk_nb`, then `%%prove?`.

The names in `__all__` are the public interface. The submodules are not. `__init__.pyi` lists the
names, and each is imported on first use, so that a command loads only what it runs.
"""

import sys

import lazy_loader

if sys.platform == "win32":
    raise ImportError("cuzk-nb does not run on native Windows. Use Linux, for example in WSL2.")

__version__ = "0.1.0"

_import_public_name, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name not in __all__:  # These are Python's usual words, which lazy_loader's are not.
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _import_public_name(name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell) -> None:
    from cuzk_nb.magics.extension import ProverMagics

    shell.register_magics(ProverMagics)


def unload_ipython_extension(shell) -> None:
    shell.magics_manager.registry["ProverMagics"].close()
