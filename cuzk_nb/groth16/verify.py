"""The verifier: e(A, B) = e(α, β) · e(Σ public_i·IC_i, γ) · e(C, δ)."""

from cuzk_nb.curves import find_curve
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.keys import Proof, ProvingKey, VerifyingKey, verifying_part
from cuzk_nb.groth16.proof_values import NotWhole, point_at, with_integers
from cuzk_nb.kernels.points import linear_combination, pairing_product_is_one
from cuzk_nb.kernels.scalars import to_words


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
    if find_curve(proof.curve) != curve:
        return f"the key is for {curve}, but the proof is for {proof.curve}"
    if len(proof.public) != vk.public_count:
        return f"expected {vk.public_count} public signals, got {len(proof.public)}"
    for i, value in enumerate(proof.public):
        if not 0 <= value < curve.r:
            return f"public signal {i} is outside the field of {curve}, 0 to r - 1"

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
