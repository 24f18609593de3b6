"""The checks on inputs that a circom witness generator leaves out.

The module only counts the values that it is given: it would take a missing input as zeros, and the
rows of a transposed matrix as they come.
"""

import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, Protocol

import numpy as np

from cuzk_nb.circuits.inputs import as_list, check_size, listing
from cuzk_nb.errors import InputError
from cuzk_nb.files import MAX_DEPTH

ArrayShape = tuple[int, ...]

_TOP_NAME = re.compile(r"[^.\[]*")

_PLAIN = {int, str}
"""The usual types of one value. Testing for them first is much quicker than ruling out the rest."""


class DeclaredInputs(Protocol):
    """What a witness generator tells about its inputs."""

    @property
    def input_count(self) -> int:
        """The number of values in all the inputs together."""

    def input_size(self, name: str) -> int:
        """The number of values in an input; 0 if there is none of that name."""


def top_name(name: str) -> str:
    """The input or signal of which this name is a part: `s` for `s[1].ends[0].x`, or for `s`."""
    match = _TOP_NAME.match(name)
    assert match is not None
    return match[0]


def by_leaf(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Flattens buses that are given as objects into their full names, such as `s[1].ends[0].x`."""
    values = {}
    for name, value in _leaves(inputs, "", 0):
        if name in values:
            raise InputError(f"input {name} is given twice")
        values[name] = value
    return values


def _leaves(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_DEPTH:
        raise InputError(f"input {top_name(name)} nests deeper than {MAX_DEPTH} levels")
    if type(value) in _PLAIN:
        yield name, value
        return
    if isinstance(value, Mapping):
        for field, item in value.items():
            yield from _leaves(item, f"{name}.{field}" if name else str(field), depth + 1)
        return
    first = value
    for _ in range(MAX_DEPTH):
        if not (isinstance(first, list | tuple) and first):
            break
        first = first[0]
    if isinstance(first, Mapping):
        for index, item in enumerate(as_list(value) or ()):
            yield from _leaves(item, f"{name}[{index}]", depth + 1)
    else:
        yield name, value


def declared_sizes(
    inputs: DeclaredInputs, values: Mapping[str, Any], likely_names: Iterable[str]
) -> dict[str, int]:
    """The number of values that the circuit expects under each name. Refuses a name it lacks."""
    sizes = {name: inputs.input_size(name) for name in values}
    # The module cannot tell an input that is an array of no values from one that does not exist.
    unknown = [name for name, size in sizes.items() if not size and as_list(values[name]) != []]
    if not unknown:
        return sizes
    message, first = listing("unknown", unknown), unknown[0]
    if first.startswith("main.") and inputs.input_size(short := first.removeprefix("main.")):
        raise InputError(f"{message}: drop `main.` from each name, as in {short}")
    known = _input_names(inputs, likely_names)
    import difflib  # Every command would otherwise pay for it at start-up.

    if close := difflib.get_close_matches(first, known, 1):
        raise InputError(f"{message} ({close[0]}?)")
    message += f": {first} is no input of this circuit"
    if whole_inputs := [name for name in known if name == top_name(name)]:
        message += f", which has {listing('the', whole_inputs)}"
    raise InputError(message)


def check_sizes(declared: Mapping[str, int], given: Mapping[str, int]) -> None:
    """Refuses an input that is given twice, or with the wrong number of values."""
    for name, size in declared.items():
        check_size(name, size, given[name])
        if (top := top_name(name)) != name and top in given:
            raise InputError(f"input {name} is given twice: also as part of {top}")


def missing_inputs(
    inputs: DeclaredInputs, given: Mapping[str, int], likely_names: Iterable[str]
) -> InputError:
    """The error for inputs that have fewer values in all than the circuit takes."""
    buses_in_parts = {top_name(name) for name in given if top_name(name) != name}
    # A bus of which some fields are given lacks its other fields. Any other input is named whole.
    missing = [
        name
        for name in _input_names(inputs, likely_names)
        if name not in given and (top_name(name) in buses_in_parts) == (top_name(name) != name)
    ]
    advice = "put the circuit's .sym beside its .wasm to have them named"
    problem = listing("missing", missing) if missing else f"inputs are missing ({advice})"
    expected, actual = inputs.input_count, sum(given.values())
    return InputError(f"{problem}: expected {expected:,} values in all, got {actual:,}")


def _input_names(inputs: DeclaredInputs, likely_names: Iterable[str]) -> list[str]:
    """The likely names that are inputs or parts of them. It stops once it has every input."""
    sizes: dict[str, int] = {}
    unnamed_values = inputs.input_count
    for name in likely_names:
        if (top := top_name(name)) not in sizes:
            if not unnamed_values:
                break
            sizes[top] = inputs.input_size(top)
            unnamed_values -= sizes[top]
        if sizes[top] and name not in sizes:
            sizes[name] = inputs.input_size(name)
    return [name for name, size in sizes.items() if size]


def given_shape(name: str, value: Any) -> ArrayShape:
    """The lengths of a value's nested arrays. Refuses rows that differ in length."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return tuple(value.shape)
    if (items := as_list(value)) is None:
        return ()
    if _PLAIN.issuperset(map(type, items)):
        return (len(items),)
    row_shapes = {
        given_shape(name, item) if isinstance(item, list | tuple | range | np.ndarray) else ()
        for item in items
    }
    if len(row_shapes) > 1:
        raise InputError(
            f"input {name}: its rows have different lengths; make them equal, or give it flat"
        )
    return (len(items), *next(iter(row_shapes), ()))


def check_shape(name: str, declared: ArrayShape, given: ArrayShape) -> None:
    """Refuses an array whose rows are cut at other places than the declared rows are.

    Rows may be joined or be split further. So `m[2][6]` may be given as [12] or as [2][2][3], but
    not as [6][2].
    """
    declared_rows, given_rows = (
        {1, *accumulate(reversed(shape), operator.mul)} for shape in (declared, given)
    )
    if not (given_rows <= declared_rows or declared_rows <= given_rows):
        expected, actual = ("".join(f"[{n}]" for n in shape) for shape in (declared, given))
        raise InputError(
            f"input {name}: expected the shape {expected} that the circuit's .sym gives, "
            f"or a flat array, got {actual}"
        )
