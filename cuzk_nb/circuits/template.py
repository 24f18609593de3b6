"""A traced circuit or sub-circuit: its own constraints, its calls, and its witness program.

A call copies nothing until `flattened` is asked for the matrices, and then copies whole arrays. The
program keeps its calls, and `lowering.py` compiles it.
"""

import hashlib
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.circuits.circuit import Matrices
from cuzk_nb.circuits.sums import Formula, Sum
from cuzk_nb.curves import Curve
from cuzk_nb.errors import CircuitError
from cuzk_nb.kernels.constants import (
    FIRST_SCRATCH,
    MINUS_ONE_INDEX,
    PLUS_ONE_INDEX,
    Operation,
)
from cuzk_nb.kernels.scalars import montgomery
from cuzk_nb.kernels.sparse import SparseMatrix

Indices = NDArray[np.uint32]
SparseRows = tuple[Indices, Indices]
"""The `starts` and `terms` of a SparseMatrix."""

Renumbering = Callable[[int], int]
"""It takes a wire of a called template, and gives that wire's number in a template further out."""

Logged = list[str | Formula] | int
"""The parts of a line that `cz.log` prints, or the index of a call that prints lines of its own."""

NO_LINE = ""
"""It stands for the source line of a constraint that no line of the user's code asked for."""


def wires_of(rows: SparseRows, row: int) -> list[int]:
    starts, terms = rows
    wires: list[int] = terms[starts[row] : starts[row + 1], 0].tolist()
    return wires


def renumbering(arguments: Iterable[int] = (), first_wire: int = 1) -> Renumbering:
    """The renumbering for a call on these arguments, whose own wires start at `first_wire`.

    By default it is that of the outermost circuit, which changes no number.
    """
    passed = [0, *arguments]
    count = len(passed)
    return lambda wire: passed[wire] if wire < count else wire - count + first_wire


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a sub-circuit within its caller."""

    template: "Template"
    arguments: Indices
    """Distinct wires of the caller, other than the constant, so no row gets a wire twice."""
    first_wire: int
    rows_before: int
    """How many of the caller's own constraints come before it."""
    origin: tuple[str, ...]

    def wire_map(self) -> Indices:
        """The caller's wire for each of the template's."""
        own = np.arange(self.template.own_wires, dtype=np.uint32) + self.first_wire
        return np.concatenate([np.zeros(1, np.uint32), self.arguments, own])

    def renumbering(self, of_caller: Renumbering) -> Renumbering:
        """The renumbering of its template's wires, given that of its caller's."""
        return renumbering(map(of_caller, self.arguments.tolist()), of_caller(self.first_wire))

    def results_among(self, wires: Container[int]) -> frozenset[int]:
        """Those of its own results, as its template numbers them, that are among the caller's."""
        first_own = 1 + self.template.inputs
        own = (wire for wire in self.template.uses.results if wire >= first_own)
        return frozenset(wire for wire in own if wire - first_own + self.first_wire in wires)


@dataclass(frozen=True, eq=False)
class Uses:
    """What a template does with its wires, which is no part of its constraints."""

    results: Sequence[int] = ()
    """The wires that a sub-circuit returns."""
    asserted: Sequence[int] = ()
    """The wires that an assertion mentions."""
    tests: Sequence[tuple[list[int], tuple[str, ...]]] = ()
    """For each comparison, the wires of its results and its source line."""
    hints: Sequence[tuple[list[int], tuple[str, ...]]] = ()
    """The same for each `cz.hint`."""


@dataclass(frozen=True, eq=False)
class Template:
    """The result of tracing one function.

    Its wires are the constant, `inputs` inputs, and then its own and those of its calls.
    """

    curve: Curve
    inputs: int
    wires: int
    rows: tuple[SparseRows, SparseRows, SparseRows]
    """Its own rows of A, B and C, without those of its calls."""
    hints: SparseRows
    """The sums that instructions other than SOLVE and CHECK compute from. None is a constraint."""
    coefficients: list[int]
    origins: list[tuple[str, ...]]
    """For each of its own constraints, the lines that a message about its violation shows."""
    calls: list[Call]
    code: Indices
    """The witness program, one instruction to a row. A CALL's "row" is its index in `calls`."""
    uses: Uses
    logs: list[Logged]
    line_costs: Mapping[str, int]
    """How many of its own constraints each source line costs."""
    constraints: int
    """The number of constraints, with those of the calls."""
    terms: int
    """The number of terms in A, B and C together, with those of the calls."""
    depth: int
    """How many levels of sub-circuits lie below this one."""
    has_tests: bool
    """Whether it, or anything that it calls, makes a comparison."""
    has_hints: bool
    """Whether it, or anything that it calls, uses `cz.hint`."""
    given: int
    """How many of its own wires and its calls' are given their values, and not computed."""

    @property
    def own_wires(self) -> int:
        return self.wires - 1 - self.inputs

    @cached_property
    def digest(self) -> bytes:
        # The deepest templates come first, so that no digest has to recurse.
        for template in self.sub_circuits(lambda template: "digest" not in vars(template)):
            _ = template.digest
        state = hashlib.sha256(repr((self.curve, self.wires, self.coefficients)).encode())
        for array in (array for rows in self.rows for array in rows):
            state.update(b"%d:" % array.size + array.tobytes())
        for call in self.calls:
            place = b"%d,%d,%d:" % (call.rows_before, call.first_wire, len(call.arguments))
            state.update(call.template.digest + place + call.arguments.tobytes())
        return state.digest()

    def origin(self, row: int) -> list[str]:
        for call in self.calls:
            if row < call.rows_before:
                break
            if row - call.rows_before < call.template.constraints:
                return [*call.origin, *call.template.origin(row - call.rows_before)]
            row -= call.template.constraints
        return list(self.origins[row])

    def with_last_wires_first(self, count: int) -> "Template":
        """Moves the last `count` wires, a circuit's outputs, to just after the constant."""

        def moved(wires: Indices) -> Indices:
            last = self.wires - count
            shifted = np.where(wires > 0, wires + count, 0)
            placed = np.where(wires >= last, wires - (last - 1), shifted)
            return np.where(wires >= FIRST_SCRATCH, wires, placed).astype(np.uint32)

        def moved_rows(rows: SparseRows) -> SparseRows:
            return rows[0], np.stack([moved(rows[1][:, 0]), rows[1][:, 1]], axis=1)

        def moved_part(part: str | Formula) -> str | Formula:
            if isinstance(part, str):
                return part
            a, b, c = map(moved_sum, part)
            return a, b, c

        def moved_sum(terms: Sum) -> Sum:  # Every log comes before the first output's wire.
            return {wire and wire + count: k for wire, k in terms.items()}

        code = self.code.copy()
        sets_one_value = np.isin(code[:, 0], [Operation.SOLVE, Operation.COMPUTE])
        code[:, 2] = np.where(sets_one_value, moved(code[:, 2]), code[:, 2] + count)
        a, b, c = map(moved_rows, self.rows)
        calls = [
            replace(call, arguments=moved(call.arguments), first_wire=call.first_wire + count)
            for call in self.calls
        ]
        return replace(
            self,
            inputs=self.inputs + count,
            rows=(a, b, c),
            hints=moved_rows(self.hints),
            calls=calls,
            code=code,
            uses=Uses(),
            logs=[x if isinstance(x, int) else list(map(moved_part, x)) for x in self.logs],
        )

    def part(self, first: int, end: int) -> "Template":
        """A template of the rows from `first` up to `end`. It can be flattened but not run."""
        first, end = max(first, 0), min(end, self.constraints)
        if end - first == self.constraints:
            return self
        own_first, own_end, called_rows, overlapping = first, end, 0, []
        for call in self.calls:
            start, count = call.rows_before + called_rows, call.template.constraints
            own_first -= min(max(first - start, 0), count)
            own_end -= min(max(end - start, 0), count)
            called_rows += count
            if max(first, start) < min(end, start + count):
                overlapping.append((call, call.template.part(first - start, end - start)))
        calls = [
            replace(call, template=part, rows_before=call.rows_before - own_first)
            for call, part in overlapping
        ]
        own = [(s[own_first : own_end + 1], t[s[own_first] : s[own_end]]) for s, t in self.rows]
        used = np.unique(np.concatenate([terms[:, 1] for _, terms in own]))
        a, b, c = (
            (starts - starts[0], np.stack([terms[:, 0], used.searchsorted(terms[:, 1])], axis=1))
            for starts, terms in own
        )
        coefficients = [self.coefficients[index] for index in used.tolist()]
        return replace(
            self, rows=(a, b, c), coefficients=coefficients, calls=calls, constraints=end - first
        )

    def flattened(self) -> Matrices:
        """Builds the matrices A, B and C, with a copy of its rows for every call."""
        dictionary = {1: PLUS_ONE_INDEX, self.curve.r - 1: MINUS_ONE_INDEX}
        flat = [self._flat(matrix, dictionary, {}) for matrix in range(3)]
        words = montgomery(self.curve, *dictionary)
        a, b, c = (SparseMatrix(self.curve, *rows, words) for rows in flat)
        return a, b, c

    def _flat(
        self, matrix: int, dictionary: dict[int, int], done: dict["Template", SparseRows]
    ) -> SparseRows:
        if self in done:
            return done[self]
        own_starts, own_terms = self.rows[matrix]
        listed = [dictionary.setdefault(k, len(dictionary)) for k in self.coefficients]
        own_terms = np.stack([own_terms[:, 0], np.array(listed, np.uint32)[own_terms[:, 1]]], 1)
        called = [call.template._flat(matrix, dictionary, done) for call in self.calls]
        total = len(own_terms) + sum(len(terms) for _, terms in called)
        if total >= 1 << 31:
            raise CircuitError(f"a matrix has {total:,} terms, and the limit is 2^31")
        starts, terms = np.zeros(self.constraints + 1, np.uint32), np.empty((total, 2), np.uint32)
        row = own_row = 0

        def append(part_starts: Indices, part_terms: Indices) -> Indices:
            nonlocal row
            first, count = starts[row], len(part_starts) - 1
            starts[row : row + count + 1] = part_starts - part_starts[0] + first
            row += count
            terms[first : starts[row]] = part_terms[part_starts[0] : part_starts[-1]]
            return terms[first : starts[row]]

        for call, rows in zip(self.calls, called, strict=True):
            append(own_starts[own_row : call.rows_before + 1], own_terms)
            own_row = call.rows_before
            append(*rows)[:, 0] = call.wire_map().take(rows[1][:, 0])
        append(own_starts[own_row:], own_terms)
        done[self] = starts, terms
        return starts, terms

    def used_wires(self, matrix: int) -> NDArray[np.bool_]:
        """Tells for each wire whether it occurs in A, B or C, which are numbered from 0."""
        found: dict[Template, NDArray[np.bool_]] = {}
        for template in (*self.sub_circuits(), self):
            used = found[template] = np.zeros(template.wires, np.bool_)
            used[template.rows[matrix][1][:, 0]] = True
            for call in template.calls:
                inner, own = found[call.template], 1 + call.template.inputs
                used[0] |= inner[0]
                used[call.arguments] |= inner[1:own]
                used[call.first_wire : call.first_wire + len(inner) - own] |= inner[own:]
        return found[self]

    def sub_circuits(self, is_wanted: Callable[["Template"], bool] = bool) -> list["Template"]:
        """Lists the templates below this one, each after those that it calls.

        Working down that list needs no recursion, which would overflow a small thread's stack. The
        search does not go through a template that is not wanted.
        """
        found, callers = dict[Template, None](), [self]
        while callers:
            called = dict.fromkeys(call.template for caller in callers for call in caller.calls)
            callers = [callee for callee in called if callee not in found and is_wanted(callee)]
            found |= dict.fromkeys(callers)
        return sorted(found, key=lambda template: template.depth)
