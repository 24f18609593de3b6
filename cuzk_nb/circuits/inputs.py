"""A circuit's inputs as people write them. Messages name an input, never its value."""

import operator
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from cuzk_nb.errors import InputError
from cuzk_nb.files import MAX_DEPTH
from cuzk_nb.timeline.words import counted

_MOST_DIGITS = 4000
"""Reading a decimal number takes quadratic time, so `_INTEGER` has the same limit."""

_INTEGER = re.compile(
    r"\s*([-+]?)(0x[0-9a-f]{1,4000}|0o[0-7]{1,4000}|0b[01]{1,4000}|(\d{1,4000}))\s*",
    re.ASCII | re.IGNORECASE,
)

_SEQUENCES = (list, tuple, range)


def as_integer(value: object) -> int | None:
    """Reads an integer, a boolean, or signed decimal, 0x, 0o or 0b text. Other values give None."""
    if isinstance(value, str):
        if len(value) <= _MOST_DIGITS and value.isascii() and value.isdigit():
            return int(value)
        match = _INTEGER.fullmatch(value)
        return None if match is None else int(match[1] + match[2], 10 if match[3] else 0)
    try:
        return operator.index(bool(value) if isinstance(value, np.bool_) else value)  # type: ignore[arg-type]
    except TypeError:
        return None


def as_list(value: Any) -> list[Any] | None:
    """The items of a list, tuple, range or array; None for anything else."""
    if isinstance(value, np.ndarray):
        return value.tolist() if value.ndim else None
    return list(value) if isinstance(value, _SEQUENCES) else None


def field_elements(value: Any, name: str, r: int, depth: int = 0) -> Iterator[int]:
    """Yields a number, or the numbers of nested arrays row by row, reduced modulo r."""
    if depth > MAX_DEPTH:
        raise InputError(f"input {name.partition('[')[0]} nests deeper than {MAX_DEPTH} levels")
    if (items := as_list(value)) is not None:
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            items = list(np.asarray(value))  # Each keeps its type, which says how exact it is.
        for index, item in enumerate(items):
            # Most items are plain numbers, which need no name and no call of their own.
            is_plain = type(item) in (int, str) and depth < MAX_DEPTH
            if is_plain and (number := as_integer(item)) is not None:
                yield number % r
            else:
                yield from field_elements(item, f"{name}[{index}]", r, depth + 1)
    elif (number := as_integer(value)) is not None:
        yield number % r
    elif isinstance(value, float | np.floating):
        yield _exact_integer(value, name) % r
    elif value is None:
        raise InputError(f"input {name}: expected a whole number, got null (None in Python)")
    else:
        kind = "text that is no whole number" if isinstance(value, str) else type(value).__name__
        raise InputError(f"input {name}: expected a whole number, got {kind}")


def _exact_integer(value: float | np.floating[Any], name: str) -> int:
    """The float's value, if it is whole and so small that no other integer rounds to it."""
    if not value.is_integer():
        raise InputError(f"input {name} is a float that is no whole number")
    precision = np.finfo(value.dtype if isinstance(value, np.floating) else float).nmant + 1
    if abs(int(value)) >= 1 << precision:
        raise InputError(
            f"input {name} is a float so large that it may have lost digits: "
            "write it as an integer, or as text in quotes"
        )
    return int(value)


def check_size(name: str, expected: int, actual: int) -> None:
    if actual != expected:
        raise InputError(f"input {name}: expected {counted(expected, 'value')}, got {actual:,}")


def listing(kind: str, names: list[str]) -> str:
    """Lists inputs for a message, as in "missing inputs a, b"."""
    noun = "inputs" if len(names) > 1 else "input"
    text = f"{kind} {noun} {', '.join(names[:10])}"
    if len(names) > 10:
        text += f" and {len(names) - 10:,} more"
    return text
