"""Our own `.cuzk`: a specialised key, whose arrays are stored as the prover holds them.

It is a container (`container.py`) of sealed sections (`sealed_sections.py`). `docs/formats.md`
lists the sections.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import MAX_LOG_DOMAIN, SCALAR_BYTES, SCALAR_WORDS, Group
from cuzk_nb.errors import BackendError, InputError
from cuzk_nb.files import Bytes
from cuzk_nb.formats.container import Container, Cursor, container_bytes, field_header
from cuzk_nb.formats.sealed_sections import REMEDY, SealedReader, sealed
from cuzk_nb.formats.zkey_ceremony import ceremony_bytes, read_ceremony
from cuzk_nb.groth16.keys import ProvingKey, VerifyingKey, with_circuit
from cuzk_nb.groth16.qap import KeyForm, Qap
from cuzk_nb.kernels.points import Bases
from cuzk_nb.kernels.sparse import Block, Matrix, RepeatedMatrix, SparseMatrix
from cuzk_nb.machine import obtainable_memory
from cuzk_nb.timeline.words import size_text

MAGIC, _VERSION = b"cuzk", 1

_HEADER, _IC, _CEREMONY, _DIGEST = 1, 2, 3, 4
_QUERIES = {"a": 10, "b": 12, "l": 14, "h": 16}
"""A query's points are in this section. Their indices are in the next, which may be empty."""
_FIRST_MATRIX, _SECTIONS_OF_MATRIX = 20, 5


def is_cuzk_key(data: Bytes) -> bool:
    return data[: len(MAGIC)].tobytes() == MAGIC


def key_bytes(key: ProvingKey) -> Iterator[bytes]:
    assert key.circuit is not None
    vk, rows = key.vk, key.qap.rows
    blocks = rows.blocks if isinstance(rows, RepeatedMatrix) else []
    sizes = (key.wires, key.h_query.length, len(blocks), *(x.copies.shape[1] for x in blocks))
    header = [field_header(key.curve.r), key.qap.g.to_bytes(SCALAR_BYTES, "little")]
    header += [point.data for point in (vk.alpha_g1, vk.beta_g2, vk.gamma_g2, vk.delta_g2)]
    sections: dict[int, bytes | NDArray[Any]] = {
        _HEADER: b"".join(header) + struct.pack(f"<{len(sizes)}I", *sizes),
        _IC: vk.ic,
        _CEREMONY: ceremony_bytes(vk.ceremony) if vk.ceremony else b"",
        _DIGEST: key.circuit.digest.encode(),
    }
    for name, number in _QUERIES.items():
        bases = key.queries[name]
        sections[number] = bases.points
        sections[number + 1] = b"" if bases.indices is None else bases.indices
    arrays = [x for b in blocks for x in (*_arrays_of(b.matrix), b.places, b.copies)]
    sections.update(enumerate(arrays or _arrays_of(rows), _FIRST_MATRIX))
    return container_bytes(MAGIC, _VERSION, {n: sealed(n, x) for n, x in sections.items()})


def _arrays_of(matrix: Matrix) -> list[NDArray[Any]]:
    assert isinstance(matrix, SparseMatrix)
    return [matrix.starts, matrix.terms, matrix.dictionary]


def read_verifying_key(data: Bytes) -> VerifyingKey:
    return _KeyFile(data).vk


def read_wires(data: Bytes) -> int:
    return _KeyFile(data).wires


def read_key(data: Bytes, name: str, circuit: Circuit | None) -> ProvingKey:
    file = _KeyFile(data)
    if len(data) > (free := obtainable_memory()):
        needed = size_text(len(data))
        raise BackendError(
            f"{name} needs {needed} of memory, but the host has {size_text(free)} free"
        )
    curve, wires, qap = file.curve, file.wires, Qap(file.rows(), file.g, KeyForm.SPECIALIZED)
    n = qap.domain_size
    is_a_domain = qap.rows.rows == 2 * n and n.bit_count() == 1 and n <= 1 << MAX_LOG_DOMAIN
    _require(is_a_domain and pow(file.g, n, curve.r) == curve.r - 1, "its domain")
    _require(file.h_length <= n and len(file.vk.ic) <= wires, "its header")
    key = ProvingKey(
        name=name,
        vk=file.vk,
        qap=qap,
        a_query=file.query("a", curve.g1, wires),
        b_query=file.query("b", curve.g2, wires),
        l_query=file.query("l", curve.g1, wires),
        h_query=file.query("h", curve.g1, file.h_length),
    )
    if circuit is None:
        return key
    # Equal digests save comparing the rows, which is slow for the largest circuits.
    is_same = file.array(_DIGEST, "digest", np.uint8).tobytes() == circuit.digest.encode()
    return replace(key, circuit=circuit) if is_same else with_circuit(key, circuit)


class _KeyFile:
    """The checksums catch damage. The checks of ranges keep a kernel within its arrays whatever
    wrote the file, and a wrong point can only give a proof that does not verify."""

    def __init__(self, data: Bytes) -> None:
        try:
            container = Container(data, MAGIC, (_VERSION,), "a .cuzk key")
        except InputError as error:
            raise InputError(f"{error}. {REMEDY}") from None
        self._file = SealedReader(data, container)
        header = Cursor(self._file.section(_HEADER, "header"), "the header")
        self.curve = curve = header.scalar_field()
        self.g = header.integer(SCALAR_BYTES, "the root of unity")
        alpha = header.point("alpha", curve.g1)
        beta, gamma, delta = (header.point(x, curve.g2) for x in ("beta", "gamma", "delta"))
        self.wires, self.h_length, blocks = (header.integer(4, "a size") for _ in range(3))
        self._record_words = np.frombuffer(header.rest(blocks, 4, "blocks"), "<u4").tolist()

        ic = self.array(_IC, "IC", np.uint64, curve.g1.words)
        _require(len(ic) > 0, "IC")
        ic = Bases.from_stored(curve.g1, ic.reshape(-1).view(np.uint8)).whole()
        record = Cursor(self._file.section(_CEREMONY, "ceremony"), "the ceremony")
        ceremony = read_ceremony(record, curve) if record.left else None
        self.vk = VerifyingKey(alpha, beta, gamma, delta, ic, ceremony)

    def array(self, number: int, title: str, dtype: DTypeLike, *row: int) -> NDArray[Any]:
        data, item = self._file.section(number, title), np.dtype((dtype, row))
        _require(item.itemsize > 0 and len(data) % item.itemsize == 0, f"section {number}")
        return data.view(dtype).reshape(-1, *row)

    def query(self, name: str, group: Group, length: int) -> Bases:
        title = f"the query {name.upper()}"
        points = self.array(_QUERIES[name], title, np.uint64, group.words)
        indices = self.array(_QUERIES[name] + 1, title, np.uint32)
        if len(points) == length:
            return Bases(group, points, None, length)
        _require(len(indices) == len(points) and bool((indices[:-1] < indices[1:]).all()), title)
        _require(bool((indices[-1:] < length).all()), title)
        return Bases(group, points, indices, length)

    def rows(self) -> Matrix:
        if not self._record_words:
            matrix = self._matrix(_FIRST_MATRIX)
            _require(matrix.terms[:, 0].max(initial=0) < self.wires, "a row")
            return matrix
        numbers = range(_FIRST_MATRIX, 1 << 32, _SECTIONS_OF_MATRIX)
        rows = RepeatedMatrix(self.curve, list(map(self._block, numbers, self._record_words)))
        for block in rows.blocks:
            _require(_is_within(block, rows.rows, self.wires), "a block of rows")
        return rows

    def _matrix(self, number: int) -> SparseMatrix:
        starts = self.array(number, "rows", np.uint32)
        terms = self.array(number + 1, "terms", np.uint32, 2)
        dictionary = self.array(number + 2, "coefficients", np.uint64, SCALAR_WORDS)
        is_whole = len(starts) > 1 and starts[0] == 0 and starts[-1] == len(terms)
        _require(is_whole and bool((starts[:-1] <= starts[1:]).all()), "a row")
        _require(terms[:, 1].max(initial=0) < len(dictionary), "a coefficient")
        return SparseMatrix(self.curve, starts, terms, dictionary)

    def _block(self, number: int, record_words: int) -> Block:
        matrix, places = self._matrix(number), self.array(number + 3, "places", np.uint32)
        _require(Block.HEAD <= record_words < 1 << 28, "a block of rows")
        copies = self.array(number + 4, "copies", np.uint32, record_words)
        _require(len(places) == matrix.rows and len(copies) > 0, "a block of rows")
        return Block(matrix, places, copies)


def _is_within(block: Block, rows: int, wires: int) -> bool:
    """Whether every copy of the block lies within a matrix of this size."""
    first_rows, shifts = block.copies[:, 0], block.copies[:, 1]
    given, columns = block.copies[:, Block.HEAD :], block.matrix.terms[:, 0]
    if int(first_rows.max()) + int(block.places.max()) >= rows or given.max(initial=0) >= wires:
        return False
    if not len(own := columns[columns >= given.shape[1]]):
        return True
    lowest = shifts + own.min()  # A shift may be negative, so this sum wraps as the kernel's does.
    return int(lowest.max()) + int(own.max() - own.min()) < wires


def _require(is_right: bool, what: str) -> None:
    if not is_right:
        raise InputError(f"it is not a valid .cuzk key: {what} is out of range")
