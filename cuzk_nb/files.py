"""Opening a user's file, and saying what it is when it is not what was asked for."""

import errno
import io
import json
import mmap
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.errors import BackendError, InputError, naming
from cuzk_nb.machine import available_memory
from cuzk_nb.storage import StrPath, as_path

Bytes = NDArray[np.uint8]

MAX_DEPTH = 64
"""How deeply JSON, and inputs given in Python, may nest."""

MAX_LINE = 1 << 24

MAX_PIPED_LINES = 1 << 24
MAX_PIPED_CHARACTERS = 1 << 31
_BLOCK_BYTES = 1 << 20

HEAD_BYTES = 1024
"""How many bytes at a file's start are read to tell its kind."""

SWAP_HINT = " (are the arguments swapped?)"
"""It ends a message about a file that another of the command's arguments may take."""

_KINDS = {
    rb"zkey": "a .zkey proving key" + SWAP_HINT,
    rb"cuzk.\0\0\0": "a specialised .cuzk key",
    rb"wtns": "a .wtns witness" + SWAP_HINT,
    rb"r1cs": "an .r1cs constraint system",
    rb"ptau": "a .ptau powers-of-tau file",
    rb"\0asm": "a .wasm module",
    rb"\x01\0{31}": "a bare list of witness values, without the .wtns header",
    rb"\x1f\x8b|\xfd7zXZ|PK\x03\x04|\x28\xb5\x2f\xfd": "a compressed file (unpack it first)",
}
_TEXT_KINDS = {
    r"version https://git-lfs": "a Git LFS pointer (`git lfs pull` fetches the real file)",
    r"(?i)<(!doctype|!--|html|head|\?xml)": "a saved web page, not the file it shows",
}
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


@contextmanager
def opened(path: StrPath) -> Iterator[tuple[Path, IO[bytes]]]:
    """Opens a file or a pipe. Errors in the block name it, as does running out of memory."""
    resolved = as_path(path)
    with naming(resolved):
        try:
            with resolved.open("rb") as file:
                _refuse_device(file)
                yield resolved, file
        except OSError as error:
            raise unreadable(error) from None
        except MemoryError:
            raise BackendError(
                f"{resolved}: cannot read it: the host, or a limit such as `ulimit -v`, leaves "
                "too little memory"
            ) from None


@contextmanager
def reading(path: StrPath) -> Iterator[tuple[Path, Bytes]]:
    """Maps a file into memory, for as long as an array views it. Errors in the block name it."""
    with opened(path) as (resolved, file):
        data: Any
        try:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.ENOMEM:
                raise MemoryError from None
            data = read_to_end(file)  # a pipe, an empty file, or a file system without maps
        yield resolved, np.frombuffer(data, np.uint8)


def release(data: Bytes, part: slice) -> None:
    """Lets the system take back the memory of a part that has been read, if `reading` mapped it."""
    if isinstance(mapped := getattr(data.base, "obj", None), mmap.mmap):
        start = part.start - part.start % mmap.PAGESIZE
        mapped.madvise(mmap.MADV_DONTNEED, start, part.stop - start)


def read_to_end(file: IO[bytes]) -> Bytes:
    """Copies a file or a pipe into memory, and refuses it past half of the available memory."""
    data = bytearray(file.read(_BLOCK_BYTES))
    if len(data) < _BLOCK_BYTES:
        return np.frombuffer(data, np.uint8)
    # All that we read is binary or JSON, so the reader can refuse other text by its start.
    start = np.frombuffer(bytes(data), np.uint8)
    if data.isascii() and not looks_like_json(start):
        return start
    most = available_memory() // 2
    while block := file.read(_BLOCK_BYTES):
        data += block
        if len(data) > most:
            data.clear()  # The error's traceback would keep it.
            raise InputError(
                f"it has not ended after {most >> 20:,} MiB, which is half of the available "
                "memory; if it is a pipe, save its contents to a file first"
            )
    return np.frombuffer(data, np.uint8)


def is_regular_file(file: IO[Any]) -> bool:
    return stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _refuse_device(file: IO[Any]) -> None:
    """Refuses a device, since one like /dev/zero never ends. A terminal is allowed, for pasting."""
    mode = os.fstat(file.fileno()).st_mode
    if (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)) and not file.isatty():
        raise InputError("expected a file or a pipe, but this is a device")


def unreadable(error: Exception) -> InputError:
    return InputError(f"cannot read it: {getattr(error, 'strerror', None) or error}")


def as_text(file: Any) -> IO[str]:
    """Decodes a buffered file as UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")


def lines(text: IO[str]) -> Iterator[str]:
    """The lines of an open file. A pipe is read only up to a limit, since it may never end."""
    _refuse_device(text)
    is_a_pipe = not is_regular_file(text)
    count = characters = 0
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise InputError(f"expected lines of text, but one has over {MAX_LINE:,} characters")
        if is_a_pipe:
            count, characters = count + 1, characters + len(line)
            if count > MAX_PIPED_LINES or characters > MAX_PIPED_CHARACTERS:
                raise InputError(
                    f"expected at most {MAX_PIPED_LINES:,} lines and {MAX_PIPED_CHARACTERS:,} "
                    "characters from a pipe; save its contents to a file first"
                )
        yield line


def opening_text(data: Bytes) -> str:
    """The start of the file, decoded as text and without its leading white space."""
    head = data[:HEAD_BYTES].tobytes()
    return head.decode(json.detect_encoding(head), "replace").lstrip(" \t\r\n")


def looks_like_json(data: Bytes) -> bool:
    return opening_text(data).startswith(("[", "{")) and known_kind(data) is None


def known_kind(data: Bytes) -> str | None:
    """Words for an error message that say what the file is, if its start is recognised."""
    head, text = data[:HEAD_BYTES].tobytes(), opening_text(data)
    if not text and len(head) < HEAD_BYTES:
        return "an empty file"
    kinds = [kind for start, kind in _KINDS.items() if re.match(start, head)]
    kinds += [kind for start, kind in _TEXT_KINDS.items() if re.match(start, text)]
    return kinds[0] if kinds else None


def wrong_kind(expected: str, data: Bytes) -> InputError:
    """The error for a file that a reader does not take. `expected` lists all that it does take."""
    other = "a JSON file" + SWAP_HINT if looks_like_json(data) else "a file of another kind"
    return InputError(f"expected {expected}, but this is {known_kind(data) or other}")


def parse_json(data: Bytes, expected: str) -> Any:
    return parse_json_text(json_text(data, expected), expected)


def json_text(data: Bytes, expected: str) -> str:
    """Decodes JSON in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    if not looks_like_json(data):
        raise wrong_kind(expected, data)
    raw = data.tobytes()
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise InputError("not valid JSON: the text is not Unicode") from None
    return text.rstrip("\0")  # rapidsnark's callers write its whole buffer, padding included.


def parse_json_text(text: str, expected: str | None = None) -> Any:
    """Parses JSON. If the text is not JSON, the error also says what was `expected`."""
    check_nesting(_STRING.sub("", text).encode(errors="replace"))
    try:
        return json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cause = "it has a NUL byte" if error.doc.startswith("\0", error.pos) else error.msg
        message = f"not valid JSON at line {error.lineno}, column {error.colno}: {cause}"
        if expected is not None:
            message += f"; expected {expected}"
        raise InputError(message) from None
    except InputError:
        raise
    except ValueError:
        raise InputError("not usable JSON: a number is too long") from None


def check_nesting(text: bytes) -> None:
    """Parsers recurse, and crash if a library has raised Python's limit, as py_ecc does."""
    brackets = np.frombuffer(text.translate(None, _NOT_BRACKETS), np.uint8)
    if np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1)).max(initial=0) > MAX_DEPTH:
        raise InputError(f"not usable JSON: it nests deeper than {MAX_DEPTH} levels")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"not usable JSON: {name!r:.40} is given twice")
    return members
