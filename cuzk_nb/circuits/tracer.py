"""Records constraints and witness instructions while a circuit's Python code runs."""

import contextlib
import sys
import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np

from cuzk_nb.circuits.sums import Formula, Sum
from cuzk_nb.circuits.template import NO_LINE, Call, Logged, SparseRows, Template, Uses
from cuzk_nb.curves import MAX_LOG_DOMAIN, Curve
from cuzk_nb.errors import CircuitError, line_text
from cuzk_nb.kernels.constants import (
    FIRST_SCRATCH,
    MINUS_ONE_INDEX,
    PLUS_ONE_INDEX,
    HintOperation,
    Operation,
)
from cuzk_nb.machine import available_memory
from cuzk_nb.timeline.words import size_text

_LIBRARIES = (f"{Path(__file__).parents[1]}/", f"{Path(np.__file__).parent}/", contextlib.__file__)
"""A file whose path starts with one of these is never the user's own code."""

MAX_NESTING = 200
"""The most levels of sub-circuits. Each takes three of Python's thousand frames."""

_MAX_WIRES = 1 << 30
_BYTES_PER_TERM = 8
_TERMS_BETWEEN_MEMORY_CHECKS = 1 << 20

_LONG_ROW = 256
_MOST_LENGTHENINGS = 256
"""A source line is reported once it has written its longest row so far this many times."""

_active: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)


def active_tracer() -> "Tracer | None":
    return _active.get()


def is_in_hint() -> bool:
    return (tracer := _active.get()) is not None and tracer.is_in_hint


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

    def finished(self) -> SparseRows:
        return np.array(self._starts, np.uint32), np.array(self._terms, np.uint32).reshape(-1, 2)


class Tracer:
    """Collects the constraints and the witness program of one circuit or sub-circuit."""

    def __init__(self, curve: Curve, inputs: int, *, is_users_code: bool = True) -> None:
        self.is_users_code = is_users_code
        """False inside a gadget of ours, where multiplying by 0 is no use of a comparison."""
        self.is_in_hint = False
        """True while the function of a `cz.hint` runs, which may add no constraint."""
        outer = active_tracer()
        self.traces: dict[object, Any] = {} if outer is None else outer.traces
        """The sub-circuits traced so far for the outermost circuit."""
        self._level: int = 0 if outer is None else outer._level + 1
        _check_nesting(self._level)
        self._tests: list[tuple[list[int], tuple[str, ...]]] = []
        self._asserted = array("I")
        self._users_hints: list[tuple[list[int], tuple[str, ...]]] = []
        self._logs: list[Logged] = []
        self._line_costs = Counter[str]()
        self._line_texts: dict[tuple[int, int], tuple[CodeType, str]] = {}
        """The lines met so far, by id of code and instruction. Keeping the code reserves its id."""
        self._constraints = self._own_terms = self._given = 0
        self._next_memory_check = _TERMS_BETWEEN_MEMORY_CHECKS
        self._long_rows: dict[tuple[str, ...], tuple[int, int]] = {}
        """For a source line, the length of its longest row, and how often that has risen."""
        self.curve, self.r = curve, curve.r
        self._inputs, self._wires = inputs, 1 + inputs
        self._dictionary = {1: PLUS_ONE_INDEX, curve.r - 1: MINUS_ONE_INDEX}
        self._a, self._b, self._c, self._hints = (_RowsBuilder(self._dictionary) for _ in range(4))
        self._origins: list[tuple[str, ...]] = []
        self._calls: list[Call] = []
        self._code = array("I")
        self._boundary: FrameType | None = None

    @contextmanager
    def tracing(self) -> Iterator[None]:
        self._boundary = sys._getframe(2)  # This is the frame of the `with` statement.
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)
            self._boundary = None

    def require(self, a: Sum, b: Sum, c: Sum, meaning: str = "") -> None:
        """Adds a·b = c, which some inputs may violate. `meaning` explains a violation."""
        origin = self._source_line()
        if meaning:
            origin += (meaning,)
        self._code.extend((Operation.CHECK, self.constrain(a, b, c, origin), 0, 0))

    def constrain(
        self, a: Sum, b: Sum, c: Sum, origin: tuple[str, ...] = (), payer: str = NO_LINE
    ) -> int:
        """Adds a·b = c, which the witness program always satisfies, and returns its row.

        The table of costs charges it to the line `payer`, or else to the line that is running.
        """
        self._count_constraints(1)
        self._line_costs[payer or self.paying_line()] += 1
        self._count_terms(len(a) + len(b) + len(c))
        self._origins.append(origin)
        self._a.add(a)
        self._b.add(b)
        return self._c.add(c)

    def solve(self, a: Sum, b: Sum, plus: Sum, payer: str = NO_LINE) -> int:
        """Adds a wire that is constrained to be a·b + plus."""
        wire = self._new_wires(1)
        c = {wire: 1} | {w: self.r - k for w, k in plus.items()}
        self._code.extend((Operation.SOLVE, self.constrain(a, b, c, (), payer), wire, 0))
        return wire

    def hint(self, operation: Operation, operand: Sum, count: int = 1) -> int:
        """Adds wires that the program computes, and returns the first. Nothing constrains them."""
        first = self._new_wires(count)
        self._code.extend((operation, self._hints.add(operand), first, count))
        return first

    def compute(self, operation: HintOperation, *operands: Sum) -> int:
        """Has the program compute a scratch value from up to three sums, and returns its name."""
        name = FIRST_SCRATCH + len(self._code)
        rows = [self._hints.add(terms) for terms in (*operands, {}, {})[:3]]
        self._code.extend((Operation.COMPUTE, rows[0], name, operation))
        return name

    def call(self, template: Template, arguments: list[int]) -> int:
        """Includes a sub-circuit, and returns the first of its own wires."""
        _check_nesting(self._level + 1 + template.depth)
        self._count_constraints(template.constraints)
        first = self._new_wires(template.own_wires)
        self._code.extend((Operation.CALL, len(self._calls), first, 0))
        if template.logs:
            self._logs.append(len(self._calls))
        wires = np.array(arguments, np.uint32)
        self._calls.append(Call(template, wires, first, len(self._origins), self._source_line()))
        return first

    def note_test(self, wires: list[int]) -> None:
        """Notes the result wires of one comparison. At least one of them must be used."""
        if wires:
            self._tests.append((wires, self._source_line()))

    def note_asserted(self, wires: Iterable[int]) -> None:
        self._asserted.extend(wires)

    def note_hint(self, wires: list[int]) -> None:
        """Notes the result wires of one `cz.hint`. A constraint must check each of them."""
        self._users_hints.append((wires, self._source_line()))

    def note_log(self, parts: list[str | Formula]) -> None:
        self._logs.append(parts)

    def paying_line(self) -> str:
        """The user's line that is running. Inside a gadget of ours, the gadget's caller pays."""
        return (*self._source_line(), NO_LINE)[0] if self.is_users_code else NO_LINE

    def finished(self, results: Sequence[int] = ()) -> Template:
        called = [call.template for call in self._calls]
        return Template(
            curve=self.curve,
            inputs=self._inputs,
            wires=self._wires,
            rows=(self._a.finished(), self._b.finished(), self._c.finished()),
            hints=self._hints.finished(),
            coefficients=list(self._dictionary),
            origins=self._origins,
            calls=self._calls,
            code=np.array(self._code, np.uint32).reshape(-1, 4),
            uses=Uses(results, self._asserted, self._tests, self._users_hints),
            logs=self._logs,
            line_costs=dict(self._line_costs),
            constraints=self._constraints,
            terms=self._own_terms + sum(template.terms for template in called),
            depth=max((template.depth + 1 for template in called), default=0),
            has_tests=bool(self._tests) or any(template.has_tests for template in called),
            has_hints=bool(self._users_hints) or any(template.has_hints for template in called),
            given=self._given + sum(template.given for template in called),
        )

    def _count_constraints(self, count: int) -> None:
        self._constraints += count
        if self._constraints >= 1 << MAX_LOG_DOMAIN:
            problem = f"the circuit reaches 2^{MAX_LOG_DOMAIN} constraints, more than can be proved"
            raise CircuitError("\n  ".join([problem, *self._source_line()]))

    def _count_terms(self, count: int) -> None:
        self._own_terms += count
        if count > _LONG_ROW:
            self._watch_growth(count)
        if self._own_terms > self._next_memory_check:
            self._next_memory_check += _TERMS_BETWEEN_MEMORY_CHECKS
            copy = _BYTES_PER_TERM * self._own_terms  # `finished` copies every term.
            if copy > (free := available_memory()):
                raise CircuitError(
                    f"after {len(self._origins):,} constraints the host has only {size_text(free)} "
                    "left: put repeated work in a @cz.subcircuit, which is stored once"
                )

    def _watch_growth(self, length: int) -> None:
        """Warns of a source line whose constraints keep getting longer."""
        line = self._source_line()
        longest, lengthenings = self._long_rows.get(line, (0, 0))
        if length <= longest:
            return
        self._long_rows[line] = length, lengthenings + 1
        if lengthenings + 1 == _MOST_LENGTHENINGS:
            problem = (
                "each constraint from this line repeats a longer sum than the one before, so time "
                "and memory grow with the square of their number"
            )
            advice = (
                "to start a running total afresh, go on from its bits: "
                "total = cz.from_bits(cz.to_bits(total + x, bits))"
            )
            warnings.warn("\n  ".join([problem, *line, advice]), RuntimeWarning, stacklevel=1)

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
            if not code.co_filename.startswith(_LIBRARIES):
                if (place := (id(code), frame.f_lasti)) not in self._line_texts:
                    self._line_texts[place] = code, line_text(code, frame.f_lineno)
                return (self._line_texts[place][1],)
            frame = frame.f_back
        return ()


def _check_nesting(levels: int) -> None:
    if levels > MAX_NESTING:
        raise CircuitError(f"sub-circuits nest more than {MAX_NESTING} deep: use a loop instead")
