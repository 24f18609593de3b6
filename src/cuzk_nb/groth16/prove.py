"""One proof: the stages that run on a backend, and the blinding that the host adds.

With w the witness, and a, b, c the polynomials through the rows of A·w, B·w and their product:

    A = α + Σ w_i·[u_i(τ)]₁        B = β + Σ w_i·[v_i(τ)]₂        C = Σ w_i·l_i + Σ h_j·[L_j(τ)/δ]₁

a·b - c vanishes on the domain, the even powers of g, so its values h_j at the odd powers determine
it. That takes six NTTs and no division. A bellman key wants the quotient's coefficients: a seventh.
"""

import secrets
from dataclasses import dataclass, replace

from cuzk_nb.circuits.statement import Statement
from cuzk_nb.curves import SCALAR_BYTES, SCALAR_WORDS, Curve
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.groth16.keys import Proof, ProvingKey, VerifyingKey
from cuzk_nb.kernels.backend import Backend, Buffer, Launch, Msm, MsmPlan, Program, Stage
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.points import Bases, Point, msm_result
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.timeline.spans import Span, host_span


class ResidentKey:
    """A key on a backend, with the memory for one proof at a time."""

    def __init__(self, key: ProvingKey, backend: Backend) -> None:
        self.key, self.backend = key, backend
        curve, n = key.curve, key.domain_size
        backend.prepare(curve)
        self._witness = backend.mirror(key.wires, SCALAR_WORDS)
        w = self._witness.device
        private = w.part(w.nbytes - key.l.length * SCALAR_BYTES, key.l.length * SCALAR_BYTES)
        abc = backend.empty(3 * n * SCALAR_BYTES)
        a, b, c = (abc.part(i * n * SCALAR_BYTES, n * SCALAR_BYTES) for i in range(3))
        h = a

        evaluate = [
            *key.rows.product(backend, abc.part(0, 2 * n * SCALAR_BYTES), w),
            Launch("scaled_product", curve, n, c, a, b),
        ]
        domain = Domain(backend, curve, n, key.g)
        ntt = [*domain.to_coset(abc), Launch("product_minus", curve, n, h, a, b, c)]
        if key.h_is_monomial:  # X^n - 1 is -2 all over the odd coset.
            ntt += domain.from_coset(h, pow(-2, -1, curve.r))
        self._before_msms = [
            Stage("upload", "copy", self._witness.upload),
            Stage("evaluate", "kernel", evaluate),
            Stage("ntt", "kernel", ntt),
        ]
        self._h_msm = self._msm(key.h, h)
        self._witness_msms = [self._msm(key.a, w), self._msm(key.b, w), self._msm(key.l, private)]
        self._programs: dict[int, tuple[Program, list[MsmPlan]]] = {}

    def prove(self, witness: Statement, spans: list[Span]) -> Proof:
        """A blinded proof, not yet verified. Appends to `spans` when each stage ran."""
        key = self.key
        check_fits(key, witness)
        with host_span(spans, "synthesize"):
            dense = witness.synthesize(self._witness.host, key.curve)
            public = to_ints(self._witness.host[1 : 1 + key.public_count])
        if dense.bit_length() not in self._programs:
            with host_span(spans, "plan"):
                self._programs[dense.bit_length()] = self._program(dense)
        program, plans = self._programs[dense.bit_length()]
        spans += program.run()
        with host_span(spans, "blind"):
            h, a, b, l = map(msm_result, plans)
            unblinded = (key.vk.alpha_g1 + a, key.vk.beta_g2 + b, l + h)
            return blind(key.vk, *unblinded, public, Blinding.draw(key.curve))

    def _msm(self, bases: Bases, scalars: Buffer) -> Msm:
        indices = None if bases.indices is None else self.backend.upload(bases.indices)
        points = self.backend.upload(bases.points)
        return Msm(bases.group, points, scalars, indices, len(bases.points))

    def _program(self, dense: int) -> tuple[Program, list[MsmPlan]]:
        """The stages, with windows that suit a witness with about `dense` values above one."""
        msms = [replace(m, dense=m.count * dense // self.key.wires) for m in self._witness_msms]
        plans = self.backend.plan_msms([self._h_msm, *msms])
        stages = [
            *self._before_msms,
            *(Stage(f"msm_{x}", "kernel", p.steps) for x, p in zip("habl", plans, strict=True)),
            Stage("download", "copy", [step for plan in plans for step in plan.sums.download]),
        ]
        return self.backend.program(stages), plans


def check_fits(key: ProvingKey, witness: Statement) -> None:
    if witness.curve not in (None, key.curve):
        raise InputError(
            f"{witness.name}: expected a witness on {key.curve}, the curve of {key.name}, "
            f"but it is on {witness.curve}"
        )
    ours, theirs = key.circuit, witness.circuit
    if ours and theirs and type(ours) is type(theirs) and ours.digest != theirs.digest:
        raise InputError(f"{witness.name}: the key was set up for other constraints, {key.name}")
    if witness.wires != key.wires:
        raise InputError(
            f"{witness.name}: expected {key.wires:,} values, one for each wire of {key.name}, "
            f"but it has {witness.wires:,}; they come from different circuits or builds"
        )


@dataclass(frozen=True, repr=False)
class Blinding:
    u: int
    v: int

    @classmethod
    def draw(cls, curve: Curve) -> "Blinding":
        """Two nonzero scalars from the operating system."""
        return cls(*(1 + secrets.randbelow(curve.r - 1) for _ in range(2)))


def blind(
    vk: VerifyingKey, a: Point, b: Point, c: Point, public: list[int], blinding: Blinding
) -> Proof:
    """Turns the proof with r = s = 0 into (A/u, u·(B + v·δ), C + v·A).

    That is distributed as a fresh proof is (Baghery, Kohlweiss, Siim, Volkhov, ePrint 2020/811),
    and it saves the MSM of B in G1. The unblinded points must never leave the prover.
    """
    if a.is_infinity:
        raise ProofError("the key is degenerate: with this witness, A is the point at infinity")
    u, v = blinding.u, blinding.v
    points = (pow(u, -1, vk.curve.r) * a, u * (b + v * vk.delta_g2), c + v * a)
    a_, b_, c_ = (point.coordinates() for point in points)
    return Proof(vk.curve.name, a_, b_, c_, public)
