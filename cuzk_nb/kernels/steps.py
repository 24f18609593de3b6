"""Launches and copies as data, which either backend can run again and again without Python."""

import ctypes
import functools
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve, Group
from cuzk_nb.errors import BackendError

Words = NDArray[np.uint64]


@dataclass(eq=False, slots=True)
class Buffer:
    """A range of a backend's memory, valid for as long as `owner` lives.

    It is never changed. It is not frozen only because that would make creating it much slower.
    """

    address: int
    nbytes: int
    owner: object
    is_pageable: bool = False
    """Whether it is the host's memory and not pinned, so that a GPU copies it more slowly."""

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Buffer":
        """Wraps an array of the host, without copying it."""
        assert array.flags.c_contiguous
        if array.flags.writeable and array.nbytes:  # This way takes a third of the time.
            address = ctypes.addressof(ctypes.c_char.from_buffer(array.data))
        else:
            address = array.ctypes.data
        return cls(address, array.nbytes, array, is_pageable=True)

    def part(self, offset: int, nbytes: int) -> "Buffer":
        assert 0 <= offset <= offset + nbytes <= self.nbytes
        return Buffer(self.address + offset, nbytes, self.owner, self.is_pageable)

    def rest(self, offset: int) -> "Buffer":
        return self.part(offset, self.nbytes - offset)

    def split(self, parts: int) -> list["Buffer"]:
        size = self.nbytes // parts
        return [self.part(i * size, size) for i in range(parts)]


Argument = Buffer | int | None
"""A Buffer is passed as a pointer, and None as a null pointer."""


class Scalars(NamedTuple):
    """Scalars as a kernel takes them: the fields of `Scalars` in `native/ops/scalars.hpp`."""

    values: Buffer
    groups: Buffer | None = None
    """Only a packed witness has these."""
    first: int = 0

    def rest(self, offset: int) -> "Scalars":
        return self._replace(first=self.first + offset)


class Launch:
    """One run of a kernel on `items` items, in the version compiled for the curve or group `over`.

    The arguments are the fields of the kernel's C++ struct, in order. A launch is never changed.
    """

    def __init__(
        self, kernel: str, over: Curve | Group | None, items: int, *arguments: Argument
    ) -> None:
        self.kernel = kernel
        self.over = over
        self.items = items
        self.arguments = arguments
        self.encoded: bytes | None = None
        """Its words in a script of the CPU library, kept from the first time that it ran."""

    def words(self) -> list[int]:
        """Returns the arguments as the 64-bit words of the kernel's struct."""
        return [a.address if isinstance(a, Buffer) else a or 0 for a in self.arguments]

    def check(self, signature: int) -> None:
        """Raises an error unless the arguments fit the kernel's struct.

        `signature` is what `native/math/signature.hpp` derives from that struct. The control
        kernels, which are over no curve, take raw addresses, so their arguments are only counted.
        """
        expected = signature.bit_length() - 1
        if len(self.arguments) != expected:
            problem: str | None = f"it takes {expected} arguments, but got {len(self.arguments)}"
        elif self.over is None:
            return
        else:
            problem = _wrong_type(signature, *map(type, self.arguments))
        if problem:
            raise BackendError(f"cannot launch the kernel {self}: {problem}")

    def __str__(self) -> str:
        return f"{self.kernel} over {self.over}" if self.over else self.kernel


@functools.cache
def _wrong_type(signature: int, *types: type) -> str | None:
    """Describes the first argument whose type does not fit its field, if there is one."""
    pointer_bits = f"{signature:b}"[1:]
    for number, (bit, given) in enumerate(zip(pointer_bits, types, strict=True), 1):
        if bit == "1" and not issubclass(given, Buffer | None):
            return f"argument {number} must be a Buffer or None, not {given.__name__}"
        if bit == "0" and not issubclass(given, Integral):
            return f"argument {number} must be an integer, not {given.__name__}"
    return None


@dataclass(frozen=True)
class Copy:
    target: Buffer
    source: Buffer

    @property
    def is_pageable(self) -> bool:
        return self.target.is_pageable or self.source.is_pageable


Step = Launch | Copy
