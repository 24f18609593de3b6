"""Signal names, from the `.sym` and the source that circom leaves beside its other files.

Names only improve messages, so a file that is absent or unreadable gives none, and no error.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from cuzk_nb.errors import InputError
from cuzk_nb.files import as_text, lines


def wire_names(r1cs: Path, wires: Collection[int]) -> dict[int, str]:
    """A wire's first name is its outermost."""
    wanted = set(map(str, wires))
    names: dict[int, str] = {}
    for wire, name in _signals(r1cs.with_suffix(".sym")):
        if wire in wanted:
            names.setdefault(int(wire), name)
    return names


def likely_input_names(wasm: Path) -> Iterator[str]:
    for folder in (wasm.parent, wasm.parent.parent):
        for _, name in _signals(folder / f"{wasm.stem}.sym"):
            yield re.sub(r"(\[\d+\]){1,64}$", "", name.removeprefix("main."))
        for line in _lines_if_any(folder / f"{wasm.stem}.circom"):
            yield from re.findall(r"[\w$]+", line)


def _signals(path: Path) -> Iterator[tuple[str, str]]:
    """Wires and names, from lines of label, wire, component and name."""
    for line in _lines_if_any(path):
        if len(fields := line.strip().split(",", 3)) == 4:
            yield fields[1], fields[3]


def _lines_if_any(path: Path) -> Iterator[str]:
    with suppress(OSError, InputError), path.open("rb") as file:
        yield from lines(as_text(file))
