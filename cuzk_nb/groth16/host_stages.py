"""The stages that cuzk runs on the CPU, and that `host_stages` moves there."""

from itertools import accumulate

import numpy as np

from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.layout import Layout
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.points import Bases
from cuzk_nb.kernels.sparse import RowSums
from cuzk_nb.kernels.steps import Buffer, Copy, Launch, Words
from cuzk_nb.witness.values import Witness


def evaluate(key: ProvingKey, witness: Witness, abc: Words) -> list[Launch]:
    """Returns the host's kernels that write a = A·z, b = B·z and c = a·b into `abc`."""
    cpu, rows, (a, b, c) = CpuBackend(), key.qap.rows, Buffer.of(abc).split(3)
    ab, scratch = RowSums(Buffer.of(abc).part(0, 2 * a.nbytes)), cpu.empty(rows.scratch_bytes)
    sums = rows.product(rows.upload(cpu), ab, witness.scalars, scratch)
    return [*sums, Launch("scaled_product", key.curve, key.domain_size, c, a, b)]


def g2_msm(key: ProvingKey, witness: Witness, total: Words) -> list[Launch]:
    """Returns the host's kernel for the MSM of the B query, which writes its sum into `total`."""
    bases = key.b_query
    operands = (Buffer.of(total), Buffer.of(bases.points), *witness.scalars)
    return [Launch("msm", bases.group, len(bases.points), *operands, _indices(bases))]


def _indices(bases: Bases) -> Buffer | None:
    return None if bases.indices is None else Buffer.of(bases.indices)


class Prepared:
    """`prep` sorts the witness into zeros, ones and the rest.

    The device gets a table of 0, 1 and the rest, and for each base its scalar's place in the table.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout, backend, counts = layout, layout.backend, layout.prepared_points
        self._table = backend.pin(pages((layout.key.wires + 2, SCALAR_WORDS), np.uint64))
        self._by_wire = Buffer.of(pages((layout.key.wires,), np.uint32))
        self._places = backend.pin(pages((sum(counts.values()),), np.uint32))
        self._on_device = backend.empty(self._places.nbytes)
        starts = accumulate(counts.values(), initial=0)
        self._parts = {x: (4 * i, 4 * counts[x]) for x, i in zip(counts, starts, strict=False)}

    @property
    def host_buffers(self) -> list[Buffer]:
        return [self._table, self._places]

    def launches(self, witness: Witness) -> list[Launch]:
        key = self._layout.key
        sorting = (self._table, self._by_wire, *witness.scalars)
        launches = [Launch("classify_scalars", key.curve, key.wires, *sorting)]
        for name, part in self._parts.items():
            bases = self._layout.queries[name]
            source = self._by_wire.rest(4 * (key.wires - bases.length))
            operands = (self._places.part(*part), source, _indices(bases))
            launches.append(Launch("gather_places", key.curve, len(bases.points), *operands))
        return launches

    def copies(self, table: Buffer, wide_count: int) -> list[Copy]:
        used = self._table.part(0, (wide_count + 2) * SCALAR_BYTES)
        return [Copy(table, used), Copy(self._on_device, self._places)]

    def places_on_device(self, name: str) -> Buffer:
        return self._on_device.part(*self._parts[name])
