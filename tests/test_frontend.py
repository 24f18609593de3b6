"""`@cz.circuit`: what a Python function's constraints compute, and what it may not do."""

import operator
import weakref

import numpy as np
import pytest
from support import snarkjs
from test_gadgets import satisfied

import cuzk_nb as cz
from cuzk_nb.circuits import frontend, tracer
from cuzk_nb.curves import BN254
from cuzk_nb.kernels import library


@cz.circuit(curve="bls12-381")
def cube(x: cz.Private, y: cz.Public):
    cz.assert_equal(x**3 + x + 5, y)


def test_a_small_circuit_shows_its_constraints():
    assert repr(cube).splitlines() == [
        "cube on bls12-381: 2 constraints, 4 wires, 1 public, domain 4",
        "   0: x * x = w3",
        "   1: w3 * x = y - x - 5",
    ]
    assert "987" not in repr(cube(x=987, y=1))


def test_a_violation_has_its_index_values_and_line():
    with pytest.raises(cz.CuzkError) as error:
        cube(x=3, y=36).values(cube.curve)
    line = cube._function.__code__.co_firstlineno + 2
    assert str(error.value).splitlines() == [
        "cube: constraint 1 is violated",
        f"  in cube, line {line}: cz.assert_equal(x**3 + x + 5, y)",
        "  it requires w3 * x = y - x - 5",
        "  but 9 * 3 is not 28",
        "  where y = 36, x = 3, w3 = 9",
    ]


def test_a_circuit_is_traced_once():
    traces = []

    @cz.circuit
    def square(x: cz.Private):
        traces.append(x)
        return x * x

    assert [square(x).public for x in (2, "0x10", -3)] == [[4], [256], [9]]
    assert len(traces) == 1 and square.constraints == 1


def test_arrays_and_the_order_of_the_public_signals():
    @cz.circuit
    def product(m: cz.Private[2, 3], k: cz.Public, v: cz.Public[3], *, shift: cz.Private = 1):
        return m @ v * k + shift, (np.int64(2) * v + np.arange(3)).sum()

    statement = product(m=np.arange(6).reshape(2, 3), k=10, v=[1, "2", True])
    assert statement.public == [41, 161, 11, 10, 1, 2, 1]
    assert product(range(6), 10, (1, 2, 1)).public == statement.public


@pytest.mark.parametrize("seed", range(30))
def test_random_expressions_against_integers(seed, curve):
    """Reusing results at random reaches every way in which a pending product can settle."""
    rng, r = np.random.default_rng(seed), curve.r
    edges = [0, 1, -1, 2, 2**40, -(2**40), 2**40 + 1, 2**63 - 1, 2**63, 2**64, r // 3]
    operations = [operator.add, operator.sub, operator.mul, operator.mul]
    steps = [(rng.integers(4), *rng.integers(len(edges) + 3 + i, size=2)) for i in range(40)]
    inputs = [edges[i] % r for i in rng.integers(len(edges), size=3)]

    @cz.subcircuit
    def middle(values):
        return compute(values, steps[15:25])

    def compute(values, steps):
        for operation, i, j in steps:
            result = operations[operation](values[i], values[j])
            values = [*values, result % r if isinstance(result, int) else result]
        return values

    expected = compute([*edges, *inputs], steps)

    @cz.circuit(curve=curve.name)
    def expression(x: cz.Private[3]):
        values = compute([*edges, *x], steps[:15])
        cz.assert_equal(values[-1], expected[len(values) - 1])
        return compute(middle(values), steps[25:])

    statement = expression(inputs)
    assert statement.public == [value % r for value in expected]
    assert satisfied(expression.matrices(), statement.values(curve))


def test_a_subcircuit_is_traced_once_for_thousands_of_calls():
    traces = []

    @cz.subcircuit
    def step(state, *, rounds):
        traces.append(rounds)
        a, b = state["pair"]
        for _ in range(rounds):
            a, b = a * b + 1, a
        return {"pair": (a, b)}

    @cz.circuit
    def chain(x: cz.Private):
        state = {"pair": (x, x)}
        for _ in range(3000):
            state = step(state, rounds=50)
        return state["pair"][0]

    a = b = 3
    for _ in range(150_000):
        a, b = (a * b + 1) % BN254.r, a
    assert chain(3).public == [a] and traces == [50]
    assert chain.constraints == 150_002 and satisfied(chain.matrices(), chain(3).values(BN254))


def test_a_violation_in_a_subcircuit_names_both_lines():
    @cz.subcircuit
    def small(x):
        cz.assert_range(x, 4)

    @cz.circuit
    def outer(x: cz.Private[3]):
        cz.assert_equal(x[0], 1)
        small(x[1])
        small(x[2])  # the second call

    with pytest.raises(cz.CuzkError) as error:
        outer([1, 15, 16]).values(BN254)
    lines = str(error.value).splitlines()
    assert lines[0] == "outer: constraint 10 is violated"
    assert lines[1].endswith("small(x[2])  # the second call")
    assert lines[2].endswith("cz.assert_range(x, 4)") and "x[2] = 16" in lines[-1]


def test_a_running_program_outlives_its_place_in_the_cache(monkeypatch):
    """From Python 3.12 on, a second thread's `cached_property` replaces the first one's value."""
    statement, call, alive = cube(x=3, y=35), library.call, []
    assert statement.public == [35]

    def replacing_first(*arguments):
        program = weakref.ref(vars(cube).pop("program"))
        alive.append(program() is not None)
        call(*arguments)

    monkeypatch.setattr(library, "call", replacing_first)
    assert statement.public == [35] and alive == [True]


def branch(x):
    return 1 if x == 3 else 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (branch, r"cannot branch on a signal.*cz\.select"),
        (lambda x: x < 3, r"cz\.less_than"),
        (lambda x: [1, 2][x], "cannot count or index"),
        (lambda x: cz.to_bits(x, 4)[x], "cannot count or index: use cz.select"),
        (lambda x: np.arange(4)[x], "cannot count or index"),
        (lambda x: np.arange(4)[cz.to_bits(x, 4)], "cannot count or index"),
        (lambda x: cz.to_bits(x, 4).__setitem__(x, 0), "cannot count or index"),
        (lambda x: x in {13, 666}, "a set or a dictionary cannot look it up"),
        (
            lambda x: [x * x == 9, None][1],
            "never used, so it requires nothing: use cz.assert_equal",
        ),
        (lambda x: cz.subcircuit(lambda v: v.reverse())([x, 1]), "changes an argument in place"),
        (lambda x: cz.subcircuit(lambda state: x)(object()), "could change between calls"),
        (lambda x: cube(x, 35), "cube is on bls12-381, and its caller on bn254"),
        (lambda x: cz.sha256(b"abc"), "signals or bits, got bytes"),
        (lambda x: x % 2, r"cz\.to_bits"),
        (lambda x: x // 2, r"cz\.divmod\(a, b, bits\)"),
        (lambda x: divmod(7, x), r"cz\.divmod\(a, b, bits\)"),
        (lambda x: x >> 1, r"cz\.to_bits"),
        (lambda x: (1, 2)[x], r"cz\.lookup\(values, index\)"),
        (lambda x: cz.divmod(x, x, 127), "bits from 0 to 126"),
        (lambda x: cz.divmod(x, 3, 253), "bits from 0 to 252"),
        (lambda x: cz.divmod(x, 0, 8), "divisor must not be 0"),
        (lambda x: cz.lookup([], x), "at least one value"),
        (lambda x: cz.lookup({1: 2}, x), "a list or an array of values, got dict"),
        (lambda x: cz.lookup([x, x, x], 3), "no input can satisfy this: the index must be below 3"),
        (lambda x: 2**x, "exponent"),
        (lambda x: x * 0.5, "got float"),
        (lambda x: x / 0, "divisor must not be 0"),
        (lambda x: cz.assert_equal(x - x, 1), "no input can satisfy"),
        (lambda x: cz.assert_equal([x, x], [x] * 3), r"one shape, got \(2,\) and \(3,\)"),
        (lambda x: cz.less_than(x, x, 253), "bits from 0 to 252"),
        (lambda x: cz.poseidon([x] * 17), "1 to 16 inputs"),
        (lambda x: cz.subcircuit(lambda: x * x)(), "belongs to another circuit"),
    ],
)
def test_what_constraints_cannot_express(body, message):
    def wrong(x: cz.Private):
        return body(x)

    with pytest.raises(cz.CuzkError, match=message):
        cz.circuit(wrong)


def test_arrays_and_lists_compare_element_by_element():
    @cz.circuit
    def compared(x: cz.Private, v: cz.Private[3]):
        return x != [5, 6], v == 0, (v[::-1] == v).sum(), x * (1, 2), [1, 2] + x  # noqa: RUF005

    assert compared(5, [0, 7, 1]).public == [0, 1, 1, 0, 0, 1, 5, 10, 6, 7]


def test_a_circuit_sees_variables_as_they_are_when_it_is_defined():
    @cz.subcircuit
    def check(x):
        cz.assert_range(x, bits)

    circuits = []
    for bits in (8, 64):  # noqa: B007

        @cz.circuit
        def ranged(x: cz.Private):
            check(x)

        circuits.append(ranged)
    assert [circuit.constraints for circuit in circuits] == [9, 65]


def test_a_circuit_inside_another_keeps_its_annotations():
    @cz.circuit
    def add(a: cz.Private[2], b: cz.Private[2], bit: cz.Private):
        return a + b, ~bit

    @cz.circuit
    def outer(x: cz.Private):
        return add([x, 2], (x, x), 1)

    assert outer(3).public == add([3, 2], [3, 3], 1).public == [6, 5, 0]


@pytest.mark.parametrize("value", [[[1, 2], [3, 4], [5, 6]], [[1], [2, 3, 4, 5, 6]]])
def test_an_input_of_another_shape(value):
    @cz.circuit
    def matrix(m: cz.Private[2, 3]):
        return m[0]

    with pytest.raises(cz.CuzkError, match=r"input m: expected shape \(2, 3\) or flat"):
        matrix(value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cube(x=3), "cube: missing input y"),
        (lambda: cube(x=3, y=35, z=1), "cube: unknown input z"),
        (lambda: cube(x=[3, 4], y=35), "input x: expected 1 value, got 2"),
        (lambda: cube(x=3.5, y=35), "input x is a float"),
        (lambda: cube({"x": 3, "z": 1}), "cube: unknown input z"),
        (lambda: cube(1, 2, 3), "too many positional arguments"),
        (lambda: cz.circuit(lambda x: x), "annotate x with cz.Private or cz.Public"),
        (lambda: cz.circuit("bn254"), "name the curve"),
        (lambda: cz.assert_equal(1, 1), "only inside a function decorated"),
    ],
)
def test_a_wrong_call(call, message):
    with pytest.raises(cz.CuzkError, match=message):
        call()


def test_inputs_in_a_dictionary():
    assert cube({"y": "35", "x": 3}).public == cube({"x": 3}, y=35).public == [35]


def test_the_users_own_index_error_stays_theirs():
    def wrong(x: cz.Private[2]):
        return x[2]

    with pytest.raises(IndexError, match="out of bounds"):
        cz.circuit(wrong)


@pytest.mark.parametrize(
    ("size", "message"), [(2**28, r"at most 2\^27 inputs"), (2**24, "needs 5.* GiB, but the host")]
)
def test_too_many_inputs_are_refused_before_they_are_made(size, message, monkeypatch):
    def large(x: cz.Private[size]):
        pass

    monkeypatch.setattr(frontend, "available_memory", lambda: 1 << 30)
    with pytest.raises(cz.CuzkError, match=message):
        cz.circuit(large)


def test_a_trace_stops_before_it_fills_the_host(monkeypatch):
    def endless(x: cz.Private[1000]):
        total = sum(x)
        while True:
            cz.assert_equal(total, 0)

    monkeypatch.setattr(tracer, "available_memory", lambda: 1 << 20)
    with pytest.raises(cz.CuzkError, match=r"put repeated work in a @cz\.subcircuit"):
        cz.circuit(endless)


def test_snarkjs_checks_an_exported_circuit(curve, tmp_path):
    @cz.circuit(curve=curve.name)
    def statement(x: cz.Private, limit: cz.Public):
        cz.assert_equal(cz.less_than(x, limit, 20), 1)
        return cz.poseidon([x, x]), cz.sha256(cz.to_bits(x, 24))[0]

    r1cs, wtns = tmp_path / "circuit.r1cs", tmp_path / "witness.wtns"
    cz.save_r1cs(statement, r1cs)
    cz.save_witness(statement(x=77, limit=100), wtns)
    assert "WITNESS IS CORRECT" in snarkjs("wtns", "check", r1cs, wtns)[1]
    data = bytearray(wtns.read_bytes())
    data[-32] ^= 1
    wtns.write_bytes(data)
    assert "WITNESS IS NOT CORRECT" in snarkjs("wtns", "check", r1cs, wtns)[1]
