"""The forms in which users hold a request's payloads, numbers and commitments."""

import base64
import io
import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from cuzk_nb.circuits.inputs import as_integer
from cuzk_nb.curves import BLS12_381
from cuzk_nb.errors import InputError, naming
from cuzk_nb.filecoin.sectors import NODE_BYTES
from cuzk_nb.files import check_nesting, json_text, opening_text, reading
from cuzk_nb.storage import is_json_text

T = TypeVar("T")

BYTES_LIKE = (bytes, bytearray, memoryview)

_LONGEST_PATH = 4096
"""Longer text is taken for base64, as even the shortest vanilla proof is."""


class VanillaProof(NamedTuple):
    name: str
    data: bytes


def contents(given: Any) -> tuple[Path | None, bytes]:
    """Takes bytes, text of JSON or base64, an open file or a path. Also returns any such path."""
    if isinstance(given, io.IOBase):
        given = given.read()
    if isinstance(given, BYTES_LIKE):
        return None, bytes(given)
    if isinstance(given, str) and is_json_text(given):
        return None, given.encode(errors="replace")
    if isinstance(given, str) and len(given) > _LONGEST_PATH:
        try:
            return None, base64.b64decode(given.strip(), validate=True)
        except ValueError:
            raise InputError("this text is neither JSON, nor base64, nor a path") from None
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"expected bytes or the path of a file, got {type(given).__name__}")
    with reading(given) as (path, data):
        return path, data.tobytes()


def vanilla_proofs_in(given: Any) -> list[VanillaProof]:
    """Takes one vanilla proof or several. A JSON list of them in base64 may stand for any."""
    is_one = isinstance(given, (*BYTES_LIKE, str, io.IOBase)) or not isinstance(given, Iterable)
    proofs: list[VanillaProof] = []
    for path, payload in map(contents, [given] if is_one else given):
        # A vanilla proof may start with a bracket too, but never with a quotation mark and letters.
        start = "".join(opening_text(np.frombuffer(payload, np.uint8)).split())[:64]
        if start == "[]" or (start.startswith('["') and start.isascii() and start.isprintable()):
            with naming(path) if path else nullcontext():
                listed = decoded(payload, list[bytes], "a JSON list of vanilla proofs in base64")
            names = (f"vanilla proof {i} in {path or 'the list'}" for i in range(len(listed)))
            proofs += map(VanillaProof, names, listed)
        else:
            proofs.append(VanillaProof(str(path or f"vanilla proof {len(proofs)}"), payload))
    if not proofs:
        raise InputError("expected at least one vanilla proof, got none")
    return proofs


def decoded(payload: bytes | msgspec.Raw, shape: type[T], expected: str) -> T:
    """Decodes JSON, or a part of it that was put off. `expected` names it for an error."""
    text: str | bytes | msgspec.Raw = payload
    if isinstance(payload, bytes):
        text = json_text(np.frombuffer(payload, np.uint8), expected)
        check_nesting(payload)  # No string in a payload has brackets.
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"expected {expected}: {error}") from None
    except RecursionError:
        raise InputError(f"expected {expected}, but this JSON nests too deeply") from None


def whole_number(name: str, given: Any, bits: int = 64) -> int:
    number = None if isinstance(given, bool) else as_integer(given)
    if number is None or not 0 <= number < 1 << bits:
        got = f", got {given!r:.40}" if number is None else ""
        raise InputError(f"{name}: expected an integer from 0 to 2^{bits} - 1{got}")
    return number


def node_bytes(name: str, given: Any) -> bytes:
    """Takes 32 bytes, as they are or in hexadecimal."""
    try:
        data = bytes.fromhex(given.removeprefix("0x")) if isinstance(given, str) else given
    except ValueError:
        data = None
    if not isinstance(data, BYTES_LIKE) or len(bytes(data)) != NODE_BYTES:
        raise InputError(f"{name}: expected 32 bytes or 64 hexadecimal digits, got {given!r:.80}")
    return bytes(data)


def commitment(name: str, given: Any) -> int:
    """Takes a field element as `node_bytes` does, little-endian."""
    value = int.from_bytes(node_bytes(name, given), "little")
    if value >= BLS12_381.r:
        raise InputError(f"{name} is outside the field of bls12-381; its bytes are little-endian")
    return value
