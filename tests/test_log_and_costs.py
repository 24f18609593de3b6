"""What a circuit's author sees while debugging: values from `cz.log`, and the table of costs."""

import random

import numpy as np
import pytest
from test_gadgets import circuit_of

import cuzk_nb as cz
from cuzk_nb.curves import BN254


def test_logs_come_in_order_through_subcircuits(capsys):
    @cz.subcircuit
    def square(x):
        cz.log("square of", x, "is", x * x)
        return x * x

    @cz.subcircuit
    def fourth(x):
        return square(square(x))

    @cz.circuit
    def powers(x: cz.Private, v: cz.Public[2, 1]):
        cz.log("v =", v, {"less": 1 - x, "n": np.int64(4)}, ("a", 3 * x * x + 1))
        results = fourth(x), fourth(v[1, 0])
        cz.log()
        cz.assert_equal(x, 3)
        return results

    assert capsys.readouterr().out == ""
    assert powers(3, [[1], [2]]).public == [81, 16, 1, 2]
    assert capsys.readouterr().out.splitlines() == [
        "v = [[1], [2]] {'less': -2, 'n': 4} ['a', 28]",
        *(f"square of {x} is {x * x}" for x in (3, 9, 2, 4)),
        "",
    ]
    with pytest.raises(cz.CuzkError, match="is violated"):
        powers(5, [[1], [2]]).values(BN254)
    assert "square of 25 is 625" in capsys.readouterr().out


@pytest.mark.parametrize("seed", range(10))
def test_a_log_shows_the_value_and_changes_no_constraint(seed, capsys):
    def computed(show, *values):
        rng, values = random.Random(seed), list(values)
        for _ in range(25):
            a, b, k = rng.choice(values), rng.choice(values), rng.randrange(2, 9)
            values.append(rng.choice([a * b, a + k * b, k * a * b - a]))
            show(rng.choice(values))
        return values[-3:]

    logged = circuit_of(lambda *x: computed(cz.log, *x), 2)
    assert logged.digest == circuit_of(lambda *x: computed(id, *x), 2).digest
    expected = []
    computed(expected.append, 3, 5)
    logged([3, 5]).values(BN254)
    printed = capsys.readouterr().out.split()
    assert [int(text) % BN254.r for text in printed] == [x % BN254.r for x in expected]


@cz.subcircuit
def inner(x):
    y = x * x
    return cz.poseidon([y, x])


@cz.subcircuit
def outer(x):
    for _ in range(3):
        x = inner(x)
    return x


@cz.circuit
def priced(x: cz.Private):
    cube = x * x * x
    cz.assert_range(cube, 1 << 3)
    twice = outer(outer(x))
    return twice + inner(x)


def test_costs_by_line_through_subcircuits():
    costs = priced.costs()
    assert [(line.partition(": ")[2], own, total) for line, own, total in costs.lines] == [
        ("return cz.poseidon([y, x])", 7 * 241, 7 * 241),
        ("x = inner(x)", 0, 6 * 242),
        ("twice = outer(outer(x))", 0, 6 * 242),
        ("return twice + inner(x)", 0, 242),
        ("cz.assert_range(cube, 1 << 3)", 9, 9),
        ("y = x * x", 7, 7),
        ("cube = x * x * x", 2, 2),
        ("", 1, 1),
    ]
    assert sum(cost.own for cost in costs.lines) == priced.constraints


def test_costs_as_text_and_html():
    costs = priced.costs()
    assert repr(costs).splitlines()[:3] == [
        "priced: 1,706 constraints",
        "total  share    own  line",
        f"1,687  98.9%  1,687  {costs.lines[0].line}",
    ]
    page = costs._repr_html_()
    assert page.count("<tr>") == 9 and "1 &lt;&lt; 3" in page and ">98.9%<" in page
    assert repr(circuit_of(lambda x: None, 1).costs()).startswith("body: 0 constraints")


def test_a_recursive_line_counts_once_and_calls_are_not_expanded():
    @cz.subcircuit
    def tree(x, depth):
        if depth == 0:
            return x * x
        return tree(tree(x, depth - 1), depth - 1)

    costs = circuit_of(lambda x: tree(x, 25), 1).costs()
    assert {cost.total for cost in costs.lines} == {2**25, 1}


def test_a_long_table_is_cut_short():
    source = "def long(x: cz.Private):\n" + "    x = x * x\n" * 40 + "    return x"
    exec(source, names := {"cz": cz})
    costs = cz.circuit(names["long"]).costs()
    assert len(costs.lines) == 40
    assert repr(costs).splitlines()[-1].split()[:4] == ["10", "10", "more", "lines,"]
