"""Turns a proof's values into exact integers and points. One made by hand may hold anything."""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Any, SupportsInt

import numpy as np

from cuzk_nb.curves import Group
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.keys import Proof
from cuzk_nb.kernels.points import Point


class NotWhole(InputError):
    """A value is a number, but no integer equals it."""


def with_integers(proof: Proof) -> Proof:
    """The proof with each value as the Python integer that equals it. Nothing is rounded."""
    a, b, c = (
        tuple(_integers(point, f"point {name}'s coordinate"))
        for name, point in zip("ABC", (proof.a, proof.b, proof.c), strict=True)
    )
    return replace(proof, a=a, b=b, c=c, public=_integers(proof.public, "public signal"))


def _integers(values: Any, noun: str) -> list[int]:
    try:
        len(values)  # An iterator would give its values only once.
    except TypeError:
        raise InputError(f"expected a list of {noun}s, got {type(values).__name__}") from None
    return [_integer(value, f"{noun} {index}") for index, value in enumerate(values)]


def _integer(value: Any, name: str) -> int:
    with suppress(TypeError):
        return int(operator.index(value))
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if not _is_a_real_number(value):
        raise InputError(f"{name}: expected an integer, got {type(value).__name__}")
    from decimal import Decimal

    # A Decimal's exponent can be so large that writing out its digits would take hours.
    if not isinstance(value, Decimal) or (value.is_finite() and math.isfinite(value)):
        with suppress(ArithmeticError, TypeError, ValueError):  # an infinity, or not a number
            if int(value) == value:
                return int(value)
    raise NotWhole(f"{name} is not a whole number")


def _is_a_real_number(value: object) -> bool:
    if isinstance(value, np.ndarray | np.complexfloating):
        return False
    return isinstance(value, Real | SupportsInt)


def point_at(group: Group, coordinates: Sequence[int]) -> Point:
    """As `Point.from_coordinates`, but the error says if a point of G2 is in the wrong order."""
    try:
        return Point.from_coordinates(group, coordinates)
    except InputError as error:
        if not _has_swapped_halves(group, coordinates):
            raise
        raise InputError(
            f"{error}, because the halves of its x and of its y are swapped: snarkjs's JSON has "
            "c0 first, while Solidity's calldata and a packed proof have c1 first"
        ) from None


def _has_swapped_halves(group: Group, coordinates: Sequence[int]) -> bool:
    if len(coordinates) != 4:
        return False
    x1, x0, y1, y0 = coordinates
    try:
        Point.from_coordinates(group, (x0, x1, y0, y1))
    except InputError:
        return False
    return True
