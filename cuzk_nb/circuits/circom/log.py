"""Prints what a circom circuit passes to `log`, as snarkjs does."""

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.kernels.constants import LogEntry

_MOST_PARTS = 1 << 10


class Log:
    """Collects texts and values, and prints them with spaces between when their line ends."""

    def __init__(self) -> None:
        self._parts: list[str] = []

    def add(self, text: str) -> None:
        if text != "\n":
            self._parts.append(text)
        if text == "\n" or len(self._parts) == _MOST_PARTS:
            print(" ".join(self._parts))
            self._parts = []

    def add_entries(self, entries: bytes) -> None:
        """Adds what a witness program wrote. `native/circom/interpreter.hpp` gives the format."""
        position = 0
        while position < len(entries):
            start = position + 1
            if entries[position] == LogEntry.VALUE:
                position = start + SCALAR_BYTES
                self.add(str(int.from_bytes(entries[start:position], "little")))
            else:
                position = entries.index(0, start) + 1
                self.add(entries[start : position - 1].decode(errors="replace"))
