"""Where the parts of a proof live, and how much of a device's memory that takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.backend import Backend, Msm, MsmLimits, MsmPlan, Table
from cuzk_nb.kernels.points import Bases


@dataclass(frozen=True)
class Layout:
    """The device holds the key, a slot for each proof in flight, and workspace for the kernels."""

    key: ProvingKey
    backend: Backend
    host_stages: tuple[str, ...]
    streamed: bool
    """Whether the bases stay in host memory and cross in slices for every proof."""
    limits: MsmLimits
    slots: int
    shared_workspace: bool
    """Under a lock only one proof's kernels run at a time, so one workspace serves every slot."""
    tables: Mapping[str, Table] = field(default_factory=dict)
    """Of the queries that have more than their own bases."""

    @cached_property
    def queries(self) -> dict[str, Bases]:
        """The MSMs that run on the device, in order."""
        key = self.key
        queries = {"h": key.h, "a": key.a, "b": key.b, "l": key.l}
        return {
            name: q for name, q in queries.items() if name != "b" or "g2" not in self.host_stages
        }

    def msm(self, name: str, dense: int) -> Msm:
        """For a witness with at most `dense` values above one. H's scalars are always dense."""
        bases, wires = self.queries[name], self.key.wires
        count, dense = len(bases.points), wires if name == "h" else dense
        most = count if name == "h" else min(dense, count)
        return Msm(bases.group, count, count * dense // wires, most, self.tables.get(name, Table()))

    def plan(self, name: str, dense: int) -> MsmPlan:
        limits = replace(self.limits, scratch_bytes=self.msm_bytes)
        return self.backend.plan_msm(self.msm(name, dense), limits)

    @cached_property
    def _densest_plans(self) -> list[MsmPlan]:
        densest = (self.msm(name, self.key.wires) for name in self.queries)
        return [self.backend.plan_msm(msm, self.limits) for msm in densest]

    @property
    def msm_bytes(self) -> int:
        return max(plan.scratch_bytes for plan in self._densest_plans)

    @property
    def slice_bytes(self) -> int:
        """Of each of the two buffers that a streamed key passes through."""
        sizes = (plan.slice_points * plan.msm.group.point_bytes for plan in self._densest_plans)
        return max(sizes) if self.streamed else 0

    @property
    def vector_bytes(self) -> int:
        """Of each of a, b and c."""
        return self.key.domain_size * SCALAR_BYTES

    @property
    def arena_bytes(self) -> int:
        """a, b, c and the row sums' scratch; then h stays in a, and the MSMs have the rest."""
        if "evaluate" in self.host_stages:  # a, b and c arrive in the slot
            return self.msm_bytes
        evaluating = 2 * self.vector_bytes + self.key.rows.scratch_bytes
        return self.vector_bytes + max(evaluating, self.msm_bytes)

    @property
    def witness_bytes(self) -> int:
        """With room for the table that `prep` makes in its place."""
        return (self.key.wires + 2) * SCALAR_BYTES

    @property
    def rows_bytes(self) -> int:
        """a, b and c, if the host computes them."""
        return 3 * self.vector_bytes * ("evaluate" in self.host_stages)

    @property
    def prepared_points(self) -> dict[str, int]:
        """For each MSM of the witness, how many places `prep` gives it."""
        names = [name for name in self.queries if name != "h" and "prep" in self.host_stages]
        return {name: len(self.queries[name].points) for name in names}

    @property
    def sums_bytes(self) -> int:
        return sum(MsmPlan.MOST_SUMS * q.group.xyzz_bytes for q in self.queries.values())

    @property
    def table_bytes(self) -> int:
        return sum((t.copies - 1) * self.queries[x].points.nbytes for x, t in self.tables.items())

    @property
    def key_bytes(self) -> int:
        if not self.backend.has_own_memory:
            return self.vector_bytes // 2
        queries = self.queries.values()
        return (
            self.vector_bytes // 2  # twiddles
            + self.key.rows.nbytes * ("evaluate" not in self.host_stages)
            + sum(q.indices.nbytes for q in queries if q.indices is not None)
            + sum(q.points.nbytes for q in queries if not self.streamed)
            + self.table_bytes
        )

    @property
    def total_bytes(self) -> int:
        places = 4 * sum(self.prepared_points.values())
        slot = self.witness_bytes + self.rows_bytes + places + self.sums_bytes
        workspaces = 1 if self.shared_workspace else self.slots
        workspace = self.arena_bytes + 2 * self.slice_bytes
        return self.key_bytes + self.slots * slot + workspaces * workspace
