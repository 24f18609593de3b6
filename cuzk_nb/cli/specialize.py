"""`cuzk-nb specialize`: writes a key's faster form."""

import argparse
from collections.abc import Callable
from typing import Any

import cuzk_nb as cz
from cuzk_nb.cli.one_off import backend_for
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.storage import as_path, check_outputs


def add_command(command: Callable[..., Callable[..., Any]]) -> None:
    add = command(
        "specialize", _specialize, "transform a key so that it proves faster", proves=True
    )
    add("key", metavar="KEY", help="a .zkey or a .params")
    add("output", metavar="OUT.cuzk")
    add("--r1cs", metavar="FILE", help="the constraints; a key with a Filecoin name needs none")


def _specialize(options: argparse.Namespace) -> None:
    from cuzk_nb.filecoin import parameters
    from cuzk_nb.formats.key_files import check_cuzk_name

    check_outputs([(options.output, FileKind.CUZK_KEY)], [options.key, options.r1cs])
    circuit = options.r1cs
    if circuit is None and (named := parameters.named_by(as_path(options.key))):
        circuit = cz.filecoin.circuit(named[0], named[1].name)
    key = cz.load_key(options.key, r1cs=circuit)
    check_cuzk_name(as_path(options.output), key.vk)
    backend = backend_for(options.backend, "specialize", key.curve, key.domain_size)
    key = cz.specialize(key, backend=backend)
    cz.save_key(key, options.output)
    rows = f"{len(key.h_query.points):,} of {key.domain_size:,} rows"
    print(f"wrote {options.output}: {key.curve}, {key.wires:,} wires, H keeps {rows}")
    print("Try a proof with it: specialising cannot check the constraints' matrix C.")
