"""What a reader takes: the path of a file, its bytes, or the dict or list that its JSON holds."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cuzk_nb.circuits.inputs import as_list
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import MAX_DEPTH, Bytes, reading
from cuzk_nb.storage import StrPath

Contents = bytes | bytearray | memoryview
BinarySource = StrPath | Contents
JsonSource = BinarySource | Mapping[str, Any] | Sequence[Any]


@contextmanager
def reading_binary(source: BinarySource, noun: str) -> Iterator[tuple[Path | None, Bytes]]:
    """Gives the file's path, if there is one, and its bytes.

    Errors in the block start with the path, or else with `noun`, such as "the key".
    """
    if isinstance(source, Contents):
        with naming(noun):  # `bytes` copies only a buffer that its owner could still change.
            yield None, np.frombuffer(bytes(source), np.uint8)
    else:
        with reading(source) as found:
            yield found


@contextmanager
def reading_json(source: JsonSource, noun: str) -> Iterator[tuple[Path | None, Bytes]]:
    """As `reading_binary`, but a dict or a list is encoded first, so it gets a file's checks."""
    given: Any = source
    if is_document(given):
        with naming(noun):
            given = _encoded(given)
    with reading_binary(given, noun) as found:
        yield found


def is_document(value: object) -> bool:
    """Whether the value is parsed JSON. A tuple or an array counts as a list."""
    return isinstance(value, Mapping) or as_list(value) is not None


def _encoded(document: Any) -> bytes:
    plain = _plain(document, 0)
    try:
        return json.dumps(plain).encode()
    except ValueError:
        raise InputError("not usable JSON: a number is too long") from None


def _plain(value: Any, depth: int) -> Any:
    """The value in the types that `json` writes. The depth is bounded, since `json` recurses."""
    if depth > MAX_DEPTH:
        raise InputError(f"not usable JSON: it nests deeper than {MAX_DEPTH} levels")
    if isinstance(value, Mapping):
        return {str(name): _plain(member, depth + 1) for name, member in value.items()}
    if (items := as_list(value)) is not None:
        return [_plain(item, depth + 1) for item in items]
    if isinstance(value, np.integer):
        return int(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"expected only what JSON can hold, but it has a {type(value).__name__}")
