"""`cuzk-nb export`: a verification key, a Solidity verifier, or the arguments of a call to it."""

import argparse
from collections.abc import Callable
from typing import Any

import cuzk_nb as cz
from cuzk_nb.cli.parsers import add_parser
from cuzk_nb.errors import naming
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.storage import check_outputs, write_files

_KEY_HELP = "a proving key or a verification key"


def add_command(commands: Any) -> None:
    summary = "write a verification key, a Solidity verifier or its calldata"
    kinds = add_parser(commands, "export", summary).add_subparsers(required=True, metavar="WHAT")

    def kind(
        name: str, run: Callable[[argparse.Namespace], None], summary: str
    ) -> Callable[..., Any]:
        sub = add_parser(kinds, name, summary)
        sub.set_defaults(command=run)
        return sub.add_argument

    add = kind("vk", _vk, "write snarkjs's verification_key.json")
    add("key", metavar="KEY", help=_KEY_HELP)
    add("output", metavar="OUT.json")

    add = kind("solidity", _solidity, "write a contract that verifies the key's proofs")
    add("key", metavar="KEY", help=f"{_KEY_HELP}, on BN254")
    add("output", metavar="OUT.sol")

    add = kind("calldata", _calldata, "print the arguments of the contract's verifyProof")
    add("public", metavar="PUBLIC.json")
    add("proof", metavar="PROOF.json")


def _vk(options: argparse.Namespace) -> None:
    check_outputs([(options.output, FileKind.VERIFICATION_KEY)], [options.key])
    vk = cz.load_vk(options.key)
    cz.save_vk(vk, options.output)
    print(f"wrote {options.output}: {vk.curve}, {vk.public_count:,} public")


def _solidity(options: argparse.Namespace) -> None:
    check_outputs([(options.output, FileKind.OTHER)], [options.key])
    vk = cz.load_vk(options.key)
    with naming(options.key):
        source = cz.solidity(vk)
    write_files({options.output: source.encode()})
    print(f"wrote {options.output}: contract Groth16Verifier, {vk.public_count:,} public")


def _calldata(options: argparse.Namespace) -> None:
    print(cz.calldata(cz.load_proof(options.proof, options.public)))
