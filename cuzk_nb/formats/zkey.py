"""snarkjs's Groth16 proving keys."""

import struct
from collections.abc import Iterator

import numpy as np

from cuzk_nb.curves import MAX_LOG_DOMAIN, SCALAR_WORDS, Curve, Group
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import Bytes
from cuzk_nb.formats.container import (
    Container,
    Piece,
    Section,
    container_bytes,
    container_size,
    field_header,
)
from cuzk_nb.formats.zkey_ceremony import ceremony_bytes, read_ceremony
from cuzk_nb.groth16.keys import ProvingKey, UnusedParts, VerifyingKey, header_of, header_points
from cuzk_nb.groth16.qap import Qap, qap_rows
from cuzk_nb.kernels import library
from cuzk_nb.kernels.points import Bases
from cuzk_nb.kernels.scalars import RADIX, scaled
from cuzk_nb.kernels.sparse import SparseMatrix

_KINDS = "a proving key (a .zkey, a .cuzk or bellman's .params)"
_GROTH16 = 1
_OTHER_PROTOCOLS = {2: "a PLONK key", 10: "an FFLONK key"}
_RECORD = np.dtype([("matrix", "<u4"), ("row", "<u4"), ("wire", "<u4"), ("value", "<u8", 4)])
"""One term of A or B in section 4. Its value is the coefficient times R²."""
_ROWS_AT_ONCE = 1 << 18


def read_key(data: Bytes, name: str, *, whole: bool = False) -> ProvingKey:
    """Reads a key. With `whole`, it also keeps the parts that no proof needs."""
    zkey = _Zkey(data)
    curve, wires = zkey.curve, zkey.wires
    return ProvingKey(
        name=name,
        vk=zkey.verifying_key(needs_ceremony=whole),
        a_query=zkey.bases(5, "A", curve.g1, wires),
        b_query=zkey.bases(7, "B in G2", curve.g2, wires),
        l_query=zkey.bases(8, "C", curve.g1, wires - zkey.public - 1),
        # H comes before the rows, because reading it checks the domain against the file's size.
        h_query=zkey.bases(9, "H", curve.g1, zkey.domain),
        qap=Qap(zkey.rows(), curve.root_of_unity(2 * zkey.domain)),
        unused=zkey.unused_parts() if whole else None,
    )


def read_verifying_key(data: Bytes) -> VerifyingKey:
    return _Zkey(data).verifying_key()


def read_sizes(data: Bytes) -> tuple[int, int]:
    """Returns the number of wires and the size of the domain."""
    zkey = _Zkey(data)
    return zkey.wires, zkey.domain


class _Zkey:
    def __init__(self, data: Bytes) -> None:
        self._file = Container(data, b"zkey", (1,), _KINDS)
        protocol = self._file.section(1, "protocol").integer(4, "the protocol")
        if protocol != _GROTH16:
            actual = _OTHER_PROTOCOLS.get(protocol, "a key of an unknown kind")
            raise InputError(
                f"expected a Groth16 key (protocol 1), but this is {actual} (protocol {protocol}); "
                "make one with `snarkjs groth16 setup`"
            )
        header = self._file.section(2, "header")
        q = header.prime()
        self.curve: Curve = header.scalar_field()
        if q != self.curve.q:
            raise InputError(f"expected the base field of {self.curve}, but its prime is {q}")
        self.wires, self.public, self.domain = (header.integer(4, "the sizes") for _ in range(3))
        if self.public >= self.wires:
            raise InputError(f"expected under {self.wires:,} public signals, got {self.public:,}")
        if self.domain.bit_count() != 1 or self.domain > 1 << MAX_LOG_DOMAIN:
            raise InputError(
                f"expected a domain that is a power of two up to 2^{MAX_LOG_DOMAIN}, "
                f"got {self.domain:,}"
            )
        self._points = [header.point(*entry) for entry in header_points(self.curve)]

    def verifying_key(self, *, needs_ceremony: bool = False) -> VerifyingKey:
        alpha_g1, _, beta_g2, gamma_g2, _, delta_g2 = self._points
        ic = self.bases(3, "IC", self.curve.g1, self.public + 1).whole()
        try:
            ceremony = read_ceremony(self._file.section(10, "ceremony"), self.curve)
        except InputError:
            if needs_ceremony:
                raise
            ceremony = None  # No proof needs the record, and some tools leave it out.
        return VerifyingKey(alpha_g1, beta_g2, gamma_g2, delta_g2, ic, ceremony)

    def unused_parts(self) -> UnusedParts:
        _, beta_g1, _, _, delta_g1, _ = self._points
        return UnusedParts(beta_g1, delta_g1, self.bases(6, "B in G1", self.curve.g1, self.wires))

    def bases(self, number: int, title: str, group: Group, count: int) -> Bases:
        data = self._file.section(number, title).rest(count, group.point_bytes, "points")
        with naming(f"section {number} ({title})"):
            return Bases.from_stored(group, data)

    def rows(self) -> SparseMatrix:
        section = self._file.section(4, "coefficients")
        count = section.integer(4, "the count")
        records = section.rest(count, _RECORD.itemsize, "coefficients")
        starts = np.zeros(2 * self.domain + 1, np.uint32)
        terms = np.empty((count, 2), np.uint32)
        # Most of these pages are never touched, so they take no memory.
        dictionary = np.empty((count + 2, SCALAR_WORDS), np.uint64)
        size = np.zeros(1, np.uint64)
        arguments = (records, self.domain, self.wires, starts, terms, dictionary, size)
        bad = library.first_invalid("compress_rows", self.curve, count, *arguments)
        if bad is not None:
            matrix, row, wire = records.view(_RECORD)[bad].item()[:3]
            raise InputError(
                f"section 4 (coefficients): expected matrix 0 or 1, a row below {self.domain:,}, "
                f"a wire below {self.wires:,} and a value below r, but record {bad:,} has "
                f"matrix {matrix}, row {row:,} and wire {wire:,}"
            )
        return SparseMatrix(self.curve, starts, terms, dictionary[: size[0]].copy())


def key_bytes(key: ProvingKey) -> Iterator[bytes]:
    return container_bytes(b"zkey", 1, _sections(key))


def file_size(key: ProvingKey) -> int:
    return container_size(_sections(key))


def _sections(key: ProvingKey) -> dict[int, Section]:
    vk, unused, curve = key.vk, key.unused, key.curve
    assert unused is not None and vk.ceremony is not None
    queries = (key.a_query, unused.b_g1, key.b_query, key.l_query, key.h_query)
    sizes = struct.pack("<3I", key.wires, key.public_count, key.domain_size)
    header = field_header(curve.q) + field_header(curve.r) + sizes

    def in_pieces(bases: Bases) -> Section:
        firsts = range(0, bases.length, _ROWS_AT_ONCE)
        pieces = (bases.whole(first, first + _ROWS_AT_ONCE) for first in firsts)
        return bases.length * bases.group.point_bytes, pieces

    return {
        1: struct.pack("<I", _GROTH16),
        2: header + b"".join(point.data for point in header_of(key)),
        3: vk.ic,
        4: (4 + key.qap.rows.term_count * _RECORD.itemsize, _records(key)),
        **dict(enumerate(map(in_pieces, queries), 5)),
        10: ceremony_bytes(vk.ceremony),
    }


def _records(key: ProvingKey) -> Iterator[Piece]:
    if not isinstance(matrix := key.qap.rows, SparseMatrix):
        assert key.circuit is not None
        matrix = qap_rows(key.circuit)
    yield struct.pack("<I", matrix.term_count)
    values = scaled(key.curve, RADIX, matrix.dictionary)
    # The records go row by row, with A before B in each, or `snarkjs zkey verify` refuses them.
    n = key.domain_size
    for first in range(0, n, _ROWS_AT_ONCE):
        end = min(first + _ROWS_AT_ONCE, n)
        a, b = matrix.part(first, end), matrix.part(n + first, n + end)
        lengths = np.stack([np.diff(a.starts), np.diff(b.starts)], axis=1).reshape(-1)
        records = np.empty(lengths.sum(), _RECORD)
        lists = np.repeat(np.arange(2 * first, 2 * end, dtype=np.uint32), lengths)
        records["row"], records["matrix"] = lists >> 1, lists & 1
        terms, is_in_b = np.empty((len(records), 2), np.uint32), (lists & 1).astype(np.bool_)
        terms[~is_in_b], terms[is_in_b] = a.used_terms(), b.used_terms()
        records["wire"], records["value"] = terms[:, 0], values[terms[:, 1]]
        yield records
