"""The verifier: e(A, B) = e(α, β) · e(Σ public_i·IC_i, γ) · e(C, δ)."""

import operator
import secrets
from collections.abc import Sequence

import numpy as np

from cuzk_nb.curves import SCALAR_BYTES, find_curve
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.keys import Proof, ProvingKey, VerifyingKey, verifying_part
from cuzk_nb.groth16.proof_values import NotWhole, point_at, with_integers
from cuzk_nb.kernels import library
from cuzk_nb.kernels.msm import linear_combination
from cuzk_nb.kernels.points import pairing_product_is_one
from cuzk_nb.kernels.scalars import joined_words, to_words
from cuzk_nb.kernels.steps import Buffer, Launch, Scalars

_WEIGHT_BYTES = 16
"""Proofs that include an invalid one pass together with a probability of at most 2^-128."""


def verify(key: ProvingKey | VerifyingKey, proof: Proof) -> bool:
    """Whether `proof` is valid for its public signals under `key`.

    A point off the curve or outside its subgroup, a value that is out of range or not whole, and a
    wrong number of public signals all give False. A value that is no number, such as text, is an
    error.
    """
    if not isinstance(proof, Proof):
        raise InputError(f"expected a key and then a proof, got {type(proof).__name__} second")
    return objection(verifying_part(key), proof) is None


def objection(vk: VerifyingKey, proof: Proof) -> str | None:
    """Why the proof is not valid, or None if it is."""
    curve = vk.curve
    try:
        proof = with_integers(proof)
    except NotWhole as error:
        return str(error)
    if (reason := _statement_objection(vk, proof)) is not None:
        return reason

    points = []
    groups = (curve.g1, curve.g2, curve.g1)
    for name, group, coordinates in zip("ABC", groups, (proof.a, proof.b, proof.c), strict=True):
        try:
            points.append(point_at(group, coordinates))
        except InputError as error:
            return f"point {name} {error}"
        if not points[-1].in_subgroup():
            return f"point {name} is outside the subgroup of {group}"

    a, b, c = points
    inputs = linear_combination(curve.g1, vk.ic, to_words([1, *proof.public]))
    pairs = [(-a, b), (vk.alpha_g1, vk.beta_g2), (inputs, vk.gamma_g2), (c, vk.delta_g2)]
    return None if pairing_product_is_one(pairs) else "the pairing equation does not hold"


def _statement_objection(vk: VerifyingKey, proof: Proof) -> str | None:
    """Why the proof's curve or public signals do not suit the key, or None if they do."""
    curve = vk.curve
    if find_curve(proof.curve) != curve:
        return f"the key is for {curve}, but the proof is for {proof.curve}"
    if len(proof.public) != vk.public_count:
        return f"expected {vk.public_count} public signals, got {len(proof.public)}"
    for i, value in enumerate(proof.public):
        if not 0 <= value < curve.r:
            return f"public signal {i} is outside the field of {curve}, 0 to r - 1"
    return None


def which_are_valid(vk: VerifyingKey, proofs: Sequence[Proof]) -> list[bool]:
    """Gives `verify`'s answer for each proof. All their values must be Python integers.

    The proofs are checked together, and one by one only if that fails.
    """
    if not proofs:
        return []
    # An invalid first proof fails whatever its weight is, unless another invalid proof cancels it,
    # and that one's weight is random. So a lone proof gets exactly its own equation.
    weights = [1, *_random_weights(len(proofs) - 1)]
    if _hold_together(vk, proofs, weights):
        return [True] * len(proofs)
    return [len(proofs) > 1 and _hold_together(vk, [proof], [1]) for proof in proofs]


def _random_weights(count: int) -> list[int]:
    """Draws them all at once, because each request to the operating system gives up the GIL."""
    drawn = secrets.token_bytes(count * _WEIGHT_BYTES) if count else b""
    starts = range(0, len(drawn), _WEIGHT_BYTES)
    return [1 + int.from_bytes(drawn[start : start + _WEIGHT_BYTES]) for start in starts]


def _hold_together(vk: VerifyingKey, proofs: Sequence[Proof], weights: Sequence[int]) -> bool:
    """Whether each proof is well formed, and the weighted product of their equations holds.

    `VerifyTogether` in `native/cpu/pairing.cpp` gives the formula, and checks the points.
    """
    if any(_statement_objection(vk, x) or not _can_be_encoded(vk, x) for x in proofs):
        return False
    curve, g1, encoded = vk.curve, vk.curve.g1, []
    size = 8 * curve.base_words
    for proof, weight in zip(proofs, weights, strict=True):
        encoded += [value.to_bytes(size, "little") for value in (*proof.a, *proof.b, *proof.c)]
        encoded.append(weight.to_bytes(SCALAR_BYTES, "little"))
    each_signal = zip(*([1, *proof.public] for proof in proofs), strict=True)
    signals = to_words(sum(map(operator.mul, weights, values)) % curve.r for values in each_signal)

    key_points = [vk.alpha_g1.data, vk.beta_g2.data, vk.gamma_g2.data, vk.delta_g2.data]
    key, given = Buffer.of(joined_words(key_points)), Buffer.of(joined_words(encoded))
    inputs, all_valid = Buffer.of(np.empty(2 * g1.words, np.uint64)), np.zeros(1, np.uint64)
    ic, scalars = Buffer.of(vk.ic), Scalars(Buffer.of(signals))
    sum_inputs = Launch("msm", g1, len(vk.ic), inputs, ic, *scalars, None)
    check = Launch("verify_together", curve, len(proofs), Buffer.of(all_valid), key, given, inputs)
    library.run([sum_inputs, check])
    return bool(all_valid[0])


def _can_be_encoded(vk: VerifyingKey, proof: Proof) -> bool:
    """Whether each point has the right number of coordinates, all of them in the field."""
    coordinates = (*proof.a, *proof.b, *proof.c)
    lengths = (len(proof.a), len(proof.b), len(proof.c))
    return lengths == (2, 4, 2) and 0 <= min(coordinates) <= max(coordinates) < vk.curve.q
