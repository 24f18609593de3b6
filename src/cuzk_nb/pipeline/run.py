"""The result of proving."""

from dataclasses import dataclass

from cuzk_nb.groth16.keys import Proof, ProvingKey
from cuzk_nb.timeline.spans import Timeline


@dataclass(frozen=True, repr=False)
class Run:
    proofs: list[Proof]
    """In the order of the witnesses."""
    verified: bool
    """True if every proof was verified; False only when verification was turned off."""
    timeline: Timeline
    backend: str
    """Either "cuda" or "cpu"."""
    key: ProvingKey

    @property
    def verdict(self) -> str:
        proofs = f"{len(self.proofs):,} proof{'s' * (len(self.proofs) != 1)}"
        return f"{proofs} verified" if self.verified else f"{proofs}, unchecked"

    def __repr__(self) -> str:
        return f"<Run: {self.verdict}>"
