"""A witness, as synthesis hands it to the prover."""

from dataclasses import dataclass

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.kernels.steps import Words


@dataclass(frozen=True, eq=False, repr=False)
class Witness:
    """A checked value for every wire: the constant 1, the public signals, and then the rest.

    Only the code that feeds kernels reads `words`. All other code asks for the size, the count of
    wide values or the public signals, and so does not depend on how the values are stored.
    """

    words: Words
    """The values in plain little-endian form, with shape (wires, 4)."""
    wide_count: int
    """Exactly how many values are above one. Zeros and ones cost an MSM almost nothing."""
    notes: tuple[str, ...] = ()
    """Remarks on how it was made, for the user. They show none of its values."""

    @staticmethod
    def most_bytes(wires: int) -> int:
        """Returns the room that synthesis needs for any witness of this many wires."""
        return wires * SCALAR_BYTES

    @property
    def nbytes(self) -> int:
        return self.words.nbytes

    def public(self, count: int) -> list[int]:
        """Returns the public signals of a circuit that has `count` of them."""
        return to_ints(self.words[1 : 1 + count])
