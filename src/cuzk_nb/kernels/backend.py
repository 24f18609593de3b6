"""What a backend offers: memory, MSM plans, and running lists of steps.

Everything above this file describes work as data (`Launch`, `Copy`, `Stage`), so one description
serves both backends and can be replayed without Python between the steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve, Group
from cuzk_nb.timeline.spans import Kind, Span

Words = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A range of a backend's memory, valid for as long as `owner` lives."""

    address: int
    nbytes: int
    owner: object

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Buffer":
        assert array.flags.c_contiguous
        return cls(array.ctypes.data, array.nbytes, array)

    def part(self, offset: int, nbytes: int) -> "Buffer":
        assert 0 <= offset <= offset + nbytes <= self.nbytes
        return Buffer(self.address + offset, nbytes, self.owner)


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


Step = Launch | Copy


@dataclass(frozen=True)
class Stage:
    name: str
    kind: Kind
    steps: Sequence[Step]


@dataclass(frozen=True)
class Mirror:
    """An array on the host and its twin on the device, with the steps that copy each way.

    On the CPU backend the two are the same memory, and there are no steps.
    """

    host: Words
    device: Buffer
    upload: Sequence[Step] = ()
    download: Sequence[Step] = ()


@dataclass(frozen=True)
class Msm:
    """Σ scalars[indices[i]]·points[i], or Σ scalars[i]·points[i] without indices."""

    group: Group
    points: Buffer
    scalars: Buffer
    indices: Buffer | None
    dense: int
    """About how many of the scalars are above one. It steers the plan, never the result."""

    @property
    def count(self) -> int:
        return self.points.nbytes // self.group.point_bytes


@dataclass(frozen=True)
class MsmPlan:
    """After `steps` and `sums.download`, the result is Σ 2^k·sums.host[k]."""

    group: Group
    steps: Sequence[Step]
    sums: Mirror


class Program(ABC):
    """Stages made ready to run, any number of times."""

    @abstractmethod
    def run(self) -> list[Span]:
        """Runs the stages in order, waits for the last, and returns when each one ran."""


class Backend(ABC):
    name: str
    """"cuda" or "cpu"."""
    device: str
    """The hardware, in words."""
    clock: str
    """What times its stages, in words."""
    tile_lanes: int
    """Items that share one NTT tile."""

    def prepare(self, curve: Curve) -> None:  # noqa: B027
        """Does ahead of time whatever the first proof on `curve` would wait for."""

    @abstractmethod
    def empty(self, nbytes: int) -> Buffer: ...

    @abstractmethod
    def upload(self, array: NDArray[Any]) -> Buffer:
        """`array` where kernels can read it. They must not write to it: it may be no copy."""

    @abstractmethod
    def copy(self, target: Buffer, source: Buffer) -> None:
        """Copies between any two memories, and waits for it."""

    def download(self, buffer: Buffer, into: Words | None = None) -> Words:
        """A copy of `buffer` on the host: `into`, or a new flat array."""
        words = np.empty(buffer.nbytes // 8, np.uint64) if into is None else into
        assert words.nbytes == buffer.nbytes
        self.copy(Buffer.of(words), buffer)
        return words

    @abstractmethod
    def mirror(self, rows: int, columns: int) -> Mirror: ...

    @abstractmethod
    def plan_msms(self, msms: Sequence[Msm]) -> list[MsmPlan]:
        """Plans that share their scratch memory, so they must run one after another."""

    @abstractmethod
    def program(self, stages: Sequence[Stage]) -> Program:
        """Stages without steps are left out."""

    def run(self, steps: Sequence[Step]) -> None:
        self.program([Stage("run", "kernel", steps)]).run()
