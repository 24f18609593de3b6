"""A circuit's inputs as people write them. Messages name an input, never its value."""

import operator
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from cuzk_nb.errors import InputError
from cuzk_nb.files import MAX_DEPTH
from cuzk_nb.timeline.words import counted

_INTEGER = re.compile(
    r"\s*([-+]?)(0x[0-9a-f]{1,4000}|0o[0-7]{1,4000}|0b[01]{1,4000}|(\d{1,4000}))\s*",
    re.ASCII | re.IGNORECASE,
)


def as_integer(value: object) -> int | None:
    """An integer, a boolean, or decimal, 0x, 0o or 0b text with any sign; else None."""
    if isinstance(value, str):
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
    return list(value) if isinstance(value, list | tuple | range) else None


def field_elements(value: Any, name: str, r: int, depth: int = 0) -> Iterator[int]:
    """A number or nested arrays of them, row by row, reduced modulo r."""
    if depth > MAX_DEPTH:
        raise InputError(f"input {name.partition('[')[0]} nests deeper than {MAX_DEPTH} levels")
    if (items := as_list(value)) is not None:
        for index, item in enumerate(items):
            yield from field_elements(item, f"{name}[{index}]", r, depth + 1)
    elif (number := as_integer(value)) is not None:
        yield number % r
    elif isinstance(value, float | np.floating):
        raise InputError(f"input {name} is a float, which may have lost digits: use an integer")
    else:
        kind = "text that is no whole number" if isinstance(value, str) else type(value).__name__
        raise InputError(f"input {name}: expected a whole number, got {kind}")


def check_size(name: str, expected: int, actual: int) -> None:
    if actual != expected:
        raise InputError(f"input {name}: expected {counted(expected, 'value')}, got {actual:,}")


def listing(kind: str, names: list[str]) -> str:
    """As in "missing inputs a, b"."""
    more = f" and {len(names) - 10:,} more" * (len(names) > 10)
    return f"{kind} input{'s' * (len(names) > 1)} {', '.join(names[:10])}{more}"
