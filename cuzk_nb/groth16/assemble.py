"""From the four MSMs' sums to a blinded proof, on the host."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cuzk_nb.curves import SCALAR_BYTES, Curve
from cuzk_nb.errors import ProofError
from cuzk_nb.groth16.keys import Proof, VerifyingKey
from cuzk_nb.kernels import library
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.kernels.steps import Words


@dataclass(frozen=True, repr=False)
class Blinding:
    u: int
    v: int

    @classmethod
    def draw(cls, curve: Curve) -> "Blinding":
        """Two nonzero scalars from the operating system."""
        return cls(*(1 + secrets.randbelow(curve.r - 1) for _ in range(2)))


def assemble(
    vk: VerifyingKey,
    sums: Mapping[str, Words],
    public: list[int],
    blinding: Blinding | None = None,
) -> Proof:
    """(A/u, u·(B + v·δ), C + v·A), from the proof with r = s = 0: A = α + a, B = β + b, C = l + h.

    That is distributed as a fresh proof is (Baghery, Kohlweiss, Siim, Volkhov, ePrint 2020/811),
    and it saves the MSM of B in G1. The unblinded points never leave the native call.
    """
    curve = vk.curve
    blinding = blinding or Blinding.draw(curve)
    scalars = (x.to_bytes(SCALAR_BYTES, "little") for x in (blinding.u, blinding.v))
    given = b"".join([vk.alpha_g1.data, vk.beta_g2.data, vk.delta_g2.data, *scalars])
    partial_sums = (x for name in "ablh" for x in (sums[name], len(sums[name])))
    plain = np.empty((8, curve.base_words), np.uint64)
    library.call("assemble", curve, 1, plain, np.frombuffer(given, np.uint64), *partial_sums)
    coordinates = tuple(to_ints(plain, curve.base_words))
    a, b, c = coordinates[:2], coordinates[2:6], coordinates[6:]
    if not any(a):
        raise ProofError("the key is degenerate: with this witness, A is the point at infinity")
    return Proof(curve.name, a, b, c, public)
