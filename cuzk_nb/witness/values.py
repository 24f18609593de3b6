"""A witness, as synthesis hands it to the prover. `native/ops/scalars.hpp` gives its form."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from cuzk_nb.errors import InputError
from cuzk_nb.kernels import library
from cuzk_nb.kernels.constants import GROUP_BYTES, GROUP_WIRES
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.kernels.steps import Buffer, Launch, Scalars, Words

_MOST_UNPACKED_WITH_GIL = 1 << 10

_MOST_WIRES_ON_HEAP = 1 << 14
"""For a small witness, clearing an array is quicker than mapping pages."""


@dataclass(frozen=True, eq=False, repr=False)
class Witness:
    """A checked value for every wire: the constant 1, the public signals, and then the rest.

    Zeros and ones take half a byte each, and only the other values take their 32 bytes.
    """

    curve: Curve
    wires: int
    room: Words
    """An array of `most_bytes`. The witness fills its first `nbytes`."""
    wide_count: int
    """Exactly how many values are above one. Zeros and ones cost an MSM almost nothing."""
    notes: tuple[str, ...] = ()
    """Remarks on how it was made, for the user. They show none of its values."""
    is_dense: bool = False
    """Whether each group's wide values lie at its own wires' places, with gaps between groups."""

    @staticmethod
    def most_bytes(wires: int) -> int:
        """Returns the room that synthesis needs for any witness of this many wires."""
        return (_rows_of_groups(wires) + wires) * SCALAR_BYTES

    @staticmethod
    def new_room(wires: int, *, pinnable: bool = False) -> Words:
        """Returns an array of `most_bytes`.

        A large or `pinnable` one is on pages of its own, where only what is filled takes memory.
        """
        shape = (_rows_of_groups(wires) + wires, SCALAR_WORDS)
        if pinnable or wires > _MOST_WIRES_ON_HEAP:
            return pages(shape, np.uint64)
        return np.zeros(shape, np.uint64)

    @staticmethod
    def parts(room: Words, wires: int) -> tuple[Words, Words]:
        """Splits the room into the part for the groups and the part for the wide values."""
        assert room.nbytes >= Witness.most_bytes(wires)
        return room[: _rows_of_groups(wires)], room[_rows_of_groups(wires) :]

    @staticmethod
    def scalars_in(buffer: Buffer, wires: int) -> Scalars:
        """Describes a buffer that holds such a witness, for the kernels that read it."""
        size = _rows_of_groups(wires) * SCALAR_BYTES
        return Scalars(buffer.rest(size), buffer.part(0, size))

    @property
    def nbytes(self) -> int:
        rows_of_values = self.wires if self.is_dense else self.wide_count
        return (_rows_of_groups(self.wires) + rows_of_values) * SCALAR_BYTES

    @property
    def scalars(self) -> Scalars:
        return self.scalars_in(Buffer.of(self.room), self.wires)

    def values(self, first: int = 0, end: int | None = None) -> Words:
        """Returns the values of these wires in plain little-endian form, with shape (count, 4)."""
        count = min(self.wires, self.wires if end is None else end) - first
        values = np.empty((count, SCALAR_WORDS), np.uint64)
        launch = Launch(
            "unpack_scalars", self.curve, count, Buffer.of(values), *self.scalars.rest(first)
        )
        if count <= _MOST_UNPACKED_WITH_GIL:
            library.run_with_gil(launch)
        else:
            library.run([launch])
        return values

    def public(self, count: int) -> list[int]:
        """Returns the public signals of a circuit that has `count` of them."""
        return to_ints(self.values(1, 1 + count))


class Packer:
    """Checks plain values and packs them into a witness."""

    def __init__(self, curve: Curve, wires: int, room: Words) -> None:
        self._curve, self._wires, self._room = curve, wires, room
        self._wide_count = np.zeros(1, np.uint64)

    def add(self, first: int, data: NDArray[np.uint8]) -> None:
        """Adds values from any address, for the wires from a multiple of GROUP_WIRES on."""
        self._pack("pack_scalars", first, len(data) // SCALAR_BYTES, data)

    def add_file(self, descriptor: int, offset: int) -> None:
        """Adds every wire from a file, without holding more than a small piece of it in memory."""
        error = np.array([library.NOT_FOUND], np.uint64)
        self._pack("pack_file", 0, self._wires, descriptor, offset, error)
        if (number := int(error[0])) != library.NOT_FOUND:
            raise OSError(number, os.strerror(number) if number else "the file is cut short")

    def _pack(self, kernel: str, first: int, count: int, *source: NDArray[Any] | int) -> None:
        assert first % GROUP_WIRES == 0 and first + count <= self._wires
        groups, wide_values = Witness.parts(self._room, self._wires)
        packing = (groups.reshape(-1)[first // GROUP_WIRES :], wide_values, self._wide_count)
        bad = library.first_invalid(kernel, self._curve, count, *source, *packing)
        if bad is not None:
            raise InputError(
                f"wire {first + bad} is outside the field of {self._curve}, 0 to r - 1"
            )

    def witness(self) -> Witness:
        witness = Witness(self._curve, self._wires, self._room, int(self._wide_count[0]))
        if witness.values(0, 1).tolist() != [[1, 0, 0, 0]]:
            raise InputError("wire 0 is not the constant 1 that starts a witness")
        return witness


def _rows_of_groups(wires: int) -> int:
    """The groups are padded to whole rows of 32 bytes, so that the wide values are aligned."""
    return -(-wires // (GROUP_WIRES * SCALAR_BYTES // GROUP_BYTES))
