"""Baby Jubjub and EdDSA, against the values from circomlibjs in fixtures/eddsa.json."""

import json
import random

import pytest
from support import TESTS
from test_gadgets import circuit_of, satisfied

import cuzk_nb as cz
from cuzk_nb.circuits.gadgets.babyjub import ORDER
from cuzk_nb.curves import BLS12_381, BN254

R = BN254.r
VECTORS = json.loads((TESTS / "fixtures" / "eddsa.json").read_text(encoding="utf-8"))


def integers(*texts):
    return [int(text) for text in texts]


SIGNED = [integers(*x["key"], x["message"], *x["signature"]) for x in VECTORS["signatures"]]


@pytest.fixture(scope="module")
def verifier():
    return circuit_of(lambda *x: cz.eddsa_verify(x[:2], x[2], x[3:]), 6)


def test_points_equal_circomlibjs():
    def results(scalar, *point):
        of_base = cz.babyjub_multiply(scalar)
        return [*of_base, *cz.babyjub_multiply(scalar, point), *cz.babyjub_add(of_base, point)]

    circuit = circuit_of(results, 3)
    for case in VECTORS["points"]:
        inputs = integers(case["scalar"], *case["point"])
        expected = case["times_base"] + case["times_point"] + case["times_base_plus_point"]
        assert circuit(inputs).public == results(*inputs) == integers(*expected)
    for scalar in (0, 1, ORDER, R - 1):
        for point in ((0, 1), (0, R - 1), inputs[1:]):
            assert circuit([scalar, *point]).public == results(scalar, *point)
    assert satisfied(circuit.matrices(), circuit(inputs).values(BN254))


def test_a_short_scalar_costs_less():
    def short(scalar):
        cz.assert_range(scalar, 7)
        return cz.babyjub_multiply(scalar), cz.babyjub_multiply(5, cz.babyjub_multiply(scalar))

    circuit = circuit_of(short, 1)
    assert circuit([100]).public == [*cz.babyjub_multiply(100), *cz.babyjub_multiply(500)]
    assert circuit.constraints < 130


@pytest.mark.parametrize(
    "gadget",
    [
        lambda *p: cz.babyjub_add(p, (0, 1)),
        lambda *p: cz.babyjub_add((0, 1), p),
        lambda *p: cz.babyjub_multiply(3, p),
    ],
)
def test_a_point_must_be_on_the_curve(gadget):
    for attempt in (lambda: gadget(1, 2), lambda: circuit_of(gadget, 2)([1, 2]).public):
        with pytest.raises(cz.CuzkError, match="must be on Baby Jubjub"):
            attempt()


def test_wrong_arguments_are_named():
    for attempt, message in [
        (lambda: circuit_of(cz.babyjub_multiply, 1, BLS12_381), "needs a circuit on bn254"),
        (lambda: circuit_of(cz.babyjub_multiply, 2), r"a pair \(x, y\)"),
        (lambda: circuit_of(lambda x: cz.eddsa_verify([x, x], x, [[x, x], x]), 1), "R8x, R8y, S"),
        (lambda: cz.babyjub_multiply((0, 1), 5), "one scalar and then a point"),
    ]:
        with pytest.raises(cz.CuzkError, match=message):
            attempt()


def test_circomlibjs_signatures_are_accepted(verifier):
    matrices = verifier.matrices()
    assert len(SIGNED) == 6
    for inputs in SIGNED:
        assert satisfied(matrices, verifier(inputs).values(BN254))


def refuse(verifier, inputs, message):
    """The message comes from the first row of the matrices that the witness breaks."""
    with pytest.raises(cz.CuzkError, match=message):
        verifier(inputs).values(BN254)


def test_altered_signatures_are_rejected(verifier):
    rng = random.Random(3)
    for place in range(6):
        inputs = list(rng.choice(SIGNED))
        inputs[place] ^= 1 << rng.randrange(248)
        refuse(verifier, inputs, "must be on Baby Jubjub" if place < 2 else "must be the key's")
    first, second = SIGNED[:2]
    refuse(verifier, second[:2] + first[2:], "must be the key's")
    refuse(verifier, [*first[:5], first[5] + ORDER], "below the subgroup's order")


def test_both_coordinates_of_the_nonce_are_compared(verifier):
    secret, nonce, message = 12345, 678, 9
    key, (x, y) = cz.babyjub_multiply(secret), cz.babyjub_multiply(nonce)

    def signed(*claimed):
        s = (nonce + 8 * secret * cz.poseidon([*claimed, *key, message])) % ORDER
        return [*key, message, *claimed, s]

    assert verifier(signed(x, y)).public == []
    refuse(verifier, signed(R - x, y), "must be the key's")
    refuse(verifier, signed(x, R - y), "must be the key's")


def test_a_key_of_small_order_is_rejected(verifier):
    """For such a key 8A is zero, so (S·B, S) would sign every message."""
    points = [cz.babyjub_multiply(ORDER, case["point"]) for case in VECTORS["points"]]
    for key in [(0, 1), (0, R - 1), *points]:
        refuse(verifier, [*key, 7, *cz.babyjub_multiply(5), 5], "must not have a small order")


def test_the_hash_has_only_its_own_bits(verifier):
    """The bits of h + r would give a second challenge, so rows must rule them out."""
    origins = verifier.template.calls[0].template.origins
    assert ("the bits must be those of a value below r",) in origins
