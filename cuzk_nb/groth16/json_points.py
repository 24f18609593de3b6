"""Points as snarkjs writes them in JSON.

Numbers are decimal text. A point is [x, y, z] with z = 1, or [0, 1, 0] at infinity. In G2 each of
those is a pair [c0, c1].
"""

import operator
from collections.abc import Sequence
from typing import Any

from cuzk_nb.curves import Group
from cuzk_nb.errors import InputError


def point_json(group: Group, coordinates: Sequence[int]) -> list[Any]:
    """Writes affine coordinates. A proof made by hand may hold anything, so they are checked."""
    degree = group.degree
    try:
        values = [int(operator.index(value)) for value in coordinates]
    except TypeError:
        raise InputError(f"expected integers as the coordinates of a point of {group}") from None
    if len(values) != 2 * degree or not all(0 <= value < group.curve.q for value in values):
        raise InputError(f"expected {2 * degree} coordinates in the field for a point of {group}")
    zero, one = [0] * degree, [1, 0][:degree]
    parts = (values[:degree], values[degree:], one) if any(values) else (zero, one, zero)
    texts = [list(map(str, part)) for part in parts]
    return texts if degree == 2 else [text for (text,) in texts]
