"""circom's witness files: `.wtns`, and the JSON list of `snarkjs wtns export json`.

A witness file is never memory-mapped. Other programs rewrite witnesses while we prove, and touching
a mapped page of a file that has shrunk kills the process.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from cuzk_nb.circuits.given_values import GivenValues
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.curves import SCALAR_BYTES, Curve
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import (
    HEAD_BYTES,
    Bytes,
    is_regular_file,
    looks_like_json,
    opened,
    parse_json,
    read_to_end,
    unreadable,
)
from cuzk_nb.formats.container import Container, Source, container_bytes, field_header
from cuzk_nb.formats.sources import BinarySource, Contents, reading_binary
from cuzk_nb.kernels.steps import Words
from cuzk_nb.storage import Destination, write_pieces
from cuzk_nb.witness.values import Packer, Witness

_KINDS = "a .wtns witness or a JSON list of its values"
_CHANGED = "the file changed after it was opened"


def load_witness(path: BinarySource) -> Statement:
    """Reads a witness. The values of a `.wtns` stay in its file until they are needed."""
    if isinstance(path, Contents):
        name = "the witness"
        with reading_binary(path, name) as (_, data):
            found = _read_whole(data, name)
        return GivenValues.from_values(found, name) if isinstance(found, list) else found
    with opened(path) as (resolved, file):
        if is_regular_file(file):
            on_disk = _OpenFile(file)
            if not looks_like_json(on_disk[:HEAD_BYTES]):
                return WitnessFile(resolved, on_disk.stamp, *_find_values(on_disk))
        found = _read_whole(read_to_end(file), str(resolved))
    return GivenValues.from_values(found, str(resolved)) if isinstance(found, list) else found


def _read_whole(data: Bytes, name: str) -> GivenValues | list[Any]:
    """The values of a `.wtns` that is in memory, or the unchecked items of a JSON list."""
    if not looks_like_json(data):
        curve, values = _find_values(data)
        return GivenValues(name, data[values], curve)
    listed = parse_json(data, _KINDS)
    if not isinstance(listed, list):
        raise InputError(
            f"expected {_KINDS}, but this is a JSON object; "
            "inputs by name need the circuit's .wasm (--wasm)"
        )
    return listed


def _find_values(data: Source) -> tuple[Curve, slice]:
    """The curve of a `.wtns`, and which of its bytes hold the values."""
    file = Container(data, b"wtns", (1, 2), _KINDS)
    header = file.section(1, "header")
    curve = header.scalar_field()
    count = header.integer(4, "the count")
    return curve, file.section(2, "values").skip_rest(count, SCALAR_BYTES, "values")


class WitnessFile(Statement):
    """A `.wtns` whose header has been read. It keeps no descriptor, but opens its file again."""

    def __init__(self, path: Path, stamp: tuple[int, ...], curve: Curve, values: slice) -> None:
        self.name, self.curve = str(path), curve
        self.wires = (values.stop - values.start) // SCALAR_BYTES
        self._path, self._stamp, self._values = path.absolute(), stamp, values

    def synthesize(self, target: Words, curve: Curve) -> Witness:
        packer = Packer(curve, self.wires, target)
        with self._unchanged_file() as file:
            packer.add_file(file.descriptor, self._values.start)
            return packer.witness()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the values themselves, because a Dask worker may not see the file."""
        with self._unchanged_file() as file:
            return GivenValues, (self.name, file[self._values], self.curve)

    @contextmanager
    def _unchanged_file(self) -> Iterator["_OpenFile"]:
        """Opens the file, and checks before and after the block that it is as it first was."""
        with naming(self.name):
            try:
                with self._path.open("rb") as file:
                    if _stamp(file) != self._stamp:
                        raise InputError(_CHANGED)
                    try:
                        yield _OpenFile(file)
                    finally:  # A change also explains any bad value that the block has found.
                        if _stamp(file) != self._stamp:
                            raise InputError(_CHANGED)
            except OSError as error:
                raise unreadable(error) from None


def _stamp(file: IO[bytes]) -> tuple[int, ...]:
    """Numbers that differ once the file has been written to or replaced."""
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


class _OpenFile:
    """A regular file, read at any offset through its descriptor."""

    def __init__(self, file: IO[bytes]) -> None:
        self.descriptor, self.stamp = file.fileno(), _stamp(file)
        self._size = os.fstat(self.descriptor).st_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> Bytes:
        start, stop, _ = part.indices(self._size)
        return self._head[start:stop] if stop <= HEAD_BYTES else self._read(start, stop)

    @cached_property
    def _head(self) -> Bytes:
        """The start of the file, so that the header's many small fields take one read."""
        return self._read(0, min(HEAD_BYTES, self._size))

    def _read(self, start: int, stop: int) -> Bytes:
        data, filled = np.empty(stop - start, np.uint8), 0
        while filled < len(data):
            count = os.preadv(self.descriptor, [data[filled:].data], start + filled)
            if count == 0:
                raise InputError(_CHANGED)
            filled += count
        return data


def write_witness(values: Words, curve: Curve, path: Destination) -> None:
    header = field_header(curve.r) + len(values).to_bytes(4, "little")
    write_pieces(path, container_bytes(b"wtns", 2, {1: header, 2: values}))
