"""Hints compute what Python's integers would, and must be checked. So do the gadgets on them."""

import math
import operator
import random

import numpy as np
import pytest
from test_gadgets import circuit_of, satisfied

import cuzk_nb as cz
from cuzk_nb.curves import BN254

R = BN254.r


def operations(r):
    """Pairs of a hint's function and its meaning on integers, before the result is reduced."""
    same = [
        *(operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor),
        *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
        lambda a, b: -a + +b,
        lambda a, b: (a >> 200 & 1) + (a > 0) + (5 - b) + 3 * b,
        lambda a, b: pow(a, r + 5, r) + pow(b, 0, r) + pow(a, r - 1, r),
    ]
    return [
        *((function, function) for function in same),
        (operator.floordiv, lambda a, b: a // b if b else 0),
        (operator.mod, lambda a, b: a % b if b else a),
        (operator.truediv, lambda a, b: a * pow(b, r - 2, r)),
        (operator.pow, lambda a, b: pow(a, b, r)),
        (operator.lshift, lambda a, b: a * pow(2, b, r)),
        (operator.rshift, lambda a, b: a >> min(b, 256)),
        (lambda a, b: a**-2, lambda a, b: pow(a, 2 * (r - 2), r)),
        (lambda a, b: sum(divmod(1000, b)), lambda a, b: sum(divmod(1000, b)) if b else 1000),
        (lambda a, b: cz.select(a, b, 7), lambda a, b: b if a else 7),
        (lambda a, b: cz.lookup([a, 4, 5], b), lambda a, b: [a, 4, 5][b] if b < 3 else 0),
    ]


def test_every_operator_against_integers(curve):
    r, rng = curve.r, random.Random(1)
    functions, meanings = zip(*operations(r), strict=True)

    @cz.circuit(curve=curve.name)
    def every(a: cz.Private, b: cz.Private, expected: cz.Private[len(functions)]):
        cz.assert_equal([cz.hint(function, a, b) for function in functions], expected)

    edges = [0, 1, 2, 3, 64, 253, 256, 2**62 - 1, 2**62, 2**128, r // 2, r // 2 + 1, r - 3, r - 1]
    pairs = [(a, b) for a in edges for b in edges]
    pairs += [[rng.getrandbits(rng.randrange(1, 256)) % r for _ in "ab"] for _ in range(60)]
    for a, b in pairs:
        assert every(a, b, [int(meaning(a, b)) for meaning in meanings]).public == []
    with pytest.raises(cz.CuzkError, match="is violated"):
        every(a, b, [int(meaning(a, b)) + 1 for meaning in meanings]).values(curve)


def test_a_hint_adds_only_the_wires_of_its_results():
    def spread(pair, table, count):
        first, second = np.int64(2) * table[0] // 2
        return {"bits": np.array([pair["x"] >> i & 1 for i in range(count)]), "sum": first + second}

    @cz.circuit
    def parts(x: cz.Private, m: cz.Private[1, 2]):
        result = cz.hint(spread, {"x": 2 * x * x + 1}, m, 5)
        cz.assert_equal(result["bits"], [1, 1, 0, 0, 1])
        cz.assert_equal(result["sum"], 30)
        return result["sum"]

    assert parts(3, [[10, 20]]).public == [30]
    assert (parts.constraints, parts.wires) == (7, 11)


def test_hints_in_nested_subcircuits_with_outputs():
    @cz.subcircuit
    def halves(x):
        return cz.hint(lambda a: divmod(a, 2), x)  # The caller checks these.

    @cz.subcircuit
    def collatz(x):
        half, odd = halves(x)
        cz.assert_range(half, 16)
        cz.assert_equal(2 * half + odd, x)
        return cz.select(odd, 3 * x + 1, half)

    @cz.circuit
    def walk(x: cz.Private):
        return [x := collatz(x) for _ in range(4)]

    assert walk(7).public == [22, 11, 34, 17]
    assert satisfied(walk.matrices(), walk(7).values(BN254))


def guess(x):
    return cz.hint(lambda a: a + 1, x)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: [guess(x), None][1],
        guess,
        lambda x: guess(x) ** 3 + x,
        lambda x: cz.poseidon([guess(x)]),
        lambda x: cz.assert_equal(0 * guess(x), x),
        lambda x: cz.assert_equal(guess(guess(x)), 3),
        cz.subcircuit(guess),
        lambda x: cz.subcircuit(lambda a, b: cz.assert_equal(a, 1))(x, guess(x)),
        lambda x: (cz.assert_equal((f := cz.subcircuit(guess))(x), 1), f(x)),
    ],
)
def test_a_hint_that_nothing_checks_is_an_error(body):
    with pytest.raises(cz.CuzkError, match=r"(?s)no constraint checks the result.*in guess, line"):
        circuit_of(body, 1)


def test_each_result_must_be_checked():
    with pytest.raises(cz.CuzkError, match="checks result 2 of 2 of this hint"):
        circuit_of(lambda x: cz.assert_range(cz.hint(divmod, x, 3)[0], 8), 1)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: cz.assert_equal(guess(x) ** 5, 32),
        lambda x: cz.assert_equal(cz.poseidon([guess(x)]), cz.poseidon([2])),
        lambda x: cz.subcircuit(lambda a: cz.assert_equal(a, 2))(guess(x)),
        lambda x: cz.assert_equal(cz.hint(lambda bit: 3 - bit, x == 1), 2),
        lambda x: cz.assert_equal(cz.hint(cz.subcircuit(lambda a: a // 1), x), 1),
    ],
)
def test_a_check_may_come_later(body):
    circuit = circuit_of(body, 1)
    assert circuit([1]).public == []
    with pytest.raises(cz.CuzkError, match="is violated"):
        circuit([2]).values(BN254)


def test_a_hint_does_not_hide_an_unused_comparison():
    with pytest.raises(cz.CuzkError, match="comparison is never used"):
        circuit_of(lambda x: cz.assert_equal(cz.hint(lambda a, b: a + 1, x, x == 1), 2), 1)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda a: 1 if a else 2, r"cannot branch.*cz\.select"),
        (lambda a: max(a, 3), r"`max`, use cz\.select"),
        (lambda a: [1, 2][a], r"cz\.lookup"),
        (lambda a: np.arange(2)[a], r"cz\.lookup"),
        (math.isqrt, "loop of a fixed length"),
        (lambda a: a * 0.5, "got float: write whole numbers"),
        (lambda a: a - 3 < 0, "write a < b"),
        (lambda a: a // -2, "cannot take -2"),
        (lambda a: a % R, "already modulo r"),
        (lambda a: pow(a, 3, 7), "square and multiply"),
        (lambda a: ~a, "write 1 - x"),
        (abs, r"cz\.select\(a < b"),
        (lambda a: a.bit_length(), "x >> i & 1"),
        (lambda a: a.real, "only Python's operators"),
        (lambda a: cz.poseidon([a]), "call gadgets before or after"),
        (lambda a: cz.divmod(a, 2, 8), "Python's own divmod"),
        (lambda a: None, "returns nothing"),
        (5, "expected a function first"),
    ],
)
def test_what_a_hints_function_cannot_do(function, advice):
    with pytest.raises(cz.CuzkError, match=advice):
        circuit_of(lambda x: cz.hint(function, x), 1)


def test_signals_and_a_hints_values_stay_apart():
    for body in (lambda x: cz.hint(lambda a: a * x, x), lambda x: cz.hint(lambda: x * x)):
        with pytest.raises(cz.CuzkError, match="pass each signal as an argument"):
            circuit_of(body, 1)
    kept = []
    with pytest.raises(cz.CuzkError, match="has left its hint's function"):
        circuit_of(lambda x: [cz.hint(lambda a: kept.append(a) or a, x), kept[0] + 1], 1)


def test_divmod_against_integers(curve):
    rng, limit = random.Random(2), 2**126
    circuit = circuit_of(lambda a, b: cz.divmod(a, b, 126), 2, curve)
    pairs = [(rng.randrange(limit), 1 + rng.getrandbits(rng.randrange(126))) for _ in range(30)]
    for a, b in [(0, 1), (limit - 1, 1), (limit - 1, limit - 1), (1, limit - 1), *pairs]:
        assert circuit([a, b]).public == list(divmod(a, b))
    for a, b, message in [(5, 0, "must not be 0"), (limit, 3, "126 bits"), (3, -1, "126 bits")]:
        with pytest.raises(cz.CuzkError, match=message):
            circuit([a, b]).values(curve)


@pytest.mark.parametrize("divisor", [1, 8, 10, 2**251 + 1])
def test_divmod_by_a_constant_takes_wider_numbers(divisor):
    circuit = circuit_of(lambda a: [cz.divmod(a, divisor, 252), cz.divmod(7, divisor, 252)], 1)
    for a in (0, divisor - 1, divisor, 2**252 - 1):
        assert circuit([a]).public == [*divmod(a, divisor), *divmod(7, divisor)]


def test_divmod_takes_a_constant_that_signals_add_up_to():
    def both_ways(x):
        seven = cz.from_bits([1, 1]) + 4
        return cz.divmod(x, seven, 8), cz.divmod(seven, x, 8)

    circuit = circuit_of(both_ways, 1)
    for x in (1, 2, 255):
        assert circuit([x]).public == [*divmod(x, 7), *divmod(7, x)]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 6, 8, 13])
def test_lookup_of_signals_constants_and_rows(count):
    table = [random.Random(i).randrange(R) for i in range(count)]

    @cz.circuit
    def found(rows: cz.Private[count, 2], i: cz.Private):
        return cz.lookup(rows, i), cz.lookup(table, i), cz.lookup(rows[:, 0], count - 1)

    rows = np.arange(2 * count).reshape(count, 2)
    for i in range(count):
        assert found(rows, i).public == [2 * i, 2 * i + 1, table[i], 2 * count - 2]
    for i in (count, -1):
        with pytest.raises(cz.CuzkError, match=f"the index must be below {count}"):
            found(rows, i).values(BN254)


def test_a_lookup_grows_with_its_table():
    circuit = circuit_of(lambda i, *values: cz.lookup(values, i), 1025)
    assert circuit.constraints == 1023 + 11 and circuit.terms < 10 * 1024
