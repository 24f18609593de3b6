"""A job of the daemon: what is known of it while it runs, and its result afterwards."""

import asyncio
import time
from dataclasses import dataclass, field

from cuzk_nb.serve import proving_pb2 as wire
from cuzk_nb.serve.keys import Rank
from cuzk_nb.serve.requests import Kind

Result = wire.AwaitProofResponse


@dataclass(slots=True)
class PartitionRecord:
    state: str = "pending"
    """As in cuzk: pending, synthesizing, synth_done, gpu or done."""
    since: float = 0.0
    """When it came into that state."""
    worker_on: int | None = None
    """The device on which it has one of this process's workers."""
    is_open_in_log: bool = False
    """Whether the log has a start of it that lacks an end."""
    synthesis_seconds: float | None = None
    window_seconds: float | None = None
    kernel_seconds: float = 0.0


@dataclass(eq=False)
class Job:
    """Its times are on the clock of `time.perf_counter`."""

    id: str
    number: int
    kind: Kind
    priority: int
    digest: str
    weight: int
    arrived: float = field(default_factory=time.perf_counter)
    is_read: bool = False
    """Whether its payload has been read."""
    began: float | None = None
    """When its first partition began."""
    key_seconds: float = 0.0
    """How long it waited for its key to be read."""
    partitions: list[PartitionRecord] = field(default_factory=list)
    """It is empty until the job has first had its key."""
    attempt: int = 1
    """It goes up when the job gives its key up, and has to start its other partitions anew."""
    callers: int = 0
    """How many calls of `Prove` are waiting for it."""
    is_detached: bool = False
    """Whether `SubmitProof` has asked for it, so that it goes on without a caller."""
    work: asyncio.Task[bytes] | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    result: Result | None = None

    @property
    def label(self) -> str:
        """Its name in the scheduler and the timeline. Unlike its id, no other job ever has it."""
        again = f", attempt {self.attempt}" if self.attempt > 1 else ""
        return f"job {self.number} ({self.id}){again}"

    @property
    def rank(self) -> Rank:
        return -self.priority, self.number

    def answer(self, status: Result.Status, proof: bytes = b"", error: str = "") -> Result:
        now = time.perf_counter()
        return Result(
            job_id=self.id,
            status=status,
            proof=proof,
            error_message=error,
            queue_wait_ms=milliseconds((self.began or now) - self.arrived - self.key_seconds),
            srs_load_ms=milliseconds(self.key_seconds),
            synthesis_ms=milliseconds(sum(x.synthesis_seconds or 0 for x in self.partitions)),
            gpu_compute_ms=milliseconds(sum(x.kernel_seconds for x in self.partitions)),
            total_ms=milliseconds(now - self.arrived),
        )


def milliseconds(seconds: float) -> int:
    return max(0, round(1e3 * seconds))
