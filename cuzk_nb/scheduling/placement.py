"""Where each part of a partition's window runs, and under which lock, as data.

A window has four steps: `reserve` a slot of device memory, `upload` the witness, run the `kernels`,
and `blind` the proof. cuzk's phases differ in which lock covers each step, in which stages run on
the host, and in whether the worker blinds. `pipeline/window.py` carries out any placement.
"""

import functools
from dataclasses import dataclass

from cuzk_nb.scheduling.tuning import Tuning

COMPUTE_LOCK, MEMORY_LOCK = "compute lock", "memory lock"

_LOCK_OF_EACH_STEP: dict[str, dict[str, str]] = {
    "coarse": {"upload": COMPUTE_LOCK, "kernels": COMPUTE_LOCK, "blind": COMPUTE_LOCK},
    "narrow": {"upload": COMPUTE_LOCK, "kernels": COMPUTE_LOCK},
    "two-lock": {"reserve": MEMORY_LOCK, "upload": MEMORY_LOCK, "kernels": COMPUTE_LOCK},
    "none": {},
}


@dataclass(frozen=True)
class Placement:
    sections: tuple[tuple[str | None, tuple[str, ...]], ...]
    """The window's steps in order, grouped by the lock that is held over them."""
    host_stages: tuple[str, ...]
    pins_witness: bool
    syncs_each_batch: bool

    @classmethod
    @functools.lru_cache
    def of(cls, tuning: Tuning) -> "Placement":
        locks = dict(_LOCK_OF_EACH_STEP[tuning.lock])
        if tuning.prestage == "async":
            locks.pop("upload", None)
        steps = ["reserve", "upload", "kernels"]
        if tuning.finalizer == "inline" or "blind" in locks:
            steps.append("blind")  # Otherwise a finalizer blinds, after the window.
        sections: list[tuple[str | None, tuple[str, ...]]] = []
        for step in steps:
            lock = locks.get(step)
            if lock is not None and sections and sections[-1][0] == lock:
                sections[-1] = (lock, (*sections[-1][1], step))
            else:
                sections.append((lock, (step,)))
        return cls(
            tuple(sections),
            tuning.host_stages,
            pins_witness=tuning.prestage != "off",
            syncs_each_batch=tuning.msm_sync == "per-batch",
        )
