"""Records constraints and witness instructions while a circuit's Python code runs."""

import contextlib
import linecache
import sys
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np

from cuzk_nb.circuits.template import Call, Operation, Rows, Template
from cuzk_nb.curves import Curve
from cuzk_nb.errors import CircuitError

Sum = dict[int, int]
"""A linear combination: a nonzero coefficient for each wire in it. Never changed once made."""

ONE: Sum = {0: 1}

LIBRARIES = (f"{Path(__file__).parents[1]}/", f"{Path(np.__file__).parent}/", contextlib.__file__)
"""Code from here is never the user's own."""

_MAX_WIRES = 1 << 30
_active: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)


def active_tracer() -> "Tracer | None":
    return _active.get()


class _RowsBuilder:
    def __init__(self, dictionary: dict[int, int]) -> None:
        self._dictionary = dictionary
        self._starts, self._terms = array("I", [0]), array("I")

    def add(self, terms: Sum) -> int:
        dictionary = self._dictionary
        for wire, k in terms.items():
            self._terms.extend((wire, dictionary.setdefault(k, len(dictionary))))
        self._starts.append(len(self._terms) // 2)
        return len(self._starts) - 2

    def finished(self) -> Rows:
        return np.array(self._starts, np.uint32), np.array(self._terms, np.uint32).reshape(-1, 2)


def line_text(code: CodeType, number: int) -> str:
    text = linecache.getline(code.co_filename, number).strip()
    return f"in {code.co_name}, line {number}" + f": {text}" * bool(text)


class Tracer:
    def __init__(self, curve: Curve, inputs: int) -> None:
        outer = active_tracer()
        self.traces: dict[object, Any] = {} if outer is None else outer.traces
        """The sub-circuits traced so far for the outermost circuit."""
        self._comparisons: list[tuple[list[int], tuple[str, ...]]] = []
        self.curve, self.r = curve, curve.r
        self._inputs, self._wires = inputs, 1 + inputs
        self._dictionary = {1: 0, curve.r - 1: 1}
        self._a, self._b, self._c, self._hints = (_RowsBuilder(self._dictionary) for _ in range(4))
        self._origins: list[tuple[str, ...]] = []
        self._calls: list[Call] = []
        self._code = array("I")
        self._boundary: FrameType | None = None

    @contextmanager
    def tracing(self) -> Iterator[None]:
        self._boundary = sys._getframe(2)  # the `with` statement's
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)
            self._boundary = None

    def require(self, a: Sum, b: Sum, c: Sum, meaning: str = "") -> None:
        """A constraint that some inputs may violate. `meaning` says what that would mean."""
        origin = (*self._source_line(), *[meaning] * bool(meaning))
        self._code.extend((Operation.CHECK, self.constrain(a, b, c, origin), 0, 0))

    def constrain(self, a: Sum, b: Sum, c: Sum, origin: tuple[str, ...] = ()) -> int:
        """A constraint that the witness program always satisfies."""
        self._origins.append(origin)
        self._a.add(a)
        self._b.add(b)
        return self._c.add(c)

    def solve(self, a: Sum, b: Sum, plus: Sum) -> int:
        """A new wire, constrained to be a·b + plus."""
        wire = self._new_wires(1)
        c = {wire: 1} | {w: self.r - k for w, k in plus.items()}
        self._code.extend((Operation.SOLVE, self.constrain(a, b, c), wire, 0))
        return wire

    def hint(self, operation: Operation, operand: Sum, count: int = 1) -> int:
        """New wires that the program computes and that the caller must constrain."""
        first = self._new_wires(count)
        self._code.extend((operation, self._hints.add(operand), first, count))
        return first

    def call(self, template: Template, arguments: list[int]) -> int:
        """Includes a sub-circuit, and returns the first of its own wires."""
        first = self._new_wires(template.own_wires)
        self._code.extend((Operation.CALL, len(self._calls), first, 0))
        wires = np.array(arguments, np.uint32)
        self._calls.append(Call(template, wires, first, len(self._origins), self._source_line()))
        return first

    def expect_use(self, wires: list[int]) -> None:
        """These are the results of an `==`, of which at least one must be used."""
        if wires:
            self._comparisons.append((wires, self._source_line()))

    def finished(self, outputs: Sequence[int] = ()) -> Template:
        template = Template(
            curve=self.curve,
            inputs=self._inputs,
            wires=self._wires,
            rows=(self._a.finished(), self._b.finished(), self._c.finished()),
            hints=self._hints.finished(),
            coefficients=list(self._dictionary),
            origins=self._origins,
            calls=self._calls,
            code=np.array(self._code, np.uint32).reshape(-1, 4),
        )
        if self._comparisons:
            mentions = [terms[:, 0] for _, terms in (*template.rows, template.hints)]
            mentions += [np.array(outputs, np.uint32), *(call.arguments for call in self._calls)]
            counts = Counter(np.concatenate(mentions).tolist())
            for wires, line in self._comparisons:
                if all(counts[wire] <= 2 for wire in wires):  # Its own two constraints have it.
                    problem = "this comparison is never used, so it requires nothing"
                    raise CircuitError("\n  ".join([f"{problem}: use cz.assert_equal", *line]))
        return template

    def _new_wires(self, count: int) -> int:
        self._wires += count
        if self._wires > _MAX_WIRES:
            raise CircuitError("the circuit has over 2^30 wires, far more than can be proved")
        return self._wires - count

    def _source_line(self) -> tuple[str, ...]:
        """The innermost line of the user's own code within this trace, if there is one."""
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame is not self._boundary:
            code = frame.f_code
            if not code.co_filename.startswith(LIBRARIES):
                return (line_text(code, frame.f_lineno),)
            frame = frame.f_back
        return ()
