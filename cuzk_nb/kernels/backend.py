"""What a backend offers: memory, MSM plans, and scripts that run lists of steps."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve, Group
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.script import Script
from cuzk_nb.kernels.steps import Buffer, Copy, Step, Words

PIN_REFUSED = "CUDA refused to pin host memory, so some copies use pageable memory, which is slower"


@dataclass(frozen=True)
class Mirror:
    """An array on the host and its twin on the device."""

    host: Words
    device: Buffer
    host_buffer: Buffer
    """`host`, as the device copies it: pinned, unless that was refused."""

    @property
    def upload(self) -> Copy:
        return Copy(self.device, self.host_buffer)

    @property
    def download(self) -> Copy:
        return Copy(self.host_buffer, self.device)


@dataclass(frozen=True)
class Table:
    """Copies of an MSM's bases, end to end, each 2^bits times the one before."""

    copies: int = 1
    bits: int = 0
    payback: int = field(default=0, compare=False)
    """After about this many MSMs it has saved what it cost to build."""


@dataclass(frozen=True)
class Msm:
    """The sizes of an MSM, which is all that planning one needs."""

    group: Group
    count: int
    dense: int
    """About how many of the scalars are above one. It steers the plan, never the result."""
    most_dense: int
    """At most how many are. Scratch memory is sized by it."""
    table: Table = Table()


@dataclass(frozen=True)
class MsmLimits:
    """What trades an MSM's speed against its memory."""

    scratch_bytes: int
    """A plan that cannot keep to this takes the least that it can."""
    slice_points: int | None = None
    """G1 bases are taken this many at a time, and G2 bases half as many. That rules out a table."""


@dataclass(frozen=True)
class MsmBuffers:
    scalars: Buffer
    indices: Buffer | None
    """Point i takes scalars[indices[i]], or without these scalars[i]."""
    scratch: Buffer
    sums: Buffer


class MsmPlan(ABC):
    """Adds slices of the bases in turn. Then the result is Σ 2^k·sums[k], in XYZZ coordinates."""

    MOST_SUMS = 288

    msm: Msm
    slice_points: int
    scratch_bytes: int
    sums: int
    products: float | None = None
    """About how many products of the coordinates' field its additions make, if it can tell."""

    @abstractmethod
    def steps(self, first: int, points: Buffer, buffers: MsmBuffers) -> list[Step]:
        """Adds the slice at `points`, which starts with base `first`. The last also finishes."""

    def slices(self) -> list[tuple[int, int, int]]:
        """Each slice's first base, and its offset and size in bytes. There is at least one."""
        count, size = self.msm.count, self.msm.group.point_bytes
        firsts = range(0, count or 1, self.slice_points or 1)
        return [(i, i * size, min(self.slice_points, count - i) * size) for i in firsts]

    def all_steps(self, points: Buffer, buffers: MsmBuffers) -> list[Step]:
        """`points` is the whole table, if there is one."""
        parts = ((first, points.rest(offset)) for first, offset, _ in self.slices())
        return [step for first, part in parts for step in self.steps(first, part, buffers)]


class Lane(Protocol):
    """One worker's way onto a device. It runs one script at a time."""

    def script(self, threads: int | None = None, *, timed: bool = True) -> Script: ...


class Backend(ABC):
    name: str
    """Either "cuda" or "cpu"."""
    device: str
    """The hardware, in words."""
    clock: str
    """What times its stages, in words."""
    tile_lanes: int
    """Items that share one NTT tile."""
    has_own_memory: bool
    bus_id: str | None = None
    """How NVML finds the device."""
    _has_warned_of_pins = False

    def prepare(self, curve: Curve) -> None:  # noqa: B027
        """Does ahead of time whatever the first proof on `curve` would wait for."""

    def annotate(self, text: str) -> AbstractContextManager[None]:
        """Names a range of this thread's time for a profiler."""
        return nullcontext()

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def empty(self, nbytes: int) -> Buffer: ...

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> Buffer:
        """`array` where kernels can read it. They must not write to it: it may be no copy."""

    @abstractmethod
    def copy(self, target: Buffer, source: Buffer) -> None:
        """Copies between any two memories, and waits for it."""

    def pin(self, array: NDArray[Any]) -> Buffer:
        """Page-locks an array from `pages`, for as long as the result lives.

        If the driver refuses, as it often does on WSL2, the result is pageable.
        """
        return Buffer.of(array)

    @abstractmethod
    def plan_msm(self, msm: Msm, limits: MsmLimits) -> MsmPlan: ...

    def choose_table(self, msm: Msm, limits: MsmLimits, most_copies: int) -> Table:
        """The table that suits `msm`, which may be no more than its bases."""
        return Table()

    @abstractmethod
    def compile(self, steps: Sequence[Step]) -> Any:
        """Makes steps ready for `Script.kernels`, any number of times.

        On a GPU they become a graph, which must hold no copy of pageable memory.
        """

    @abstractmethod
    def lane(self) -> Lane: ...

    def download(self, buffer: Buffer, into: Words | None = None) -> Words:
        """A copy of `buffer` on the host: `into`, or a new flat array."""
        words = np.empty(buffer.nbytes // 8, np.uint64) if into is None else into
        assert words.nbytes == buffer.nbytes
        self.copy(Buffer.of(words), buffer)
        return words

    def mirror(self, rows: int, columns: int) -> Mirror:
        words = pages((rows, columns), np.uint64)
        return Mirror(words, self.empty(words.nbytes), self.pin(words))

    def replay(self, steps: Sequence[Step]) -> Callable[[], object]:
        """A function that runs the steps and waits for them."""
        if not (self.has_own_memory and any(map(_is_pageable_copy, steps))):
            return self._replay_compiled(steps)
        if not self._has_warned_of_pins:
            self._has_warned_of_pins = True
            warnings.warn(PIN_REFUSED, RuntimeWarning, stacklevel=1)
        parts: list[Callable[[], object]] = []
        for are_pageable, group in groupby(steps, _is_pageable_copy):
            if are_pageable:
                copies = (step for step in group if isinstance(step, Copy))
                parts += [partial(self.copy, copy.target, copy.source) for copy in copies]
            else:
                parts.append(self._replay_compiled(list(group)))

        def run_parts() -> None:
            for part in parts:
                part()

        return run_parts

    def run(self, steps: Sequence[Step]) -> None:
        self.replay(steps)()

    def _replay_compiled(self, steps: Sequence[Step]) -> Callable[[], object]:
        script = self.lane().script(timed=False)
        script.kernels("run", self.compile(steps))
        script.sync()
        return script.run


def _is_pageable_copy(step: Step) -> bool:
    return isinstance(step, Copy) and step.is_pageable
