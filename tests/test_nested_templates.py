"""The limits on nesting sub-circuits, and reading their rows without flattening them."""

import sys
import tracemalloc

import pytest

import cuzk_nb as cz
from cuzk_nb.circuits.tracer import MAX_NESTING
from cuzk_nb.curves import BN254


@cz.subcircuit
def nested(x, levels):
    return nested(x, levels - 1) if levels > 1 else x * x


@cz.subcircuit
def doubled(x, levels):
    return doubled(doubled(x, levels - 1), levels - 1) if levels else x * x


@pytest.fixture
def usual_recursion_limit():
    """Importing py_ecc raises the limit."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    yield
    sys.setrecursionlimit(before)


def test_the_deepest_nesting_proves(usual_recursion_limit):
    @cz.circuit
    def deep(x: cz.Private):
        return nested(x, MAX_NESTING)

    assert cz.Prover(cz.setup(deep, backend="cpu"), "cpu").prove(deep(3)).public == [9]


def endless(x):
    return endless(x)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: nested(x, 250), "nest more than 200 deep"),
        (lambda x: [nested(x, levels) for levels in range(1, 5000)], "nest more than 200 deep"),
        (lambda x: doubled(x, 28), r"reaches 2\^27 constraints"),
        (endless, "nest deeper than Python allows"),
    ],
)
def test_past_a_limit(body, message, usual_recursion_limit):
    def large(x: cz.Private):
        return body(x)

    with pytest.raises(cz.CuzkError, match=message):
        cz.circuit(large)


def test_the_count_of_terms_needs_no_flattening():
    @cz.circuit
    def chain(x: cz.Private):
        return doubled(x + 1, 5)

    assert chain.terms == sum(len(matrix.terms) for matrix in chain.matrices())
    assert chain(2).public == [pow(3, 2**32, BN254.r)]


def test_any_range_of_rows_is_that_of_the_whole_matrices(rng):
    @cz.subcircuit
    def mixed(x):
        return doubled(x * x * 3 + 5, 2) * nested(x, 3) + 7

    @cz.circuit
    def chain(x: cz.Private):
        for k in range(4):
            x = mixed(cz.subcircuit(lambda x: x)(mixed(x)) * x + k)
        return x

    whole = chain.matrices()
    for _ in range(100):
        first, end = sorted(rng.sample(range(chain.constraints + 1), 2))
        for part, matrix in zip(chain.some_rows(first, end), whole, strict=True):
            assert list(map(part.row, range(part.rows))) == list(map(matrix.row, range(first, end)))


def test_explaining_a_violation_does_not_flatten_the_circuit():
    @cz.circuit
    def chain(x: cz.Private):
        for _ in range(64):
            x = doubled(x, 12)
        cz.assert_equal(x, 0)

    witness = chain(0).values(BN254)
    witness[-1, 0] = 1
    tracemalloc.start()
    try:
        error, (_, peak) = chain.violation(witness, "w"), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "constraint 262,143 is violated, and 1 more" in str(error)
    assert peak < witness.nbytes / 4
