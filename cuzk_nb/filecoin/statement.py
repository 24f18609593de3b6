"""Filecoin's circuits, their statements, and the job that one request makes."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cuzk_nb.circuits.circuit import Shape
from cuzk_nb.circuits.literal import Rows, first_unequal
from cuzk_nb.circuits.statement import Statement, Workload
from cuzk_nb.circuits.traced_circuit import TracedCircuit
from cuzk_nb.curves import BLS12_381, Curve
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.filecoin.circuits import porep, post, snap
from cuzk_nb.filecoin.sectors import TITLES, SectorSize
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.kernels.steps import Words
from cuzk_nb.timeline.words import counted
from cuzk_nb.witness.values import Witness


class FilecoinCircuit(TracedCircuit):
    """One partition of one kind of proof, for one size of sector."""

    curve = BLS12_381
    follows_bellman = True

    def __init__(self, kind: str, size: SectorSize) -> None:
        self.kind, self.size, self.name = kind, size, f"{size} {TITLES[kind]}"
        if kind == "porep":
            porep.partition(rows := Rows(self.curve, porep.public_count(size)), size)
        elif kind == "snap":
            snap.partition(rows := Rows(self.curve, snap.PUBLIC_COUNT), size)
        else:
            post.partition(rows := Rows(self.curve, post.public_count(kind, size)), kind, size)
        self.template, self.is_dense = rows.finished(), kind in ("window", "winning")

    @property
    def shape(self) -> Shape:
        return Shape(self.template.constraints, self.template.wires, 0, self.template.inputs, 0)

    def wire_names(self, wires: Collection[int]) -> dict[int, str]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process builds the circuit for itself."""
        return circuit_of, (self.kind, self.size)


@functools.cache
def circuit_of(kind: str, size: SectorSize) -> FilecoinCircuit:
    return FilecoinCircuit(kind, size)


def circuit_in(given: Any) -> FilecoinCircuit:
    """The circuit of a job or a statement, or else the circuit itself."""
    if not isinstance(circuit := getattr(given, "circuit", given), FilecoinCircuit):
        raise InputError(f"expected a job from cz.filecoin, got {type(given).__name__}")
    return circuit


class FilecoinStatement(Statement):
    """One partition: its public inputs as the chain derives them, and its part of a payload."""

    circuit: FilecoinCircuit
    curve: Curve
    notes: tuple[str, ...] = ()

    def __init__(
        self,
        circuit: FilecoinCircuit,
        name: str,
        public: list[int],
        given: Words,
        *,
        part_names: Mapping[str, str] | None = None,
        objection: str | None = None,
    ) -> None:
        """`given` has the values that the circuit's docstrings list, in that order.

        `part_names` has better names for some of the circuit's parts, or "" to leave one unnamed.
        An `objection` to the payload waits for the synthesis, which may find its cause.
        """
        assert (len(public), len(given)) == (circuit.template.inputs, circuit.template.given)
        self.circuit, self.curve, self.wires = circuit, circuit.curve, circuit.wires
        self.name, self.public = name, public
        self._inputs = np.concatenate([to_words(public), given])
        self._part_names, self._objection = part_names or {}, objection

    def synthesize(self, target: Words, curve: Curve) -> Witness:
        witness, has_failed, _ = self.circuit.program.run(self._inputs, target)
        problems = []
        if has_failed and (found := first_unequal(self.circuit.template, witness)):
            parts = (self._part_names.get(part, part) for part in found[:-1])
            problems.append(f"{', '.join(filter(None, [self.name, *parts]))}: {found[-1]}")
        if self._objection:
            problems.append(f"{self.name}, {self._objection}")
        if problems:
            raise ProofError("\n  ".join(problems))
        return replace(witness, notes=self.notes)


@dataclass(frozen=True, eq=False, repr=False)
class FilecoinJob(Workload):
    """The partitions of one proof for the chain."""

    circuit: FilecoinCircuit
    statements: list[FilecoinStatement]
    name: str = ""

    def draw(self) -> list[FilecoinStatement]:
        return self.statements

    def __repr__(self) -> str:
        return f"<{self.name}: {counted(len(self.statements), 'partition')}>"
