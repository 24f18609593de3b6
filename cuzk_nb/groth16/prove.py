"""Groth16's prover, stated once (Groth, ePrint 2016/260, section 3.2).

`prove` is the algorithm. It does no arithmetic itself: running it lists the stages of a proof,
which `device_stages.py` and `host_stages.py` turn into kernels. `qap.py` defines u_i, v_i, w_i and
t, and `keys.py` the four queries. The witness, which the paper calls a, is z here.
"""

import secrets
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

import numpy as np

from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import ProofError
from cuzk_nb.groth16.keys import Proof, VerifyingKey
from cuzk_nb.groth16.qap import KeyForm, Qap
from cuzk_nb.kernels import library
from cuzk_nb.kernels.scalars import joined_words, to_ints
from cuzk_nb.kernels.steps import Words


def prove(qap: Qap, do: "Listing") -> str:
    z = do.synthesize()

    # These are the values on the domain of a = Σ z_i·u_i and b = Σ z_i·v_i.
    a, b = do.evaluate(z)

    if qap.form is KeyForm.SPECIALIZED:
        # On the domain, n·(a·b - c) / t is X·(a·b)′ - X·c′. The second term is linear in z, so
        # `cz.specialize` has moved it into the query L. The first is zero wherever a and b are.
        h = do.product_rule(a, b)
    else:
        # A witness that satisfies the circuit has c = Σ z_i·w_i = a·b on the domain, so the matrix
        # C is not needed. a·b - c is zero there, and its values on the coset determine it.
        c = do.product(a, b)
        if qap.form is KeyForm.BELLMAN:
            a, b = do.to_coset(a, b)
            h = do.quotient(a, b, c)
        else:
            h = do.product_minus(*do.to_coset(a, b, c))

    sum_h = do.msm("h", h)  # [(a(τ)·b(τ) - c(τ)) / δ]₁
    sum_a = do.msm("a", z)  # Σ z_i·[u_i(τ)]₁
    sum_b = do.msm("b", z)  # Σ z_i·[v_i(τ)]₂
    sum_l = do.msm("l", z)  # Σ z_i·[(β·u_i(τ) + α·v_i(τ) + w_i(τ)) / δ]₁ over the private wires

    # With the paper's r = s = 0, the proof is A = α + sum_a, B = β + sum_b and C = sum_l + sum_h.
    return do.blind(sum_a, sum_b, sum_l, sum_h)


class Stage(NamedTuple):
    name: str
    """Its name in a timeline. Neighbouring stages of one name are timed together."""
    operation: str
    """The method of `Listing` that listed it."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    resource: Literal["host", "device"]

    @property
    def query(self) -> str:
        """The query of an MSM: a, b, l or h."""
        return self.name.removeprefix("msm_")


class Listing:
    """The operations of `prove`. Each notes a stage, and returns the names of its results."""

    def __init__(self, on_host: Collection[str]) -> None:
        self.stages: list[Stage] = []
        self._on_host = {"synthesize", "blind", *on_host}

    def synthesize(self) -> str:
        """Computes the witness from the statement."""
        return self._note("synthesize", "synthesize", [], ["z"])[0]

    def evaluate(self, z: str) -> tuple[str, ...]:
        """Gives A·z and B·z."""
        return self._note("evaluate", "evaluate", [z], ["a", "b"])

    def product(self, a: str, b: str) -> str:
        """Gives a·b, element by element."""
        return self._note("evaluate", "product", [a, b], ["c"])[0]

    def to_coset(self, *vectors: str) -> tuple[str, ...]:
        """Turns each polynomial's values on the domain into those on the coset, by two NTTs."""
        return self._note("ntt", "to_coset", vectors, [f"{x} on the coset" for x in vectors])

    def product_minus(self, a: str, b: str, c: str) -> str:
        """Gives a·b - c, element by element."""
        return self._note("ntt", "product_minus", [a, b, c], ["h"])[0]

    def quotient(self, a: str, b: str, c: str) -> str:
        """Gives the coefficients of (a·b - c) / t in bit-reversed order, by two NTTs.

        a and b are values on the coset, and c is values on the domain.
        """
        return self._note("ntt", "quotient", [a, b, c], ["h"])[0]

    def product_rule(self, a: str, b: str) -> str:
        """Gives X·(a·b)′ = X·a′·b + a·X·b′ on the domain. Each derivative takes two NTTs."""
        return self._note("ntt", "product_rule", [a, b], ["h"])[0]

    def msm(self, query: str, scalars: str) -> str:
        """Sums the query's points, each times its scalar. L has the last of the scalars."""
        return self._note(f"msm_{query}", "msm", [scalars], [f"sum_{query}"])[0]

    def blind(self, *sums: str) -> str:
        """Makes the proof from the four sums, as the function `blind` below does."""
        return self._note("blind", "blind", sums, ["proof"])[0]

    def _note(
        self, name: str, operation: str, inputs: Collection[str], outputs: Collection[str]
    ) -> tuple[str, ...]:
        resource: Literal["host", "device"] = "host" if name in self._on_host else "device"
        self.stages.append(Stage(name, operation, tuple(inputs), tuple(outputs), resource))
        return tuple(outputs)


def stages(qap: Qap, on_host: Collection[str] = ()) -> list[Stage]:
    """Lists the stages of one proof. Those named in `on_host` are moved off the device."""
    listing = Listing(on_host)
    prove(qap, listing)
    return listing.stages


def blind(
    vk: VerifyingKey,
    sums: Mapping[str, Words],
    public: list[int],
    randomness: tuple[int, int] | None = None,
    threads: int = 2,
) -> Proof:
    """Returns (A / r₁, r₁·(B + r₂·δ), C + r₂·A), given each query's partial sums.

    That is distributed as a fresh proof is (Baghery, Kohlweiss, Siim, Volkhov, ePrint 2020/811),
    and it saves the paper's MSM of B in G1. The nonzero scalars r₁ and r₂ are `randomness`, which
    comes from the operating system by default. The unblinded points never leave the native call.
    """
    curve = vk.curve
    r1, r2 = randomness or blinding_scalars(curve.r, 1)[0]
    scalars = (x.to_bytes(SCALAR_BYTES, "little") for x in (r1, r2))
    given = joined_words([vk.alpha_g1.data, vk.beta_g2.data, vk.delta_g2.data, *scalars])
    partial_sums = (x for name in "ablh" for x in (sums[name], len(sums[name])))
    plain = np.empty((8, curve.base_words), np.uint64)
    library.call("assemble", curve, 1, plain, given, *partial_sums, threads=threads)
    coordinates = tuple(to_ints(plain, curve.base_words))
    a, b, c = coordinates[:2], coordinates[2:6], coordinates[6:]
    if not any(a):
        raise ProofError("the key is degenerate: with this witness, A is the point at infinity")
    return Proof(curve.name, a, b, c, public)


def blinding_scalars(r: int, proofs: int) -> list[tuple[int, int]]:
    """Draws r₁ and r₂ for each proof, from 512 random bits each: uniform to within 2^-256.

    That takes only one request to the operating system, each of which gives up the GIL.
    """
    size = 2 * SCALAR_BYTES
    drawn = secrets.token_bytes(2 * proofs * size)
    scalars = [
        1 + int.from_bytes(drawn[i : i + size]) % (r - 1) for i in range(0, len(drawn), size)
    ]
    return list(zip(scalars[::2], scalars[1::2], strict=True))
