"""`%%prove` and `%gpu_timeline`."""

import argparse
import keyword
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import CircuitError, CuzkError, InputError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.choice import BACKENDS
from cuzk_nb.magics.cell import evaluate, users_line
from cuzk_nb.magics.status import status_line
from cuzk_nb.pipeline.key_cache import KeyCache
from cuzk_nb.pipeline.prover import as_jobs
from cuzk_nb.pipeline.run import Run
from cuzk_nb.views.card import Card


@magics_class
class ProverMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.keys = KeyCache()
        self._last_run: Run | None = None

    @magic_arguments()
    @argument("--key", help="a .zkey or .params file, or a variable; default: set one up")
    @argument("--wasm", help="circom's witness generator; the body then gives its inputs")
    @argument("--r1cs", help="the constraints: for a .params, for setup, or to explain a failure")
    @argument("--backend", choices=BACKENDS, default="auto", help="default: the GPU, if usable")
    @argument("--jobs", type=int, default=1, metavar="N", help="prove it N times")
    @argument("--no-verify", action="store_true", help="skip checking each proof")
    @argument("-o", dest="output", metavar="NAME", help="bind the run to this variable")
    @cell_magic
    def prove(self, line: str, cell: str) -> None:
        """Prove the cell's last expression with Groth16, and verify the proof.

        The body is Python, or JSON. Its value is a statement, a workload, a witness (the path of a
        .wtns file, or a value for every wire), with --wasm the inputs, or a list of those::

            %%prove --key circuit.zkey -o run
            "witness.wtns"

            %%prove --key circuit.zkey --wasm circuit.wasm
            {"a": 3, "b": "11"}

        Without --key, a single-party setup makes one and caches it. The key stays loaded until
        another is used, so running the cell again is quick.
        """
        with _as_usage_error():
            options = _parse(self.prove, line)
            if options.jobs < 1:
                raise InputError(f"--jobs: expected 1 or more, got {options.jobs}")
            jobs = list(as_jobs(evaluate(self.shell, cell)))
            with status_line(self.shell):
                if options.wasm:
                    jobs = list(map(self.keys.wasm(options.wasm), jobs))
                prover = self.keys.prover(self._key(options, jobs), options.backend)
                progress.report(f"proving on {prover.device}")
                run = prover.run(jobs * options.jobs, verify=not options.no_verify)
        self._last_run = run
        if options.output:
            self.shell.user_ns[options.output] = run
        display(Card(run))

    def _key(self, options: argparse.Namespace, jobs: list[Any]) -> ProvingKey:
        circuit = self.keys.r1cs(options.r1cs) if options.r1cs else None
        if isinstance(named := self.shell.user_ns.get(options.key), ProvingKey):
            return named
        if options.key:
            return self.keys.key(options.key, circuit)
        first = jobs[0] if jobs else None
        circuit = circuit or (
            first if isinstance(first, Circuit) else getattr(first, "circuit", None)
        )
        if not isinstance(circuit, Circuit):
            raise InputError("this needs a key: give --key, or --r1cs to have one set up")
        return self.keys.set_up(circuit, options.backend)

    @magic_arguments()
    @argument("run", nargs="?", help="a variable that holds a run; default: the last one")
    @argument("-o", dest="output", metavar="NAME", help="bind the timeline to this variable")
    @line_magic
    def gpu_timeline(self, line: str) -> None:
        """Draw when each stage of a run ran: from CUDA events on a GPU."""
        from cuzk_nb.views.timeline_plot import TimelineView

        with _as_usage_error():
            options = _parse(self.gpu_timeline, line)
            run = self.shell.user_ns.get(options.run) if options.run else self._last_run
            if not isinstance(run, Run):
                problem = f"{options.run} is not a run" if options.run else "there is no run yet"
                raise InputError(f"{problem}: make one with %%prove")
        if options.output:
            self.shell.user_ns[options.output] = run.timeline
        display(TimelineView(run.timeline))


def _parse(magic: Any, line: str) -> argparse.Namespace:
    """Splits the line as a shell does; IPython's own splitting leaves the quotes in."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"cannot read the arguments: {str(error).lower()}") from None
    options: argparse.Namespace = magic.parser.parse_args(words)
    name = options.output
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise InputError(f"-o: expected a variable's name, got {name!r}")
    return options


@contextmanager
def _as_usage_error() -> Iterator[None]:
    """IPython shows a UsageError as one line, without a traceback."""
    try:
        yield
    except CircuitError as error:
        raise UsageError("\n  ".join([str(error), *users_line(error)])) from error
    except CuzkError as error:
        raise UsageError(str(error)) from error
