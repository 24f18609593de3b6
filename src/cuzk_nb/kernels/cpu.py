"""The CPU backend: the GPU's arithmetic headers, compiled and threaded."""

import ctypes
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.kernels import host
from cuzk_nb.kernels.backend import (
    Backend,
    Buffer,
    Launch,
    Mirror,
    Msm,
    MsmPlan,
    Program,
    Stage,
)
from cuzk_nb.timeline.spans import Span


class CpuBackend(Backend):
    name = "cpu"
    clock = "the host's clock"
    tile_lanes = 1

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or host.usable_cpus()
        self.device = f"CPU, {self.threads} thread{'s' * (self.threads > 1)}"

    def empty(self, nbytes: int) -> Buffer:
        return Buffer.of(np.empty(-(-nbytes // 8), np.uint64)).part(0, nbytes)

    def upload(self, array: NDArray[Any]) -> Buffer:
        return Buffer.of(np.require(array, requirements=["C", "A"]))

    def copy(self, target: Buffer, source: Buffer) -> None:
        ctypes.memmove(target.address, source.address, source.nbytes)

    def mirror(self, rows: int, columns: int) -> Mirror:
        words = np.empty((rows, columns), np.uint64)
        return Mirror(words, Buffer.of(words))

    def plan_msms(self, msms: Sequence[Msm]) -> list[MsmPlan]:
        plans = []
        for m in msms:
            total = self.mirror(1, 2 * m.group.words)
            launch = Launch("msm", m.group, m.count, total.device, m.points, m.scalars, m.indices)
            plans.append(MsmPlan(m.group, [launch], total))
        return plans

    def program(self, stages: Sequence[Stage]) -> Program:
        return _CpuProgram([stage for stage in stages if stage.steps], self.threads)


class _CpuProgram(Program):
    """One native call for each stage, so that an interrupt gets through between them."""

    def __init__(self, stages: Sequence[Stage], threads: int) -> None:
        self._threads = threads
        self._scripts = []
        for stage in stages:
            launches = [step for step in stage.steps if isinstance(step, Launch)]
            assert len(launches) == len(stage.steps), "this backend's mirrors make no copies"
            self._scripts.append((stage, host.Script(launches)))

    def run(self) -> list[Span]:
        spans = []
        for stage, script in self._scripts:
            start = time.perf_counter()
            spans.append(Span(stage.name, stage.kind, start, start + script.run(self._threads)))
        return spans
