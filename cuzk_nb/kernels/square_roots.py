"""Finds a point from its x. A coordinate is one plain integer in G1, and c0 and c1 in G2."""

from collections.abc import Sequence

from cuzk_nb.curves import Group
from cuzk_nb.kernels.points import Point


def point_with_x(group: Group, x: Sequence[int], *, larger_y: bool) -> Point:
    """Returns a point, which may be outside the subgroup. An x with no y is an error."""
    y = _y_at(group, x)
    if is_larger(group, y) != larger_y:
        y = [-part % group.curve.q for part in y]
    return Point.from_coordinates(group, [*x, *y])


def is_larger(group: Group, y: Sequence[int]) -> bool:
    """Whether y is the larger of ±y, comparing c1 first."""
    return list(y)[::-1] > [-part % group.curve.q for part in y][::-1]


def _y_at(group: Group, x: Sequence[int]) -> list[int]:
    """A square root of x³ + b if there is one, else some other value. q is 3 modulo 4."""
    q, b = group.curve.q, group.b

    def root(value: int) -> int:
        return pow(value, (q + 1) // 4, q)

    if len(x) == 1:
        return [root(x[0] ** 3 + b[0])]
    # (y0 + y1·i)² = u + v·i gives y0² = (u ± |u + v·i|) / 2.
    u, v = x[0] ** 3 - 3 * x[0] * x[1] ** 2 + b[0], 3 * x[0] ** 2 * x[1] - x[1] ** 3 + b[1]
    norm = root(u * u + v * v)
    for square in ((u + sign * norm) * pow(2, -1, q) % q for sign in (1, -1)):
        if (y0 := root(square)) and y0 * y0 % q == square:
            return [y0, v * pow(2 * y0, -1, q) % q]
    return [0, root(-u)]
