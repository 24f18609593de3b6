"""`@cz.circuit`: a Python function as a circuit, traced once for all inputs."""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, islice
from typing import Any, overload

import numpy as np

from cuzk_nb.circuits.circuit import Shape
from cuzk_nb.circuits.costs import Costs, costs_of
from cuzk_nb.circuits.free_hints import refuse_free_hints
from cuzk_nb.circuits.inputs import as_list, check_size, field_elements, listing
from cuzk_nb.circuits.log import print_logs
from cuzk_nb.circuits.signal import CANNOT_INDEX, Signal, as_signal, shaped
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.circuits.template import Template
from cuzk_nb.circuits.traced_circuit import TracedCircuit
from cuzk_nb.circuits.tracer import Tracer, active_tracer
from cuzk_nb.circuits.unused import refuse_unused_tests
from cuzk_nb.curves import MAX_LOG_DOMAIN, Curve, named_curve
from cuzk_nb.errors import CircuitError, InputError, naming
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.kernels.steps import Words
from cuzk_nb.machine import available_memory
from cuzk_nb.timeline.words import size_text
from cuzk_nb.witness.values import Witness

_BYTES_PER_INPUT = 320
"""The size of the Python objects that stand for one input while the circuit is traced."""

_NUMPY_INDEX_ERRORS = ("only integers, slices", "arrays used as indices")
"""NumPy's errors start so when an index is a signal. NumPy drops the signal's own error."""


@dataclass(frozen=True)
class Visibility:
    """The annotation of an argument. `Private[8]` and `Public[2, 3]` are arrays."""

    is_public: bool
    shape: tuple[int, ...] = ()

    def __getitem__(self, shape: int | tuple[int, ...]) -> "Visibility":
        sizes = shape if isinstance(shape, tuple) else (shape,)
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
            raise CircuitError(f"expected an array's size, as in cz.Private[8], got {shape!r}")
        return replace(self, shape=(*self.shape, *map(int, sizes)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Private = Visibility(is_public=False)
Public = Visibility(is_public=True)

Body = Callable[..., Any]


@overload
def circuit(function: Body, /) -> "PythonCircuit": ...
@overload
def circuit(*, curve: str = ...) -> Callable[[Body], "PythonCircuit"]: ...
def circuit(function: Body | None = None, /, *, curve: str = "bn254") -> Any:
    """Makes a circuit of a function whose arguments are annotated `cz.Private` or `cz.Public`.

    Whatever the function returns becomes public outputs. Calling the circuit with values gives a
    statement to prove.
    """
    field = named_curve(curve)
    if function is None:
        return lambda body: PythonCircuit(body, field)
    return PythonCircuit(function, field)


class PythonCircuit(TracedCircuit):
    def __init__(self, function: Body, curve: Curve) -> None:
        if not callable(function):
            raise CircuitError('expected a function: name the curve as in curve="bls12-381"')
        self.name, self.curve, self.__doc__ = function.__name__, curve, function.__doc__
        self._function = function
        try:
            self._signature = inspect.signature(function, eval_str=True)
        except NameError as error:
            raise CircuitError(f"{self.name}: cannot evaluate an annotation: {error}") from None
        arguments = {}
        for name, parameter in self._signature.parameters.items():
            named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if not named or not isinstance(parameter.annotation, Visibility):
                raise CircuitError(f"{self.name}: annotate {name} with cz.Private or cz.Public")
            arguments[name] = parameter.annotation
        self._arguments = dict(sorted(arguments.items(), key=lambda item: not item[1].is_public))
        self.template = self._trace()

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        """The statement for these inputs, given as arguments or as one dictionary.

        Inside another circuit, the call gives the function's own result.
        """
        with naming(self.name):
            given = self._bind(values, named)
            if (tracer := active_tracer()) is None:
                inputs = (field_elements(given[name], name, self.curve.r) for name in given)
                return PythonStatement(self, to_words(chain.from_iterable(inputs)), self.name)
        if tracer.curve is not self.curve:
            raise CircuitError(f"{self.name} is on {self.curve}, and its caller on {tracer.curve}")
        return self._apply(as_signal(x) for v in given.values() for x in np.array(v, object).flat)

    def costs(self) -> Costs:
        """The table of constraints by source line, also for the lines of sub-circuits."""
        return costs_of(self.name, self.template)

    def _bind(self, values: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """Each argument's value, of the right shape, in the order of the wires."""
        if len(values) == 1 and isinstance(inputs := values[0], Mapping):
            values, named = (), {str(name): value for name, value in inputs.items()} | named
        if unknown := [name for name in named if name not in self._arguments]:
            raise InputError(f"{listing('unknown', unknown)}; it has {', '.join(self._arguments)}")
        try:
            bound = self._signature.bind_partial(*values, **named)
        except TypeError as error:
            raise InputError(str(error)) from None
        bound.apply_defaults()
        if missing := [name for name in self._arguments if name not in bound.arguments]:
            raise InputError(listing("missing", missing))
        for name, kind in self._arguments.items():
            array = np.array(bound.arguments[name], object)
            ragged = any(as_list(item) is not None for item in array.flat)
            if ragged or (array.ndim > 1 and array.shape != kind.shape):
                actual = "rows of different lengths" if ragged else array.shape
                raise InputError(f"input {name}: expected shape {kind.shape} or flat, got {actual}")
            check_size(name, kind.size, array.size)
        return {name: bound.arguments[name] for name in self._arguments}

    def _apply(self, signals: Iterator[Signal]) -> Any:
        """Calls the function with these signals, divided among its arguments."""
        kinds = self._arguments.items()
        return self._function(
            **{name: shaped(islice(signals, k.size), k.shape) for name, k in kinds}
        )

    def _trace(self) -> Template:
        tracer = Tracer(self.curve, self._count_inputs())
        try:
            with tracer.tracing():
                inputs = (Signal(tracer, {wire: 1}) for wire in count(1))
                # Each output takes exactly one new wire, so the outputs are the last wires.
                outputs = [output.new_wire() for output in list(_outputs(self._apply(inputs)))]
        except (IndexError, RecursionError, MemoryError) as error:
            if (problem := _in_our_words(error)) is None:
                raise
            raise CircuitError(problem).with_traceback(error.__traceback__) from None
        template = tracer.finished()
        refuse_unused_tests(template, outputs)
        refuse_free_hints(template)
        return template.with_last_wires_first(len(outputs))

    def _count_inputs(self) -> int:
        inputs = sum(kind.size for kind in self._arguments.values())
        if inputs > 1 << MAX_LOG_DOMAIN:
            raise CircuitError(
                f"{self.name}: expected at most 2^{MAX_LOG_DOMAIN} inputs, got {inputs:,}"
            )
        if (needed := inputs * _BYTES_PER_INPUT) > (free := available_memory()):
            raise CircuitError(
                f"{self.name}: tracing {inputs:,} inputs needs {size_text(needed)}, "
                f"but the host has {size_text(free)}"
            )
        return inputs

    @cached_property
    def shape(self) -> Shape:
        kinds, template = self._arguments.values(), self.template
        public, private = (sum(k.size for k in kinds if k.is_public is x) for x in (True, False))
        outputs = template.inputs - public - private
        return Shape(template.constraints, template.wires, outputs, public, private)

    def wire_names(self, wires: Collection[int]) -> dict[int, str]:
        outputs = self.shape.outputs
        named = [("out", () if outputs == 1 else (outputs,))]
        names, first = {}, 1
        for name, shape in [*named, *((n, kind.shape) for n, kind in self._arguments.items())]:
            for wire in wires:
                if first <= wire < first + math.prod(shape):
                    place = np.unravel_index(wire - first, shape)
                    names[wire] = name + "".join(f"[{i}]" for i in place)
            first += math.prod(shape)
        return names


def _in_our_words(error: Exception) -> str | None:
    """Says what an error from Python or NumPy means in a circuit, if it means anything more."""
    if isinstance(error, RecursionError):
        return "the circuit's functions nest deeper than Python allows: use a loop instead"
    if isinstance(error, MemoryError):
        return "the host ran out of memory while tracing: put repeated work in a @cz.subcircuit"
    if str(error).startswith(_NUMPY_INDEX_ERRORS):
        return f"an array's index must be a Python integer, and {CANNOT_INDEX}"
    return None


def _outputs(result: Any) -> Iterator[Signal]:
    """Yields the signals in what the function returned, however they are nested."""
    items = list(result.values()) if isinstance(result, dict) else as_list(result)
    if items is not None:
        for item in items:
            yield from _outputs(item)
    elif result is not None:
        yield as_signal(result)


class PythonStatement(Statement):
    """A Python circuit together with values for its inputs."""

    circuit: PythonCircuit
    curve: Curve

    def __init__(self, circuit: PythonCircuit, inputs: Words, name: str) -> None:
        """`inputs` are the public ones and then the private ones, below r."""
        self.circuit, self.curve, self.wires = circuit, circuit.curve, circuit.wires
        self.name, self._inputs = name, inputs

    @property
    def public(self) -> list[int]:
        """The outputs and the public inputs, computed without proving."""
        return self.witness(self.curve).public(self.circuit.shape.public)

    def synthesize(self, target: Words, curve: Curve) -> Witness:
        witness, has_failed, _ = self.circuit.program.run(self._inputs, target)
        print_logs(self.circuit.template, witness)
        if has_failed and (error := self.circuit.violation(witness.values(), self.name)):
            raise error
        return witness
