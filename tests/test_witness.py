"""The packed witness, and the program that makes it for a Python circuit."""

import numpy as np
import pytest
from support import reference_point

import cuzk_nb as cz
from cuzk_nb.circuits.given_values import GivenValues
from cuzk_nb.curves import BN254
from cuzk_nb.kernels import library
from cuzk_nb.kernels.backend import Msm, MsmBuffers, MsmLimits
from cuzk_nb.kernels.msm import weighted_sum
from cuzk_nb.kernels.points import Point, stack
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.pipeline import buffers
from cuzk_nb.witness.values import Witness


def mixed_values(rng, curve, wires, wide_share):
    def wide():
        return rng.choice([2, 1 << 64, (1 << 192) + 1, curve.r - 1, rng.randrange(2, curve.r)])

    return [
        1,
        *(wide() if rng.random() < wide_share else rng.randrange(2) for _ in range(wires - 1)),
    ]


@pytest.mark.parametrize("wires", [1, 15, 16, 17, 64, 65, 1025, 140_000])
@pytest.mark.parametrize("wide_share", [0, 0.05, 1])
def test_packing_keeps_every_value_in_little_room(rng, curve, wires, wide_share):
    values = mixed_values(rng, curve, wires, wide_share)
    witness = GivenValues.from_values(values).witness(curve)
    assert to_ints(witness.values()) == values and witness.public(3) == values[1:4]
    assert witness.wide_count == sum(value > 1 for value in values)
    assert witness.nbytes < 32 * witness.wide_count + wires / 2 + 32
    assert not witness.room[witness.nbytes // 32 :].any()


@pytest.mark.parametrize("slice_points", [None, 64])
@pytest.mark.parametrize("has_indices", [False, True])
def test_an_msm_reads_a_packed_witness(backend, rng, slice_points, has_indices):
    group, first, count = BN254.g1, 21, 150
    values = mixed_values(rng, BN254, 400, 0.3)
    witness = GivenValues.from_values(values).witness(BN254)
    logarithms = [rng.randrange(1, 1000) for _ in range(count)]
    chosen = sorted(rng.sample(range(379), count)) if has_indices else range(count)
    plan = backend.plan_msm(Msm(group, count, 50, count), MsmLimits(1 << 26, slice_points))
    sums = backend.empty(plan.sums * group.xyzz_bytes)
    scalars = Witness.scalars_in(backend.upload(witness.room), 400).rest(first)
    indices = backend.upload(np.array(chosen, np.uint32)) if has_indices else None
    points = backend.upload(stack([k * Point.generator(group) for k in logarithms]))
    memory = MsmBuffers(scalars, indices, backend.empty(plan.scratch_bytes), sums)
    backend.run(plan.all_steps(points, memory))
    total = weighted_sum(group, backend.download(sums).reshape(plan.sums, -1))
    expected = sum(k * values[first + i] for k, i in zip(logarithms, chosen, strict=True))
    assert list(total.coordinates()) == reference_point(group, expected)


def test_a_buffer_that_was_pinned_for_bits_takes_a_wide_witness(gpu, monkeypatch):
    @cz.circuit
    def powers(x: cz.Private):
        for _ in range(500):
            x = x * x
        return x

    monkeypatch.setattr(buffers, "_LEAST_PINNED_BYTES", 32)
    with cz.Prover(cz.setup(powers, backend="cpu"), gpu) as prover:
        for x in (1, 3, 0, 5):
            assert prover.prove(powers(x)).public == [pow(x, 2**500, BN254.r)]


@cz.subcircuit
def chain(x):
    for i in range(3000):
        x = x * x + i
    return x


def chain_of(x):
    for i in range(3000):
        x = (x * x + i) % BN254.r
    return x


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_independent_calls_give_the_same_witness_on_any_number_of_threads(threads, monkeypatch):
    @cz.subcircuit
    def many(x):
        return sum(chain(x + k) for k in range(12))

    @cz.circuit
    def circuit(x: cz.Private[3]):
        first, second = many(x[0]), many(x[1])
        cz.assert_range(x[2], 8)
        return many(first * second), many(x[2]), first

    def expected(x):
        return sum(chain_of(x + k) for k in range(12)) % BN254.r

    monkeypatch.setattr(library, "usable_cpus", lambda: threads)
    witness = circuit([1, 2, 3]).witness(BN254)
    assert witness.public(3) == [expected(expected(1) * expected(2)), expected(3), expected(1)]
    assert circuit.violation(witness.values(), "") is None
    with pytest.raises(cz.CuzkError, match=r"(?s)is violated.*assert_range"):
        circuit([1, 2, 256]).witness(BN254)


@pytest.mark.parametrize("is_extreme", [False, True])
@pytest.mark.parametrize("count", [2, 3, 40, 9000])
def test_a_long_sum_with_wide_factors_is_exact(curve, rng, count, is_extreme):
    r = curve.r
    largest = (r - 1) * pow(2, -256, r) % r  # Its Montgomery form is the largest that there is.
    factors = [largest] * count if is_extreme else [rng.randrange(r) for _ in range(count)]

    @cz.circuit(curve=curve.name)
    def weighted(start: cz.Private, xs: cz.Private[count]):
        return sum((k * x for k, x in zip(factors, xs, strict=True)), start)

    edges = [0, 1, 2**62, r - 2**62 - 1, r - 1, rng.randrange(r)]
    for xs in ([r - 1] * count, [0] * count, rng.choices(edges, k=count)):
        expected = sum(k * x for k, x in zip(factors, xs, strict=True)) - 1
        assert weighted(r - 1, xs).public == [expected % r]
