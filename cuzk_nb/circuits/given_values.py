"""A statement whose witness the user already has, as a value for every wire."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.inputs import as_integer
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from cuzk_nb.errors import InputError, naming
from cuzk_nb.kernels.steps import Words
from cuzk_nb.witness.values import Packer, Witness


class GivenValues(Statement):
    """Its values are in the order of the wires: the constant 1, the public signals, the rest."""

    def __init__(self, name: str, data: NDArray[np.uint8], curve: Curve | None = None) -> None:
        """`data` holds plain little-endian values, at any address and not yet checked."""
        self.name, self.curve, self._data = name, curve, data
        self.wires = len(data) // SCALAR_BYTES

    @classmethod
    def from_values(cls, values: Iterable[Any], name: str = "the witness") -> "GivenValues":
        """Takes integers or their text, or a uint64 array of shape (wires, 4)."""
        if isinstance(values, np.ndarray) and values.ndim != 1:
            if values.dtype != np.uint64 or values.shape[1:] != (SCALAR_WORDS,):
                raise InputError(
                    f"{name}: expected uint64 words of shape (wires, {SCALAR_WORDS}), "
                    f"got {values.dtype} {values.shape}"
                )
            return cls(name, np.ascontiguousarray(values).reshape(-1).view(np.uint8))
        if isinstance(values, np.ndarray) and values.dtype.kind in "bu":
            words = np.zeros((len(values), SCALAR_WORDS), np.uint64)
            words[:, 0] = values
            return cls.from_values(words, name)
        data = bytearray()
        for wire, given in enumerate(values):
            if (value := as_integer(given)) is None:
                kind = type(given).__name__
                raise InputError(f"{name}: wire {wire} is not a whole number (it is a {kind})")
            if not 0 <= value < 1 << 8 * SCALAR_BYTES:
                raise InputError(f"{name}: wire {wire} is outside the field, 0 to r - 1")
            data += value.to_bytes(SCALAR_BYTES, "little")
        return cls(name, np.frombuffer(data, np.uint8))

    def synthesize(self, target: Words, curve: Curve) -> Witness:
        packer = Packer(curve, self.wires, target)
        with naming(self.name):
            packer.add(0, self._data)
            return packer.witness()
