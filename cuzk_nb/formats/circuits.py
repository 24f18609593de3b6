"""Circuits and statements from whatever a user has in hand, and writing them for snarkjs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.circuits.given_values import GivenValues
from cuzk_nb.circuits.statement import Statement, Workload
from cuzk_nb.errors import CuzkError, InputError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.formats.r1cs import R1csFile, load_r1cs, write_r1cs
from cuzk_nb.formats.sources import Contents
from cuzk_nb.formats.wtns import load_witness, write_witness
from cuzk_nb.storage import Destination, check_outputs


def as_circuit(given: Any) -> Circuit:
    if isinstance(given, str | os.PathLike | Contents):
        return load_r1cs(given)
    circuit = given.circuit if isinstance(given, Statement | Workload) else given
    if not isinstance(circuit, Circuit):
        raise InputError(
            "expected a circuit: a function decorated with @cz.circuit, one from %%circom, a "
            f"workload, or the path or bytes of an .r1cs file; got {type(given).__name__}"
        )
    return circuit


def as_statement(given: Any) -> Statement:
    if isinstance(given, Statement):
        return given
    if isinstance(given, str | os.PathLike | bytes):
        return load_witness(given)
    # These may also be a list of small values, which starts with 1. No file does.
    if isinstance(given, bytearray | memoryview) and bytes(given[:1])[:1] != b"\1":
        return load_witness(given)
    if isinstance(given, Mapping):
        raise InputError("inputs by name need the circuit's .wasm: use --wasm, or cz.load_wasm")
    if isinstance(given, Circuit):
        advice = (
            "call it with its inputs to get a statement"
            if callable(given)
            else "prove a statement of it"
        )
        raise InputError(f"{given.name} is a circuit: {advice}")
    if isinstance(given, set) or not isinstance(given, Iterable):
        raise InputError(
            "expected a witness (the path or bytes of a .wtns file, or a value for every wire) or "
            f"a statement; got {type(given).__name__}"
        )
    try:
        return GivenValues.from_values(given)
    except CuzkError:
        raise
    except Exception as error:  # The user's own iterable raised it, so it may show a secret.
        raise InputError(f"reading the witness's values raised {type(error).__name__}") from error


def save_r1cs(circuit: Any, path: Destination) -> None:
    """Writes a circuit's constraints as an `.r1cs`, to a path or an open binary file."""
    circuit = as_circuit(circuit)
    # Written over its own file, a circuit would lose the labels that circom gave its wires.
    inputs = [circuit.path] if isinstance(circuit, R1csFile) else []
    check_outputs([(path, FileKind.R1CS)], inputs)
    write_r1cs(circuit, path)


def save_witness(statement: Any, path: Destination) -> None:
    """Computes a statement's witness and writes it as a `.wtns`. The file holds the secrets.

    An open binary file may stand for the path.
    """
    statement = as_statement(statement)
    if statement.curve is None:
        raise InputError("a bare list of values names no curve, and a .wtns needs one")
    check_outputs([(path, FileKind.WITNESS)])
    write_witness(statement.values(statement.curve), statement.curve, path)
