"""Where files go, and writing them whole or not at all."""

import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from cuzk_nb.errors import InputError

StrPath = str | os.PathLike[str]


def is_json_text(path: StrPath) -> bool:
    return isinstance(path, str) and path.lstrip()[:1] in ("{", "[") and not os.path.lexists(path)


def real_path(path: StrPath) -> Path:
    return Path(os.path.realpath(as_path(path)))  # Path.resolve raises on a loop of links.


def as_path(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, got {type(path).__name__}")
    if is_json_text(path):  # It may hold secrets, so no message repeats it.
        raise InputError("expected the path of a file, but this is JSON text")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on "~draft")


def cache_directory() -> Path:
    """`$CUZK_NB_CACHE`, or `cuzk-nb` in the user's cache folder."""
    if chosen := os.environ.get("CUZK_NB_CACHE"):
        return as_path(chosen)
    return as_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "cuzk-nb"


def check_writable(*paths: StrPath) -> None:
    """Refuses output paths that cannot work, before time is spent on their contents."""
    seen = set()
    for path in map(as_path, paths):
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            raise InputError(f"{path}: cannot write here: it is a folder")
        if not os.path.isdir(path.parent):  # noqa: PTH112
            raise InputError(f"{path}: cannot write here: there is no folder {path.parent}")
        if os.path.islink(real_path(path)):  # noqa: PTH114
            raise InputError(f"{path}: cannot write here: it is a loop of links")
        if os.path.isfile(path) or not os.path.exists(path):  # noqa: PTH110, PTH113
            try:
                tempfile.TemporaryFile(dir=real_path(path).parent).close()
            except OSError as error:
                raise InputError(f"{path}: cannot write here: {error.strerror}") from None
        if real_path(path) in seen:
            raise InputError(f"{path}: named for two different outputs")
        seen.add(real_path(path))


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends normally."""
    check_writable(path)
    named = as_path(path)
    try:
        if named.exists() and not named.is_file():  # a pipe or /dev/stdout must stay what it is
            with named.open("wb") as file:
                yield file
            return
        target = real_path(named)
        draft = target.with_name(f".cuzk-nb-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{named}: cannot write here: {error.strerror or error}") from None


def write_files(contents: Mapping[StrPath, bytes]) -> None:
    """Writes every file in full before any of them is put in place."""
    check_writable(*contents)
    with ExitStack() as stack:
        for path, data in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(data)
            file.flush()
