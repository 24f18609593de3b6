"""A cheat may give any value to any wire. Each gadget must leave them only the right outputs.

The search below forges hints and solves onward. In a tiny field it tries every value, so there it
finds every witness that exists.
"""

from dataclasses import replace
from itertools import product

import pytest

import cuzk_nb as cz
from cuzk_nb.circuits.frontend import PythonCircuit
from cuzk_nb.circuits.gadgets import babyjub
from cuzk_nb.curves import BLS12_381, BN254

TINY = replace(BN254, name="tiny", r=13)
SMALL = replace(BN254, name="small", r=17)
REFUSED = None


def bits(x, count):
    return [x >> i & 1 for i in range(count)]


def on_bits(function):
    return lambda r, *x: function(*x) if max(x) <= 1 else REFUSED


def multiple_of(r, count, point):
    """Modulo 13, too, Baby Jubjub's a is a square and its d is not, so its law is complete."""
    (x, y), (u, v), a, d = point, (0, 1), babyjub.A, babyjub.D
    if (a * x * x + y * y - 1 - d * x * x * y * y) % r:
        return REFUSED
    for _ in range(count):
        t = d * x * y * u * v
        u, v = (x * v + y * u) * pow(1 + t, -1, r) % r, (y * v - a * x * u) * pow(1 - t, -1, r) % r
    return u, v


GADGETS = {  # The gadget, its number of inputs, and the outputs that are right in the field r.
    "to_bits": (lambda x: cz.to_bits(x, 3), 1, lambda r, x: bits(x, 3) if x < 8 else REFUSED),
    "all bits": (cz.to_bits, 1, lambda r, x: bits(x, r.bit_length())),
    "assert_range": (lambda x: cz.assert_range(x, 2), 1, lambda r, x: [] if x < 4 else REFUSED),
    "assert_equal": (cz.assert_equal, 2, lambda r, a, b: [] if a == b else REFUSED),
    "from_bits": (lambda *x: cz.from_bits(x), 2, on_bits(lambda a, b: [a + 2 * b])),
    "is_zero": (cz.is_zero, 1, lambda r, x: [int(x == 0)]),
    "not equal": (lambda a, b: a != b, 2, lambda r, a, b: [int(a != b)]),
    "less_than": (
        lambda a, b: cz.less_than(a, b, 2),
        2,
        lambda r, a, b: [int(a < b)] if max(a, b) < 4 else REFUSED,
    ),
    "select": (cz.select, 3, lambda r, c, a, b: [a if c else b] if c < 2 else REFUSED),
    "divide": (lambda a, b: a / b, 2, lambda r, a, b: [a * pow(b, -1, r) % r] if b else REFUSED),
    "and": (lambda a, b: a & b, 2, on_bits(lambda a, b: [a & b])),
    "or": (lambda a, b: a | b, 2, on_bits(lambda a, b: [a | b])),
    "xor": (lambda a, b: a ^ b, 2, on_bits(lambda a, b: [a ^ b])),
    "not": (lambda a: ~a, 1, on_bits(lambda a: [1 - a])),
    "lookup": (
        lambda i, a: cz.lookup([5, a, 6], i),
        2,
        lambda r, i, a: [[5, a, 6][i]] if i < 3 else REFUSED,
    ),
    "divmod": (
        lambda a, b: cz.divmod(a, b, 2),
        2,
        lambda r, a, b: divmod(a, b) if a < 4 and 0 < b < 4 else REFUSED,
    ),
    "divmod by 3": (
        lambda a: cz.divmod(a, 3, 3),
        1,
        lambda r, a: divmod(a, 3) if a < 8 else REFUSED,
    ),
    "divmod of a padded 3": (
        lambda b: cz.divmod(cz.from_bits([1, 1, 0, 0]), b, 2),
        1,
        lambda r, b: divmod(3, b) if 0 < b < 4 else REFUSED,
    ),
    "point addition": (
        lambda *x: babyjub.added(babyjub.on_curve(x), babyjub.doubled(x)),
        2,
        lambda r, *p: multiple_of(r, 3, p),
    ),
    "point multiple": (
        lambda k, *p: babyjub.multiple(cz.to_bits(k, 3), babyjub.on_curve(p)),
        3,
        lambda r, k, *p: multiple_of(r, k, p) if k < 8 else REFUSED,
    ),
}
FIELDS = {
    "all bits": [TINY],
    "divmod": [SMALL, BN254],
    "divmod by 3": [SMALL, BN254],
    "divmod of a padded 3": [SMALL],
    "point addition": [TINY],
    "point multiple": [TINY],
}
CASES = [
    pytest.param(name, field, id=f"{name}-{field}")
    for name in GADGETS
    for field in FIELDS.get(name, [TINY, BN254, BLS12_381])
]


def traced(name, field):
    """The circuit, and its constraints as three dictionaries each."""
    gadget, count, _ = GADGETS[name]

    def body(x: cz.Private[count]):
        return gadget(*x)

    circuit = PythonCircuit(body, field)
    template = circuit.template

    def terms(rows, row):
        listed = rows[1][rows[0][row] : rows[0][row + 1]].tolist()
        return {wire: template.coefficients[k] for wire, k in listed}

    return circuit, [[terms(m, row) for m in template.rows] for row in range(circuit.constraints)]


def witnesses(rows, known, wires, r, guesses):
    """Every way found to complete `known` so that all the rows hold."""
    choices = {wire: guesses for wire in range(wires) if wire not in known}
    open_rows = []
    for row in rows:
        unknown = {wire for terms in row for wire in terms if wire not in known}
        if unknown:
            open_rows.append(row)
        if len(unknown) > 1:
            continue
        a, b, c = (sum(k * known.get(w, 0) for w, k in terms.items()) for terms in row)
        if not unknown and (a * b - c) % r:
            return
        for wire in unknown:  # The row says that square·x² + linear·x + constant = 0.
            ka, kb, kc = (terms.get(wire, 0) for terms in row)
            square, linear, constant = ka * kb, ka * b + kb * a - kc, a * b - c
            slope = (square + linear) % r
            solved = [-constant * pow(slope, -1, r) % r] if slope else []
            tried = (*solved, *guesses)
            fitting = {x for x in tried if not ((square * x + linear) * x + constant) % r}
            choices[wire] = min(choices[wire], fitting, key=len)
    if not choices:
        yield known
        return
    # Outputs come first among the wires, and are best solved for last.
    wire = min(choices, key=lambda wire: (len(choices[wire]), -wire))
    for value in choices[wire]:
        yield from witnesses(open_rows, known | {wire: value}, wires, r, guesses)


def first_fault(name, circuit, rows):
    """Inputs for which the rows allow anything but the right outputs, and what they allow."""
    _, count, right = GADGETS[name]
    r, first_input = circuit.curve.r, 1 + circuit.shape.outputs
    values = range(r) if r <= SMALL.r else [0, 1, 2, 3, 4, 7, 8, r - 1]
    for inputs in product(values, repeat=count):
        known = {0: 1} | dict(enumerate(inputs, first_input))
        found = witnesses(rows, known, circuit.wires, r, values)
        allowed = {tuple(w[i] for i in range(1, first_input)) for w in found}
        expected = right(r, *inputs)
        if allowed != (set() if expected is REFUSED else {tuple(expected)}):
            return inputs, allowed
    return None


@pytest.mark.parametrize(("name", "field"), CASES)
def test_only_the_right_outputs_can_be_proved(name, field):
    assert first_fault(name, *traced(name, field)) is None


# A multiple has too many rows to try without each. They are those of bits, lookups and additions.
@pytest.mark.parametrize(("name", "field"), [x for x in CASES if x.values[0] != "point multiple"])
def test_the_search_notices_any_one_constraint_missing(name, field):
    circuit, rows = traced(name, field)
    assert rows
    for row in range(len(rows)):
        assert first_fault(name, circuit, rows[:row] + rows[row + 1 :]), f"constraint {row}"
