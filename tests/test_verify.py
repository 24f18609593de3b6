from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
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


@pytest.fixture(scope="module")
def proved_33():
    """A key, and a proof whose public signals are 33 and 1."""

    @cz.circuit
    def product(n: cz.Public, one: cz.Public, p: cz.Private, q: cz.Private):
        cz.assert_equal(p * q, n * one)

    key = cz.setup(product, backend="cpu")
    return key, cz.Prover(key, "cpu").prove(product(33, 1, 3, 11))


def assert_not_written(proof, folder, message):
    for write in (cz.calldata, lambda x: cz.save_proof(x, folder / "proof", folder / "public")):
        with pytest.raises(cz.CuzkError, match=message):
            write(proof)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "value",
    [
        33.9,
        np.float32(33.5),
        np.array(33.5),
        Fraction(67, 2),
        Decimal("33.000000000000000000000000000000001"),
        float("nan"),
        float("inf"),
        Decimal("sNaN"),
        Decimal("1e999999999"),
    ],
    ids=repr,
)
def test_a_number_that_is_not_whole_is_never_rounded(proved_33, tmp_path, value):
    key, proof = proved_33
    for name, bad in (
        ("public signal 0", replace(proof, public=[value, 1])),
        ("point C's coordinate 1", replace(proof, c=(proof.c[0], value))),
    ):
        assert cz.verify(key, bad) is False
        assert_not_written(bad, tmp_path, f"{name} is not a whole number")


def test_a_number_of_any_type_that_equals_the_integer_is_that_integer(proved_33, tmp_path):
    key, proof = proved_33
    files = (tmp_path / "proof", tmp_path / "public")
    signals = [[33.0, True], (np.uint8(33), np.True_), [Fraction(33), Decimal("1.0")]]
    signals += [np.array([33, 1]), np.array([33, 1], np.float32), [np.array(33.0), np.array(1)]]
    forms = [replace(proof, public=public) for public in signals]
    forms.append(replace(proof, a=list(map(Fraction, proof.a)), b=np.array(proof.b, object)))
    forms.append(replace(proof, curve="bn128"))
    for form in forms:
        assert cz.verify(key, form) is True
        assert cz.calldata(form) == cz.calldata(proof)
        cz.save_proof(form, *files)
        assert cz.load_proof(*files) == proof
    assert cz.verify(key, replace(proof, a=np.array([1, 2]))) is False


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"public": ["33", "1"]}, "public signal 0: expected an integer, got str"),
        ({"public": np.array(["33", "1"])}, "public signal 0: expected an integer, got str"),
        ({"public": [33, None]}, "public signal 1: expected an integer, got NoneType"),
        ({"public": [np.complex128(33 + 1j), 1]}, "expected an integer, got complex"),
        ({"public": np.ones((2, 2))}, "expected an integer, got ndarray"),
        ({"public": 33}, "expected a list of public signals, got int"),
        ({"a": None}, "expected a list of point A's coordinates, got NoneType"),
        ({"b": [[1, 2], [3, 4]]}, "point B's coordinate 0: expected an integer, got list"),
    ],
)
def test_a_value_that_is_no_number_is_an_error(proved_33, tmp_path, change, message):
    key, proof = proved_33
    with pytest.raises(cz.CuzkError, match=message):
        cz.verify(key, replace(proof, **change))
    assert_not_written(replace(proof, **change), tmp_path, message)


def test_a_point_with_too_many_coordinates_is_not_written(proved_33, tmp_path):
    _, proof = proved_33
    assert_not_written(replace(proof, a=(*proof.a, 1)), tmp_path, "A has 3 coordinates, not 2")
