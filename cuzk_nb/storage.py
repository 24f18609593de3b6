"""Where files go, and writing them whole or not at all.

Every output is written here, under one rule: it replaces neither an input of the same command nor
a valuable file of another kind. `file_kinds.py` says which kinds those are.
"""

import fcntl
import functools
import io
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

from cuzk_nb.errors import InputError
from cuzk_nb.file_kinds import FileKind, kind_of_contents, kind_of_file

StrPath = str | os.PathLike[str]
Destination = StrPath | IO[bytes]
"""The path of an output, or a binary file that the caller has opened, such as an `io.BytesIO`."""

_DRAFT = ".cuzk-nb-{}.tmp"
_OPEN_STREAM = re.compile(r"/dev/(stdout|stderr|fd/\d+)")
_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")


def is_json_text(path: StrPath) -> bool:
    """Whether JSON text was passed instead of a path. "[old] a.json" still counts as a path."""
    if not isinstance(path, str) or path.lstrip()[:1] not in ("{", "["):
        return False
    return not (_EXTENSION.search(path[-16:]) or os.path.lexists(path))


def real_path(path: StrPath) -> Path:
    return Path(os.path.realpath(as_path(path)))  # Path.resolve raises on a loop of links.


def as_path(path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, got {type(path).__name__}")
    if is_json_text(path):  # It may hold secrets, so no message repeats it.
        raise InputError("expected the path of a file, but this is JSON text")
    if "\0" in os.fspath(path):
        raise InputError("expected the path of a file, but this has a null character")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on "~draft")


def check_writable(*paths: Destination) -> None:
    """Refuses at once the paths that no proof, public signals or timeline could be written to."""
    # Of those three, public signals may replace the most kinds of file, so they are the test.
    check_outputs([(path, FileKind.PUBLIC_SIGNALS) for path in paths])


def check_outputs(
    outputs: Iterable[tuple[Destination, FileKind]], inputs: Iterable[StrPath | None] = ()
) -> None:
    """Refuses outputs that cannot or must not be written, before time is spent on their contents.

    Each path comes with the kind of file that it will get. `inputs` are what those are made from.
    """
    input_paths = [as_path(path) for path in inputs if path]
    seen = set()
    for given, kind in outputs:
        if (path := path_of(given)) is None:
            continue
        _check_place(path)
        if real_path(path) in seen:
            raise InputError(f"{path}: named for two different outputs")
        seen.add(real_path(path))
        with _writing(path):
            if path.exists() and not _is_stream(path):
                if any(_is_same_file(path, input_path) for input_path in input_paths):
                    raise InputError(f"{path}: named as an input and as an output")
                _check_kind(path, kind)


@contextmanager
def replacing(path: StrPath, *, is_cache_entry: bool = False) -> Iterator[BinaryIO]:
    """Opens a temporary file, which replaces `path` only if the block ends normally.

    It is an error if `path` holds a valuable file of another kind. A cache's entry is replaced
    whatever it holds, since damage can make it look like anything.
    """
    # Libraries for atomic writes leave a killed writer's file behind, which may be a huge key.
    named = as_path(path)
    _check_place(named)
    with _writing(named):
        if _is_stream(named):
            with named.open("ab") as file:
                yield file
            return
        target = real_path(named)
        with _draft(target.parent) as file:
            with suppress(OSError):  # A private file stays private.
                shutil.copymode(target, file.name)
            yield file
            _flush(file)
            if target.exists() and not is_cache_entry:
                _check_kind(named, kind_of_file(Path(file.name)))
            Path(file.name).replace(target)


def write_files(contents: Mapping[StrPath, bytes]) -> None:
    """Writes several files. None is put in place until all are checked and on the disk in full."""
    check_outputs((path, kind_of_contents(data)) for path, data in contents.items())
    with ExitStack() as stack:
        for path, data in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(data)
            _flush(file)


def path_of(destination: Destination) -> Path | None:
    """The destination's path, or None if it is an open file. Refuses one that takes no bytes."""
    if isinstance(destination, str | os.PathLike) or not hasattr(destination, "write"):
        return as_path(cast("StrPath", destination))
    if isinstance(destination, io.TextIOBase):
        raise InputError('expected a binary file, but this one takes text; open it with "wb"')
    if isinstance(destination, io.IOBase) and (destination.closed or not destination.writable()):
        raise InputError("expected a file that is open for writing")
    return None


def write_pieces(destination: Destination, pieces: Iterable[bytes | memoryview]) -> None:
    """Replaces the file at a path, or writes to an open file, which stays open."""
    if (path := path_of(destination)) is not None:
        with replacing(path) as file:
            file.writelines(pieces)
        return
    stream = cast("IO[bytes]", destination)
    with _writing("the open file"):
        for piece in pieces:
            rest = memoryview(piece)
            while rest:  # A file without a buffer may take only a part.
                count = stream.write(rest)
                if count is None and isinstance(stream, io.RawIOBase):
                    raise OSError("it does not block, and it is full")
                rest = rest[len(rest) if count is None else count :]


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other processes out of the block, where the file system has locks."""
    from filelock import FileLock  # Importing it would slow every command's start.

    with ExitStack() as stack:
        # A soft lock would remove the file, which the first release locks too.
        with suppress(OSError):
            stack.enter_context(FileLock(path, fallback_to_soft=False))
        yield


def _check_place(path: Path) -> None:
    """Refuses a path at which no file can be made."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise InputError(f"{path}: cannot write here: it is a folder")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise InputError(f"{path}: cannot write here: there is no folder {path.parent}")
    if os.path.islink(real_path(path)):  # noqa: PTH114
        raise InputError(f"{path}: cannot write here: it is a loop of links")
    with _writing(path):
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=real_path(path).parent).close()


def _check_kind(path: Path, new: FileKind) -> None:
    """Refuses to let a file of the kind `new` take the place of a valuable one of another."""
    old = kind_of_file(real_path(path))
    if not old.may_be_replaced_by(new):
        raise InputError(
            f"{path}: it holds {old.value}, which a file of another kind must not replace; "
            "choose another name, or remove it first"
        )


def _is_same_file(path: Path, other: Path) -> bool:
    """Whether two names lead to one file, through symbolic links or as hard links."""
    try:
        return path.samefile(other)
    except OSError:  # An input that cannot be found is for its reader to report.
        return False


@contextmanager
def _writing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write here: {error.strerror or error}") from None


def _is_stream(path: Path) -> bool:
    """Whether the path must be appended to and not replaced: a pipe, a device or /dev/stdout."""
    return bool(_OPEN_STREAM.fullmatch(str(path))) or (path.exists() and not path.is_file())


def _flush(file: BinaryIO) -> None:
    """Writes the file through to the disk. Some file systems report a full disk only then."""
    file.flush()
    if not _is_stream(Path(file.name)):
        os.fsync(file.fileno())


@contextmanager
def _draft(folder: Path) -> Iterator[BinaryIO]:
    """Opens a temporary file in the folder, and removes it afterwards unless it was renamed.

    The file stays locked while its writer lives, which tells it from an abandoned one.
    """
    # Every proof is written through here, and importing filelock would slow `cuzk-nb prove`.
    _remove_abandoned_drafts(folder)
    while True:
        path = folder / _DRAFT.format(secrets.token_hex(8))
        try:
            with path.open("xb") as file:
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
                if path.exists():  # Until it was locked, another process could remove it.
                    yield file
                    return
        finally:
            path.unlink(missing_ok=True)


@functools.cache  # Each folder is searched once, because it may hold very many proofs.
def _remove_abandoned_drafts(folder: Path) -> None:
    """Removes the temporary files that killed writers left in the folder."""
    for path in folder.glob(_DRAFT.format("*")):
        with suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()
