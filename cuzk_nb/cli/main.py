"""The `cuzk-nb` command. Arguments are in the order that snarkjs and rapidsnark take them."""

import argparse
import json
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import cuzk_nb as cz
from cuzk_nb.cli import ceremony, export, filecoin, serve, specialize
from cuzk_nb.cli.exit_status import FAILED, SUCCESS, exit_status_of, say
from cuzk_nb.cli.one_off import backend_for
from cuzk_nb.cli.parsers import add_backend_flag, add_parser
from cuzk_nb.errors import BackendError, ProofError
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.formats.circuits import as_statement
from cuzk_nb.formats.proofs import FORMATS
from cuzk_nb.formats.wtns import write_witness
from cuzk_nb.groth16.checks import check_fits
from cuzk_nb.groth16.verify import objection
from cuzk_nb.storage import as_path, check_outputs


def main(arguments: Sequence[str] | None = None) -> int:
    return exit_status_of(lambda: _run(arguments))


def _run(arguments: Sequence[str] | None) -> int:
    options, leftovers = (parser := _parser()).parse_known_args(arguments)
    ceremony.take_leftover(options, leftovers)
    if leftovers:
        parser.error(f"unrecognized arguments: {' '.join(leftovers)}")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        return options.command(options) or SUCCESS


def _prove(options: argparse.Namespace) -> None:
    from cuzk_nb.views.card import Card  # It needs the pipeline, which `verify` does not.

    outputs = [(options.proof, FileKind.OTHER), (options.public, FileKind.PUBLIC_SIGNALS)]
    check_outputs(outputs, [options.key, options.witness, options.wasm, options.r1cs])
    key = cz.load_key(options.key, r1cs=options.r1cs)
    given = cz.load_wasm(options.wasm)(options.witness) if options.wasm else options.witness
    statement = as_statement(given)
    check_fits(key, statement)  # This fails before the key goes to the device.
    backend = backend_for(options.backend, "prove", key.curve, key.domain_size)
    with cz.Prover(key, backend) as prover:
        run = prover.run([statement], verify=not options.no_verify)
    cz.save_proof(run.proofs[0], options.proof, options.public, format=options.format)
    print(Card(run))


def _witness(options: argparse.Namespace) -> None:
    check_outputs([(options.wtns, FileKind.WITNESS)], [options.wasm, options.inputs])
    circuit = cz.load_wasm(options.wasm)
    witness = circuit(options.inputs).witness(circuit.curve)
    write_witness(witness.values(), circuit.curve, options.wtns)
    print(f"wrote {options.wtns}: {circuit.curve}, {circuit.wires:,} wires")
    for note in witness.notes:
        print(f"note: {note}")
    if (compiled := circuit.generator.compiled) and (names := compiled.interpreted()):
        print(f"interpreted, not compiled: {', '.join(map(repr, names))}")


def _verify(options: argparse.Namespace) -> None:
    vk = cz.load_vk(options.vk)
    reason = objection(vk, cz.load_proof(options.proof, options.public, index=options.index))
    if reason is not None:
        raise ProofError(f"{options.proof}: the proof does not verify: {reason}")
    print("proof verified")


def _info(options: argparse.Namespace) -> None:
    from cuzk_nb.cli import info

    info.main(options.file)


def _demo(options: argparse.Namespace) -> None:
    from cuzk_nb.cli import demo  # Its plots would slow every other command's start.

    demo.main(as_path(options.output), options.backend)


def _timeline(options: argparse.Namespace) -> None:
    from cuzk_nb.views.export import write_timeline

    paths = {x: getattr(options, x) for x in ("html", "trace", "chrome") if getattr(options, x)}
    check_outputs([(path, FileKind.OTHER) for path in paths.values()], [options.log])
    timeline = cz.load_timeline(options.log, workers_per_device=options.workers_per_device)
    write_timeline(timeline, paths)
    print(
        json.dumps(timeline.summary(), indent=1)
        if options.json
        else f"{timeline.title}\n{timeline.report()}"
    )


def _bench(options: argparse.Namespace) -> None:
    from cuzk_nb.cli import bench  # Its workloads would slow every other command's start.

    rows, tables = options.rows, not options.no_tables
    try:
        bench.main(
            rows,
            options.backend,
            options.repeats,
            tables=tables,
            as_json=options.json,
            circuit=options.circuit and tuple(options.circuit),
        )
    except ProofError as error:  # The fault is the backend's, and not that of a user's proof.
        raise BackendError(str(error)) from None


def _doctor(_: argparse.Namespace) -> int:
    from cuzk_nb.cli import doctor

    return SUCCESS if doctor.main() else FAILED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cuzk-nb",
        description="A Groth16 prover for CUDA and the CPU.",
        epilog="Exit status: 0 success, 1 a proof or a key that does not verify, "
        "2 bad input or any other failure.",
    )
    parser.add_argument("--version", action="version", version=f"cuzk-nb {cz.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], int | None], summary: str, *, proves: bool
    ) -> Callable[..., Any]:
        sub = add_parser(commands, name, summary)
        sub.set_defaults(command=run)
        if proves:
            add_backend_flag(sub)
        return sub.add_argument

    add = command("prove", _prove, "prove a witness and write snarkjs's JSON", proves=True)
    add("key", metavar="KEY", help="a Groth16 .zkey, bellman's .params, or a .cuzk")
    add("witness", metavar="WITNESS", help="a .wtns file; with --wasm, input.json")
    add("proof", metavar="PROOF.json", help="where to write the proof")
    add("public", metavar="PUBLIC.json", help="where to write the public signals")
    add("--wasm", metavar="FILE", help="circom's witness generator")
    add("--r1cs", metavar="FILE", help="the constraints: for a .params, or to explain a failure")
    add("--format", choices=FORMATS, default="snarkjs", help="of the proof; bellman is 192 bytes")
    add("--no-verify", action="store_true", help="skip checking the proof")

    add = command("witness", _witness, "compute a circom circuit's witness", proves=False)
    add("wasm", metavar="CIRCUIT.wasm")
    add("inputs", metavar="INPUT.json")
    add("wtns", metavar="OUT.wtns")

    add = command("verify", _verify, "check a proof", proves=False)
    add("vk", metavar="VK", help="verification_key.json, bellman's .vk, or the proving key")
    add("public", metavar="PUBLIC.json")
    add("proof", metavar="PROOF", help="a proof as JSON or calldata, or bellman's 192 bytes")
    add("--index", type=int, metavar="N", help="which of several bellman proofs in the file")

    add = command("info", _info, "describe a key, a circuit, a witness or a .ptau", proves=False)
    add("file", metavar="FILE")

    ceremony.add_commands(command)
    specialize.add_command(command)
    export.add_command(commands)
    filecoin.add_command(commands)
    serve.add_command(commands)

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
    add("--circuit", nargs=3, metavar=("KEY", "WASM", "INPUT.json"), help="time your own circuit")
    add("--no-tables", action="store_true", help="do without precomputed tables")
    add("--repeats", type=int, default=5, metavar="N", help="timed runs a row (default: 5)")
    add("--json", action="store_true", help="print JSON instead of a table")

    command("doctor", _doctor, "describe this machine and try each backend", proves=False)
    return parser
