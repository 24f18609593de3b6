"""What travels to a Dask worker, and how the client knows that the right proof has come back.

A key, a traced circuit and a wasm generator each travel once, as a parcel that is known by its
digest. The last two are called parts. A packed statement names its parts and holds only the rest.
"""

import copyreg
import hashlib
import io
import pickle
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import cuzk_nb
from cuzk_nb.circuits.circom.generator import Generator
from cuzk_nb.circuits.circom.statement import WasmStatement
from cuzk_nb.circuits.frontend import PythonCircuit, PythonStatement
from cuzk_nb.circuits.given_values import GivenValues
from cuzk_nb.circuits.statement import Statement
from cuzk_nb.curves import Curve
from cuzk_nb.errors import InputError
from cuzk_nb.filecoin.statement import FilecoinStatement
from cuzk_nb.formats.wtns import WitnessFile, load_witness
from cuzk_nb.groth16.checks import check_fits
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.kernels.steps import Words
from cuzk_nb.machine import usable_cpus
from cuzk_nb.witness.values import Witness

PIECE_BYTES = 64 << 20

MOST_WIRES_RECOMPUTED = 1 << 16
"""The client computes a witness of this size itself, which takes about as long as verifying."""

MOST_WASM_WIRES_RECOMPUTED = 1 << 12
"""A `.wasm` is hundreds of times slower, so this many wires take it some tens of milliseconds."""

Part = PythonCircuit | Generator
Parcel = tuple[str, bytes, list[memoryview]]
"""An object's digest, its pickle, and the arrays that the pickle leaves where they lie."""
Piece = tuple[int, int, memoryview]
"""The number of one of a parcel's arrays, an offset in it, and the bytes from there on."""

_parcels = weakref.WeakKeyDictionary[object, Parcel]()
_parts_at_hand = ContextVar[Mapping[str, Part]]("parts_at_hand")
_witnesses_in_memory = threading.Semaphore(usable_cpus())


@cache
def build() -> str:
    """Returns the version, with a hash of the sources that tells two builds of it apart."""
    state, package = hashlib.sha256(), Path(cuzk_nb.__file__).parent
    for path in sorted(package.rglob("*")):
        if path.suffix in (".py", ".cpp", ".hpp", ".cu", ".cuh", ".wat"):
            state.update(path.read_bytes())
    return f"{cuzk_nb.__version__} (sources {state.hexdigest()[:8]})"


def digest_of(data: bytes | Words) -> str:
    return hashlib.sha256(data if isinstance(data, bytes) else data.data).hexdigest()


def parcel_of(value: ProvingKey | Part) -> Parcel:
    if value in _parcels:
        return _parcels[value]
    arrays, sent = list[memoryview](), value
    if isinstance(value, ProvingKey):  # The client keeps the circuit, to explain failures.
        sent = replace(value, circuit=None, unused=None, paths=())
    reducers: dict[type, Callable[[Any], Any]] = {PythonCircuit: _reduced_to_trace}
    header = _pickled(sent, reducers, buffer_callback=lambda array: arrays.append(array.raw()))
    described = _description(value) if isinstance(value, ProvingKey) else header
    state = hashlib.sha256(described + repr([array.nbytes for array in arrays]).encode())
    with ThreadPoolExecutor(usable_cpus()) as pool:
        for digest in pool.map(lambda piece: hashlib.sha256(piece[2]).digest(), _pieces(arrays)):
            state.update(digest)
    return _parcels.setdefault(value, (state.hexdigest(), header, arrays))


def messages(arrays: list[memoryview]) -> Iterator[list[tuple[int, int, bytes]]]:
    """Yields the pieces of a parcel's arrays, in at least one message of about PIECE_BYTES."""
    message, size = [], 0
    for index, offset, data in _pieces(arrays):
        message.append((index, offset, bytes(data)))
        if (size := size + data.nbytes) >= PIECE_BYTES:
            yield message
            message, size = [], 0
    yield message


def _pieces(arrays: list[memoryview]) -> Iterator[Piece]:
    for index, array in enumerate(arrays):
        for offset in range(0, array.nbytes, PIECE_BYTES):
            yield index, offset, array[offset : offset + PIECE_BYTES]


def _description(key: ProvingKey) -> bytes:
    """Describes all of a key but its arrays. Unlike a pickle, it is the same in every process."""
    vk, lengths = key.vk, [bases.length for bases in key.queries.values()]
    points = (point.data for point in (vk.alpha_g1, vk.beta_g2, vk.gamma_g2, vk.delta_g2))
    return repr((key.curve.name, key.qap.g, key.qap.form.name, lengths, *points)).encode()


def _reduced_to_trace(circuit: PythonCircuit) -> tuple[Any, ...]:
    """Leaves the user's function out of a circuit's pickle. A Dask worker runs only its trace."""
    state = circuit.__getstate__()
    del state["_function"], state["_signature"]
    return object.__new__, (PythonCircuit,), state


def _pickled(value: object, reducers: Mapping[type, Callable[[Any], Any]], **options: Any) -> bytes:
    pickler = pickle.Pickler(file := io.BytesIO(), 5, **options)
    pickler.dispatch_table = {**copyreg.dispatch_table, **reducers}
    pickler.dump(value)
    return file.getvalue()


class SharedWitness(Statement):
    """A `.wtns` that a Dask worker reads from its own disk, if it has the client's values."""

    def __init__(self, file: WitnessFile, digest: str) -> None:
        self.name, self.curve, self.wires = file.name, file.curve, file.wires
        self._path, self._digest = Path(file.name).absolute(), digest

    def synthesize(self, target: Words, curve: Curve) -> Witness:
        """The digest is taken of the witness that is proved, so no later write can slip past it."""
        try:
            file = load_witness(self._path) if self._path.is_file() else None
        except OSError:
            file = None
        if file is not None and file.wires == self.wires:
            witness = file.synthesize(target, curve)
            if digest_of(witness.values()) == self._digest:
                return witness
        raise InputError(f"{self.name}: this is not the file that the client has")


def ready_to_travel(
    statement: Statement, key: ProvingKey, *, by_path: bool
) -> tuple[Statement, list[int] | None]:
    """Returns the statement to send, and its public signals if they need no computing."""
    check_fits(key, statement)
    if not isinstance(statement, WitnessFile | GivenValues):
        return statement, None
    with _witnesses_in_memory:
        values = statement.values(key.curve)
        public = to_ints(values[1 : 1 + key.public_count])
        if by_path and isinstance(statement, WitnessFile):
            return SharedWitness(statement, digest_of(values)), public
    return GivenValues.from_values(values, statement.name), public


def packed(statement: Statement) -> tuple[bytes, dict[str, Part]]:
    """Returns the statement as bytes, and by their digests the parts that are left out of them."""
    parts = {}

    def refer_to(part: Part) -> tuple[Any, ...]:
        parts[digest := parcel_of(part)[0]] = part
        return _part_at_hand, (digest,)

    return _pickled(statement, {PythonCircuit: refer_to, Generator: refer_to}), parts


def unpacked(data: bytes, parts: Mapping[str, Part]) -> Any:
    token = _parts_at_hand.set(parts)
    try:
        return pickle.loads(data)
    finally:
        _parts_at_hand.reset(token)


def _part_at_hand(digest: str) -> Part:
    return _parts_at_hand.get()[digest]


def could_have(statement: Statement, key: ProvingKey, public: list[int]) -> bool:
    """Whether these are a computed statement's public signals, as far as is quick to tell.

    A large statement's outputs are not known. Nor does a `.wasm` say which inputs are public, or
    even how many: it takes the key's constraints to tell them from the outputs.
    """
    if isinstance(statement, FilecoinStatement):
        return public == statement.public
    most = MOST_WIRES_RECOMPUTED if statement.always_ends else MOST_WASM_WIRES_RECOMPUTED
    if statement.wires <= most:
        return public == to_ints(statement.values(key.curve)[1 : 1 + key.public_count])
    if isinstance(statement, PythonStatement):
        shape = statement.circuit.shape
        return public[shape.outputs :] == to_ints(statement._inputs[: shape.public_inputs])
    if isinstance(statement, WasmStatement) and key.circuit is not None:
        inputs = {value for words in statement._inputs.values() for value in to_ints(words)}
        return inputs.issuperset(public[key.circuit.shape.outputs :])
    return True
