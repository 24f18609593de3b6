"""What marks a timeline as predicted, and says how far it can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cuzk_nb.timeline.words import duration

MOST_REPLAY_ERROR = 0.1
"""A recording whose replay misses it by more than this share has something that replays lack."""


@dataclass(frozen=True)
class Prediction:
    changes: Mapping[str, str | int]
    """The knobs that differ from the recording's."""
    faster: Mapping[str, float]
    """The stages that were made faster, each with its factor."""
    measured_s: float
    """How long the replayed partitions took in the recording."""
    replayed_s: float
    """How long they take when they are replayed with nothing changed."""
    assumptions: Sequence[str]
    """Sentences that say what the prediction assumed, or cannot know."""

    @property
    def question(self) -> str:
        """What was changed, in words, as in "concurrency 8, ntt 2× as fast"."""
        parts = [f"{knob} {value}" for knob, value in self.changes.items()]
        parts += [f"{stage} {factor:g}× as fast" for stage, factor in self.faster.items()]
        return ", ".join(parts) or "nothing changed"

    @property
    def is_reliable(self) -> bool:
        return abs(self.replayed_s - self.measured_s) <= MOST_REPLAY_ERROR * self.measured_s

    @property
    def check(self) -> str:
        """A sentence on how well the recording itself is replayed."""
        times = (
            f"with nothing changed, the replay takes {duration(self.replayed_s)} "
            f"where the recording took {duration(self.measured_s)}"
        )
        return f"As a check, {times}" if self.is_reliable else f"Do not rely on it: {times}"

    def __str__(self) -> str:
        heading = f"This is a prediction for {self.question}. {self.check}."
        return "\n".join([heading, *(f"- {sentence}" for sentence in self.assumptions)])
