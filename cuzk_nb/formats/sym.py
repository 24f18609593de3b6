"""circom's `.sym`: a line of label, wire, component and name for each signal.

The main component's own signals come first: its outputs, its public inputs, its private inputs and
then the rest. The file can have gigabytes, so each reader stops as soon as it has its answer.
A `.sym` is optional, so one that is absent or unreadable gives no names, and no error.
"""

import functools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from cuzk_nb.circuits.circom.named_inputs import ArrayShape, top_name
from cuzk_nb.errors import InputError
from cuzk_nb.files import MAX_LINE, as_text, lines

_CHARACTERS_AT_ONCE = 1 << 20


def wire_names(r1cs: Path, wires: Collection[int]) -> dict[int, str]:
    """Looks up the wires in the `.sym` beside `r1cs`. A wire with several names gets the first."""
    names: dict[int, str] = {}
    blocks = _blocks_of_lines(r1cs.with_suffix(".sym"))
    while (unnamed := set(wires) - set(names)) and (block := next(blocks, "")):
        choices = "|".join(map(str, sorted(unnamed)))
        for wire, name in re.findall(rf"\n\d++,({choices}),\d++,(.*)", "\n" + block):
            names.setdefault(int(wire), name.strip())
    return names


def main_signals(path: Path) -> Iterator[str]:
    """The names of the main component's own signals, without `main.`."""
    main = None
    for line in lines_if_any(path):
        if len(fields := line.strip().split(",", 3)) == 4:
            _, _, component, name = fields
            if main is not None and component != main:
                return
            main = component
            yield name.removeprefix("main.")


def without_indices(name: str) -> str:
    """The array that holds this signal: `s[1].weights` for `s[1].weights[0]`."""
    buses, dot, field = name.rpartition(".")
    return buses + dot + field.partition("[")[0]


@dataclass(frozen=True)
class Interface:
    """The main component's outputs and inputs."""

    output_count: int
    inputs: list[str]
    """The inputs' names in the order of their wires, so the public ones are first."""
    shapes: dict[str, ArrayShape]
    """The shape of each input, and of each field of an input that is a bus."""


def read_interface(path: Path, input_sizes: Mapping[str, int]) -> Interface | None:
    """Reads the interface, or gives None unless the file has exactly these inputs and sizes."""
    try:
        status = path.stat()
    except OSError:
        return None
    sizes = frozenset((name, size) for name, size in input_sizes.items() if size)
    return _read_interface(path, (status.st_size, status.st_ctime_ns), sizes)


@functools.lru_cache(maxsize=8)
def _read_interface(
    path: Path, _version: object, sizes: frozenset[tuple[str, int]]
) -> Interface | None:
    """`_version` is there only so that the cache misses once the file has changed."""
    unread = dict(sizes)
    output_count, inputs, shapes = 0, list[str](), dict[str, ArrayShape]()
    for top, names in groupby(main_signals(path), top_name):
        if top not in unread:
            if inputs:
                return None
            output_count += sum(1 for _ in names)
            continue
        count, last_of_array = 0, {}
        for name in names:
            count += 1
            last_of_array[without_indices(name)] = name
        if count != unread.pop(top):
            return None
        inputs.append(top)
        shapes |= {array: _shape(last[len(array) :]) for array, last in last_of_array.items()}
        if top not in shapes:  # It is a bus, or an array of buses. Each counts as one flat row.
            buses = _shape(name.partition(".")[0])
            shapes[top] = (*buses, count // math.prod(buses))
        if not unread:
            return Interface(output_count, inputs, shapes)
    return None


def _shape(last_element: str) -> ArrayShape:
    return tuple(int(index) + 1 for index in re.findall(r"\[(\d{1,10})\]", last_element))


def lines_if_any(path: Path) -> Iterator[str]:
    with suppress(OSError, InputError):
        if path.is_file():
            with path.open("rb") as file:
                yield from lines(as_text(file))


def _blocks_of_lines(path: Path) -> Iterator[str]:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file, as_text(file) as text:
                while block := text.read(_CHARACTERS_AT_ONCE):
                    yield block + text.readline(MAX_LINE)
