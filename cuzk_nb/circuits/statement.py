"""What there is to prove: one statement, or a job of several partitions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import Curve
from cuzk_nb.kernels.steps import Words
from cuzk_nb.witness.values import Witness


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
    def synthesize(self, target: Words, curve: Curve) -> Witness:
        """Makes the witness in `target`, which has `Witness.most_bytes` of room.

        The long part runs without the GIL.
        """

    def interrupt(self) -> None:  # noqa: B027
        """Stops a cancelled `synthesize` that is running outside our own native calls."""

    def note_public_count(self, count: int, key_name: str) -> None:  # noqa: B027
        """Tells the statement how many signals are public, according to the key that proves it."""

    def witness(self, curve: Curve) -> Witness:
        return self.synthesize(Witness.new_room(self.wires), curve)

    def values(self, curve: Curve) -> Words:
        return self.witness(curve).values()

    def __repr__(self) -> str:
        return f"<Statement: {self.name}, {self.wires:,} wires>"


class Workload(ABC):
    """A source of jobs, each a list of partitions of one circuit with inputs of their own."""

    circuit: Circuit
    name: str = ""
    """What to call its jobs. Without it they are named after their first partitions."""

    @abstractmethod
    def draw(self) -> Sequence[Statement]:
        """The partitions of a new job."""
