"""What the files beside a circom `.wasm` tell about its circuit.

circom writes `name.r1cs` and `name.sym`, and puts `name.wasm` in a folder below them. So these
files are looked for in the module's folder and in the one above it.
"""

import glob
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cuzk_nb.circuits.circom.named_inputs import ArrayShape
from cuzk_nb.curves import Curve
from cuzk_nb.errors import InputError
from cuzk_nb.files import Bytes, reading
from cuzk_nb.formats import sym
from cuzk_nb.formats.container import Container

_COMMENT = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)")
_MAIN = re.compile(r"\bcomponent\s+main\s*(?:\{\s*public\s*\[([\w$,\s]*)\]\s*\}\s*)?=")
_WORD = re.compile(r"[\w$]+")


@dataclass(frozen=True)
class NeighbouringFiles:
    """A module's `Neighbours`. It ignores a file that is damaged or does not fit."""

    wasm: Path

    def likely_input_names(self) -> Iterator[str]:
        for path in self._named(".sym"):
            yield from map(sym.without_indices, sym.main_signals(path))
        for path in self._named(".circom"):
            for line in sym.lines_if_any(path):
                yield from _WORD.findall(line)

    def input_shapes(self, input_sizes: Mapping[str, int]) -> Mapping[str, ArrayShape]:
        interface = self._interface(input_sizes)
        return interface.shapes if interface else {}

    def public_counts(
        self, code: bytes, curve: Curve, wires: int, input_sizes: Mapping[str, int]
    ) -> dict[str, int]:
        with suppress(OSError):
            if self.wasm.is_file() and self.wasm.read_bytes() != code:
                return {}  # The circuit was compiled again after this module was loaded.
        counts = {}
        for path in [*self._named(".r1cs"), *self._keys()]:
            read_header = _r1cs_header if path.suffix == ".r1cs" else _zkey_header
            with suppress(InputError), reading(path) as (_, data):
                its_curve, its_wires, public = read_header(data)
                if (its_curve, its_wires) == (curve, wires) and public < wires:
                    counts[str(path)] = public
        return counts or self._public_counts_in_source(input_sizes)

    def _public_counts_in_source(self, input_sizes: Mapping[str, int]) -> dict[str, int]:
        """Counts the outputs in the `.sym`, and the public inputs that `component main` names."""
        if (interface := self._interface(input_sizes)) is None:
            return {}
        counts = {}
        for path in self._named(".circom"):
            source = _COMMENT.sub(" ", "".join(sym.lines_if_any(path)))
            if len(declarations := _MAIN.findall(source)) == 1:
                public = set(_WORD.findall(declarations[0]))
                if public == set(interface.inputs[: len(public)]):
                    counts[str(path)] = interface.output_count + sum(input_sizes[x] for x in public)
        return counts

    def _interface(self, input_sizes: Mapping[str, int]) -> sym.Interface | None:
        for path in self._named(".sym"):
            if interface := sym.read_interface(path, input_sizes):
                return interface
        return None

    def _keys(self) -> list[Path]:
        """`name.zkey`, and the keys that snarkjs's guide calls `name_0001` and `name_final`."""
        endings = (".zkey", "_final.zkey", "_[0-9][0-9][0-9][0-9].zkey")
        return [path for ending in endings for path in self._named(ending)]

    def _named(self, ending: str) -> list[Path]:
        """The files whose name is the module's stem and then `ending`, which is a glob pattern."""
        pattern = glob.escape(self.wasm.stem) + ending
        found = (path for folder in self.wasm.parents[:2] for path in sorted(folder.glob(pattern)))
        return [path for path in found if path.is_file()]


def _r1cs_header(data: Bytes) -> tuple[Curve, int, int]:
    """The curve, and the numbers of wires and of public signals."""
    header = Container(data, b"r1cs", (1,), "an .r1cs constraint system").section(1, "header")
    curve = header.scalar_field()
    wires, outputs, public_inputs = (header.integer(4, "the sizes") for _ in range(3))
    return curve, wires, outputs + public_inputs


def _zkey_header(data: Bytes) -> tuple[Curve, int, int]:
    """The curve, and the numbers of wires and of public signals."""
    header = Container(data, b"zkey", (1,), "a .zkey proving key").section(2, "header")
    header.prime()
    curve = header.scalar_field()
    wires, public = (header.integer(4, "the sizes") for _ in range(2))
    return curve, wires, public
