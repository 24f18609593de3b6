"""What there is to prove: one statement, or a job of several partitions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import SCALAR_WORDS, Curve
from cuzk_nb.kernels.steps import Words


class Statement(ABC):
    """A witness, or the inputs from which one is computed. It always gives the same witness.

    No repr or message shows a private value, except the one that names a violated constraint.
    """

    name: str
    wires: int
    curve: Curve | None
    """None if the source does not say."""
    circuit: Circuit | None = None
    always_ends = True
    """Whether synthesis takes a time that its size bounds."""

    @abstractmethod
    def synthesize(self, target: Words, curve: Curve) -> int:
        """Writes every wire's value, and returns exactly how many are above one.

        The long part runs without the GIL.
        """

    def interrupt(self) -> None:  # noqa: B027
        """Follows a cancellation, to stop a `synthesize` that is outside our native calls."""

    def note_public_count(self, count: int, key_name: str) -> None:  # noqa: B027
        """Hears how many signals are public, from a key with which it is about to be proved."""

    def values(self, curve: Curve) -> Words:
        witness = np.empty((self.wires, SCALAR_WORDS), np.uint64)
        self.synthesize(witness, curve)
        return witness

    def __repr__(self) -> str:
        return f"<Statement: {self.name}, {self.wires:,} wires>"


class Workload(ABC):
    """A source of jobs, each a list of partitions of one circuit with inputs of their own."""

    circuit: Circuit

    @abstractmethod
    def draw(self) -> Sequence[Statement]:
        """The partitions of a new job."""
