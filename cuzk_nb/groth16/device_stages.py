"""A key on a device, and the kernels there that carry out the stages of `prove.py`."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from cuzk_nb.groth16.host_stages import Prepared
from cuzk_nb.groth16.layout import Layout
from cuzk_nb.groth16.prove import Stage
from cuzk_nb.groth16.vector_stages import NamedSteps, VectorStages
from cuzk_nb.kernels.backend import Backend, MsmBuffers, MsmPlan, Table
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.msm import fill_table
from cuzk_nb.kernels.pages import on_pages
from cuzk_nb.kernels.points import Bases
from cuzk_nb.kernels.script import Gate, Mark, Script
from cuzk_nb.kernels.steps import Buffer, Copy, Scalars, Step, Words
from cuzk_nb.witness.values import Witness


class DeviceKey:
    """The parts of a key that kernels read: its points, its rows and the NTT's twiddles."""

    def __init__(self, layout: Layout) -> None:
        key, backend = layout.key, layout.backend
        self.domain = Domain(backend, key.curve, key.domain_size, key.qap.g)
        self.rows = [] if "evaluate" in layout.host_stages else key.qap.rows.upload(backend)
        self.points, self.indices, self.table_seconds = {}, {}, 0.0
        for name, bases in layout.queries.items():
            if layout.streamed:
                self.points[name] = backend.pin(on_pages(bases.points))
            elif table := layout.tables.get(name):
                self.points[name] = self._tabulated(backend, bases, table)
            else:
                self.points[name] = backend.upload(bases.points)
            self.indices[name] = None if bases.indices is None else backend.upload(bases.indices)

    def _tabulated(self, backend: Backend, bases: Bases, table: Table) -> Buffer:
        points = backend.empty(table.copies * bases.points.nbytes)
        backend.copy(points.part(0, bases.points.nbytes), Buffer.of(bases.points))
        self.table_seconds += fill_table(backend, bases.group, table, points)
        return points


class Workspace:
    """The memory that a proof needs only while its kernels run."""

    def __init__(self, layout: Layout) -> None:
        self.arena = layout.backend.empty(layout.arena_bytes)
        count = 2 if layout.streamed else 0
        self.slices = [layout.backend.empty(layout.slice_bytes) for _ in range(count)]
        self.sides = {name: layout.backend.empty(size) for name, size in layout.side_bytes.items()}


class Batch(NamedTuple):
    """Kernels of one stage, and the slice of a streamed key that they need first."""

    stage: str
    steps: list[Step]
    bases: Copy | None = None
    sums_witness: bool = False
    """Whether it belongs to an MSM of the witness, which has to wait for `prep`."""
    stream: int = 0
    """An MSM that runs beside the others has a stream of its own."""


class Program(NamedTuple):
    """All the kernels of one proof."""

    batches: list[Batch]
    sums: dict[str, Words]
    """Where each MSM's partial sums arrive on the host."""


class Seat:
    """The memory of one proof in flight, and the kernels that work on it."""

    def __init__(self, layout: Layout, key: DeviceKey, workspace: Workspace) -> None:
        backend = layout.backend
        self._layout, self._key, self._workspace = layout, key, workspace
        self.witness = backend.empty(layout.witness_bytes)
        self.sums = backend.mirror(layout.sums_bytes // 8, 1)
        self.prepared = Prepared(layout) if "prep" in layout.host_stages else None
        arena, size = workspace.arena, layout.vector_bytes
        if layout.uploaded_vector_bytes:
            self._vectors, self._msm_scratch = backend.empty(layout.uploaded_vector_bytes), arena
        else:
            self._vectors, self._msm_scratch = (
                arena.part(0, layout.vectors * size),
                arena.rest(size),
            )
        self._programs: dict[int, Program] = {}
        buffers = [self.sums.host_buffer, *key.points.values()]
        buffers += self.prepared.host_buffers if self.prepared else []
        self.was_refused_a_pin = any(buffer.is_pageable for buffer in buffers)
        """Whether its sums, a streamed key or `prep`'s tables are in pageable memory."""

    def uploads(self, witness: Witness, inputs: Buffer) -> list[Copy]:
        """`inputs` holds a, b and c if the host computed them, and then the witness."""
        self._layout.check_room_for(witness)
        size = self._layout.uploaded_vector_bytes
        copies = [Copy(self._vectors, inputs.part(0, size))] if size else []
        if not (copies and self.prepared):  # With both on the host, no kernel reads the witness.
            copies.append(Copy(self.witness, inputs.part(size, witness.nbytes)))
        return copies

    def program(self, wide_count: int) -> Program:
        """Returns the kernels for a witness. They are planned once for each power of two."""
        if (bits := wide_count.bit_length()) not in self._programs:
            self._programs[bits] = self._plan(min((1 << bits) - 1, self._layout.key.wires))
        return self._programs[bits]

    def _plan(self, wide_count: int) -> Program:
        """Turns the proof's stages into kernels. Neighbours of one name become one batch."""
        program, layout = Program([], {}), self._layout
        for name, group in groupby(self._vector_steps(), lambda named: named[0]):
            program.batches.append(Batch(name, [step for _, steps in group for step in steps]))
        memory = {"z": self.witness, "h": self._vectors.part(0, layout.vector_bytes)}
        for stage in layout.device_stages:
            if stage.operation == "msm":
                self._add_msm(program, stage, memory[stage.inputs[0]], wide_count)
        return program

    def _vector_steps(self) -> Iterator[NamedSteps]:
        layout, arena = self._layout, self._workspace.arena
        z = Witness.scalars_in(self.witness, layout.key.wires)
        scratch = arena if layout.uploaded_vector_bytes else arena.rest(self._vectors.nbytes)
        kernels = VectorStages(layout.key.qap, self._key.domain, self._key.rows, z, scratch)
        if layout.vectors == 2:
            return kernels.in_two_vectors(self._vectors)
        stages = [stage for stage in layout.device_stages if stage.operation != "msm"]
        return kernels.in_three_vectors(stages, self._vectors)

    def _add_msm(self, program: Program, stage: Stage, source: Buffer, wide_count: int) -> None:
        layout, query, sides = self._layout, stage.query, self._workspace.sides
        plan, bases = layout.plan(query, wide_count), layout.queries[query]
        offset = sum(MsmPlan.MOST_SUMS * layout.queries[x].group.xyzz_bytes for x in program.sums)
        nbytes = plan.sums * bases.group.xyzz_bytes
        on_host = self.sums.host[offset // 8 : (offset + nbytes) // 8]
        program.sums[query] = on_host.reshape(plan.sums, -1)

        reads_witness, indices = source is self.witness, self._key.indices[query]
        scalars, wires = Scalars(source), layout.key.wires
        if reads_witness and self.prepared:
            indices = self.prepared.places_on_device(query)
        elif reads_witness:
            scalars = Witness.scalars_in(source, wires).rest(wires - bases.length)
        sums, points = self.sums.device.part(offset, nbytes), self._key.points[query]
        buffers = MsmBuffers(scalars, indices, sides.get(query, self._msm_scratch), sums)
        stream = 1 + list(sides).index(query) if query in sides else 0

        def add_batch(steps: list[Step], copy: Copy | None = None) -> None:
            program.batches.append(Batch(stage.name, steps, copy, reads_witness, stream))

        if not layout.streamed:
            add_batch(plan.all_steps(points, buffers))
            return
        for first, start, size in plan.slices():
            earlier = sum(batch.bases is not None for batch in program.batches)
            target = self._workspace.slices[earlier % 2].part(0, size)
            add_batch(plan.steps(first, target, buffers), Copy(target, points.part(start, size)))


class Slot:
    """The seats and the streams of one window."""

    def __init__(self, layout: Layout, key: DeviceKey, workspaces: Sequence[Workspace]) -> None:
        self._backend, self.lane = layout.backend, layout.backend.lane()
        self.seats = [Seat(layout, key, workspace) for workspace in workspaces]
        self._graphs: dict[tuple[int, int], list[Any]] = {}

    def is_planned(self, proofs: int, wide_count: int) -> bool:
        return (proofs, wide_count.bit_length()) in self._graphs

    def graphs(self, proofs: int, wide_count: int) -> list[Any]:
        """Returns a graph for each batch, which runs it in this many seats side by side."""
        if not self.is_planned(proofs, wide_count):
            programs = [seat.program(wide_count) for seat in self.seats[:proofs]]
            self._graphs[proofs, wide_count.bit_length()] = [
                self._backend.compile(*(batch.steps for batch in batches))
                for batches in zip(*(program.batches for program in programs), strict=True)
            ]
        return self._graphs[proofs, wide_count.bit_length()]

    def compute(
        self,
        script: Script,
        proofs: int,
        wide_count: int,
        uploads: list[Mark],
        barrier: Gate,
        *,
        sync_batches: bool,
    ) -> None:
        """Adds every stage and the downloads. `barrier` opens when the host's `prep` is done.

        A key that is streamed or that has host stages has only one seat, and one stream.
        """
        seat, graphs = self.seats[0], self.graphs(proofs, wide_count)
        finished, using_slices, awaits_prep = list[Mark](), list[Mark](), seat.prepared
        last_of_stream: dict[int, Mark] = {}
        for batch, graph in zip(seat.program(wide_count).batches, graphs, strict=True):
            needed = [] if batch.stream in last_of_stream else uploads[-1:]
            if awaits_prep and batch.sums_witness:
                script.wait_for(barrier)
                # The table overwrites the witness, which only the first batch has read.
                for copy in awaits_prep.copies(seat.witness, wide_count):
                    needed.append(script.copy("upload_prep", copy, after=finished[:1]))
                awaits_prep = None
            if batch.bases:  # The two slice buffers alternate.
                free = using_slices[-2:-1]
                needed.append(script.copy("stream_key", batch.bases, after=free))
            finished.append(script.kernels(batch.stage, graph, after=needed, stream=batch.stream))
            last_of_stream[batch.stream] = finished[-1]
            if batch.bases:
                using_slices.append(finished[-1])
                if sync_batches:
                    script.sync("batch sync")
        needed = list(last_of_stream.values())
        for seat in self.seats[:proofs]:
            script.copy("download", seat.sums.download, after=needed)
            needed = []  # Copies run in order.
