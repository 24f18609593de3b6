"""Work as data, so that one description serves both backends and replays without Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve, Group

Words = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A range of a backend's memory, valid for as long as `owner` lives."""

    address: int
    nbytes: int
    owner: object
    is_pageable: bool = False
    """Whether it is the host's memory and not pinned, so that a GPU copies it more slowly."""

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Buffer":
        assert array.flags.c_contiguous
        return cls(array.ctypes.data, array.nbytes, array, is_pageable=True)

    def part(self, offset: int, nbytes: int) -> "Buffer":
        assert 0 <= offset <= offset + nbytes <= self.nbytes
        return Buffer(self.address + offset, nbytes, self.owner, self.is_pageable)

    def rest(self, offset: int) -> "Buffer":
        return self.part(offset, self.nbytes - offset)

    def split(self, parts: int) -> list["Buffer"]:
        size = self.nbytes // parts
        return [self.part(i * size, size) for i in range(parts)]


Argument = Buffer | int | None


class Launch:
    """A kernel over `items` items. The arguments are the fields of its C++ struct, in order."""

    def __init__(
        self, kernel: str, over: Curve | Group | None, items: int, *arguments: Argument
    ) -> None:
        self.kernel = kernel
        self.over = over
        self.items = items
        self.arguments = arguments

    def words(self) -> list[int]:
        return [a.address if isinstance(a, Buffer) else a or 0 for a in self.arguments]


@dataclass(frozen=True)
class Copy:
    target: Buffer
    source: Buffer

    @property
    def is_pageable(self) -> bool:
        return self.target.is_pageable or self.source.is_pageable


Step = Launch | Copy
