"""A circom witness generator, which runs as a witness program wherever that can tell the answer.

wasmtime is the reference. It runs a module that cannot be compiled, and it repeats any run that the
program gives up, so failed assertions read exactly as the module words them.
"""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from cuzk_nb.circuits.circom.compiled import CompiledGenerator, NotCompiled
from cuzk_nb.circuits.circom.named_inputs import DeclaredInputs
from cuzk_nb.kernels.steps import Words
from cuzk_nb.witness.values import Witness

if TYPE_CHECKING:
    from cuzk_nb.circuits.circom.reference import Reference

T = TypeVar("T")

_GAVE_UP = (
    "for these inputs it uses a value that it never set, indexes outside an array, "
    "computes x ** x, nests calls over 1,000 deep or logs over 16 MiB"
)


class Generator:
    def __init__(self, code: bytes) -> None:
        self.code = code
        self.compiled: CompiledGenerator | None = None
        self._reference: Reference | None = None
        self._reason = _GAVE_UP
        try:
            self.compiled = CompiledGenerator(code)
        except NotCompiled as refusal:
            self._reason = str(refusal)
        if compiled := self.compiled:
            sizes = compiled.curve, compiled.wires, compiled.input_count
        else:
            sizes = self.reference().run(lambda machine: machine.sizes())
        self.curve, self.wires, self.input_count = sizes
        _loaded.setdefault(code, self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the module's code, so that `multiprocessing` can send a generator."""
        return _unpickled, (self.code,)

    def reference(self) -> "Reference":
        """Compiles the module in wasmtime, which takes seconds for a large one, on first use."""
        if self._reference is None:
            from cuzk_nb.circuits.circom.reference import Reference

            made = Reference(self.code)
            # Threads that get here together must all use the one that `interrupt` stops.
            self._reference = self._reference or made
        return self._reference

    def ask(self, question: Callable[[DeclaredInputs], T]) -> T:
        """Asks about the inputs. It starts wasmtime only for a module that is not compiled."""
        return question(self.compiled) if self.compiled else self.reference().run(question)

    def interrupt(self) -> None:
        if self._reference is not None:
            self._reference.interrupt()

    def synthesize(self, inputs: Mapping[str, Words], target: Words) -> Witness:
        if self.compiled and (witness := self.compiled.run(inputs, target)):
            return witness
        witness = self.reference().run(
            lambda machine: machine.run(inputs, self.curve, self.wires, target)
        )
        note = f"the witness generator ran in wasmtime, which is slow, because {self._reason}"
        return replace(witness, notes=(note,))


_loaded: weakref.WeakValueDictionary[bytes, Generator] = weakref.WeakValueDictionary()


def _unpickled(code: bytes) -> Generator:
    """Compiles the code, unless this process or the parent that it forked from already has."""
    return _loaded.get(code) or Generator(code)
