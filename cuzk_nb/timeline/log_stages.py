"""Sorts the stage durations in a cuzk log into partitions, when several GPUs print them at once.

A partition prints a line for each stage that it runs under its GPU's lock, and its total last. No
line names a job or a device, but a partition's stages add up to its total.
"""

import itertools
from collections.abc import Mapping

_EARLIER_STAGES = ("ntt_msm_h", "barrier_wait", "batch_add")
"""The stages before `tail_msm`, which is on the same line as the total."""

_MOST_GPUS_MATCHED = 16
"""Matching tries every combination of three stages, so their number needs a bound."""


class PendingStages:
    """The milliseconds of stages whose partitions have not yet printed a total, oldest first."""

    def __init__(self) -> None:
        self._pending: dict[str, list[int]] = {stage: [] for stage in _EARLIER_STAGES}

    def add(self, line: Mapping[str, int], gpus: int) -> None:
        """Keeps a line's stages, and at most one duration of each stage for each GPU.

        A GPU runs one partition at a time, so older durations come from partitions that failed.
        """
        for stage, ms in line.items():
            if (pending := self._pending.get(stage)) is not None:
                pending.append(ms)
                if len(pending) > gpus or len(pending) > _MOST_GPUS_MATCHED:
                    del pending[0]

    def take(self, last_line: Mapping[str, int]) -> dict[str, int]:
        """Removes and returns the stages of the partition that printed this line with its total."""
        pending = {stage: listed for stage, listed in self._pending.items() if listed}
        choices = itertools.product(*pending.values())
        if "barrier_wait" in pending:
            earlier = last_line["gpu_total"] - last_line.get("tail_msm", 0)
            chosen = min(choices, key=lambda choice: abs(earlier - sum(choice)))
        else:  # Before March 2026 the barrier had no line, so the stages do not add up.
            chosen = next(choices)
        stages = dict(zip(pending, chosen, strict=True))
        for stage, ms in stages.items():
            pending[stage].remove(ms)
        return stages | dict(last_line)
