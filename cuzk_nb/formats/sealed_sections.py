"""Sections of a container that carry checksums, and are read and written on all cores.

A section is cut into pieces of 16 MiB. After each comes the SHA-256 of the section's number and
the piece's number, as two u32, and then the piece.
"""

import hashlib
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cuzk_nb import progress
from cuzk_nb.errors import InputError
from cuzk_nb.files import Bytes, release
from cuzk_nb.formats.container import Container, Piece, Section
from cuzk_nb.kernels.pages import pages
from cuzk_nb.machine import usable_cpus

T = TypeVar("T")

_PIECE_BYTES = 1 << 24
_SEAL_BYTES = 32

REMEDY = "Specialise the original key again"


def sealed(number: int, contents: bytes | NDArray[Any]) -> Section:
    array = np.frombuffer(contents, np.uint8) if isinstance(contents, bytes) else contents
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    pieces = [data[i : i + _PIECE_BYTES] for i in range(0, len(data), _PIECE_BYTES)]

    def with_seals() -> Iterator[Piece]:
        seals = _in_parallel(lambda index: _seal(number, index, pieces[index]), len(pieces))
        for piece, seal in zip(pieces, seals, strict=True):
            yield from (piece, seal)

    return len(data) + _SEAL_BYTES * len(pieces), with_seals()


class SealedReader:
    def __init__(self, data: Bytes, file: Container) -> None:
        self._data, self._file = data, file
        self._meter = progress.Meter("reading the key", len(data))

    def section(self, number: int, title: str) -> Bytes:
        """Returns a checked copy, on pages of its own."""
        found, step = self._file.section(number, title), _PIECE_BYTES + _SEAL_BYTES
        count, end = -(-found.left // step), found.position + found.left
        copy: Bytes = pages((max(0, found.left - _SEAL_BYTES * count),), np.uint8)

        def read(index: int) -> int:
            start = found.position + index * step
            stored, piece = (
                self._data[start:end][:step],
                copy[index * _PIECE_BYTES :][:_PIECE_BYTES],
            )
            piece[:] = stored[: len(piece)]
            if stored[len(piece) :].tobytes() != _seal(number, index, piece):
                raise InputError(
                    f"it is damaged: section {number} ({title}) fails its checksum. {REMEDY}"
                )
            release(self._data, slice(start, start + len(stored)))
            return len(stored)

        for nbytes in _in_parallel(read, count):
            self._meter.advance(nbytes)
        return copy


def _seal(number: int, index: int, piece: Bytes) -> bytes:
    state = hashlib.sha256(struct.pack("<II", number, index))
    state.update(piece.data)
    return state.digest()


def _in_parallel(work: Callable[[int], T], count: int) -> Iterator[T]:
    """Yields work(0), work(1) and so on. An error or an interrupt cancels what has not begun."""
    if count < 2:  # Most sections are small, and starting threads would take longer.
        yield from map(work, range(count))
        return
    pool = ThreadPoolExecutor(usable_cpus())
    try:
        yield from pool.map(work, range(count))
    finally:
        pool.shutdown(cancel_futures=True)
