"""The result of proving."""

from dataclasses import dataclass

from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.pipeline.jobs import JobResult
from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.words import counted


@dataclass(frozen=True, repr=False)
class Run:
    jobs: list[JobResult]
    """In the order of submission."""
    timeline: Timeline
    tuning: Tuning
    backend: str
    """Either "cuda" or "cpu"."""
    key: ProvingKey
    seconds: float
    """From the first synthesis to the last verdict. Loading the key comes before."""
    checked: bool
    """False if verification was turned off."""
    notes: tuple[str, ...] = ()

    @property
    def proofs(self) -> list[Proof]:
        """One for each partition that finished, in the order of submission."""
        return [proof for job in self.jobs for proof in job.proofs]

    @property
    def verified(self) -> bool:
        """Whether every partition gave a proof, and every proof was verified."""
        return self.checked and not self.unfinished

    @property
    def unfinished(self) -> int:
        return sum(job.partitions - len(job.proofs) for job in self.jobs)

    @property
    def verdict(self) -> str:
        done = counted(len(self.proofs), "proof") + (" verified" if self.checked else ", unchecked")
        return done + f", {self.unfinished:,} missing" * bool(self.unfinished)

    def __repr__(self) -> str:
        return f"<Run: {self.verdict}>"
