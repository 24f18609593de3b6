"""What a backend offers: memory, MSM plans, and scripts that run lists of steps."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve, Group
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.script import Script
from cuzk_nb.kernels.steps import Buffer, Copy, Scalars, Step, Words

PIN_REFUSED = "CUDA refused to pin host memory, so some copies use pageable memory, which is slower"


class Mirror(NamedTuple):
    """An array on the host and a buffer of the same size on the device, to copy between."""

    host: Words
    device: Buffer
    host_buffer: Buffer
    """The memory of `host`. It is pinned, unless the driver refused to pin it."""

    @property
    def upload(self) -> Copy:
        return Copy(self.device, self.host_buffer)

    @property
    def download(self) -> Copy:
        return Copy(self.host_buffer, self.device)


@dataclass(frozen=True)
class Table:
    """Precomputed multiples of an MSM's bases, which spend memory to save additions.

    It holds `copies` copies of the bases end to end, and each is 2^bits times the one before.
    """

    copies: int = 1
    bits: int = 0
    payback: int = field(default=0, compare=False)
    """After about this many MSMs, the table has saved as much time as building it took."""


@dataclass(frozen=True)
class Msm:
    """The sizes of a multi-scalar multiplication Σ scalars[i]·bases[i]. A plan needs only these."""

    group: Group
    count: int
    """The number of bases."""
    wide_count: int
    """An estimate of how many scalars are wide (above one). A wrong estimate only costs speed."""
    most_wide: int
    """An upper bound on the wide scalars. It must hold, because it sizes the scratch memory."""
    table: Table = Table()


@dataclass(frozen=True)
class MsmLimits:
    """Limits on the memory of an MSM. Lower limits make it slower."""

    scratch_bytes: int
    """The most scratch memory to use. If no plan fits, the one that needs the least is chosen."""
    slice_points: int | None = None
    """The bases in one slice of G1; a slice of G2 has half as many. A sliced MSM has no table."""


class MsmBuffers(NamedTuple):
    """The device memory that an MSM uses, apart from its bases."""

    scalars: Scalars
    indices: Buffer | None
    """Base i is multiplied by scalars[indices[i]], or by scalars[i] if `indices` is None."""
    scratch: Buffer
    sums: Buffer


class MsmPlan(ABC):
    """How a backend computes one MSM, a slice of the bases at a time.

    The steps leave `sums` partial sums in XYZZ coordinates, and the result is Σ 2^k·sums[k].
    """

    MOST_SUMS = 288
    """No plan leaves more partial sums: a scalar's bits, and the top window's overshoot."""

    msm: Msm
    slice_points: int
    scratch_bytes: int
    sums: int
    products: float | None = None
    """An estimate of the plan's products in the coordinates' field, or None if it has none."""

    @abstractmethod
    def steps(self, first: int, points: Buffer, buffers: MsmBuffers) -> list[Step]:
        """Returns the steps that add the slice at `points`, whose first base has index `first`.

        The steps of the last slice also write the partial sums.
        """

    def slices(self) -> list[tuple[int, int, int]]:
        """Lists each slice's first base, byte offset and byte size. An empty MSM has one slice."""
        count, size = self.msm.count, self.msm.group.point_bytes
        firsts = range(0, count or 1, self.slice_points or 1)
        return [(i, i * size, min(self.slice_points, count - i) * size) for i in firsts]

    def all_steps(self, points: Buffer, buffers: MsmBuffers) -> list[Step]:
        """Returns the steps of every slice. `points` holds all the bases, or their whole table."""
        parts = ((first, points.rest(offset)) for first, offset, _ in self.slices())
        return [step for first, part in parts for step in self.steps(first, part, buffers)]


class Lane(Protocol):
    """The streams through which one worker uses a device. A lane runs one script at a time."""

    def script(self, threads: int | None = None, *, timed: bool = True) -> Script: ...


class Backend(ABC):
    """A device that runs kernels: the CPU, or one GPU."""

    name: str
    """Either "cuda" or "cpu"."""
    device: str
    """The name of the hardware, for people to read."""
    clock: str
    """The name of the clock that times the stages, for people to read."""
    tile_lanes: int
    """How many items of a launch work together on one tile of the NTT."""
    has_own_memory: bool
    """Whether data must be copied from the host before kernels can read it."""
    total_bytes = 0
    """The size of its own memory, if it has any."""
    bus_id: str | None = None
    """A GPU's address on the PCI bus, by which NVML finds it."""
    filling_rows = 0
    """About how many rows it takes to fill the device. The kernels of a smaller proof leave room
    for others beside them."""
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
        """Puts `array` where kernels can read it. They must not write: it may not be a copy."""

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
        """Returns the best table for `msm`. A table of one copy is just the bases."""
        return Table()

    @abstractmethod
    def compile(self, *chains: Sequence[Step]) -> Any:
        """Makes chains of steps ready for `Script.kernels`, any number of times.

        Each chain runs in order, and several may run side by side. On a GPU they become one graph,
        which must hold no copy of pageable memory.
        """

    @abstractmethod
    def lane(self) -> Lane: ...

    def download(self, buffer: Buffer, into: Words | None = None) -> Words:
        """Returns a copy of `buffer` on the host, in `into` or in a new flat array."""
        words = np.empty(buffer.nbytes // 8, np.uint64) if into is None else into
        assert words.nbytes == buffer.nbytes
        self.copy(Buffer.of(words), buffer)
        return words

    def mirror(self, rows: int, columns: int) -> Mirror:
        words = pages((rows, columns), np.uint64)
        return Mirror(words, self.empty(words.nbytes), self.pin(words))

    def replay(self, steps: Sequence[Step]) -> Callable[[], object]:
        """Returns a function that runs the steps and waits for them."""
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
