"""A witness generator's table of inputs, which knows each input only by the hash of its name."""

import functools
import struct
from itertools import pairwise
from typing import NamedTuple

from cuzk_nb.errors import InputError

COMPILE_AGAIN = "compile the circuit again with a current circom"
USE_SNARKJS = "compute the witness with `snarkjs wtns calculate`, and prove that .wtns"

ENTRY = struct.Struct("<QII")
"""An entry holds a name's hash, the input's first signal, and its number of values."""

OLD_ENTRY = struct.Struct("<QI")
"""circom 2.0.3 leaves the number of values out."""


class Place(NamedTuple):
    first_signal: int
    size: int


@functools.lru_cache(1 << 12)
def name_hash(name: str) -> int:
    """The name's 64-bit FNV-1a."""
    value = 0xCBF29CE484222325
    for byte in name.encode(errors="replace"):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def places(table: bytes) -> dict[int, Place]:
    return {key: Place(first, size) for key, first, size in ENTRY.iter_unpack(table) if key}


def old_places(table: bytes, input_count: int) -> dict[int, Place]:
    """The inputs lie side by side, so each one ends where the next begins."""
    inputs = sorted((first, key) for key, first in OLD_ENTRY.iter_unpack(table) if first)
    firsts = [first for first, _ in inputs]
    bounds = [*firsts, min(firsts, default=0) + input_count]
    sizes = [after - first for first, after in pairwise(bounds)]
    if 0 in sizes[:-1] or min(sizes, default=0) < 0:
        raise InputError(
            "the generator is too old to tell which of its inputs is an array of no values; "
            f"{COMPILE_AGAIN}, or {USE_SNARKJS}"
        )
    return {key: Place(first, size) for (first, key), size in zip(inputs, sizes, strict=True)}
