"""Every point is a known multiple of its generator, so py_ecc gives the blinded proof directly."""

import numpy as np
import pytest
from support import reference_point

from cuzk_nb.errors import ProofError
from cuzk_nb.groth16.keys import VerifyingKey
from cuzk_nb.groth16.prove import blind
from cuzk_nb.kernels.msm import weighted_sum
from cuzk_nb.kernels.points import Point, stack
from cuzk_nb.kernels.scalars import to_words

ALPHA, BETA, GAMMA, DELTA = 11, 13, 17, 19


def key(curve):
    g1, g2 = Point.generator(curve.g1), Point.generator(curve.g2)
    return VerifyingKey(ALPHA * g1, BETA * g2, GAMMA * g2, DELTA * g2, stack([g1]))


def partial_sums(group, logarithms, rng):
    """In XYZZ coordinates, each with a z of its own."""
    q, words = group.curve.q, group.curve.base_words
    values, padding = [], [0] * (group.degree - 1)
    for k in logarithms:
        coordinates = (k * Point.generator(group)).coordinates()
        x, y = coordinates[: group.degree], coordinates[group.degree :]
        z = rng.randrange(1, q) if k else 0
        values += [*(c * z**2 for c in x), *(c * z**3 for c in y), z**2, *padding, z**3, *padding]
    return to_words(((v << 64 * words) % q for v in values), words).reshape(-1, 2 * group.words)


def total(logarithms):
    return sum(k << i for i, k in enumerate(logarithms))


def expected(group, k):
    return tuple(np.array(reference_point(group, k), object).flat)


@pytest.mark.parametrize("lengths", [(1, 1, 1, 1), (260, 255, 7, 272), (3, 0, 30, 0)])
def test_the_blinded_proof(curve, rng, lengths):
    r, groups = curve.r, (curve.g1, curve.g2, curve.g1, curve.g1)
    terms = [[rng.choice([0, 1, -2, rng.randrange(r)]) for _ in range(n)] for n in lengths]
    sums = {x: partial_sums(g, t, rng) for x, g, t in zip("ablh", groups, terms, strict=True)}
    a, b, l, h = map(total, terms)
    for u, v in [(1, 1), (r - 1, r - 1), (rng.randrange(r), rng.randrange(r))]:
        proof = blind(key(curve), sums, [5], (u, v))
        assert proof.a == expected(curve.g1, (ALPHA + a) * pow(u, -1, r))
        assert proof.b == expected(curve.g2, u * (BETA + b + v * DELTA))
        assert proof.c == expected(curve.g1, l + h + v * (ALPHA + a))
        assert (proof.curve, proof.public) == (curve.name, [5])


def test_randomness_at_the_edges_of_its_split_into_short_parts(curve, rng):
    """The parts are largest near r/2, and most of them are 0 for a power of an eigenvalue."""
    r, x, g1, g2 = curve.r, curve.x, Point.generator(curve.g1), Point.generator(curve.g2)
    in_g1 = -(36 * x**3 + 18 * x**2 + 6 * x + 2) if curve.family == "BN" else -x * x
    powers = [pow(eigenvalue, n, r) for eigenvalue in (in_g1, curve.q) for n in (1, 2, 3)]
    edges = [2, x, x * x, 2**64, 2**127, 2**128, r // 2, r // 3, *powers]
    scalars = [(sign * k + step) % r for k in edges for sign in (1, -1) for step in (0, 1)]
    scalars = [k for k in scalars if k] + [rng.randrange(1, r) for _ in range(60)]
    vk, sums = key(curve), {name: partial_sums(curve.g1, [3], rng) for name in "alh"}
    sums["b"] = partial_sums(curve.g2, [5], rng)
    for u, v in zip(scalars, scalars[1:] + scalars[:1], strict=True):
        proof = blind(vk, sums, [], (u, v))
        assert proof.a == ((ALPHA + 3) * pow(u, -1, r) * g1).coordinates()
        assert proof.b == (u * (BETA + 5 + v * DELTA) * g2).coordinates()
        assert proof.c == ((6 + v * (ALPHA + 3)) * g1).coordinates()


def test_an_a_at_infinity_is_refused(curve, rng):
    sums = {name: partial_sums(curve.g1, [-ALPHA], rng) for name in "alh"}
    with pytest.raises(ProofError, match="A is the point at infinity"):
        blind(key(curve), sums | {"b": partial_sums(curve.g2, [1], rng)}, [])


@pytest.mark.parametrize("terms", [[], [0, 0], [2, 1], [-2, 1], [5, -2, 1], [3, 0, 0, 7, 0]])
def test_weighted_sums_that_meet_or_cancel(group, rng, terms):
    result = weighted_sum(group, partial_sums(group, terms, rng))
    assert result.coordinates() == expected(group, total(terms))


def test_multiples_whose_digits_carry(group):
    top, g = group.curve.r.bit_length() - 1, Point.generator(group)
    for k in [15, 16, 17, 31, 33, 2**64 - 1, 2**top - 1, 2**top, 2**top // 3, group.curve.r - 1]:
        assert (k * g).coordinates() == expected(group, k)
