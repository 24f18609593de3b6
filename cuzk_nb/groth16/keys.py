"""Keys and proofs, whatever file they came from.

u_i, v_i and w_i are wire i's polynomials in the matrices A, B and C, τ is the setup's secret point,
and [x]₁, [x]₂ are x times the generators of G1 and G2.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cuzk_nb.circuits.circuit import Circuit, Matrices
from cuzk_nb.curves import Curve, Group
from cuzk_nb.errors import InputError, naming
from cuzk_nb.kernels.points import Bases, Point, first_outside_subgroup
from cuzk_nb.kernels.scalars import random_scalars
from cuzk_nb.kernels.sparse import SparseMatrix
from cuzk_nb.kernels.steps import Words


@dataclass(frozen=True, eq=False, repr=False)
class VerifyingKey:
    alpha_g1: Point
    beta_g2: Point
    gamma_g2: Point
    delta_g2: Point
    ic: Words
    """[(β·u_i(τ) + α·v_i(τ) + w_i(τ)) / γ]₁ for the constant and each public signal."""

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

    def __repr__(self) -> str:
        return f"<VerifyingKey: {self.curve}, {self.public_count:,} public>"


@dataclass(frozen=True, eq=False)
class UnusedParts:
    """What other provers need for blinding. Ours blinds a finished proof, and does without."""

    beta_g1: Point
    delta_g1: Point
    b_g1: Bases


@dataclass(frozen=True, eq=False, repr=False)
class ProvingKey:
    name: str
    vk: VerifyingKey
    rows: SparseMatrix
    """A's rows, then B's, each padded to the domain's size. Row j sits at g^(2j)."""
    g: int
    """A root of unity of twice the domain's size. Tools differ in which one they take."""
    a: Bases
    """[u_i(τ)]₁ for every wire."""
    b: Bases
    """[v_i(τ)]₂ for every wire."""
    l: Bases
    """[(β·u_i(τ) + α·v_i(τ) + w_i(τ)) / δ]₁ for the wires after the public ones."""
    h: Bases
    """[L_j(τ) / δ]₁, where L_j is 1 at g^(2j+1) and 0 at every other power of g."""
    h_is_monomial: bool = False
    """Whether h is instead bellman's [τ^j·(τ^n - 1) / δ]₁, for j in bit-reversed order."""
    circuit: Circuit | None = None
    unused: UnusedParts | None = None
    """Kept only by keys from our own setup, so that they can be saved."""
    paths: tuple[Path, ...] = ()
    """The file that it came from, and the constraints' file if it needed one."""

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + sum(q.points.nbytes for q in (self.a, self.b, self.l, self.h))

    @property
    def is_single_party(self) -> bool:
        return self.unused is not None

    @property
    def curve(self) -> Curve:
        return self.vk.curve

    @property
    def wires(self) -> int:
        return self.a.length

    @property
    def public_count(self) -> int:
        return self.vk.public_count

    @property
    def domain_size(self) -> int:
        return self.h.length

    def __repr__(self) -> str:
        return (
            f"<ProvingKey: {self.curve}, {self.wires:,} wires, {self.public_count:,} public, "
            f"domain {self.domain_size:,}>"
        )


def header_points(curve: Curve) -> list[tuple[str, Group]]:
    """The six points that a zkey and a bellman key both start with, in their order."""
    g1, g2 = curve.g1, curve.g2
    return [("alpha", g1), ("beta", g1), ("beta", g2), ("gamma", g2), ("delta", g1), ("delta", g2)]


def key_rows(circuit: Circuit, matrices: Matrices | None = None) -> SparseMatrix:
    """A above B, each padded to the domain.

    After its constraints A has a row for the constant and each public signal, which makes their
    polynomials independent even if the circuit never uses them.
    """
    shape, n = circuit.shape, circuit.shape.domain_size
    with naming(circuit.name):
        shape.check_domain()
    a, b, _ = matrices or circuit.matrices()
    m, extra = shape.constraints, np.arange(shape.public + 1, dtype=np.uint32)
    terms = np.concatenate([a.terms, np.stack([extra, np.zeros_like(extra)], axis=1), b.terms])
    if len(terms) >= 1 << 32:
        raise InputError(
            f"{circuit.name}: expected under 2^32 terms in A and B, got {len(terms):,}"
        )
    starts = np.full(2 * n + 1, len(terms), np.uint32)
    starts[:m] = a.starts[:-1]
    starts[m : m + len(extra)] = len(a.terms) + extra
    starts[m + len(extra) : n] = len(a.terms) + len(extra)
    starts[n : n + m] = b.starts[:-1] + len(a.terms) + len(extra)
    return SparseMatrix(circuit.curve, starts, terms, a.dictionary)


def with_circuit(key: ProvingKey, circuit: Circuit) -> ProvingKey:
    """The key, able to name a violated constraint. Refuses a circuit that is not the key's."""
    shape = circuit.shape
    ours = f"{key.curve}, {key.wires:,} wires, {key.public_count:,} public"
    theirs = f"{circuit.curve}, {shape.wires:,} wires, {shape.public:,} public"
    if ours != theirs:
        raise InputError(f"expected a key for {circuit.name} ({theirs}), but it has {ours}")
    probe = random_scalars(key.curve, key.wires, np.random.default_rng())
    if not np.array_equal(key.rows.times(probe), key_rows(circuit).times(probe)):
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
