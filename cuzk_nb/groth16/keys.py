"""Keys and proofs, whatever file they came from.

`qap.py` defines u_i, v_i, w_i, t and g. The setup's secrets are τ, α, β, γ and δ, and [x]₁ and [x]₂
are x times the generators of G1 and G2. A query is the list of points that one MSM sums.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import Curve, Group, named_curve
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.ceremony_record import Ceremony
from cuzk_nb.groth16.json_points import point_json
from cuzk_nb.groth16.qap import KeyForm, Qap, qap_rows, repeated_qap_rows
from cuzk_nb.kernels.points import Bases, Point, first_outside_subgroup
from cuzk_nb.kernels.scalars import random_scalars
from cuzk_nb.kernels.steps import Words


@dataclass(frozen=True, eq=False, repr=False)
class VerifyingKey:
    alpha_g1: Point
    beta_g2: Point
    gamma_g2: Point
    delta_g2: Point
    ic: Words
    """[(β·u_i(τ) + α·v_i(τ) + w_i(τ)) / γ]₁ for the constant and each public signal."""
    ceremony: Ceremony | None = None
    """None if the key's file has no such record, as a `verification_key.json` never has."""

    def __post_init__(self) -> None:
        points = (self.alpha_g1, self.beta_g2, self.gamma_g2, self.delta_g2)
        for name, point in zip(("alpha", "beta", "gamma", "delta"), points, strict=True):
            if point.is_infinity:
                raise InputError(f"{name} is the point at infinity")
            if not point.in_subgroup():
                raise InputError(f"{name} is outside the subgroup of {point.group}")
        if (bad := first_outside_subgroup(self.curve.g1, self.ic)) is not None:
            raise InputError(f"IC point {bad} is outside the subgroup of {self.curve.g1}")

    @property
    def curve(self) -> Curve:
        return self.alpha_g1.group.curve

    @property
    def public_count(self) -> int:
        return len(self.ic) - 1

    @property
    def is_single_party(self) -> bool:
        return self.ceremony is not None and self.ceremony.is_single_party

    @cached_property
    def forgery_notice(self) -> str | None:
        """Says why anyone can forge proofs, if δ is public."""
        if self.delta_g2 == self.gamma_g2:
            reason = "its delta equals its gamma"
        elif self.delta_g2 == -self.gamma_g2:
            reason = "its delta equals minus its gamma"
        elif self.ceremony is not None and self.ceremony.has_only_beacons:
            reason = "all its contributions are beacons, whose secrets are public"
        else:
            return None
        return (
            f"anyone can forge proofs under this key, because {reason}. It needs a contribution, "
            "as from `cuzk-nb contribute`."
        )

    def to_json(self) -> dict[str, Any]:
        """The dict of snarkjs's `verification_key.json`, without its unused `vk_alphabeta_12`."""

        def written(point: Point) -> list[Any]:
            return point_json(point.group, point.coordinates())

        return {
            "protocol": "groth16",
            "curve": self.curve.snarkjs_name,
            "nPublic": self.public_count,
            "vk_alpha_1": written(self.alpha_g1),
            "vk_beta_2": written(self.beta_g2),
            "vk_gamma_2": written(self.gamma_g2),
            "vk_delta_2": written(self.delta_g2),
            "IC": [written(Point(self.curve.g1, row.tobytes())) for row in self.ic],
        }

    def __repr__(self) -> str:
        return f"<VerifyingKey: {self.curve}, {self.public_count:,} public>"


@dataclass(frozen=True, eq=False)
class UnusedParts:
    """Other provers need these points for blinding. Ours blinds a finished proof without them."""

    beta_g1: Point
    delta_g1: Point
    b_g1: Bases


@dataclass(frozen=True, eq=False, repr=False)
class ProvingKey:
    name: str
    vk: VerifyingKey
    qap: Qap
    a_query: Bases
    """[u_i(τ)]₁ for every wire."""
    b_query: Bases
    """[v_i(τ)]₂ for every wire."""
    l_query: Bases
    """[(β·u_i(τ) + α·v_i(τ) + w_i(τ)) / δ]₁ for the wires after the public ones. A specialised
    key adds to these what is linear in H's sum, and so has a point for every wire."""
    h_query: Bases
    """[L_j(τ) / δ]₁, where L_j is 1 at g^(2j+1) and 0 at every other power of g. In bellman's
    form it is [τ^j·t(τ) / δ]₁ instead, for j below n - 1, bit-reversed. In a specialised key it is
    the G of `specialization/transform.py`."""
    circuit: Circuit | None = None
    unused: UnusedParts | None = None
    """`load_key` leaves these out. A key that has them can be saved."""
    paths: tuple[Path, ...] = ()
    """The file that it came from, and the constraints' file if it needed one."""

    @property
    def queries(self) -> dict[str, Bases]:
        return {"a": self.a_query, "b": self.b_query, "l": self.l_query, "h": self.h_query}

    @property
    def nbytes(self) -> int:
        return self.qap.rows.nbytes + sum(query.points.nbytes for query in self.queries.values())

    @property
    def is_single_party(self) -> bool:
        return self.vk.is_single_party

    @property
    def is_specialized(self) -> bool:
        return self.qap.form is KeyForm.SPECIALIZED

    @property
    def ceremony(self) -> Ceremony | None:
        return self.vk.ceremony

    @property
    def curve(self) -> Curve:
        return self.vk.curve

    @property
    def wires(self) -> int:
        return self.a_query.length

    @property
    def public_count(self) -> int:
        return self.vk.public_count

    @property
    def domain_size(self) -> int:
        return self.qap.domain_size

    def __repr__(self) -> str:
        status = f", {self.ceremony.status}" if self.ceremony else ""
        if self.is_specialized:
            status += ", specialised"
        return (
            f"<ProvingKey: {self.curve}, {self.wires:,} wires, {self.public_count:,} public, "
            f"domain {self.domain_size:,}{status}>"
        )


def header_points(curve: Curve) -> list[tuple[str, Group]]:
    """The six points that a zkey and a bellman key both start with, in their order."""
    g1, g2 = curve.g1, curve.g2
    return [("alpha", g1), ("beta", g1), ("beta", g2), ("gamma", g2), ("delta", g1), ("delta", g2)]


def header_of(key: ProvingKey) -> list[Point]:
    """Those six points of a key that has its unused parts."""
    vk, unused = key.vk, key.unused
    assert unused is not None
    return [vk.alpha_g1, unused.beta_g1, vk.beta_g2, vk.gamma_g2, unused.delta_g1, vk.delta_g2]


def with_circuit(key: ProvingKey, circuit: Circuit) -> ProvingKey:
    """Returns a copy of the key that can name a violated constraint. Refuses another circuit."""
    shape = circuit.shape
    ours = f"{key.curve}, {key.wires:,} wires, {key.public_count:,} public"
    theirs = f"{circuit.curve}, {shape.wires:,} wires, {shape.public:,} public"
    if ours != theirs:
        raise InputError(f"expected a key for {circuit.name} ({theirs}), but it has {ours}")
    probe = random_scalars(key.curve, key.wires, np.random.default_rng())
    if key.is_specialized:  # Its rows may lack their constant terms.
        probe[0] = 0
    rows = repeated_qap_rows(circuit) or qap_rows(circuit)
    if not np.array_equal(key.qap.rows.times(probe), rows.times(probe)):
        raise InputError(f"expected a key for {circuit.name}, but its constraints are different")
    return replace(key, circuit=circuit)


def verifying_part(key: ProvingKey | VerifyingKey) -> VerifyingKey:
    if not isinstance(key, ProvingKey | VerifyingKey):
        raise InputError(f"expected a key from load_key or load_vk, got {type(key).__name__}")
    return key.vk if isinstance(key, ProvingKey) else key


@dataclass(frozen=True)
class Proof:
    """Plain affine coordinates, all zeros at infinity. Nothing is checked until `verify`."""

    curve: str
    a: tuple[int, ...] = field(repr=False)
    """x, y."""
    b: tuple[int, ...] = field(repr=False)
    """x.c0, x.c1, y.c0, y.c1."""
    c: tuple[int, ...] = field(repr=False)
    public: list[int]

    def to_json(self) -> dict[str, Any]:
        """The dict of snarkjs's `proof.json`. Like that file, it leaves out the public signals."""
        curve = named_curve(self.curve)
        return {
            "pi_a": point_json(curve.g1, self.a),
            "pi_b": point_json(curve.g2, self.b),
            "pi_c": point_json(curve.g1, self.c),
            "protocol": "groth16",
            "curve": curve.snarkjs_name,
        }
