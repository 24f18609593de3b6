"""The host's witness buffers, which are kept between proofs because pinning one takes time."""

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.steps import Buffer, Words
from cuzk_nb.witness.values import Witness

_LEAST_PINNED_BYTES = 8 << 20


class HostBuffer:
    """Room for a, b and c if the host computes them, and then for one partition's witness.

    Budgets count it as `nbytes`, which is 32 for each value. Most witnesses fill little of that,
    and only the part that is filled or pinned takes memory.
    """

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._words: Words | None = None
        self._pinned: Buffer | None = None

    @property
    def words(self) -> Words:
        if self._words is None:
            self._words = Witness.new_room(self.nbytes // SCALAR_BYTES, pinnable=True)
        return self._words

    @property
    def has_tried_pin(self) -> bool:
        return self._pinned is not None

    @property
    def was_refused_a_pin(self) -> bool:
        return self._pinned is not None and self._pinned.is_pageable

    def needs_pin(self, filled: int) -> bool:
        return self._pinned is None or self._pinned.nbytes < filled

    def pin(self, backend: Backend, filled: int) -> None:
        """Pins the bytes that are filled, and some more for later witnesses.

        A pin cannot grow, so what was pinned before moves to new pages.
        """
        if self._pinned is not None:
            old, self._words = self.words[: filled // SCALAR_BYTES], None
            self.words[: len(old)] = old
        wanted = max(_LEAST_PINNED_BYTES, filled + filled // 4)
        self._pinned = backend.pin(self.words[: wanted // SCALAR_BYTES])

    def buffer(self) -> Buffer:
        return self._pinned or Buffer.of(self.words)


class SpareBuffers:
    """The buffers of one key that no partition is using."""

    def __init__(self) -> None:
        self._buffers: list[HostBuffer] = []

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self._buffers)

    def take(self, nbytes: int, *, pins: bool) -> tuple[HostBuffer, list[HostBuffer]]:
        """Returns the fitting buffer that was given back last, or else a new one.

        It also removes and returns all that do not fit. Unpinning can stall a device, so that is
        better done when a tuning starts than spread over its run.
        """
        unfit = [x for x in self._buffers if x.nbytes != nbytes or (x.has_tried_pin and not pins)]
        self._buffers = [x for x in self._buffers if x not in unfit]
        return self._buffers.pop() if self._buffers else HostBuffer(nbytes), unfit

    def give(self, buffer: HostBuffer) -> None:
        self._buffers.append(buffer)

    def shrink_to(self, nbytes: int) -> list[HostBuffer]:
        """Removes the buffers that have been spare the longest, and returns them."""
        removed = []
        while self._buffers and self.nbytes > nbytes:
            removed.append(self._buffers.pop(0))
        return removed
