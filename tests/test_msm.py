"""Bases are known multiples of the generator, so py_ecc gives each expected sum in one step."""

import functools
import itertools
import random

import numpy as np
import pytest
from support import reference_point

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.kernels.backend import Msm, MsmLimits, Table
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.cuda import msm as cuda_msm
from cuzk_nb.kernels.cuda.windows import Pass, Windows
from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.msm import ReadyMsm, fill_table
from cuzk_nb.kernels.points import Point, stack
from cuzk_nb.kernels.scalars import inner_product, random_scalars, to_ints, to_words
from cuzk_nb.kernels.steps import Buffer
from cuzk_nb.witness.values import Packer, Witness


@functools.cache
def multiple(group, k):
    return k * Point.generator(group)


def plain_points(group, logarithms):
    values = (c for k in logarithms for c in multiple(group, k).coordinates())
    words = group.curve.base_words
    return to_words(values, words).reshape(-1, *[2] * group.degree, words)


def distinct(count):
    rng = random.Random(0)
    return [rng.getrandbits(250) for _ in range(count)]


def assert_is_multiple(result, group, k):
    expected = np.array(reference_point(group, k), object)
    assert result.shape == (*expected.shape, group.curve.base_words)
    assert to_ints(result, group.curve.base_words) == list(expected.flat)


def check(backend, group, logarithms, scalars):
    points = plain_points(group, logarithms)
    result = cz.msm(points, to_words(scalars), curve=group.curve.name, backend=backend)
    assert_is_multiple(result, group, sum(map(int.__mul__, logarithms, scalars)))


@pytest.mark.parametrize("count", [0, 1, 2, 31, 33, 237])
def test_any_length(backend, group, rng, count):
    check(backend, group, distinct(count), [rng.randrange(group.curve.r) for _ in range(count)])


SCALARS = {
    "zero": lambda rng, r: 0,
    "one": lambda rng, r: 1,
    "bits": lambda rng, r: rng.randrange(2),
    "equal": lambda rng, r: r // 3,
    "small": lambda rng, r: rng.randrange(-8, 9) % r,
    "mostly-zero": lambda rng, r: rng.randrange(r) if rng.random() < 0.05 else 0,
    "edges": lambda rng, r: rng.choice([r // 2, r // 2 + 1, r - 1, (1 << rng.randrange(253)) - 1]),
    "powers": lambda rng, r: 1 << rng.randrange(254),
}


@pytest.mark.parametrize("kind", SCALARS)
def test_skewed_scalars(backend, group, rng, kind):
    check(backend, group, distinct(70), [SCALARS[kind](rng, group.curve.r) for _ in range(70)])


@pytest.mark.parametrize(
    "logarithms",
    [[0] * 9, [0, 5, 0, 7] * 8, [3] * 64, [3, -3] * 32, [3] * 32 + [-3] * 32, [1, 1, 2, 4, -8, 5]],
    ids=["infinity", "some-infinity", "equal", "alternating", "opposite", "sum-meets-point"],
)
def test_infinity_equal_and_opposite_points(backend, group, rng, logarithms):
    r, count = group.curve.r, len(logarithms)
    for scalars in ([1] * count, [r // 3] * count, [rng.randrange(4) for _ in range(count)]):
        check(backend, group, logarithms, scalars)


def run_twice(*arguments):
    """A plan must not lean on what it left behind."""
    ready = ReadyMsm(*arguments)
    result = ready()
    assert ready() == result
    return result


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("wide_count", [0, 100, 5000])
def test_slices_indices_and_any_estimate(backend, rng, indexed, wide_count):
    group, logarithms = BN254.g1, distinct(237)
    scalars = [rng.choice([0, 1, 1, 5, rng.randrange(BN254.r)]) for _ in range(500)]
    indices = sorted(rng.sample(range(500), 237)) if indexed else range(237)
    points = backend.upload(stack([multiple(group, k) for k in logarithms]))
    listed = backend.upload(np.array(indices, np.uint32)) if indexed else None
    msm = Msm(group, 237, wide_count, most_wide=sum(scalars[i] > 1 for i in indices))
    buffers = (points, backend.upload(to_words(scalars)), listed)
    expected = sum(k * scalars[i] for k, i in zip(logarithms, indices, strict=True))
    result = run_twice(backend, msm, *buffers, MsmLimits(1 << 30, slice_points=97))
    assert result == expected * Point.generator(group)


@pytest.mark.parametrize("kind", ["uniform", "equal", "bits"])
def test_many_points(backend, group, kind):
    count = {"cuda": 100_003, "cpu": 5003, "emulated": 1203 if group == BN254.g1 else 99}[
        backend.name
    ]
    rng = np.random.default_rng(5)
    logarithms, scalars = (random_scalars(group.curve, count, rng) for _ in range(2))
    if kind == "equal":
        scalars[:] = scalars[0]
    if kind == "bits":
        scalars &= np.array([1, 0, 0, 0], np.uint64)
    g = Point.generator(group)
    points = FixedBase(backend, g, count).times(backend.upload(logarithms))
    result = run_twice(backend, Msm(group, count, count, count), points, backend.upload(scalars))
    assert result == inner_product(group.curve, logarithms, scalars) * g


def planned(monkeypatch, passes, rounds=0):
    """Makes every MSM take these passes, given as (c, windows), whatever they cost."""

    def windows(msm, limits, chip):
        starts = itertools.accumulate((c * count for c, count in passes), initial=0)
        cut = tuple(Pass(bit, *shape) for bit, shape in zip(starts, passes, strict=False))
        points = min(msm.count, limits.slice_points or msm.count)
        halves = rounds and msm.group != BN254.g1
        return Windows(msm, chip, points, cut, *((rounds, 16) if halves else ()))

    monkeypatch.setattr(cuda_msm, "best_windows", windows)


@pytest.mark.parametrize("rounds", [1, 3])
def test_affine_rounds_with_equal_opposite_and_infinite_points(
    gpu, group, rng, monkeypatch, rounds
):
    planned(monkeypatch, [(5, 51)], rounds)
    logarithms = [rng.choice([0, 3, 3, -3, 6, k, k]) for k in distinct(90)]
    some = [rng.randrange(1 << 20) for _ in logarithms]
    for scalars in (some, [1] * 90, [group.curve.r - 77] * 90):
        check(gpu, group, logarithms, scalars)


@pytest.mark.parametrize(
    ("table", "passes", "rounds", "slice_points"),
    [
        (Table(), [(9, 3), (8, 20), (7, 10)], 0, None),
        (Table(), [(6, 43)], 2, 100),
        (Table(37, 7), [(7, 1)], 2, None),
        (Table(14, 19), [(7, 1), (6, 2)], 1, None),
    ],
)
def test_tables_passes_and_slices(gpu, rng, monkeypatch, table, passes, rounds, slice_points):
    planned(monkeypatch, passes, rounds)
    group, logarithms = BLS12_381.g1, [0, *distinct(236)]
    kinds = [SCALARS["edges"], SCALARS["small"], lambda rng, r: rng.randrange(r)]
    scalars = [rng.choice(kinds)(rng, group.curve.r) for _ in logarithms]
    bases = Buffer.of(stack([multiple(group, k) for k in logarithms]))
    points = gpu.empty(table.copies * bases.nbytes)
    gpu.copy(points.part(0, bases.nbytes), bases)
    fill_table(gpu, group, table, points)
    msm = Msm(group, 237, 0, 237, table)  # An estimate of 0 overfills the sort's blocks.
    buffers = (points, gpu.upload(to_words(scalars)), None)
    result = run_twice(gpu, msm, *buffers, MsmLimits(1 << 30, slice_points))
    expected = reference_point(group, sum(map(int.__mul__, logarithms, scalars)))
    assert list(result.coordinates()) == expected


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize(
    ("passes", "rounds", "slice_points"),
    [([(2, 128)], 0, None), ([(9, 3), (8, 29)], 2, None), ([(6, 43)], 1, 100)],
)
def test_the_ones_of_a_packed_witness_are_added_once(
    gpu, rng, monkeypatch, indexed, passes, rounds, slice_points
):
    """Some wide values end in the digit 1 too, so they share their bucket with the ones."""
    planned(monkeypatch, passes, rounds)
    group, logarithms, wires, first = BLS12_381.g1, distinct(237), 500, 21
    values = [1, *(rng.choice([0, 0, 1, 1, 1, 2, 1 + 2**200]) for _ in range(wires - 1))]
    packer = Packer(group.curve, wires, Witness.new_room(wires))
    packer.add(0, to_words(values).reshape(-1).view(np.uint8))
    monkeypatch.setattr(
        "cuzk_nb.kernels.msm.Scalars", lambda x: Witness.scalars_in(x, wires).rest(first)
    )
    indices = sorted(rng.sample(range(wires - first), 237)) if indexed else range(237)
    scalars = [values[first + i] for i in indices]
    points = gpu.upload(stack([multiple(group, k) for k in logarithms]))
    listed = gpu.upload(np.array(indices, np.uint32)) if indexed else None
    msm = Msm(group, 237, 30, most_wide=sum(x > 1 for x in scalars))
    buffers = (points, gpu.upload(packer.witness().room), listed)
    result = run_twice(gpu, msm, *buffers, MsmLimits(1 << 30, slice_points))
    expected = reference_point(group, sum(map(int.__mul__, logarithms, scalars)))
    assert list(result.coordinates()) == expected


def test_more_threads_than_windows(rng):
    scalars = [rng.randrange(BN254.r) for _ in range(237)]
    check(CpuBackend(threads=150), BN254.g1, distinct(237), scalars)


@pytest.mark.parametrize("count", [0, 1, 237])
def test_batch_add(backend, group, rng, count):
    logarithms = [rng.choice([0, 9, -9, k]) for k in distinct(count)]
    points, where = plain_points(group, logarithms), [rng.random() < 0.5 for _ in logarithms]
    add = functools.partial(cz.batch_add, points, curve=group.curve.name, backend=backend)
    assert_is_multiple(add(), group, sum(logarithms))
    assert_is_multiple(add(where=where), group, sum(map(int.__mul__, logarithms, where)))


def test_python_integers_in_and_out(backend_name, group):
    points = [reference_point(group, k) for k in (2, 0, 5)]
    options = {"curve": group.curve.name, "backend": backend_name}
    assert cz.msm(points, [10, 3, 4], **options) == reference_point(group, 40)
    assert cz.batch_add(points, **options) == reference_point(group, 7)
    assert cz.msm([], [], **options) == [0, 0]


@pytest.mark.gpu
def test_cupy_arrays_in_and_out(group):
    import cupy

    points, name = cupy.asarray(plain_points(group, [2, 3, 5])), group.curve.name
    result = cz.msm(points, cupy.asarray(to_words([1, 10, 100])), curve=name)
    assert_is_multiple(result.get(), group, 532)
    total = cz.batch_add(points, where=cupy.asarray(np.array([True, False, True])), curve=name)
    assert_is_multiple(total.get(), group, 7)


@pytest.mark.parametrize(
    ("points", "scalars", "message"),
    [
        ([[1, 2], [1, 3]], [1, 1], r"points\[1\] is not on the curve of bn254 G1"),
        ([[1 + BN254.q, 2]], [1], r"points\[0\] is not on the curve"),
        ([[1, 2]], [BN254.r], r"scalars\[0\] is not below the order r"),
        ([[1, 2]], [1, 2], "scalars: expected 1, one a point, got 2"),
        ([[1, 2], [1]], [1, 1], "evenly nested"),
        (plain_points(BLS12_381.g1, [1]), [1], r"expected shape \(n, 2, 4\) or \(n, 2, 2, 4\)"),
    ],
)
def test_bad_arguments(backend, points, scalars, message):
    with pytest.raises(cz.CuzkError, match=message):
        cz.msm(points, scalars, backend=backend)
