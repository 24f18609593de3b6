"""The host's witness buffers, which are kept between proofs because pinning one takes time."""

import numpy as np

from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.steps import Buffer, Words


class HostBuffer:
    """Room for one partition's witness, and for a, b and c if the host computes them."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self._words: Words | None = None
        self._pinned: Buffer | None = None

    @property
    def words(self) -> Words:
        if self._words is None:
            self._words = pages((self.nbytes // SCALAR_BYTES, SCALAR_WORDS), np.uint64)
        return self._words

    @property
    def has_tried_pin(self) -> bool:
        return self._pinned is not None

    @property
    def was_refused_a_pin(self) -> bool:
        return self._pinned is not None and self._pinned.is_pageable

    def pin(self, backend: Backend) -> None:
        self._pinned = backend.pin(self.words)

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
