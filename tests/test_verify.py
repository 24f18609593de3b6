from dataclasses import replace

import pytest
from support import DATA, FIXTURES, PY_ECC, external

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.groth16.verify import objection
from cuzk_nb.kernels.points import Point


def load(folder):
    proof = cz.load_proof(folder / "proof.json", folder / "public.json")
    return cz.load_vk(folder / "verification_key.json"), proof


def outside_subgroup(group):
    """A point with a small x. Nearly all of those are outside the subgroup."""
    ecc, q = PY_ECC[group.curve], group.curve.q
    for x in range(1, 50):
        if group.degree == 1:
            y = pow(x**3 + group.curve.b, (q + 1) // 4, q)
            if (y * y - x**3 - group.curve.b) % q == 0:
                return x, y
            continue
        # The square root for q = 3 mod 4 (Adj and Rodríguez-Henríquez, algorithm 9).
        square = ecc.FQ2([x, 0]) ** 3 + ecc.b2
        alpha, root = square ** ((q - 1) // 2), square ** ((q + 1) // 4)
        y = (alpha + ecc.FQ2.one()) ** ((q - 1) // 2) * root
        if y * y == square:
            return x, 0, *map(int, y.coeffs)
    raise AssertionError


def assert_accepted_until_altered(vk, proof):
    assert cz.verify(vk, proof) is True
    altered = [replace(proof, a=proof.c, c=proof.a)]
    for name, group in (("a", vk.curve.g1), ("b", vk.curve.g2), ("c", vk.curve.g1)):
        moved = Point.from_coordinates(group, getattr(proof, name)) + Point.generator(group)
        altered.append(replace(proof, **{name: moved.coordinates()}))
        altered.append(replace(proof, **{name: (0,) * 2 * group.degree}))
    for bad in altered:
        assert cz.verify(vk, bad) is False
        assert objection(vk, bad) == "the pairing equation does not hold"
    if proof.public:
        changed = [(proof.public[0] + 1) % vk.curve.r, *proof.public[1:]]
        assert not cz.verify(vk, replace(proof, public=changed))


def test_snarkjs_proofs_of_our_circuit(case):
    assert_accepted_until_altered(*load(case))


def test_snarkjs_proofs_of_outside_circuits():
    folders = sorted(path.parent for path in external("circuits").glob("*/proof.json"))
    assert len(folders) >= 16, DATA
    for folder in folders:
        assert_accepted_until_altered(*load(folder))


def test_each_check_gives_its_reason(case, curve):
    vk, proof = load(case)
    (x, y), (first, *others) = proof.a, proof.public
    assert proof.public[-1] == 0  # so that dropping it leaves the equation true
    reasons = {
        "expected 4 public signals, got 3": replace(proof, public=proof.public[:-1]),
        "expected 4 public signals, got 5": replace(proof, public=[*proof.public, 0]),
        "public signal 0 is outside the field": replace(proof, public=[first + curve.r, *others]),
        "public signal 3 is outside the field": replace(
            proof, public=[*proof.public[:3], -curve.r]
        ),
        "point A has a coordinate outside the field": replace(proof, a=(x + curve.q, y)),
        "point A is not on the curve": replace(proof, a=(x, y ^ 1)),
        "point B has 2 coordinates": replace(proof, b=proof.a),
        "point B is not on the curve": replace(proof, b=tuple(proof.b[i] for i in (1, 0, 3, 2))),
        "point B is outside the subgroup": replace(proof, b=outside_subgroup(curve.g2)),
    }
    if curve is BLS12_381:
        reasons["point C is outside the subgroup"] = replace(proof, c=outside_subgroup(curve.g1))
    for reason, bad in reasons.items():
        assert objection(vk, bad).startswith(reason)
        assert not cz.verify(vk, bad)


def test_a_proof_on_the_other_curve():
    vk, proof = load(FIXTURES[BN254])[0], load(FIXTURES[BLS12_381])[1]
    assert objection(vk, proof) == "the key is for bn254, but the proof is for bls12-381"


def test_a_key_outside_the_subgroup_is_refused(case, curve):
    vk, _ = load(case)
    stray = Point.from_coordinates(curve.g2, outside_subgroup(curve.g2))
    with pytest.raises(cz.CuzkError, match="delta is outside the subgroup"):
        replace(vk, delta_g2=stray)
    with pytest.raises(cz.CuzkError, match="gamma is the point at infinity"):
        replace(vk, gamma_g2=Point.infinity(curve.g2))


def test_swapped_arguments(case):
    vk, proof = load(case)
    with pytest.raises(cz.CuzkError, match="expected a key and then a proof"):
        cz.verify(proof, vk)
