"""Constants, field arithmetic, points and the pairing, against Python integers and py_ecc."""

import itertools
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import PY_ECC, reference_point

from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.msm import weighted_sum
from cuzk_nb.kernels.points import Point, pairing_product_is_one
from cuzk_nb.kernels.scalars import evaluate_polynomial, inner_product, to_ints, to_words
from cuzk_nb.kernels.steps import Launch


def flat(point):
    return tuple(np.array(point, object).flat)


def test_constants_are_py_eccs_and_follow_from_the_seed(curve):
    ecc, x = PY_ECC[curve], curve.x
    assert (curve.q, curve.r, curve.b) == (ecc.field_modulus, ecc.curve_order, int(ecc.b))
    bn = 36 * x**4 + 36 * x**3 + 18 * x**2 + 6 * x + 1
    assert curve.r == (bn if curve.family == "BN" else x**4 - x**2 + 1)
    assert pow(curve.root_of_unity(1 << 28), 1 << 27, curve.r) == curve.r - 1
    assert 5 * curve.q < 1 << 64 * curve.base_words  # A sum of four products needs this room.
    assert pickle.loads(pickle.dumps(curve)) is curve


def test_products_and_differences_at_the_carry_edges(backend, curve, rng):
    r = curve.r
    limb_edges = [(1 << bits) + offset for bits in range(32, 256, 32) for offset in (-1, 0)]
    edges = [0, 1, 2, r - 1, r - 2, r // 2, r // 2 + 1, (1 << 253) - 1, 2**256 % r, *limb_edges]
    pairs = [*itertools.product(edges, edges)]
    pairs += [(rng.randrange(r), rng.randrange(r)) for _ in range(500)]
    a, b = zip(*pairs, strict=True)
    c = [rng.choice(edges) for _ in a]
    result = backend.empty(32 * len(a))
    operands = [backend.upload(to_words(vector)) for vector in (a, b, c)]
    backend.run([Launch("product_minus", curve, len(a), result, *operands)])
    expected = [(x * y - (z << 256)) % r for x, y, z in zip(a, b, c, strict=True)]
    assert to_ints(backend.download(result)) == expected


def test_inverses_of_values_that_agree_with_the_modulus_in_their_top_or_low_bits(curve, rng):
    """Making a point affine divides its y by its zzz."""
    q, words = curve.q, curve.base_words
    powers = [1 << n for n in range(q.bit_length() - 1)]
    values = [x for n in powers for x in (n, n + 1, q - n, q % (2 * n), q // (n + 1))]
    values += [q - 2 * rng.randrange(1, n + 1) for n in powers]
    values += [rng.randrange(1, q) for _ in range(300)]
    for value in [0, *values]:
        point = weighted_sum(curve.g1, to_words([1, 1, 1, value], words).reshape(1, -1))
        expected = (pow(value, -1, q) << 64 * words) % q if value else 0
        assert to_ints(point.words, words)[1] == expected, value


def test_inner_product_and_horner_over_several_threads(curve, rng):
    a, b = ([rng.randrange(curve.r) for _ in range(20_000)] for _ in range(2))
    assert inner_product(curve, to_words(a), to_words(b)) == sum(map(int.__mul__, a, b)) % curve.r
    expected = 0
    for coefficient in reversed(a):
        expected = (expected * b[0] + coefficient) % curve.r
    assert evaluate_polynomial(curve, to_words(a), b[0]) == expected


def test_group_law(group, rng):
    g, infinity = Point.generator(group), Point.infinity(group)
    j, k = rng.randrange(group.curve.r), rng.randrange(group.curve.r)
    p = j * g
    assert p.coordinates() == flat(reference_point(group, j))
    assert (p + k * g).coordinates() == flat(reference_point(group, j + k))
    assert (p + p).coordinates() == flat(reference_point(group, 2 * j))
    assert (-p).coordinates() == flat(reference_point(group, -j))
    assert p + -p == 0 * p == k * infinity == -infinity == infinity
    assert p + infinity == infinity + p == p


def test_multiples_of_a_fixed_base(backend, group, rng):
    r = group.curve.r
    scalars = [0, 1, 2, r - 1, r // 2, r // 2 + 1, 0, *(rng.randrange(r) for _ in range(130))]
    g = Point.generator(group)
    stored = backend.download(FixedBase(backend, g, 20).times(backend.upload(to_words(scalars))))
    points = [Point(group, row.tobytes()) for row in stored.reshape(len(scalars), -1)]
    assert points == [k * g for k in scalars]


def test_the_pairing_is_bilinear_and_not_degenerate(curve, rng):
    p, q = Point.generator(curve.g1), Point.generator(curve.g2)
    a, b = rng.randrange(curve.r), rng.randrange(curve.r)
    assert pairing_product_is_one([(a * p, b * q), (-(a * b * p), q)])
    assert pairing_product_is_one([(a * p, q), (p, b * q), (-p, (a + b) * q)])
    assert pairing_product_is_one([(0 * p, q), (p, 0 * q)])
    assert not pairing_product_is_one([(p, q)])
    assert not pairing_product_is_one([(a * p, b * q), (-((a * b + 1) * p), q)])


@pytest.mark.parametrize("count", [2, 3, 12])
def test_a_product_of_many_pairings_is_one_only_if_their_exponents_cancel(curve, rng, count):
    p, q = Point.generator(curve.g1), Point.generator(curve.g2)
    factors = [1, -1, 2, curve.x, *(rng.randrange(curve.r) for _ in range(4))]
    exponents = [(rng.choice(factors), rng.choice(factors)) for _ in range(count - 1)]
    pairs, total = [(a * p, b * q) for a, b in exponents], sum(a * b for a, b in exponents)
    assert pairing_product_is_one([*pairs, (-total * p, q)])
    assert not pairing_product_is_one([*pairs, ((1 - total) * p, q)])


def test_the_portable_multiplier_passes_the_same_tests():
    environment = os.environ | {"CUZK_NB_PORTABLE": "1"}
    probe = "from cuzk_nb.kernels import library; assert library.instruction_set() == 'portable'"
    subprocess.run([sys.executable, "-c", probe], env=environment, check=True)
    chosen = "(carry_edges and cpu) or group_law or bilinear"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    subprocess.run(command, env=environment, check=True)
