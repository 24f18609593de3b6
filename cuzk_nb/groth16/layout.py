"""Where the parts of a proof live, and how much of a device's memory that takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.groth16.prove import Stage, stages
from cuzk_nb.kernels.backend import Backend, Msm, MsmLimits, MsmPlan, Table
from cuzk_nb.kernels.points import Bases
from cuzk_nb.timeline.words import size_text
from cuzk_nb.witness.values import Witness

_STAGE_MOVED_BY = {"evaluate": "evaluate", "g2": "msm_b"}
"""The stage of the proof that each value of the knob `host_stages` takes off the device. The third
value, `prep`, adds work on the host and moves none."""


@dataclass(frozen=True)
class Layout:
    """The device holds the key, a slot for each window, and workspace for the kernels."""

    key: ProvingKey
    backend: Backend
    host_stages: tuple[str, ...]
    streamed: bool
    """Whether the bases stay in host memory and cross in slices for every proof."""
    limits: MsmLimits
    slots: int
    shared_workspace: bool
    """Under a lock only one window's kernels run at a time, so one workspace serves every slot."""
    seats: int = 1
    """How many proofs a slot has room for. Their kernels run side by side."""
    msms_overlap: bool = False
    """Whether the MSMs of the witness run beside the rest of a proof, each in its own scratch."""
    tables: Mapping[str, Table] = field(default_factory=dict)
    """The precomputed table of each query that has one."""
    vectors: int = 3
    """How many domain-sized vectors a proof holds at once. With two, it evaluates rows again."""
    most_wide: int | None = None
    """The most wide values that a seat has room for. None leaves room for any witness."""

    @cached_property
    def device_stages(self) -> list[Stage]:
        """The stages of a proof that run on the device, in order."""
        moved = [stage for value, stage in _STAGE_MOVED_BY.items() if value in self.host_stages]
        return [stage for stage in stages(self.key.qap, moved) if stage.resource == "device"]

    @cached_property
    def queries(self) -> dict[str, Bases]:
        """The queries whose MSMs run on the device, in order."""
        names = [stage.query for stage in self.device_stages if stage.operation == "msm"]
        return {name: self.key.queries[name] for name in names}

    def msm(self, name: str, wide_count: int) -> Msm:
        """Returns a query's MSM, for a witness with at most this many wide values."""
        bases, table = self.queries[name], self.tables.get(name, Table())
        count = len(bases.points)
        if name == "h":  # Its scalars are wide, whatever the witness is.
            return Msm(bases.group, count, count, count, table)
        expected = count * wide_count // self.key.wires
        return Msm(bases.group, count, expected, min(wide_count, count), table)

    def plan(self, name: str, wide_count: int) -> MsmPlan:
        limits = replace(self.limits, scratch_bytes=self.side_bytes.get(name, self.msm_bytes))
        return self.backend.plan_msm(self.msm(name, wide_count), limits)

    @cached_property
    def _largest_plans(self) -> dict[str, MsmPlan]:
        """The MSMs' plans for a witness in which every value is wide."""
        largest = {name: self.msm(name, self.key.wires) for name in self.queries}
        return {name: self.backend.plan_msm(msm, self.limits) for name, msm in largest.items()}

    @cached_property
    def side_bytes(self) -> dict[str, int]:
        """Bytes of scratch for each MSM that runs beside the others."""
        plans = self._largest_plans if self.msms_overlap else {}
        return {name: plan.scratch_bytes for name, plan in plans.items() if name != "h"}

    @property
    def msm_bytes(self) -> int:
        """Bytes of scratch that suffice for any of the other MSMs, which take turns in it."""
        plans = self._largest_plans
        return max(plans[name].scratch_bytes for name in plans if name not in self.side_bytes)

    @property
    def slice_bytes(self) -> int:
        """Bytes in each of the two buffers that a streamed key passes through."""
        plans = self._largest_plans.values()
        sizes = (plan.slice_points * plan.msm.group.point_bytes for plan in plans)
        return max(sizes) if self.streamed else 0

    @property
    def vector_bytes(self) -> int:
        """Bytes in one domain-sized vector: a, b or c."""
        return self.key.domain_size * SCALAR_BYTES

    @property
    def arena_bytes(self) -> int:
        """Bytes in a workspace's arena. It first holds the vectors and the row sums' scratch. Then
        h stays where a was, and the MSMs' scratch has the rest."""
        if "evaluate" in self.host_stages:  # Then a, b and c arrive in the seat.
            return self.msm_bytes
        evaluating = (self.vectors - 1) * self.vector_bytes + self.key.qap.rows.scratch_bytes
        return self.vector_bytes + max(evaluating, self.msm_bytes)

    @property
    def witness_bytes(self) -> int:
        """Bytes for a seat's witness, or for the table that `prep` makes, which has two more."""
        spared = 0 if self.most_wide is None else self.key.wires - self.most_wide
        return Witness.most_bytes(self.key.wires + 2) - spared * SCALAR_BYTES

    def check_room_for(self, witness: Witness) -> None:
        if witness.nbytes > self.witness_bytes:
            raise InputError(
                f"{self.key.name} fits its share of {self.backend.device} only with a witness that "
                "is mostly zeros and ones, and this one needs "
                f"{size_text(witness.nbytes - self.witness_bytes)} more"
            )

    @property
    def uploaded_vector_bytes(self) -> int:
        """Bytes for a, b and c in a seat. Only vectors that the host computes are kept there."""
        return 3 * self.vector_bytes if "evaluate" in self.host_stages else 0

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
        twiddles = self.vector_bytes // 2
        if not self.backend.has_own_memory:
            return twiddles
        queries = self.queries.values()
        rows = 0 if "evaluate" in self.host_stages else self.key.qap.rows.uploaded_bytes
        indices = sum(query.indices.nbytes for query in queries if query.indices is not None)
        points = 0 if self.streamed else sum(query.points.nbytes for query in queries)
        return twiddles + rows + indices + points + self.table_bytes

    @cached_property
    def total_bytes(self) -> int:
        places = 4 * sum(self.prepared_points.values())
        seat = self.witness_bytes + self.uploaded_vector_bytes + places + self.sums_bytes
        workspaces = 1 if self.shared_workspace else self.slots
        workspace = self.arena_bytes + 2 * self.slice_bytes + sum(self.side_bytes.values())
        return self.key_bytes + self.seats * (self.slots * seat + workspaces * workspace)
