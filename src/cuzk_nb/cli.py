"""The `cuzk-nb` command. Arguments are in the order that snarkjs and rapidsnark take them."""

import argparse
import json
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.commands import doctor
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.formats.circuits import as_statement
from cuzk_nb.formats.proofs import FORMATS
from cuzk_nb.formats.snarkjs import vk_json
from cuzk_nb.groth16.checks import check_fits
from cuzk_nb.groth16.verify import objection
from cuzk_nb.kernels.choice import BACKENDS
from cuzk_nb.storage import StrPath, as_path, check_writable, real_path, replacing
from cuzk_nb.views.card import Card

SUCCESS, NOT_VERIFIED, BAD_INPUT = 0, 1, 2


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return options.command(options) or SUCCESS
    except cz.CuzkError as error:
        _say(str(error))
        return NOT_VERIFIED if isinstance(error, ProofError) else BAD_INPUT
    except MemoryError:
        _say("the host ran out of memory")
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `cuzk-nb bench | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _say(message: str) -> None:
    print(f"cuzk-nb: {message}", file=sys.stderr)


def _prove(options: argparse.Namespace) -> None:
    inputs = [options.key, options.witness, options.wasm, options.r1cs]
    _check_outputs([options.proof, options.public], inputs)
    key = cz.load_key(options.key, r1cs=options.r1cs)
    given = cz.load_wasm(options.wasm)(options.witness) if options.wasm else options.witness
    statement = as_statement(given)
    check_fits(key, statement)  # before the key goes to the device
    with cz.Prover(key, options.backend) as prover:
        run = prover.run([statement], verify=not options.no_verify)
    cz.save_proof(run.proofs[0], options.proof, options.public, format=options.format)
    print(Card(run))


def _setup(options: argparse.Namespace) -> None:
    _check_outputs([options.zkey, *filter(None, [options.vk])], [options.r1cs])
    key = cz.setup(options.r1cs, backend=options.backend)
    with ExitStack() as stack:  # A new key must not be left beside an old verification key.
        if options.vk:
            file = stack.enter_context(replacing(options.vk))
            file.write(vk_json(key.vk))
            file.flush()
        cz.save_key(key, options.zkey)
    print(f"wrote {options.zkey}: {key.curve}, {key.wires:,} wires, domain {key.domain_size:,}")


def _check_outputs(outputs: list[StrPath], inputs: list[StrPath | None]) -> None:
    check_writable(*outputs)
    read = {real_path(path) for path in inputs if path}
    for path in outputs:
        if real_path(path) in read:
            raise InputError(f"{path}: named as an input and as an output")


def _verify(options: argparse.Namespace) -> None:
    vk = cz.load_vk(options.vk)
    reason = objection(vk, cz.load_proof(options.proof, options.public, index=options.index))
    if reason is not None:
        raise ProofError(f"{options.proof}: the proof does not verify: {reason}")
    print("proof verified")


def _demo(options: argparse.Namespace) -> None:
    folder = as_path(options.output)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make this folder: {error.strerror}") from None
    print("Proving membership in a Merkle tree, from a circom key and witness.")
    key = cz.load_key(example.KEY)
    with cz.Prover(key, options.backend) as prover:
        run = prover.run([example.WITNESS])
    print(Card(run))
    cz.save_proof(run.proofs[0], folder / "proof.json", folder / "public.json")
    cz.save_vk(key, folder / "verification_key.json")
    cz.save_timeline(run, folder / "timeline.html")
    print(f"The proof is in {folder}. Open {folder / 'timeline.html'} to see its stages.")


def _timeline(options: argparse.Namespace) -> None:
    outputs = {x: getattr(options, x) for x in ("html", "trace", "chrome") if getattr(options, x)}
    _check_outputs(list(outputs.values()), [options.log])
    timeline = cz.load_timeline(options.log, workers_per_device=options.workers_per_device)
    for kind, path in outputs.items():
        cz.save_timeline(timeline, path, format=kind)
    print(
        json.dumps(timeline.summary(), indent=1)
        if options.json
        else f"{timeline.title}\n{timeline.report()}"
    )


def _bench(options: argparse.Namespace) -> None:
    from cuzk_nb.commands import bench  # Its workloads would slow every other command's start.

    tables = not options.no_tables
    bench.main(options.rows, options.backend, options.repeats, tables=tables, as_json=options.json)


def _doctor(_: argparse.Namespace) -> int:
    return SUCCESS if doctor.main() else NOT_VERIFIED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cuzk-nb",
        description="A Groth16 prover for CUDA and the CPU.",
        epilog="Exit status: 0 success, 1 a proof that does not verify, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=f"cuzk-nb {cz.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], int | None], summary: str, *, proves: bool
    ) -> Callable[..., Any]:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(command=run)
        if proves:
            sub.add_argument(
                "--backend", choices=BACKENDS, default="auto", help="default: the GPU, if usable"
            )
        return sub.add_argument

    add = command("prove", _prove, "prove a witness and write snarkjs's JSON", proves=True)
    add("key", metavar="KEY", help="a Groth16 .zkey, or bellman's .params")
    add("witness", metavar="WITNESS", help="a .wtns file; with --wasm, input.json")
    add("proof", metavar="PROOF.json", help="where to write the proof")
    add("public", metavar="PUBLIC.json", help="where to write the public signals")
    add("--wasm", metavar="FILE", help="circom's witness generator")
    add("--r1cs", metavar="FILE", help="the constraints: for a .params, or to explain a failure")
    add("--format", choices=FORMATS, default="snarkjs", help="of the proof; bellman is 192 bytes")
    add("--no-verify", action="store_true", help="skip checking the proof")

    add = command("verify", _verify, "check a proof", proves=False)
    add("vk", metavar="VK", help="verification_key.json, bellman's .vk, or the proving key")
    add("public", metavar="PUBLIC.json")
    add("proof", metavar="PROOF", help="proof.json, or bellman's 192 bytes")
    add("--index", type=int, metavar="N", help="which of several bellman proofs in the file")

    add = command("setup", _setup, "make a key for development, with no ceremony", proves=True)
    add("r1cs", metavar="CIRCUIT.r1cs")
    add("zkey", metavar="OUT.zkey")
    add("--vk", metavar="VK.json", help="also write the verification key")

    add = command("timeline", _timeline, "diagnose a cuzk log or a saved trace", proves=False)
    add("log", metavar="LOG")
    add("--json", action="store_true", help="print the summary as JSON")
    add("--html", metavar="FILE", help="write the plots as a page that works offline")
    add("--trace", metavar="FILE", help="write it in cuzk-nb's own format")
    add("--chrome", metavar="FILE", help="write it for Perfetto")
    add("--workers-per-device", type=int, metavar="N", help="for a log of several GPUs")

    add = command("demo", _demo, "prove an example and draw its timeline", proves=True)
    add("--output", default="demo-output", metavar="FOLDER", help="default: %(default)s")

    add = command("bench", _bench, "time kernels and proofs, checking every result", proves=True)
    add("rows", nargs="*", metavar="ROW", help="as in msm-g1/bn254/20; default: a standard set")
    add("--no-tables", action="store_true", help="do without precomputed tables")
    add("--repeats", type=int, default=5, metavar="N", help="timed runs a row (default: 5)")
    add("--json", action="store_true", help="print JSON instead of a table")

    command("doctor", _doctor, "describe this machine and try each backend", proves=False)
    return parser
