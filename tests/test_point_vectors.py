"""The linear maps on points that a ceremony needs, against the same maps on their logarithms."""

import numpy as np
from support import reference_point

from cuzk_nb.kernels import point_vectors
from cuzk_nb.kernels.points import Bases, Point, stack
from cuzk_nb.kernels.scalars import montgomery
from cuzk_nb.kernels.sparse import SparseMatrix


def points_of(group, logarithms):
    return stack([k * Point.generator(group) for k in logarithms])


def test_a_matrix_times_points(backend, group, rng, monkeypatch):
    monkeypatch.setattr(point_vectors, "_slice_size", lambda _: 500)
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
    sums = point_vectors.matrix_times_points(backend, group, matrix, points, done.append)
    expected = [sum(logarithms[column] * values[k] for column, k in row) for row in rows]
    assert np.array_equal(sums.whole(), points_of(group, expected))
    assert sums.points.any(axis=1).all() and sum(done) == len(terms)


def test_a_scalar_times_points(backend, curve, rng, monkeypatch):
    monkeypatch.setattr(point_vectors, "_slice_size", lambda _: 4)
    g1, r = curve.g1, curve.r
    logarithms = [0, 1, -1, 0, *(rng.randrange(r) for _ in range(7))]
    bases = Bases.from_stored(g1, points_of(g1, logarithms).view(np.uint8).ravel())
    for k in (1, 2, 15, 16, 17, r - 1, r - 2, r // 2, 1 << 128, rng.randrange(r)):
        products = point_vectors.scalar_times_points(backend, k, bases, lambda _: None).whole()
        assert np.array_equal(products, points_of(g1, [k * x for x in logarithms]))
    last = Point(g1, products[-1].tobytes())
    assert list(last.coordinates()) == reference_point(g1, k * logarithms[-1])
