"""Finds the file of the compiled CPU library, in an installed package or for a checkout."""

import sys
from pathlib import Path

from cuzk_nb.errors import BackendError

_LIBRARY = "libcuzk_cpu.so"
_SOURCES = ("curves.py", "kernels/constants.py", "kernels/native/*/*.[ch]pp")
"""The files of the package that the library is built from."""


def find_library() -> Path:
    # An editable install keeps the library in a second folder of this package.
    for folder in sys.modules["cuzk_nb.kernels"].__path__:
        if (path := Path(folder, _LIBRARY)).exists():
            return path
    return _borrow_installed_library()


def _borrow_installed_library() -> Path:
    """Python that starts in a checkout imports the source folder, which has no library.

    An installed copy of the package has one, beside the sources that it was built from. That
    library serves if those sources are the same as the checkout's.
    """
    import shlex

    package = Path(__file__).resolve().parents[1]
    install = shlex.join([sys.executable, "-m", "pip", "install", "-e", str(package.parent)])
    for folder in sys.path:
        installed = Path(folder, "cuzk_nb")
        if (path := installed / "kernels" / _LIBRARY).exists():
            break
    else:
        raise BackendError(
            f"cuzk_nb was imported from {package}, which has no compiled library, and no copy is "
            f"installed. Run `{install}` and restart Python"
        )
    if differences := _sources_of(package) ^ _sources_of(installed):
        name, _ = min(differences)
        raise BackendError(
            f"cuzk_nb was imported from {package}, which has no compiled library, and the library "
            f"in {installed} was built from other sources ({name} differs). To use this checkout, "
            f"run `{install}` and restart Python. To use the installed copy, start Python "
            "in another folder"
        )
    return path


def _sources_of(package: Path) -> set[tuple[Path, bytes]]:
    paths = (path for pattern in _SOURCES for path in package.glob(pattern))
    return {(path.relative_to(package), path.read_bytes()) for path in paths}
