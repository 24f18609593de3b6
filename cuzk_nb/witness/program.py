"""A witness program in the CPU library. `native/witness/program.hpp` describes it."""

import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import Curve
from cuzk_nb.kernels import library
from cuzk_nb.kernels.steps import Launch, Words
from cuzk_nb.witness.values import Witness

_NO_WIRE = 2**32 - 1


@dataclass(frozen=True)
class WireMap:
    """Which of a program's signals are wires of the witness, if not all of them are."""

    signal_of_wire: NDArray[np.uint32]
    wire_of_signal: NDArray[np.uint32]

    @classmethod
    def of(cls, signal_of_wire: NDArray[np.uint32], signal_count: int) -> "WireMap":
        wire_of_signal = np.full(signal_count, _NO_WIRE, np.uint32)
        wire_of_signal[signal_of_wire] = np.arange(len(signal_of_wire), dtype=np.uint32)
        return cls(signal_of_wire, wire_of_signal)


class Outcome(NamedTuple):
    witness: Witness
    has_failed: bool
    """Whether a check failed. The witness of a Python circuit is complete even then."""
    log_bytes: int


class Program:
    """It starts empty, and a front end adds its routines. After that, any threads may run it."""

    def __init__(self, curve: Curve, wires: int = 0) -> None:
        handle = np.zeros(1, np.uint64)
        library.call("new_program", curve, 1, handle)
        self.curve, self.wires, self._handle = curve, wires, int(handle[0])
        self.wire_map: WireMap | None = None
        self.is_dense = False
        """Whether nearly all its values are wide. It needs every signal to be a wire."""
        free = [Launch("free_program", curve, 1, self._handle)]
        weakref.finalize(self, library.run, free, cancellable=False).atexit = False

    def call(self, kernel: str, items: int, *arguments: NDArray[Any] | int | None) -> None:
        """Runs a kernel of `native/cpu/witness.cpp` on this program."""
        library.call(kernel, self.curve, items, self._handle, *arguments)

    def run(self, inputs: Words, target: Words, log: NDArray[np.uint8] | None = None) -> Outcome:
        """Makes the witness in `target`. A program that logs needs room for that in `log`."""
        wires, wire_map = self.wires, self.wire_map
        kinds = np.zeros(len(wire_map.wire_of_signal) if wire_map else wires, np.uint8)
        maps = (wire_map.wire_of_signal, wire_map.signal_of_wire) if wire_map else (None, None)
        outcome, log_room = np.zeros(3, np.uint64), 0 if log is None else len(log)
        parts = Witness.parts(target, wires)
        output: list[Any] = [*parts, kinds, len(kinds), *maps, int(self.is_dense)]
        self.call("run_program", wires, inputs, *output, log, log_room, outcome)
        has_failed, wide_count, log_bytes = outcome.tolist()
        witness = Witness(self.curve, wires, target, wide_count, is_dense=self.is_dense)
        return Outcome(witness, bool(has_failed), log_bytes)

    def routines(self) -> NDArray[np.uint8]:
        """Returns the routines as bytes, which only this build of the library can restore."""
        size = np.zeros(1, np.uint64)
        self.call("store_routines", 1, None, size)
        stored = np.empty(int(size[0]), np.uint8)
        self.call("store_routines", 1, stored, size)
        return stored

    def restore(self, routines: bytes) -> None:
        self.call("restore_routines", len(routines), np.frombuffer(routines, np.uint8))
