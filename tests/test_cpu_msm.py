"""The CPU's affine buckets: full batches, special pairs inside them, and slices."""

import numpy as np
import pytest
from support import reference_point

from cuzk_nb.curves import BN254
from cuzk_nb.kernels import library
from cuzk_nb.kernels.msm import weighted_sum
from cuzk_nb.kernels.points import Point, stack
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.kernels.steps import Buffer, Launch, Scalars


def small_multiples(group, logarithms):
    """So few distinct points that equal and opposite ones keep meeting, as do their sums."""
    g, most = Point.generator(group), int(np.abs(logarithms).max())
    return stack([k * g for k in range(-most, most + 1)])[logarithms + most]


def check(group, logarithms, values, choices, threads):
    """Point i takes the scalar values[choices[i]]."""
    points, total = small_multiples(group, logarithms), np.zeros((1, 2 * group.words), np.uint64)
    arrays = (total, points, to_words(values), choices.astype(np.uint32))
    *buffers, scalars, indices = map(Buffer.of, arrays)
    library.run([Launch("msm", group, len(points), *buffers, *Scalars(scalars), indices)], threads)
    weights = np.bincount(choices, logarithms, len(values))
    expected = reference_point(group, sum(int(w) * k for w, k in zip(weights, values, strict=True)))
    assert weighted_sum(group, total).coordinates() == tuple(np.array(expected, object).flat)


@pytest.mark.parametrize("threads", [1, 3, 40])
@pytest.mark.parametrize("kind", ["uniform", "equal", "bits", "small"])
def test_special_pairs_in_full_batches(group, rng, kind, threads):
    r, count = group.curve.r, 3000
    values = {
        "uniform": [rng.randrange(r) for _ in range(count)],
        "equal": [rng.randrange(r)],
        "bits": [0, 1],
        "small": [k % r for k in range(-9, 10)],
    }[kind]
    draw = np.random.default_rng(1).integers
    check(group, draw(-3, 5, count), values, draw(len(values), size=count), threads)


@pytest.mark.parametrize("count", [1, 40, 20_000])
def test_the_top_digit_of_scalars_of_every_length(count):
    draw = np.random.default_rng(2).integers
    for bits in [*range(2, 34), 253]:
        values = [(1 << bits) - 1, 1 << bits - 1, BN254.r - (1 << bits) + 1]
        check(BN254.g1, draw(1, 9, count), values, draw(3, size=count), threads=2)


@pytest.mark.parametrize("values", [[2, 77, 5000], [0, 0, 0, 1, 5000]], ids=["dense", "sparse"])
def test_more_points_than_a_slice(values):
    draw, count = np.random.default_rng(3).integers, 2**20 + 5000
    check(BN254.g1, draw(1, 9, count), values, draw(len(values), size=count), threads=2)
