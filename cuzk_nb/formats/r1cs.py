"""circom's `.r1cs` constraint systems, and the signal names in their `.sym`."""

import hashlib
import struct
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.circuit import Circuit, Matrices, Shape
from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from cuzk_nb.errors import InputError
from cuzk_nb.files import Bytes
from cuzk_nb.formats.container import Container, Section, container_bytes, field_header
from cuzk_nb.formats.sources import BinarySource, reading_binary
from cuzk_nb.kernels import library
from cuzk_nb.kernels.scalars import RADIX, scaled
from cuzk_nb.kernels.sparse import SparseMatrix
from cuzk_nb.kernels.steps import Words
from cuzk_nb.storage import Destination, write_pieces

_ROWS_AT_ONCE = 1 << 16
_TERM_WORDS = 1 + SCALAR_BYTES // 4
_MOST_UNLABELLED_WIRES = 1 << 20
"""A file without labels may claim this many more wires than its constraints could mention."""


class R1csFile(Circuit):
    def __init__(self, path: Path | None, shape: Shape, matrices: Matrices) -> None:
        self.name, self.curve = path.name if path else "circuit", matrices[0].curve
        self._shape, self._matrices = shape, matrices
        self.path = path.absolute() if path else None
        """None for a file that was given as its bytes."""

    @property
    def shape(self) -> Shape:
        return self._shape

    @cached_property
    def digest(self) -> str:
        state = hashlib.sha256(repr((self.curve, self.shape)).encode())
        for matrix in self._matrices:
            state.update(matrix.starts.data)
            state.update(matrix.terms.reshape(-1).data)
        state.update(self._matrices[0].dictionary.data)
        return state.hexdigest()

    def matrices(self) -> Matrices:
        return self._matrices

    def wire_names(self, wires: Collection[int]) -> dict[int, str]:
        from cuzk_nb.formats import sym  # Only the explanation of a failure needs it.

        return sym.wire_names(self.path, wires) if self.path else {}


def load_r1cs(path: BinarySource) -> R1csFile:
    """Reads an `.r1cs`. A `.sym` of the same name beside it gives the signals' names."""
    with reading_binary(path, "the circuit") as (resolved, data):
        file = Container(data, b"r1cs", (1,), "an .r1cs constraint system")
        if _has_custom_gates(file):
            raise InputError(
                "the circuit has custom gates (sections 4 and 5). Its matrices leave them out, so "
                "a Groth16 proof would not enforce them"
            )
        header = file.section(1, "header")
        curve = header.scalar_field()
        wires, outputs, public, private = (header.integer(4, "the sizes") for _ in range(4))
        header.take(8, "the label count")
        shape = Shape(header.integer(4, "the constraint count"), wires, outputs, public, private)
        if shape.public >= wires:
            raise InputError(f"expected under {wires:,} public signals, got {shape.public:,}")
        shape.check_domain()
        section = file.section(2, "constraints")
        if 3 in file:
            file.section(3, "labels").rest(wires, 8, "wires")
        elif wires > (most := section.left // (4 * _TERM_WORDS) + _MOST_UNLABELLED_WIRES):
            raise InputError(
                f"expected at most {most:,} wires in a file of this size without section 3 "
                f"(labels), got {wires:,}"
            )
        return R1csFile(resolved, shape, _matrices(curve, shape, section.take(section.left, "")))


def _has_custom_gates(file: Container) -> bool:
    """Whether section 4 or 5 lists anything. Some releases of circom write them even if empty."""
    for number, title in ((4, "custom gates"), (5, "uses of custom gates")):
        if number in file:
            section = file.section(number, title)
            if section.integer(4, "the count") or section.left:
                return True
    return False


def _matrices(curve: Curve, shape: Shape, data: Bytes) -> Matrices:
    count = shape.constraints
    if 12 * count > len(data):
        raise InputError(
            f"section 2 (constraints): expected at least {12 * count:,} bytes for {count:,} "
            f"constraints, but it has {len(data):,}"
        )
    starts = [np.zeros(count + 1, np.uint32) for _ in range(3)]
    size = np.zeros(1, np.uint64)

    def read(terms: list[Any], room: int) -> Words:
        """Fills `starts` and any `terms`, and returns the dictionary of coefficients."""
        # Most of these pages are never touched, so they take no memory.
        dictionary = np.empty((room + 2, SCALAR_WORDS), np.uint64)
        arguments: list[Any] = [data, len(data), shape.wires, *starts, *terms, dictionary, size]
        if (bad := library.first_invalid("read_constraints", curve, count, *arguments)) == count:
            raise InputError(f"section 2 (constraints): it goes on after the {count:,} expected")
        if bad is not None:
            raise InputError(
                f"section 2 (constraints): constraint {bad:,} is cut short, or has a wire that is "
                f"not below {shape.wires:,} or a coefficient that is not below r"
            )
        return dictionary[: size[0]].copy()

    read([None, None, None], 0)  # This first pass only counts the terms.
    terms = [np.empty((int(row_starts[-1]), 2), np.uint32) for row_starts in starts]
    dictionary = read(terms, sum(map(len, terms)))
    a, b, c = (SparseMatrix(curve, *rows, dictionary) for rows in zip(starts, terms, strict=True))
    return a, b, c


def write_r1cs(circuit: Circuit, path: Destination) -> None:
    shape, matrices, curve = circuit.shape, circuit.matrices(), circuit.curve
    sizes = (shape.wires, shape.outputs, shape.public_inputs, shape.private_inputs)
    header = field_header(curve.r) + struct.pack("<4IQI", *sizes, shape.wires, shape.constraints)
    plain = scaled(curve, pow(RADIX, -1, curve.r), matrices[0].dictionary).view(np.uint32)
    constraints = (
        _constraint_words([m.part(first, first + _ROWS_AT_ONCE) for m in matrices], plain)
        for first in range(0, shape.constraints, _ROWS_AT_ONCE)
    )
    size = 12 * shape.constraints + 4 * _TERM_WORDS * sum(len(m.terms) for m in matrices)
    labels = np.arange(shape.wires, dtype="<u8")
    sections: dict[int, Section] = {1: header, 2: (size, constraints), 3: labels}
    write_pieces(path, container_bytes(b"r1cs", 1, sections))


def _constraint_words(parts: list[SparseMatrix], plain: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Encodes rows. Each has, for A, B and C, a count and each term's wire and coefficient."""
    counts = np.stack([np.diff(part.starts) for part in parts], axis=1).astype(np.int64)
    ends = np.cumsum(1 + _TERM_WORDS * counts).reshape(counts.shape)
    lists = ends - (1 + _TERM_WORDS * counts)
    words = np.empty(ends[-1, -1], np.uint32)
    words[lists] = counts
    for m, part in enumerate(parts):
        terms, before = part.used_terms(), part.starts[:-1].astype(np.int64) - part.starts[0]
        places = np.repeat(lists[:, m] + 1 - _TERM_WORDS * before, counts[:, m])
        places += _TERM_WORDS * np.arange(len(terms))
        words[places[:, None] + np.arange(_TERM_WORDS)] = np.hstack(
            [terms[:, :1], plain[terms[:, 1]]]
        )
    return words
