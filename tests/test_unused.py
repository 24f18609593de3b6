"""A comparison whose result reaches no assertion and no output is an error."""

import functools

import pytest

import cuzk_nb as cz


@cz.subcircuit
def is_below(a, b):
    return cz.less_than(a, b, 8)


@cz.subcircuit
def product_and_test(a, b):
    return a * b, is_below(a, b)


@cz.subcircuit
def square_of_first(a, b):
    return a * a


@cz.subcircuit
def require(bit):
    cz.assert_equal(bit, 1)


def circuit_of(body, *, returned):
    def check(age: cz.Private, limit: cz.Public):
        result = body(age, limit)
        return result if returned else None

    return cz.circuit(check)


RESULTS = {
    "less_than": (lambda age, limit: cz.less_than(age, limit, 8), [0]),
    "is_zero": (lambda age, limit: cz.is_zero(age - limit), [0]),
    "or": (lambda age, limit: (age == limit) | (age == 0), [0]),
    "not": (lambda age, limit: ~cz.less_than(age, limit, 8), [1]),
    "subtracted": (lambda age, limit: (1 - (age == limit)) & (1 - (age == 0)), [1]),
    "compared again": (lambda age, limit: cz.less_than(age, limit, 8) == 1, [0]),
    "selected by": (lambda age, limit: cz.select(age != limit, age, limit) ** 2, [40_000]),
    "hashed": (lambda age, limit: cz.poseidon([age == limit]), [cz.poseidon([0])]),
    "arrays": (lambda age, limit: cz.less_than([age, 3], limit, 8), [0, 1]),
    "from a sub-circuit": (is_below, [0]),
    "from a nested sub-circuit": (product_and_test, [3600, 0]),
    "through a sub-circuit": (lambda age, limit: square_of_first(age != limit, age), [1]),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_must_be_used(name):
    body, outputs = RESULTS[name]
    assert circuit_of(body, returned=True)(200, 18).public == [*outputs, 18]
    with pytest.raises(cz.CuzkError, match="never used, so it requires nothing"):
        circuit_of(body, returned=False)


@pytest.mark.parametrize(
    "body",
    [
        lambda age, limit: product_and_test(age, limit)[0],
        lambda age, limit: square_of_first(age, age == limit),
        lambda age, limit: [is_below(age, limit), is_below(limit, age)][0],
        lambda age, limit: cz.subcircuit(lambda a: [a * a, cz.is_zero(a)][0])(age),
        lambda age, limit: 0 * cz.less_than(age, limit, 8),
    ],
)
def test_using_something_else_is_not_enough(body):
    with pytest.raises(cz.CuzkError, match="never used"):
        circuit_of(body, returned=True)


@pytest.mark.parametrize(
    "body",
    [
        lambda age, limit: cz.assert_equal(cz.less_than(age, limit, 8), 1),
        lambda age, limit: cz.assert_equal((age != limit) * age, 0),
        lambda age, limit: cz.assert_equal((age == limit) | (age == 0), 1),
        lambda age, limit: cz.assert_range((age != 0) + (limit != 0), 1),
        lambda age, limit: cz.to_bits(cz.select(age == 0, 0, age), 7),
        lambda age, limit: 1 / is_below(age, limit),
        lambda age, limit: require(is_below(age, limit)),
        lambda age, limit: require(cz.is_zero([age, limit])[0]),
    ],
)
def test_each_kind_of_assertion_is_a_use(body):
    with pytest.raises(cz.CuzkError, match="is violated"):
        _ = circuit_of(body, returned=False)(200, 18).public


TABLE = [0, 0, 5, 0]


def folded(step):
    return functools.reduce(step, range(len(TABLE)), 0)


LOOKUPS = {
    "sum": lambda x, _: sum(cz.is_zero(x - i) * entry for i, entry in enumerate(TABLE)),
    "select": lambda x, _: folded(lambda found, i: cz.select(x == i, TABLE[i], found)),
    "two tests": lambda x, y: folded(lambda found, i: found + ((x == i) & (y == 1)) * TABLE[i]),
    "scaled": lambda x, y: folded(lambda found, i: TABLE[i] * (x == i) * y + found),
    "bits": lambda x, _: 5 * folded(lambda found, i: found | ((x == i) & (TABLE[i] > 0))),
    "sub-circuit": lambda x, _: folded(
        lambda found, i: found + (is_below(x, i + 1) - is_below(x, i)) * TABLE[i]
    ),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_a_lookup_table_may_hold_zeros(name):
    lookup = circuit_of(LOOKUPS[name], returned=True)
    assert [lookup(i, 1).public[0] for i in range(len(TABLE))] == TABLE
    with pytest.raises(cz.CuzkError, match="never used"):
        circuit_of(LOOKUPS[name], returned=False)


@pytest.mark.parametrize(
    "body",
    [
        lambda age, limit: 0 | (age == limit),
        lambda age, limit: cz.sha256([age == limit]),
        lambda age, limit: cz.assert_equal(1 | (age == limit), 1),
        lambda age, limit: cz.assert_equal(0 & (age == limit), 0),
        lambda age, limit: cz.assert_equal(0 * (age == limit) + 3, 3),
    ],
)
def test_a_constant_does_not_hide_an_unused_comparison(body):
    with pytest.raises(cz.CuzkError, match="never used"):
        circuit_of(body, returned=False)


def test_the_error_names_the_call_and_the_comparison():
    def check(age: cz.Private, limit: cz.Public):
        is_below(age, limit)

    with pytest.raises(cz.CuzkError) as error:
        cz.circuit(check)
    _, call, comparison, _ = str(error.value).splitlines()
    assert call.endswith(": is_below(age, limit)")
    assert comparison.endswith(": return cz.less_than(a, b, 8)")


def test_a_result_can_be_dropped_on_purpose_at_no_cost():
    def dropped(age, limit):
        cz.assert_range(cz.less_than(age, limit, 8), 1)

    assert circuit_of(dropped, returned=False).constraints == 9 + 9 + 10


def test_a_signal_is_not_equal_to_an_empty_array():
    for body in (lambda _, limit: cz.assert_equal([], limit), lambda a, _: cz.assert_equal(a, ())):
        with pytest.raises(cz.CuzkError, match="empty array requires nothing"):
            circuit_of(body, returned=False)
    for other in ([], 0):
        nothing = circuit_of(lambda *_, other=other: cz.assert_equal([], other), returned=False)
        assert nothing.constraints == 0
