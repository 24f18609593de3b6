"""Turns a tuning into the counts that the policy works with, for real runs and for replays."""

from cuzk_nb.scheduling.state import Limits
from cuzk_nb.scheduling.tuning import Tuning


def limits_for(
    tuning: Tuning, *, concurrency: int, devices: int, seats: int, key_bytes: int, host_bytes: int
) -> Limits:
    """`seats` is the number of partitions that a worker can prove at once."""
    in_windows = devices * tuning.gpu_workers
    if "g2" in tuning.host_stages:  # A worker moves on while the G2 MSM reads its last witness.
        in_windows *= 2
    return Limits(
        concurrency=concurrency,
        queue_depth=tuning.queue_depth,
        workers=tuning.gpu_workers,
        buffers=concurrency + tuning.queue_depth + seats * in_windows,
        key_bytes=key_bytes,
        host_bytes=host_bytes,
    )
