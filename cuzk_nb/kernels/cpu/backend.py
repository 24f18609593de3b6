"""The CPU backend. It runs the compiled library's kernels on the host's threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Backend, Lane, Msm, MsmBuffers, MsmLimits, MsmPlan
from cuzk_nb.kernels.script import Script, copy_launch
from cuzk_nb.kernels.steps import Buffer, Copy, Launch, Step
from cuzk_nb.machine import available_memory, usable_cpus


class CpuBackend(Backend):
    name = "cpu"
    clock = "the host's clock"
    tile_lanes = 1
    has_own_memory = False

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cpus()
        self.device = "CPU, 1 core" if self.threads == 1 else f"CPU, {self.threads} cores"

    def free_bytes(self) -> int:
        return available_memory()

    def empty(self, nbytes: int) -> Buffer:
        return Buffer.of(np.empty(-(-nbytes // 8), np.uint64)).part(0, nbytes)

    def upload(self, array: NDArray[Any]) -> Buffer:
        return Buffer.of(np.require(array, requirements=["C", "A"]))

    def copy(self, target: Buffer, source: Buffer) -> None:
        library.run([copy_launch(Copy(target, source))])

    def plan_msm(self, msm: Msm, limits: MsmLimits) -> MsmPlan:
        return _CpuMsm(msm)

    def compile(self, *chains: Sequence[Step]) -> list[Launch]:
        steps = (step for chain in chains for step in chain)
        return [copy_launch(step) if isinstance(step, Copy) else step for step in steps]

    def lane(self) -> Lane:
        return self

    def script(self, threads: int | None = None, *, timed: bool = True) -> Script:
        return Script(threads or self.threads, timed=timed)


class _CpuMsm(MsmPlan):
    """A plan of one slice and one launch. The kernel chooses its own windows and memory."""

    def __init__(self, msm: Msm) -> None:
        self.msm, self.slice_points, self.scratch_bytes, self.sums = msm, msm.count, 0, 1

    def steps(self, first: int, points: Buffer, buffers: MsmBuffers) -> list[Step]:
        arguments = (buffers.sums, points, *buffers.scalars, buffers.indices)
        return [Launch("msm", self.msm.group, self.msm.count, *arguments)]
