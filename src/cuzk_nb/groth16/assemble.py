"""From the four MSMs' sums to a blinded proof, on the host."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from cuzk_nb.curves import Curve
from cuzk_nb.errors import ProofError
from cuzk_nb.groth16.keys import Proof, VerifyingKey
from cuzk_nb.kernels.points import Point, weighted_sum
from cuzk_nb.kernels.steps import Words


def assemble(vk: VerifyingKey, sums: Mapping[str, Words], public: list[int]) -> Proof:
    a, l, h = (weighted_sum(vk.curve.g1, sums[name]) for name in "alh")
    b = weighted_sum(vk.curve.g2, sums["b"])
    return blind(vk, vk.alpha_g1 + a, vk.beta_g2 + b, l + h, public, Blinding.draw(vk.curve))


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
