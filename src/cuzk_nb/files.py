"""Opening a user's file, and saying what it is when it is not what was asked for."""

import io
import json
import mmap
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.errors import InputError, naming
from cuzk_nb.storage import StrPath, as_path

Bytes = NDArray[np.uint8]

MAX_DEPTH = 64
"""Of JSON, and of inputs given in Python."""

MAX_LINE = 1 << 24

HEAD_BYTES = 1024
"""As much of a file's start as it takes to tell its kind."""

_SWAPPED = " (are the arguments swapped?)"
_KINDS = {
    rb"zkey": "a .zkey proving key" + _SWAPPED,
    rb"wtns": "a .wtns witness" + _SWAPPED,
    rb"r1cs": "an .r1cs constraint system",
    rb"ptau": "a .ptau powers-of-tau file",
    rb"\0asm": "a .wasm module",
    rb"\x01\0{31}": "a bare list of witness values, without the .wtns header",
    rb"\x1f\x8b|\xfd7zXZ|PK\x03\x04|\x28\xb5\x2f\xfd": "a compressed file (unpack it first)",
}
_TEXT_KINDS = {
    r"version https://git-lfs": "a Git LFS pointer (`git lfs pull` fetches the real file)",
    r"(?i)<(!doctype|!--|html|head|\?xml)": "a saved web page, not the file it shows",
    r"\{\\rtf": "rich text (save it as plain text)",
}
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


@contextmanager
def reading(path: StrPath) -> Iterator[tuple[Path, Bytes]]:
    """The file, memory-mapped; errors in the block name it. The map lasts while a view does."""
    resolved = as_path(path)
    with naming(resolved):
        try:
            with resolved.open("rb") as file:
                try:
                    data: Any = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                except (OSError, ValueError):  # a pipe, or an empty file
                    data = file.read()
        except OSError as error:
            raise unreadable(error) from None
        yield resolved, np.frombuffer(data, np.uint8)


def unreadable(error: Exception) -> InputError:
    return InputError(f"cannot read it: {getattr(error, 'strerror', None) or error}")


def as_text(file: Any) -> IO[str]:
    """A buffered file as UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")


def lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise InputError(f"expected lines of text, but one has over {MAX_LINE:,} characters")
        yield line


def opening_text(data: Bytes) -> str:
    """How the file starts if it is text, without white space before it."""
    head = data[:HEAD_BYTES].tobytes()
    return head.decode(json.detect_encoding(head), "replace").lstrip(" \t\r\n")


def looks_like_json(data: Bytes) -> bool:
    return opening_text(data).startswith(("[", "{")) and known_kind(data) is None


def known_kind(data: Bytes) -> str | None:
    head, text = data[:HEAD_BYTES].tobytes(), opening_text(data)
    if not text and len(head) < HEAD_BYTES:
        return "an empty file"
    kinds = [kind for start, kind in _KINDS.items() if re.match(start, head)]
    kinds += [kind for start, kind in _TEXT_KINDS.items() if re.match(start, text)]
    return kinds[0] if kinds else None


def wrong_kind(expected: str, data: Bytes) -> InputError:
    other = "a file of another kind"
    if looks_like_json(data):
        other = "a JSON file" + _SWAPPED
    elif opening_text(data).startswith(("//", "/*", "#", "```")):
        other = "text that starts with a comment or a Markdown fence"
    return InputError(f"expected {expected}, but this is {known_kind(data) or other}")


def parse_json(data: Bytes, expected: str) -> Any:
    """JSON in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    if not looks_like_json(data):
        raise wrong_kind(expected, data)
    raw = data.tobytes()
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        raise InputError("not valid JSON: the text is not Unicode") from None
    return parse_json_text(text)


def parse_json_text(text: str) -> Any:
    # Python's parser recurses, and crashes if a library has raised the limit, as py_ecc does.
    outside_strings = np.frombuffer(_STRING.sub("", text).encode(errors="replace"), np.uint8)
    brackets = outside_strings[np.isin(outside_strings, list(b"[]{}"))]
    if np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1)).max(initial=0) > MAX_DEPTH:
        raise InputError(f"not usable JSON: it nests deeper than {MAX_DEPTH} levels")
    try:
        return json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"not valid JSON at {where}: {error.msg}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("not usable JSON: a number is too long") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"not usable JSON: {name!r:.40} is given twice")
    return members
