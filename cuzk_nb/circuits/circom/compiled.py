"""A witness generator as a witness program. The compiler is in `native/circom`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.circom import input_table, program_cache
from cuzk_nb.circuits.circom.log import Log
from cuzk_nb.curves import BLS12_381, BN254, SCALAR_WORDS, Curve
from cuzk_nb.kernels import library
from cuzk_nb.kernels.constants import REASON_BYTES
from cuzk_nb.kernels.steps import Words
from cuzk_nb.machine import available_memory
from cuzk_nb.witness.program import Program, WireMap
from cuzk_nb.witness.values import Witness

_CURVE_OF_FIELD_LIBRARY = {0xAE56EB160541E826: BN254, 0xE0C4BEAD270877E4: BLS12_381}
"""The digests of circom's routines for each field. They are the same from circom 2.0.3 to 2.2.3."""

MOST_STEPS, MOST_NODES, MOST_NODES_OF_TEMPLATE = 1 << 28, 1 << 25, 1 << 23
"""The fields of `Budget` in `native/circom/tracer.hpp`."""

MOST_LOG_BYTES = 1 << 24
_BYTES_PER_SIGNAL = 5
"""A signal takes four bytes in the wire map, and one in a run, which notes its kind."""

_BYTES_OF_NAMES = 1 << 16


class NotCompiled(Exception):
    """The message completes the sentence "It runs in wasmtime, because …"."""


class ModuleLayout(NamedTuple):
    """The fields of `Layout` in `native/circom/layout.hpp`."""

    wire_count: int
    signal_count: int
    input_count: int
    signals_end: int
    wire_table: int
    input_table: int
    input_table_entries: int
    input_entry_bytes: int
    main: int
    logs: int


class CompiledGenerator:
    """Making one raises `NotCompiled` if the module has to run in wasmtime."""

    def __init__(self, code: bytes) -> None:
        self._file = np.frombuffer(code, np.uint8)
        self.curve = _curve_of(self._file)
        self._program = Program(self.curve)
        words = np.zeros(len(ModuleLayout._fields), np.uint64)
        _unless_refused(
            lambda reason: self._program.call("open_module", len(code), self._file, words, reason)
        )
        layout = ModuleLayout(*words.tolist())
        self.wires, self.input_count = layout.wire_count, layout.input_count
        self._logs = bool(layout.logs)
        self._program.wires, self._program.wire_map = self.wires, self._wire_map(layout)
        self._places, self._first_input = self._inputs(layout)
        program_cache.fill(self._program, code, self._trace)

    def input_size(self, name: str) -> int:
        """The number of values in an input; 0 if there is none of that name."""
        place = self._places.get(input_table.name_hash(name))
        return place.size if place else 0

    def interpreted(self) -> list[str]:
        """Names the templates and functions that have no straight-line code."""
        names = np.zeros(_BYTES_OF_NAMES, np.uint8)
        self._program.call("list_interpreted", len(names), names)
        return _text(names).splitlines()

    def run(self, inputs: Mapping[str, Words], target: Words) -> Witness | None:
        """Returns None if the program cannot tell the witness, as after a failed assertion."""
        values = np.empty((self.input_count, SCALAR_WORDS), np.uint64)
        is_given = np.zeros(self.input_count, bool)
        for name, words in inputs.items():
            if len(words):
                first = self._places[input_table.name_hash(name)].first_signal - self._first_input
                values[first : first + len(words)] = words
                is_given[first : first + len(words)] = True
        if not is_given.all():  # A part of a bus was given twice, instead of another part.
            return None
        log = np.empty(MOST_LOG_BYTES, np.uint8) if self._logs else None
        witness, has_failed, log_bytes = self._program.run(values, target, log)
        if has_failed:
            return None
        if log is not None:
            Log().add_entries(log[:log_bytes].tobytes())
        return witness

    def _trace(self) -> None:
        arguments = (self._first_input, MOST_STEPS, MOST_NODES, MOST_NODES_OF_TEMPLATE)
        _unless_refused(lambda reason: self._program.call("trace_module", 1, *arguments, reason))

    def _read(self, address: int, count: int) -> NDArray[np.uint8]:
        data = np.empty(count, np.uint8)
        self._program.call("read_module_memory", count, address, data)
        return data

    def _wire_map(self, layout: ModuleLayout) -> WireMap:
        if layout.signal_count * _BYTES_PER_SIGNAL > available_memory():
            raise NotCompiled("the host has too little memory for its signals")
        _expect(4 * self.wires <= len(self._file))
        signals = self._read(layout.wire_table, 4 * self.wires).view(np.uint32)
        _expect(signals[0] == 0 and signals[-1] < layout.signal_count)
        _expect(bool((signals[:-1] < signals[1:]).all()))
        return WireMap.of(signals, layout.signal_count)

    def _inputs(self, layout: ModuleLayout) -> tuple[dict[int, input_table.Place], int]:
        """Returns the inputs by their hashes, and the first signal of them all."""
        if not self.input_count:
            raise NotCompiled("it has no inputs")
        size = layout.input_table_entries * layout.input_entry_bytes
        table = self._read(layout.input_table, size).tobytes()
        if layout.input_entry_bytes == input_table.OLD_ENTRY.size:
            places = input_table.old_places(table, self.input_count)
        else:
            places = input_table.places(table)
        filled = [place for place in places.values() if place.size]
        first = min((place.first_signal for place in filled), default=0)
        end = max((place.first_signal + place.size for place in filled), default=0)
        _expect(first > 0 and end == first + self.input_count <= layout.signal_count)
        return places, first


def _curve_of(file: NDArray[np.uint8]) -> Curve:
    digest = np.zeros(1, np.uint64)
    _unless_refused(
        lambda reason: library.call("digest_field_library", None, len(file), file, digest, reason)
    )
    if (curve := _CURVE_OF_FIELD_LIBRARY.get(int(digest[0]))) is None:
        raise NotCompiled("its field routines are not those of circom 2.0.3 to 2.2.3")
    return curve


def _unless_refused(call: Callable[[NDArray[np.uint8]], None]) -> None:
    """Makes a native call, which may write its reason to refuse the module into its argument."""
    reason = np.zeros(REASON_BYTES, np.uint8)
    call(reason)
    if reason[0]:
        raise NotCompiled(_text(reason))


def _text(padded: NDArray[np.uint8]) -> str:
    return padded.tobytes().rstrip(b"\0").decode(errors="replace")


def _expect(is_as_circom_writes: bool) -> None:
    if not is_as_circom_writes:
        raise NotCompiled("its tables are not as circom writes them")
