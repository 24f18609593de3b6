"""Scaling and transforming a vector of points of G1, in place on the host.

The points must be in the subgroup. The device holds only a slice of the vector at a time. The
kernels are in `native/ops/point_multiples.hpp`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cuzk_nb.curves import Group
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.steps import Buffer, Launch, Words
from cuzk_nb.progress import Advance

_SLICE_ON_GPU, _SLICE_ON_CPU = 1 << 23, 1 << 15


def scale_points(
    backend: Backend,
    group: Group,
    points: Words,
    factors: Words,
    advance: Advance,
    plus: Words | None = None,
) -> None:
    """Makes each point factors[i]·points[i] + plus[i]. One factor may stand for all of them."""
    stride, size = int(len(factors) > 1), _slice_size(backend)
    for first in range(0, len(points), size):
        part = slice(first, first + size)
        split = backend.upload(_split(group, factors[part] if stride else factors))
        addends = None if plus is None else backend.upload(plus[part])
        with _on_device(backend, points[part]) as target:
            count = len(points[part])
            backend.run([Launch("scale_points", group, count, target, split, stride, addends)])
        advance(count)


def transform_points(
    backend: Backend, group: Group, points: Words, root: int, advance: Advance
) -> None:
    """Makes point j the sum of root^(j·k)·points[k] over all k.

    The number of points must be the order of `root`, and a power of two. `advance` hears of
    `transform_multiples` multiples in all.
    """
    curve, n = group.curve, len(points)
    if n > 1:
        half = Domain(CpuBackend(), curve, n // 2, root)
        twiddles = _split(group, half.powers(root, bit_reversed=True))
        _Transform(backend, group, twiddles, advance).block(points, 0)
        bit_reverse_points(group, points)


def transform_multiples(n: int) -> int:
    """The multiples of a point that a transform of n points computes."""
    return n // 2 * (n.bit_length() - 1)


def bit_reverse_points(group: Group, points: Words) -> None:
    library.call("bit_reverse_points", group, len(points), points, len(points).bit_length() - 1)


class _Transform:
    """The stages from natural to bit-reversed order. Block k's halves are blocks 2k and 2k + 1."""

    def __init__(self, backend: Backend, group: Group, twiddles: Words, advance: Advance) -> None:
        self._backend, self._group = backend, group
        self._twiddles, self._advance = twiddles, advance

    def block(self, points: Words, number: int) -> None:
        if len(points) <= _slice_size(self._backend):
            self._all_stages(points, number)
            return
        low, high = np.split(points, 2)
        self._first_stage(low, high, number)
        self.block(low, 2 * number)
        self.block(high, 2 * number + 1)

    def _first_stage(self, low: Words, high: Words, number: int) -> None:
        """Takes a block that is too large for the device, a piece of each half at a time."""
        backend, size = self._backend, _slice_size(self._backend) // 2
        for first in range(0, len(low), size):
            part = slice(first, first + size)
            with _on_device(backend, low[part]) as x, _on_device(backend, high[part]) as y:
                self._butterflies(x, y, self._twiddles[number : number + 1], size)

    def _all_stages(self, points: Words, number: int) -> None:
        with _on_device(self._backend, points) as x:
            for stage in range(len(points).bit_length() - 1):
                half = len(points) >> stage + 1
                twiddles = self._twiddles[number << stage : number + 1 << stage]
                self._butterflies(x, x.rest(half * self._group.point_bytes), twiddles, half)

    def _butterflies(self, low: Buffer, high: Buffer, twiddles: Words, half: int) -> None:
        count = len(twiddles) * half
        operands = (low, high, self._backend.upload(twiddles), half.bit_length() - 1)
        self._backend.run([Launch("point_butterflies", self._group, count, *operands)])
        self._advance(count)


def _split(group: Group, scalars: Words) -> Words:
    split = np.empty_like(scalars)
    library.call("split_scalars", group, len(scalars), split, scalars)
    return split


@contextmanager
def _on_device(backend: Backend, points: Words) -> Iterator[Buffer]:
    """Gives a buffer of the points. What kernels write there is in `points` after the block."""
    if backend.has_own_memory:
        yield (buffer := backend.upload(points))
        backend.download(buffer, points)
    else:
        yield Buffer.of(points)


def _slice_size(backend: Backend) -> int:
    return _SLICE_ON_GPU if backend.has_own_memory else _SLICE_ON_CPU
