"""The subgroup checks of `native/cpu/endomorphisms.hpp` accept what r annihilates, and no more."""

from math import gcd, isqrt

import pytest
from support import GROUPS, PY_ECC
from test_verify import outside_subgroup

from cuzk_nb.curves import BN254
from cuzk_nb.kernels.points import Point

WITH_COFACTOR = [group for group in GROUPS if group != BN254.g1]


def trace(curve):
    return 6 * curve.x**2 + 1 if curve.family == "BN" else curve.x + 1


def cofactor(group):
    """The twist's order is as in Hess, Smart and Vercauteren, ePrint 2006/110, proposition 2."""
    q, r, t = group.curve.q, group.curve.r, trace(group.curve)
    f = isqrt((4 * q - t * t) // 3)
    traces = [t] if group.degree == 1 else [(t * t - 2 * q + k * t * f) // 2 for k in (3, -3)]
    [order] = [n for x in traces if (n := q**group.degree + 1 - x) % r == 0]
    return order // r


@pytest.mark.parametrize("group", WITH_COFACTOR, ids=str)
def test_a_checks_polynomial_annihilates_no_point_outside_the_subgroup(group):
    """A map with m² = t·m - n makes it a + b·m, whose kernel has a² + t·a·b + n·b² points."""
    curve, x = group.curve, group.curve.x
    t, n = (-1, 1) if group.degree == 1 else (trace(curve), curve.q)
    in_g2 = [-2 * x, x, x, x + 1] if curve.family == "BN" else [1, -x]
    a = b = 0
    for coefficient in [1, x * x] if group.degree == 1 else in_g2:
        a, b = coefficient - n * b, a + t * b
    assert gcd(a * a + t * a * b + n * b * b, cofactor(group) * curve.r) == curve.r
    assert cofactor(group) % curve.r


@pytest.mark.parametrize("group", WITH_COFACTOR, ids=str)
def test_a_part_of_any_order_outside_the_subgroup_is_found(group, rng):
    ecc, r, h = PY_ECC[group.curve], group.curve.r, cofactor(group)
    assert group.cofactor == h
    values = outside_subgroup(group)
    field = ecc.FQ if group.degree == 1 else ecc.FQ2
    halves = values if group.degree == 1 else (values[:2], values[2:])
    stray = ecc.multiply((*map(field, halves), field.one()), r)
    assert ecc.is_inf(ecc.multiply(stray, h))

    parts, rest = [stray], h
    for prime in range(2, 1 << 20):
        if rest % prime == 0:
            power = gcd(rest, prime**8)
            parts.append(ecc.multiply(stray, h // power))
            rest //= power
    assert len(parts) > 1
    inside = rng.randrange(r) * Point.generator(group)
    assert inside.in_subgroup() and Point.infinity(group).in_subgroup()
    for part in (part for part in parts if not ecc.is_inf(part)):
        flat = [int(c) for x in ecc.normalize(part) for c in getattr(x, "coeffs", [x])]
        point = Point.from_coordinates(group, flat)
        assert not point.in_subgroup() and not (point + inside).in_subgroup()
