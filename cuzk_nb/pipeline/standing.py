"""The terms of a standing order, which a daemon keeps open for as long as it has the key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from cuzk_nb.scheduling.state import Phase
from cuzk_nb.timeline.recorder import Recorder


class Move(NamedTuple):
    """A partition has entered a phase."""

    job: str
    partition: int
    phase: Phase
    time: float
    """On the clock of `time.perf_counter`."""
    worker: int | None = None
    """Its worker, once it has had one. The workers of all devices are numbered together."""
    device: int = 0


@dataclass(frozen=True)
class Standing:
    recorder: Recorder
    """All the daemon's orders share it."""
    on_move: Callable[[Move], object]
    """It is called on any thread and under the scheduler's lock, so it must return at once."""
    witness_bytes: int
    """The budget for the witnesses of all keys, in place of a share of the available memory."""
    stays_on_device: bool = False
    """Whether other keys must leave this one on a device, even when they need the room."""
