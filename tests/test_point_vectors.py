"""The linear maps on points that make and change keys, against those on their logarithms."""

from operator import add

import numpy as np
import pytest
from support import reference_point

from cuzk_nb.kernels import point_multiples, point_rows
from cuzk_nb.kernels.points import Point, stack
from cuzk_nb.kernels.scalars import montgomery, to_words
from cuzk_nb.kernels.sparse import SparseMatrix


def points_of(group, logarithms):
    return stack([k * Point.generator(group) for k in logarithms])


def test_a_matrix_times_points(backend, group, rng, monkeypatch):
    monkeypatch.setattr(point_rows, "_slice_size", lambda _: 500)
    r = group.curve.r
    values = [1, -1, 0, 2, 3, 1 << 200, r // 2, r // 2 + 1, rng.randrange(r), rng.randrange(r)]
    logarithms = [0, 1, 1, -1, 2, *(rng.randrange(r) for _ in range(5))]
    cancelling, doubling = [(1, 8), (3, 8)], [(1, 9), (2, 9)]
    rows = [[], cancelling, doubling, [(0, 8)], [(5, 2)], []]
    rows += [[(5, k)] for k in range(len(values))]
    for length, kinds in ((31, 10), (32, 10), (33, 10), (1100, 5)):
        rows.append([(rng.randrange(10), rng.randrange(kinds)) for _ in range(length)])

    starts = np.cumsum([0, *map(len, rows)]).astype(np.uint32)
    terms = np.array([term for row in rows for term in row], np.uint32)
    matrix = SparseMatrix(group.curve, starts, terms, montgomery(group.curve, *values))
    done, points = [], points_of(group, logarithms)
    sums = point_rows.matrix_times_points(backend, group, matrix, points, done.append)
    expected = [sum(logarithms[column] * values[k] for column, k in row) for row in rows]
    assert np.array_equal(sums.whole(), points_of(group, expected))
    assert sums.points.any(axis=1).all() and sum(done) == len(terms)


def test_scaling_points(backend, curve, rng, monkeypatch):
    monkeypatch.setattr(point_multiples, "_slice_size", lambda _: 16)
    g1, r = curve.g1, curve.r
    cube_root = next(x for k in range(2, 9) if (x := pow(k, (r - 1) // 3, r)) != 1)
    factors = [0, 1, 2, 7, 8, 9, 15, 16, 17, r - 1, r - 8, r // 2, cube_root, cube_root + 1]
    factors += [(1 << bits) - less for bits in (32, 64, 126, 127, 128) for less in (0, 1)]
    factors += [rng.randrange(r) for _ in range(20)]
    logarithms = [rng.choice([0, 1, rng.randrange(r), rng.randrange(r)]) for _ in factors]
    products = [k * x for k, x in zip(factors, logarithms, strict=True)]
    addends = [rng.choice([0, x, -x, rng.randrange(r)]) for x in products]

    points, done = points_of(g1, logarithms), []
    plus = points_of(g1, addends)
    point_multiples.scale_points(backend, g1, points, to_words(factors), done.append, plus)
    assert np.array_equal(points, points_of(g1, map(add, products, addends)))
    assert sum(done) == len(points)

    for k in factors:
        points = points_of(g1, [0, 5])
        point_multiples.scale_points(backend, g1, points, to_words([k]), done.append)
        assert np.array_equal(points, points_of(g1, [0, 5 * k]))
    assert list(Point(g1, points[1].tobytes()).coordinates()) == reference_point(g1, 5 * k)


@pytest.mark.parametrize("n", [1, 2, 8, 32])
def test_transforming_points(backend, curve, rng, n, monkeypatch):
    monkeypatch.setattr(point_multiples, "_slice_size", lambda _: 8)
    g1, r, root = curve.g1, curve.r, curve.root_of_unity(n)
    for logarithms in ([rng.choice([0, 1, rng.randrange(r)]) for _ in range(n)], [3] * n):
        points, done = points_of(g1, logarithms), []
        point_multiples.transform_points(backend, g1, points, root, done.append)
        sums = [sum(x * pow(root, j * k, r) for k, x in enumerate(logarithms)) for j in range(n)]
        assert np.array_equal(points, points_of(g1, sums))
        assert sum(done) == point_multiples.transform_multiples(n)
