"""Baby Jubjub (ERC-2494): the curve a·x² + y² = 1 + d·x²·y² over BN254's scalar field.

A point is a pair (x, y), and (0, 1) is zero. The formulas are from Bernstein, Birkner, Joye, Lange
and Peters, "Twisted Edwards Curves" (ePrint 2008/013). Since a is a square and d is not, they are
complete: no denominator is 0 for points of the curve, so there are no special cases.
"""

from collections.abc import Sequence
from typing import Any

from cuzk_nb.circuits.gadgets.basic import split_bits
from cuzk_nb.circuits.gadgets.integers import chosen
from cuzk_nb.circuits.hint import gadget_hint
from cuzk_nb.circuits.inputs import as_list, field_elements
from cuzk_nb.circuits.signal import Signal, as_signal
from cuzk_nb.circuits.subcircuit import fixed_subcircuit
from cuzk_nb.circuits.tracer import active_tracer
from cuzk_nb.curves import BN254
from cuzk_nb.errors import CircuitError, InputError

A, D = 168700, 168696

ORDER = 2736030358979909402780800718157159386076813972158567259200215660948447373041
"""The prime number of points that BASE generates. The whole curve has 8 times as many."""

BASE = (
    5299619240641551281634865583518297030282874472190772894086521144482721001553,
    16950150798460657717958625567821834550301663161624707787222815936182638968203,
)
"""The standard's base point, which circomlib calls Base8."""

Point = tuple[Signal, Signal]
_Integers = tuple[int, int]

_OFF_THE_CURVE = "the point must be on Baby Jubjub"
_NOT_A_PAIR = "expected a point of Baby Jubjub as a pair (x, y)"


def babyjub_add(p: Any, q: Any) -> tuple[Any, Any]:
    """The sum of two points (x, y). It requires both to be on the curve.

    Outside a circuit it works on integers.
    """
    if active_tracer() is None:
        return _sum_of_integers(_integer_point(p), _integer_point(q))
    return added(on_curve(point_of(p)), on_curve(point_of(q)))


def babyjub_multiply(scalar: Any, point: Any = BASE) -> tuple[Any, Any]:
    """A multiple of a point, which must be on the curve. By default that is the base point.

    The scalar counts as an integer from 0 to r - 1. One that is known to have few bits, as after
    `cz.assert_range`, costs less. Outside a circuit it works on integers.
    """
    if active_tracer() is None:
        numbers = list(field_elements(scalar, "scalar", BN254.r))
        if len(numbers) != 1:
            raise InputError(f"expected one scalar and then a point, got {len(numbers)} scalars")
        return _multiple_of_integers(numbers[0], _integer_point(point))
    return _multiply(as_signal(scalar), point_of(point))


@fixed_subcircuit
def _multiply(scalar: Signal, point: Point) -> Point:
    scalar = as_signal(scalar)
    return multiple(list(split_bits(scalar, scalar.width)), on_curve(point))


def point_of(value: Any) -> Point:
    """Takes a user's pair of signals or integers for a point."""
    if (curve := as_signal(0).tracer.curve) is not BN254:
        raise CircuitError(f"Baby Jubjub needs a circuit on bn254, and this one is on {curve}")
    if (pair := as_list(value)) is None or len(pair) != 2:
        raise CircuitError(_NOT_A_PAIR)
    return as_signal(pair[0]), as_signal(pair[1])


def on_curve(point: Point, meaning: str = _OFF_THE_CURVE) -> Point:
    """Requires the curve's equation, for three constraints, and returns the point."""
    x, y = (as_signal(coordinate).asserted() for coordinate in point)
    xx, yy = (x * x).settled(), (y * y).settled()
    (D * xx * yy + 1 - A * xx - yy).require_zero(meaning)
    return x, y


def added(p: Point, q: Point) -> Point:
    """Adds two points of the curve, for six constraints.

    x = (x₁y₂ + y₁x₂) / (1 + d·x₁x₂y₁y₂) and y = (y₁y₂ - a·x₁x₂) / (1 - d·x₁x₂y₁y₂). The second
    numerator takes one product, since it is (y₁ - a·x₁)(x₂ + y₂) + a·x₁y₂ - y₁x₂.
    """
    (x1, y1), (x2, y2) = p, q
    x1y2, y1x2 = (x1 * y2).settled(), (y1 * x2).settled()
    cross = (D * x1y2 * y1x2).settled()
    numerator = (y1 - A * x1) * (x2 + y2) + A * x1y2 - y1x2
    return _quotient(x1y2 + y1x2, 1 + cross), _quotient(numerator, 1 - cross)


def doubled(point: Point) -> Point:
    """Doubles a point of the curve, for five constraints.

    The sum is (2xy / (a·x² + y²), (y² - a·x²) / (2 - a·x² - y²)).
    """
    x, y = point
    axx, yy = (A * x * x).settled(), (y * y).settled()
    return _quotient(2 * x * y, axx + yy), _quotient(yy - axx, 2 - axx - yy)


def multiple(bits: Sequence[Signal], point: Point) -> Point:
    """The point of the curve times the number that has these bits, lowest first.

    It takes two bits at a time. The doublings of a constant point are free, so each pair of bits
    then gets a table of its own. Otherwise Horner's rule doubles the total, and one table serves.
    """
    digits = [bits[i : i + 2] for i in range(0, len(bits), 2)]
    total, table = _zero(), _first_multiples(point)
    if all(coordinate.constant is not None for coordinate in point):
        for digit in digits:
            total = added(total, _entry(table, digit))
            table = _first_multiples(doubled(table[2]))
    else:
        for digit in reversed(digits):
            total = added(doubled(doubled(total)), _entry(table, digit))
    return total


def _zero() -> Point:
    return as_signal(0), as_signal(1)


def _first_multiples(point: Point) -> list[Point]:
    twice = doubled(point)
    return [_zero(), point, twice, added(twice, point)]


def _entry(table: list[Point], digit: Sequence[Signal]) -> Point:
    x, y = chosen(table[: 1 << len(digit)], digit)
    return x, y


def _quotient(numerator: Signal, denominator: Signal) -> Signal:
    """Divides for one constraint. The denominator must be known not to be 0."""
    if denominator.constant is not None:
        return as_signal(numerator / denominator)
    quotient: Signal = gadget_hint(lambda n, d: n / d, numerator.settled(), denominator)
    (quotient * denominator - numerator).require_zero()
    return quotient


def _integer_point(value: Any) -> _Integers:
    pair = list(field_elements(value, "point", BN254.r))
    if len(pair) != 2:
        raise InputError(_NOT_A_PAIR)
    x, y = pair
    if (A * x * x + y * y - 1 - D * x * x * y * y) % BN254.r:
        raise InputError(_OFF_THE_CURVE)
    return x, y


def _sum_of_integers(p: _Integers, q: _Integers) -> _Integers:
    (x1, y1), (x2, y2), r = p, q, BN254.r
    cross = D * x1 * x2 * y1 * y2
    x = (x1 * y2 + y1 * x2) * pow(1 + cross, -1, r)
    y = (y1 * y2 - A * x1 * x2) * pow(1 - cross, -1, r)
    return x % r, y % r


def _multiple_of_integers(scalar: int, point: _Integers) -> _Integers:
    total = (0, 1)
    for bit in f"{scalar:b}":
        total = _sum_of_integers(total, total)
        if bit == "1":
            total = _sum_of_integers(total, point)
    return total
