"""A key on a device, and the stages of one proof there.

With w the witness, and a, b, c the polynomials through the rows of A·w, B·w and their product, the
stages compute the four sums in

    A = α + Σ w_i·[u_i(τ)]₁        B = β + Σ w_i·[v_i(τ)]₂        C = Σ w_i·l_i + Σ h_j·[L_j(τ)/δ]₁

a·b - c vanishes on the domain, the even powers of g, so its values h_j at the odd powers determine
it. That takes six NTTs and no division. A bellman key wants the quotient's coefficients: a seventh.
"""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.groth16.host_stages import Prepared, evaluation
from cuzk_nb.groth16.layout import Layout
from cuzk_nb.kernels.backend import Backend, MsmBuffers, MsmPlan, Table
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.pages import on_pages
from cuzk_nb.kernels.points import Bases, fill_table
from cuzk_nb.kernels.script import Gate, Mark, Script
from cuzk_nb.kernels.steps import Buffer, Copy, Launch, Step, Words


class DeviceKey:
    def __init__(self, layout: Layout) -> None:
        key, backend = layout.key, layout.backend
        self.domain = Domain(backend, key.curve, key.domain_size, key.g)
        self.rows = [] if "evaluate" in layout.host_stages else key.rows.upload(backend)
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
    def __init__(self, layout: Layout) -> None:
        self.arena = layout.backend.empty(layout.arena_bytes)
        self.slices = [layout.backend.empty(layout.slice_bytes) for _ in range(2 * layout.streamed)]


@dataclass(frozen=True)
class Batch:
    """Kernels of one stage, and the slice of a streamed key that they need first."""

    stage: str
    compiled: Any
    bases: Copy | None = None


@dataclass(frozen=True)
class Program:
    batches: list[Batch]
    sums: dict[str, Words]
    """Where each MSM's partial sums arrive on the host."""


class Slot:
    """The memory and the streams of one proof in flight."""

    def __init__(self, layout: Layout, key: DeviceKey, workspace: Workspace) -> None:
        backend = layout.backend
        self._layout, self._key, self._workspace = layout, key, workspace
        self.lane = backend.lane()
        self._witness = backend.empty(layout.witness_bytes)
        self._sums = backend.mirror(layout.sums_bytes // 8, 1)
        self.prepared = Prepared(layout) if "prep" in layout.host_stages else None
        arena, size = workspace.arena, layout.vector_bytes
        if layout.rows_bytes:
            self._abc, self._msm_scratch = backend.empty(layout.rows_bytes), arena
        else:
            self._abc, self._msm_scratch = arena.part(0, 3 * size), arena.rest(size)
        self._programs: dict[int, Program] = {}

    @property
    def was_refused_a_pin(self) -> bool:
        """Whether its sums, a streamed key or `prep`'s tables are in pageable memory."""
        buffers = [self._sums.host_buffer, *self._key.points.values()]
        if self.prepared:
            buffers += self.prepared.host_buffers
        return any(buffer.is_pageable for buffer in buffers)

    def is_planned(self, dense: int) -> bool:
        return dense.bit_length() in self._programs

    def program(self, dense: int) -> Program:
        """The stages for a witness with `dense` values above one, made once for each power of 2."""
        if not self.is_planned(dense):
            most = min((1 << dense.bit_length()) - 1, self._layout.key.wires)
            self._programs[dense.bit_length()] = self._plan(most)
        return self._programs[dense.bit_length()]

    def upload(self, script: Script, inputs: Buffer) -> list[Mark]:
        """`inputs` is the witness, and then a, b and c if the host computed them."""
        size = self._layout.key.wires * SCALAR_BYTES
        copies = [Copy(self._abc, inputs.rest(size))] if self._layout.rows_bytes else []
        if not (copies and self.prepared):
            copies.append(Copy(self._witness, inputs.part(0, size)))
        return [script.copy("upload", copy) for copy in copies]

    def compute(
        self, script: Script, dense: int, uploads: list[Mark], barrier: Gate, *, sync_batches: bool
    ) -> None:
        """Every stage, and the download. `barrier` opens when the host's `prep` is done."""
        needed, finished, using_slices = list(uploads), list[Mark](), list[Mark]()
        awaits_prep = self.prepared
        for batch in self.program(dense).batches:
            if awaits_prep and batch.stage == "msm_a":
                script.wait_for(barrier)
                for copy in awaits_prep.copies(self._witness, dense):  # over the spent witness
                    needed.append(script.copy("upload_prep", copy, after=finished[:1]))
                awaits_prep = None
            if batch.bases:  # The two slice buffers alternate.
                free = using_slices[-2:-1]
                needed.append(script.copy("stream_key", batch.bases, after=free))
            finished.append(script.kernels(batch.stage, batch.compiled, after=needed))
            needed = []
            if batch.bases:
                using_slices.append(finished[-1])
                if sync_batches:
                    script.sync("batch sync")
        script.copy("download", self._sums.download, after=finished[-1:])

    def _plan(self, dense: int) -> Program:
        layout, backend = self._layout, self._layout.backend
        batches = [Batch(name, backend.compile(steps)) for name, steps in self._quotient().items()]
        sums, offset, slices = {}, 0, cycle(self._workspace.slices)
        for name, bases in layout.queries.items():
            plan, points = layout.plan(name, dense), self._key.points[name]
            nbytes = plan.sums * bases.group.xyzz_bytes
            sums[name] = self._sums.host[offset // 8 : (offset + nbytes) // 8].reshape(
                plan.sums, -1
            )
            buffers = self._buffers(name, self._sums.device.part(offset, nbytes))
            offset += MsmPlan.MOST_SUMS * bases.group.xyzz_bytes
            if not layout.streamed:
                batches.append(
                    Batch(f"msm_{name}", backend.compile(plan.all_steps(points, buffers)))
                )
                continue
            for first, start, size in plan.slices():
                copy = Copy(next(slices).part(0, size), points.part(start, size))
                steps = plan.steps(first, copy.target, buffers)
                batches.append(Batch(f"msm_{name}", backend.compile(steps), copy))
        return Program(batches, sums)

    def _quotient(self) -> dict[str, list[Step]]:
        """From the witness to h, which is left in a."""
        key, domain, abc = self._layout.key, self._key.domain, self._abc
        a, b, c = abc.split(3)
        stages: dict[str, list[Step]] = {}
        if self._key.rows:
            scratch = self._workspace.arena.rest(abc.nbytes)
            stages["evaluate"] = [*evaluation(key, self._key.rows, self._witness, abc, scratch)]
        stages["ntt"] = domain.to_coset(abc)
        stages["ntt"].append(Launch("product_minus", key.curve, key.domain_size, a, a, b, c))
        if key.h_is_monomial:  # X^n - 1 is -2 all over the odd coset.
            stages["ntt"] += domain.from_coset(a, pow(-2, -1, key.curve.r))
        return stages

    def _buffers(self, name: str, sums: Buffer) -> MsmBuffers:
        scalars, indices = self._witness, self._key.indices[name]
        if name == "h":
            scalars = self._abc
        elif self.prepared:
            indices = self.prepared.places_on_device(name)
        elif name == "l":
            scalars = scalars.rest((self._layout.key.public_count + 1) * SCALAR_BYTES)
        return MsmBuffers(scalars, indices, self._msm_scratch, sums)
