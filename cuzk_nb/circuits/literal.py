"""Builds a circuit row by row and wire by wire, exactly as another tool lays it out.

The Python front end folds sums and numbers the wires as it likes. A key from another tool fits
only that tool's own rows and wires, so this builder changes nothing that it is told.

A wire is named by its number, and wire 0 is the constant 1. A *bit* is a wire that holds 0 or 1,
or `~wire` for 1 minus that wire. So the constant bits are 0 for true and `~0` for false.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import numpy as np

from cuzk_nb.circuits.sums import ONE, Sum
from cuzk_nb.circuits.template import Call, Renumbering, Template, renumbering
from cuzk_nb.circuits.tracer import Tracer
from cuzk_nb.curves import Curve
from cuzk_nb.kernels.constants import FIRST_SCRATCH, Operation
from cuzk_nb.witness.values import Witness

Wire = int
Bit = int

TRUE: Bit = 0
FALSE: Bit = ~0

P = ParamSpec("P")
Result = TypeVar("Result")


class Rows(Tracer):
    """The rows of one template, whose inputs are the wires from 1 to `inputs`."""

    def __init__(self, curve: Curve, inputs: int) -> None:
        super().__init__(curve, inputs, is_users_code=False)
        self._parts: tuple[str, ...] = ()

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Names what the block adds, for the message about a requirement that is not met."""
        self._parts = (*(outer := self._parts), name)
        yield
        self._parts = outer

    def sum(self, terms: Iterable[tuple[int, Bit]]) -> Sum:
        """Adds up pairs of a coefficient and a wire or a bit."""
        total: Sum = {}
        for k, wire in terms:
            if wire < 0:
                total[0] = total.get(0, 0) + k
                k, wire = -k, ~wire
            total[wire] = total.get(wire, 0) + k
        return {wire: reduced for wire, k in total.items() if (reduced := k % self.r)}

    def binary(self, bits: Iterable[Bit]) -> Sum:
        """The number that has these bits, lowest first."""
        return self.sum((1 << place, bit) for place, bit in enumerate(bits))

    def given(self) -> Wire:
        """Adds a wire that takes the next of the values that the witness program is given."""
        wire = self._new_wires(1)
        self._code.extend((Operation.GIVEN, 0, wire, 0))
        self._given += 1
        return wire

    def given_bit(self) -> Bit:
        """Adds a given wire, whose value must be 0 or 1, and the row that says so."""
        return self._constrain_to_bit(self.given())

    def bits_of(self, value: Sum, count: int) -> list[Bit]:
        """Adds a wire for each of the value's lowest bits, and a row that keeps it to 0 or 1.

        Nothing ties the bits to the value. That is left to the caller.
        """
        first = self.hint(Operation.BITS, value, count)
        return [self._constrain_to_bit(wire) for wire in range(first, first + count)]

    def unknown(self) -> Wire:
        """Adds a wire, which a later call of `determine` must give its value."""
        return self._new_wires(1)

    def determine(self, wire: Wire, a: Sum, b: Sum, c: Sum) -> Wire:
        """Adds a·b = c, and solves it for `wire`. That is in c alone, times 1 or -1."""
        self._code.extend((Operation.SOLVE, self.constrain(a, b, c), wire, 0))
        return wire

    def product(self, a: Sum, b: Sum) -> Wire:
        """Adds a wire, and a·b = wire."""
        return self.solve(a, b, {})

    def value(self, a: Sum, *, same_as: Sum | None = None) -> Wire:
        """Adds a wire, and a·1 = wire. `same_as` is a quicker way to compute it."""
        wire = self.hint(Operation.SUM, a if same_as is None else same_as)
        self.constrain(a, ONE, {wire: 1})
        return wire

    def scratch(self, value: Sum) -> Sum:
        """Has the witness program keep a value that is no wire. Only `same_as` may mention it."""
        name = FIRST_SCRATCH + len(self._code)
        self._code.extend((Operation.SUM, self._hints.add(value), name, 1))
        return {name: 1}

    def require_equal(self, x: Wire, y: Wire, otherwise: str) -> None:
        """Adds x·1 = y. `otherwise` says what is wrong with given values that break it.

        The witness program checks these rows alone. The caller answers for all others.
        """
        self.require({x: 1}, ONE, {y: 1}, otherwise)

    def _constrain_to_bit(self, wire: Wire) -> Bit:
        self.constrain({0: 1, wire: self.r - 1}, {wire: 1}, {})
        return wire

    def _source_line(self) -> tuple[str, ...]:
        return self._parts


def template(
    function: Callable[Concatenate[Rows, P], Result],
) -> Callable[Concatenate[Rows, P], Result]:
    """Has a function's rows built and stored once, however often it is called.

    Its positional arguments and its result are wires or bits, in lists of any depth. It is built
    again for other keyword arguments, and for another pattern of constant, negated or equal bits.
    """

    @functools.cache
    def built(curve: Curve, inputs: int, pattern: Any, **settings: Any) -> tuple[Template, Any]:
        rows, results = Rows(curve, inputs), dict[Wire, Wire]()
        result = cast(Any, function)(rows, *pattern, **settings)
        _renamed(result, lambda wire: results.setdefault(wire, wire))
        return rows.finished(list(results)), result

    @functools.wraps(function)
    def call(rows: Rows, /, *arguments: Any, **settings: Any) -> Any:
        inner = {0: 0}
        pattern = _renamed(arguments, lambda wire: inner.setdefault(wire, len(inner)))
        passed = list(inner)[1:]
        callee, result = built(rows.curve, len(passed), pattern, **settings)
        return _renamed(result, renumbering(passed, rows.call(callee, passed)))

    return cast(Callable[Concatenate[Rows, P], Result], call)


def _renamed(value: Any, new_name: Callable[[Wire], Wire]) -> Any:
    if isinstance(value, int):
        return new_name(value) if value >= 0 else ~new_name(~value)
    return None if value is None else tuple(_renamed(item, new_name) for item in value)


def first_unequal(circuit: Template, witness: Witness) -> tuple[str, ...] | None:
    """Finds the first `require_equal` that a witness breaks. Returns its parts and its meaning.

    It reads only those rows, so it is quick even for the largest circuits.
    """

    @functools.cache
    def steps(template: Template) -> list[Call | int]:
        """The template's equalities, as rows, and its calls that have any, in their order."""
        found: list[Call | int] = []
        relevant = template.code[np.isin(template.code[:, 0], [Operation.CHECK, Operation.CALL])]
        for operation, index, _, _ in relevant.tolist():
            if operation == Operation.CHECK:
                found.append(index)
            elif steps(template.calls[index].template):
                found.append(template.calls[index])
        return found

    def search(template: Template, outer: Renumbering) -> tuple[str, ...] | None:
        for step in steps(template):
            if isinstance(step, Call):
                if found := search(step.template, step.renumbering(outer)):
                    return (*step.origin, *found)
            else:
                x, y = (outer(int(terms[starts[step], 0])) for starts, terms in template.rows[::2])
                if (witness.values(x, x + 1) != witness.values(y, y + 1)).any():
                    return template.origins[step]
        return None

    return search(circuit, renumbering())
