"""A record of everything that a function could read, to tell whether its trace still holds.

Pickle writes down the data. This module adds what pickle would only name: the variables that a
function's code mentions, and the attributes of classes. A record is only compared, never loaded.
"""

import builtins
import dis
import functools
import gc
import hashlib
import inspect
import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cuzk_nb.circuits.frontend import PythonCircuit
from cuzk_nb.circuits.signal import Signal

_STEADY_PACKAGES = frozenset(
    {
        *("cuzk_nb", "numpy", "builtins", "abc", "collections", "copy", "copyreg", "dataclasses"),
        *("enum", "functools", "hashlib", "itertools", "math", "operator", "reprlib", "typing"),
    }
)
"""A package is steady if what its functions return depends on their arguments alone."""

_UNSTEADY_BUILTINS = frozenset({"__import__", "eval", "exec", "globals", "input", "open"})
_NUMPY_FILE_READERS = frozenset(
    map(id, (np.fromfile, np.fromregex, np.genfromtxt, np.load, np.loadtxt, np.memmap))
)
_IMMUTABLE_TYPE = 1 << 8
"""The bit of `type.__flags__` that says that a class's attributes cannot be set."""

_PICKLING_METHODS = ("__getstate__", "__reduce__", "__reduce_ex__")
_UNSET = "an unset variable"


@dataclass(frozen=True)
class Snapshot:
    """Two snapshots are equal only if nothing in them has changed."""

    digest: bytes
    nbytes: int
    """The size of the record that `digest` was taken of."""
    definitions: tuple[object, ...]
    """The code objects, classes and modules that the record refers to by number."""


def snapshot(*values: object) -> Snapshot | None:
    """Records the values and all that they lead to. It gives None if part of that is hidden, as
    the state of an iterator, a file or a clock is."""
    stream = io.BytesIO()
    recorder = _Recorder(stream, values)
    try:
        for item in recorder.queue:  # Recording one item may append others.
            recorder.dump(item)
    except Exception:  # Pickle raises whatever the user's own classes do.
        return None
    digest = hashlib.sha256(stream.getbuffer()).digest()
    return Snapshot(digest, stream.tell(), tuple(recorder.definitions))


class _Hidden(Exception):
    """A value has state that a snapshot cannot record."""


class _Recorder(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, first: object) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self.queue: list[object] = [first]
        self.definitions: list[object] = []

    def reducer_override(self, value: Any) -> Any:
        """Pickle calls this once for each value that is not a plain number, text or container."""
        if value is int:  # It stands for the definitions below.
            return NotImplemented
        if id(value) in _NUMPY_FILE_READERS:
            raise _Hidden
        if isinstance(value, FunctionType):
            return self._numbered(value.__code__, _function_state(value))
        if isinstance(value, type):
            return self._numbered(value, _class_state(value))
        if isinstance(value, ModuleType):
            _expect_steady(value.__name__)
            return self._numbered(value, None)
        if isinstance(value, Signal):  # To use one from outside is an error in any case.
            return self._numbered(Signal, None)
        if isinstance(value, PythonCircuit):
            derived = ("template", "shape", "_signature")  # These follow from its function.
            attributes = {name: x for name, x in vars(value).items() if name not in derived}
            return self._numbered(PythonCircuit, attributes)
        if isinstance(value, functools._lru_cache_wrapper):
            # A cached result may be changed in place, and only the garbage collector lists them.
            # They are sorted because a bounded cache reorders them whenever one is used.
            return self._numbered(type(value), sorted(gc.get_referents(value), key=id))
        if type(value).__name__ == "_lru_list_elem":  # Its cache has listed its key and result.
            return self._numbered(type(value), None)
        if isinstance(value, staticmethod | classmethod):
            return self._numbered(type(value), value.__wrapped__)
        if isinstance(value, property):
            return self._numbered(property, (value.fget, value.fset))
        _expect_visible(value)
        if type(value).__dictoffset__ and not inspect.isroutine(value):
            self.queue.append(vars(value))  # Pickle omits those of an enum's member or an array.
        return NotImplemented

    def _numbered(self, definition: object, state: object) -> Any:
        """Has pickle write a number in the definition's place, and queues its state."""
        self.definitions.append(definition)
        self.queue.append(state)
        return int, (len(self.definitions),)


def _is_steady(module: object) -> bool:
    package, _, rest = str(module).partition(".")
    return package.lstrip("_") in _STEADY_PACKAGES and not rest.startswith("random")


def _expect_steady(module: object) -> None:
    if not _is_steady(module):
        raise _Hidden


def _expect_visible(value: Any) -> None:
    """Refuses a value of which pickle would write only the name, or only a chosen part."""
    if isinstance(value, Iterator):
        raise _Hidden
    for name in _PICKLING_METHODS:
        if isinstance(method := getattr(type(value), name), FunctionType):
            _expect_steady(method.__globals__.get("__name__"))
    owner = getattr(value, "__self__", None)
    if inspect.isroutine(value) and (owner is None or isinstance(owner, ModuleType)):
        _expect_steady(getattr(value, "__module__", None) or type(value).__module__)
        if owner is builtins and value.__name__ in _UNSTEADY_BUILTINS:
            raise _Hidden


def _class_state(kind: type) -> object:
    """The class's attributes and bases, unless it belongs to a steady package."""
    # A class that `exec` or `ABCMeta` makes for the user names a steady module as its own.
    is_in_its_module = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    if _is_steady(kind.__module__) and (is_in_its_module or kind.__flags__ & _IMMUTABLE_TYPE):
        return None
    if inspect.isbuiltin(vars(kind).get("__new__")):  # The class is written in C.
        raise _Hidden
    attributes = {
        name: value
        for name, value in vars(kind).items()
        if isinstance(value, FunctionType | staticmethod | classmethod | int)
        or not name.startswith(("__", "_abc_"))
    }
    return type(kind), kind.__bases__, attributes


def _function_state(function: FunctionType) -> object:
    """The values of the variables that the function mentions, its defaults and its attributes."""
    enclosed = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not set yet.
            enclosed[name] = cell.cell_contents
    if _is_steady(function.__globals__.get("__name__")):
        return enclosed, vars(function)  # It may wrap a user's function, as `subcircuit` does.
    values = []
    for is_global, name, attributes in _mentions(function.__code__):
        if is_global:
            value = function.__globals__.get(name, getattr(builtins, name, _UNSET))
        else:
            value = enclosed.get(name, _UNSET)
        values.append(_part_read(value, attributes))
    return values, function.__defaults__, function.__kwdefaults__, vars(function)


def _part_read(value: Any, attributes: tuple[str, ...]) -> object:
    """The part of a value that these attributes read.

    `config.BITS` reads only that much of a module, and `log.append` reads nothing of a list.
    """
    for name in attributes:
        if type(value) is list and name == "append":
            return None
        if not isinstance(value, ModuleType):
            break
        value = getattr(value, name, _UNSET)
    return value


@functools.lru_cache(1024)
def _mentions(code: CodeType) -> tuple[tuple[bool, str, tuple[str, ...]], ...]:
    """For each use of an outer variable, here or in a nested function: whether it is global, its
    name, and the attributes that follow it."""
    uses: list[tuple[bool, str, list[str]]] = []
    attributes: list[str] = []
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            attributes.append(name)
        elif operation != "EXTENDED_ARG":
            attributes = []
            if operation == "IMPORT_NAME" and (not _is_steady(name) or name == "numpy"):
                raise _Hidden  # The import binds a local, whose uses are not followed.
            if "GLOBAL" in operation or operation == "LOAD_NAME" or "DEREF" in operation:
                uses.append(("DEREF" not in operation, name, attributes))
    found = [(is_global, name, tuple(after)) for is_global, name, after in uses]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found += _mentions(constant)
    return tuple(dict.fromkeys(found))
