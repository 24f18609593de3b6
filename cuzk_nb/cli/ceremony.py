"""`cuzk-nb setup`, `contribute` and `check-key`: the commands that make a key and check it."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import cuzk_nb as cz
from cuzk_nb.cli.one_off import backend_for
from cuzk_nb.errors import InputError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.formats.circuits import as_circuit
from cuzk_nb.formats.key_files import warn_if_forgeable
from cuzk_nb.formats.snarkjs import vk_json
from cuzk_nb.storage import as_path, check_outputs, replacing


def add_commands(command: Callable[..., Callable[..., Any]]) -> None:
    summary = "make a key: from a .ptau for a ceremony, or without one for development"
    add = command("setup", _setup, summary, proves=True)
    add("r1cs", metavar="CIRCUIT.r1cs")
    add("ptau", nargs="?", metavar="POT.ptau", help="prepared powers of tau")
    add("zkey", metavar="OUT.zkey")
    add("--vk", metavar="VK.json", help="also write the verification key")

    add = command("contribute", _contribute, "add a contribution to a key", proves=True)
    add("key", metavar="IN.zkey")
    add("zkey", metavar="OUT.zkey")
    add("--name", default="", metavar="TEXT", help="a label for the contribution")

    summary = "check a key against its circuit and .ptau, and list its contributions"
    add = command("check-key", _check_key, summary, proves=True)
    add("r1cs", metavar="CIRCUIT.r1cs")
    add("ptau", metavar="POT.ptau")
    add("key", metavar="KEY.zkey")


def take_leftover(options: argparse.Namespace, leftovers: list[str]) -> None:
    """If an option stands among `setup`'s three paths, argparse leaves the last one over."""
    is_a_path = len(leftovers) == 1 and not leftovers[0].startswith("-")
    if is_a_path and options.command is _setup and options.ptau is None:
        options.ptau, options.zkey = options.zkey, leftovers.pop()


def _setup(options: argparse.Namespace) -> None:
    outputs = [(options.zkey, FileKind.ZKEY)]
    if options.vk:
        outputs.append((options.vk, FileKind.VERIFICATION_KEY))
    check_outputs(outputs, [options.r1cs, options.ptau])
    if as_path(options.zkey).suffix == ".ptau":
        raise InputError(f"{options.zkey}: expected OUT.zkey after the .ptau")
    circuit = as_circuit(options.r1cs)
    backend = backend_for(options.backend, "setup", circuit.curve, circuit.shape.domain_size)
    key = cz.setup(circuit, ptau=options.ptau, backend=backend)
    with ExitStack() as stack:  # A new key must not be left beside an old verification key.
        if options.vk:
            file = stack.enter_context(replacing(options.vk))
            file.write(vk_json(key.vk))
            file.flush()
        cz.save_key(key, options.zkey)
    print(f"wrote {options.zkey}: {key.curve}, {key.wires:,} wires, domain {key.domain_size:,}")
    if options.ptau is not None:
        print(key.ceremony)
        warn_if_forgeable(key.vk, options.vk or options.zkey)


def _contribute(options: argparse.Namespace) -> None:
    from cuzk_nb.ceremony.given_key import whole_key

    check_outputs([(options.zkey, FileKind.ZKEY)], [options.key])
    key = whole_key(options.key)
    backend = backend_for(options.backend, "contribute", key.curve, key.domain_size)
    key = cz.contribute(key, name=options.name, backend=backend)
    cz.save_key(key, options.zkey)
    print(f"wrote {options.zkey}: {key.ceremony}")


def _check_key(options: argparse.Namespace) -> None:
    circuit = as_circuit(options.r1cs)
    backend = backend_for(options.backend, "check", circuit.curve, circuit.shape.domain_size)
    ceremony = cz.check_key(options.key, circuit, ptau=options.ptau, backend=backend)
    print(f"key verified: {ceremony}")
