"""`%%prove`, `%%circom` and `%gpu_timeline`.

What a plain `%%prove` does not need is imported where it is used, to keep `%load_ext` quick.
"""

import argparse
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import cell_magic, line_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments
from IPython.display import display

from cuzk_nb import progress
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.choice import BACKENDS
from cuzk_nb.magics.arguments import bind, parse
from cuzk_nb.magics.cell import evaluate
from cuzk_nb.magics.completion import flag_matcher
from cuzk_nb.magics.knobs import KnobDefaults, flags_for, knob_arguments, tuning_of
from cuzk_nb.magics.loaded_keys import LoadedKeys
from cuzk_nb.magics.status import empty_output, has_widgets, status_line
from cuzk_nb.magics.usage_errors import as_usage_error, restore_interrupts, shorten_interrupts
from cuzk_nb.pipeline.jobs import Job, as_list_of_work
from cuzk_nb.pipeline.run import Run
from cuzk_nb.prover import Prover
from cuzk_nb.scheduling.tuning import Tuning, flag
from cuzk_nb.views.card import Card

if TYPE_CHECKING:
    from cuzk_nb.magics.timeline_magic import TimelineMagic
    from cuzk_nb.views.console import Console


@magics_class
class ProverMagics(KnobDefaults):  # type: ignore[misc]
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.keys = LoadedKeys()
        self._last_run: Run | None = None
        self._newest_console: Console | None = None
        """The console that last started a run, unless a cell has stopped that since."""
        self._timeline_magic: TimelineMagic | None = None
        self._matchers = [
            flag_matcher(shell, "%%prove", self.prove),
            flag_matcher(shell, "%%circom", self.circom),
            flag_matcher(shell, "%gpu_timeline", self.gpu_timeline),
        ]
        self.shell.Completer.custom_matchers += self._matchers
        shorten_interrupts(shell)

    def close(self) -> None:
        """Stops what runs in the background, and frees the keys."""
        self._stop_console()
        if self._timeline_magic is not None:
            self._timeline_magic.stop_watching()
        self.keys.clear()
        restore_interrupts(self.shell)
        while self._matchers:
            self.shell.Completer.custom_matchers.remove(self._matchers.pop())

    def _stop_console(self) -> None:
        console, self._newest_console = self._newest_console, None
        if console is not None:
            console.stop()

    @magic_arguments()
    @argument("--key", help="a .zkey, .params or .cuzk, or a variable; default: set one up")
    @argument("--params", metavar="FOLDER", help="where Filecoin's keys are, for a Filecoin job")
    @argument("--check-digest", action="store_true", help="refuse any key but the network's")
    @argument("--wasm", help="circom's witness generator; the body then gives its inputs")
    @argument("--r1cs", help="the constraints: for a .params, for setup, or to explain a failure")
    @argument("--backend", choices=BACKENDS, default="auto", help="default: the GPU, if usable")
    @argument("--cluster", metavar="NAME", help="prove on the workers of this distributed.Client")
    @argument("--jobs", type=int, default=1, metavar="N", help="prove it N times")
    @argument("--no-verify", action="store_true", help="skip checking each proof")
    @argument("--widgets", action="store_true", help="show knobs that prove again, and live plots")
    @knob_arguments
    @argument(
        "--tune",
        nargs="?",
        const=30.0,
        type=float,
        metavar="SECONDS",
        help="search for the best knobs, by default for 30 s; -o then binds the table",
    )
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

            %%prove --params /data/zk/params
            cz.filecoin.porep("c1.json")

        Without a key, a single-party setup makes one and caches it. Keys stay loaded, so running
        the cell again is quick. `%config ProverMagics` lists the knobs' defaults.
        """
        with as_usage_error():
            options = parse(self.prove, line)
            if options.jobs < 1:
                raise InputError(f"--jobs: expected 1 or more, got {options.jobs}")
            if options.widgets and (options.tune is not None or not has_widgets(self.shell)):
                raise InputError("--widgets needs a notebook, and does not go with --tune")
            tuning, cluster = tuning_of(options, self), self.shell.user_ns.get(options.cluster)
            if options.cluster and cluster is None:
                raise InputError(f"--cluster: there is no variable named {options.cluster}")
            self._stop_console()  # Its run would keep this one waiting.
            jobs = as_list_of_work(evaluate(self.shell, cell))
            with status_line(self.shell):
                if options.wasm:
                    jobs = [_through(self.keys.wasm(options.wasm), job) for job in jobs]
                prover = self.keys.prover(self._key(options, jobs), options.backend, cluster)
                progress.tick(f"proving on {prover.device}")
                jobs = jobs * options.jobs
                if options.widgets:
                    self._console(prover, jobs, tuning, options)
                elif options.tune is None:
                    self._prove(prover, jobs, tuning, options)
                else:
                    self._tune(prover, jobs, tuning, options)

    def _tune(
        self, prover: Prover, jobs: list[Any], tuning: Tuning, options: argparse.Namespace
    ) -> None:
        from cuzk_nb.tuner import TuneResult, tune_or_keep

        def keep(result: TuneResult) -> None:
            self._last_run = result.run
            bind(self.shell, options, result)
            display(replace(result, _flags_for=lambda best: flags_for(best, self)))

        keep(tune_or_keep(prover, jobs, tuning, options.tune, keep))

    def _prove(
        self, prover: Prover, jobs: list[Any], tuning: Tuning, options: argparse.Namespace
    ) -> None:
        """Runs the jobs. It shows and binds what finished, even after a failure or an interrupt."""
        before = prover.last_run
        try:
            prover.run(jobs, tuning, verify=not options.no_verify)
        finally:
            if (run := prover.last_run) is not None and run is not before:
                self._last_run = run
                bind(self.shell, options, run)
                if run.proofs:
                    display(Card(run))

    def _console(
        self, prover: Prover, jobs: list[Any], tuning: Tuning, options: argparse.Namespace
    ) -> None:
        from cuzk_nb.views.console import Console
        from cuzk_nb.views.live import bundle

        def line_for(tuning: Tuning) -> str:
            return f"{_command(options)} {flags_for(tuning, self)}"

        def starting() -> None:
            """Any console may start a run at any time, and that run is then the one to stop."""
            if self._newest_console is not console:
                self._stop_console()
                self._newest_console = console

        def finished(run: Run | None, still: dict[str, Any]) -> None:
            # A run that a later cell has stopped must not replace that cell's result.
            if run is not None and self._newest_console is console:
                self._last_run = run
                bind(self.shell, options, run)
            handle.update(still, raw=True)

        verify = not options.no_verify
        console = Console(prover, jobs, tuning, line_for, starting, finished, verify=verify)
        display(
            bundle(console.box, "(knobs and live plots, which need a running kernel)"), raw=True
        )
        handle = empty_output()
        console.start()

    def _key(self, options: argparse.Namespace, jobs: list[Any]) -> ProvingKey:
        first = _first_work(jobs)
        own = first if isinstance(first, Circuit) else getattr(first, "circuit", None)
        if options.check_digest and options.params is None:
            raise InputError("--check-digest is for the key that --params finds")
        if options.params is not None:
            if options.key or options.r1cs:
                raise InputError("--params finds the key, so it does not go with --key or --r1cs")
            return self.keys.filecoin_key(options.params, first, checked=options.check_digest)
        circuit = self.keys.r1cs(options.r1cs) if options.r1cs else None
        if isinstance(named := self.shell.user_ns.get(options.key), ProvingKey):
            return named if circuit is None else self.keys.with_circuit(named, circuit)
        if options.key:
            needed = own if isinstance(own, Circuit) and own.follows_bellman else None
            return self.keys.key(options.key, circuit or needed)
        if not isinstance(circuit := circuit or own, Circuit):
            raise InputError("this needs a key: give --key, or --r1cs to have one set up")
        return self.keys.set_up(circuit, "auto" if options.cluster else options.backend)

    @magic_arguments()
    @argument(
        "-l", dest="libraries", action="append", metavar="FOLDER", help="look for includes here too"
    )
    @argument("--curve", default="bn254", metavar="bn254|bls12-381", help="default: bn254")
    @argument("--O0", dest="level", action="store_const", const=0, help="simplify nothing")
    @argument("--O1", dest="level", action="store_const", const=1, help="merge equal signals")
    @argument("--O2", dest="level", action="store_const", const=2, help="remove linear constraints")
    @argument("-o", dest="output", metavar="NAME", help="bind the circuit to this variable")
    @cell_magic
    def circom(self, line: str, cell: str) -> None:
        """Compile the cell with the `circom` or `circom2` on the PATH, and show the circuit's size.

        ::

            %%circom -o circuit -l node_modules
            pragma circom 2.0.0;
            include "circomlib/circuits/comparators.circom";
            component main = IsZero();

        Then `circuit({"in": 3})` is a statement, which `%%prove` proves without any flag. The
        result is cached until the cell, a file that it includes or the compiler changes.
        """
        from cuzk_nb.magics.circom_cell import compile_cell

        with as_usage_error():
            options = parse(self.circom, line)
            with status_line(self.shell):
                circuit = compile_cell(options, cell)
            bind(self.shell, options, circuit)
            display(circuit)

    @magic_arguments()
    @argument(
        "sources", nargs="*", help="runs, timelines, traces or cuzk logs; default: the last run"
    )
    @argument("--live", action="store_true", help="watch the GPUs now, whoever is using them")
    @argument("--daemon", metavar="ADDRESS", help="watch a running `cuzk-nb serve`")
    @argument("--widgets", action="store_true", help="with --daemon: show knobs that change it")
    @argument("--tls-cert", metavar="FILE", help="with --daemon: your certificate")
    @argument("--tls-key", metavar="FILE", help="its private key")
    @argument("--tls-ca", metavar="FILE", help="the authority that signed the daemon's")
    @argument("--seconds", type=float, metavar="N", help="with --live or --daemon: block this long")
    @argument("--what-if", action="store_true", help="show sliders that predict other settings")
    @argument("--save", metavar="FILE", help="also write the first: .html, .log, or else a trace")
    @argument("--workers-per-device", type=int, metavar="N", help="for a log of several GPUs")
    @argument("-o", dest="output", metavar="NAME", help="bind the first timeline to this variable")
    @line_magic
    def gpu_timeline(self, line: str) -> None:
        """Draw what the device did and why it idled, and name the bottleneck.

        ::

            %gpu_timeline                  the last run
            %gpu_timeline before after     runs, compared stage by stage
            %gpu_timeline daemon.log       a cuzk log or a saved trace
            %gpu_timeline recorded:phase7  a run recorded on an H100
            %gpu_timeline --live           the GPUs now, until Stop is pressed
            %gpu_timeline live:last        what --live or --daemon saw before it last stopped
            %gpu_timeline --daemon ADDRESS a daemon's recent past and its present
            %gpu_timeline --what-if        sliders that predict what other knobs would gain
        """
        from cuzk_nb.magics.timeline_magic import TimelineMagic

        self._timeline_magic = self._timeline_magic or TimelineMagic(self.shell)
        with as_usage_error():
            self._timeline_magic.run(parse(self.gpu_timeline, line), self._last_run)


def _first_work(jobs: list[Any]) -> Any:
    """What the first job starts with. An iterator is not opened, since that would use it up."""
    first = jobs[0] if jobs else None
    what = first.what if isinstance(first, Job) else first
    return what if isinstance(what, Iterator) else next(iter(as_list_of_work(what)), None)


def _through(generator: Callable[[Any], Any], job: Any) -> Any:
    """Turns a job's inputs into statements, by calling circom's witness generator on each."""
    if isinstance(job, Job):
        return replace(job, what=list(map(generator, as_list_of_work(job.what))))
    return generator(job)


def _command(options: argparse.Namespace) -> str:
    """The line that runs the cell plainly, without its knobs."""
    words = ["%%prove"]
    for name in ("key", "params", "wasm", "r1cs", "cluster"):
        if value := getattr(options, name):
            words += [flag(name), value]
    if options.backend != "auto":
        words += ["--backend", options.backend]
    if options.output:
        words += ["-o", options.output]
    if options.jobs > 1:
        words += ["--jobs", str(options.jobs)]
    words += [flag(name) for name in ("check_digest", "no_verify") if getattr(options, name)]
    return shlex.join(words)
