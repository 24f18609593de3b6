"""`cz.tune`: a search over the knobs that accepts a change only if it stands out from the noise."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from cuzk_nb import progress
from cuzk_nb.errors import BackendError, InputError
from cuzk_nb.machine import usable_cpus
from cuzk_nb.pipeline.jobs import as_list_of_work, split
from cuzk_nb.pipeline.run import Run
from cuzk_nb.prover import Prover, run_jobs
from cuzk_nb.scheduling.tuning import KNOBS, Tuning

_LEAST_REPEATS, _MOST_REPEATS = 3, 8
_STANDARD_ERRORS = 3
_LEAST_GAIN = 0.02
_UNFINISHED = "out of time"


@dataclass
class Trial:
    tuning: Tuning
    throughputs: list[float] = field(default_factory=list)
    """Proofs a second, in each timed run."""
    verdict: str = _UNFINISHED

    @property
    def mean(self) -> float:
        return statistics.fmean(self.throughputs) if self.throughputs else math.nan

    @property
    def standard_error(self) -> float:
        count = len(self.throughputs)
        return statistics.stdev(self.throughputs) / math.sqrt(count) if count > 1 else math.inf


def judge(challenger: Trial, best: Trial) -> str | None:
    """Returns `faster`, `slower`, `no clear gain`, or None if more runs could tell."""
    count = len(challenger.throughputs)
    if count < _LEAST_REPEATS:
        return "slower" if challenger.mean < 0.6 * best.mean else None
    gain = challenger.mean - best.mean
    noise = _STANDARD_ERRORS * math.hypot(challenger.standard_error, best.standard_error)
    if abs(gain) > max(noise, _LEAST_GAIN * best.mean):
        return "faster" if gain > 0 else "slower"
    return "no clear gain" if count >= _MOST_REPEATS or gain < _LEAST_GAIN * best.mean else None


@dataclass(frozen=True, repr=False)
class TuneResult:
    best: Tuning
    trials: list[Trial]
    run: Run
    """The last run with the best settings."""
    _flags_for: Callable[[Tuning], str] = Tuning.flags
    """A magic spells out more flags, so that they hold against its `%config` defaults."""

    @property
    def table(self) -> list[dict[str, Any]]:
        return [
            {
                "tuning": trial.tuning,
                "proofs_per_s": trial.mean,
                "standard_error": trial.standard_error,
                "runs": len(trial.throughputs),
                "verdict": trial.verdict,
            }
            for trial in self.trials
        ]

    def __repr__(self) -> str:
        lines = [f"{'proofs/s':>10} {'±':>7} {'runs':>4}  {'verdict':<14} settings"]
        for trial in self.trials:
            count = len(trial.throughputs)
            mean = f"{trial.mean:.3f}" if count else "-"
            error = f"{trial.standard_error:.3f}" if count > 1 else "-"
            figures = f"{mean:>10} {error:>7} {count:>4}"
            lines.append(f"{figures}  {trial.verdict:<14} {trial.tuning.flags()}")
        if not any(trial.verdict not in ("start", _UNFINISHED) for trial in self.trials):
            return "\n".join([*lines, "nothing was compared: the search needs more time"])
        return "\n".join([*lines, f"best: {self._flags_for(self.best)}"])


def tune(
    prover: Prover, jobs: Any, start: Tuning | None = None, *, seconds: float = 30
) -> TuneResult:
    """Proves `jobs` over and over, changing one knob at a time from `start`.

    A change is kept if it gains at least 2% and three standard errors. No run is begun that looks
    likely to pass the time budget, except the first. Give enough jobs to fill the pipeline.
    After an interrupt it prints what it has measured.
    """
    return tune_or_keep(prover, jobs, start, seconds, lambda found: progress.report(f"\n{found}"))


def tune_or_keep(
    prover: Prover,
    jobs: Any,
    start: Tuning | None,
    seconds: float,
    keep: Callable[[TuneResult], None],
) -> TuneResult:
    """Works as `tune` does. Before an interrupt goes on, `keep` gets the result so far."""
    if not isinstance(prover, Prover) or not seconds > 0:
        raise InputError("expected a cz.Prover, the jobs, and a number of seconds above 0")
    search = _Search(prover, as_list_of_work(jobs), time.monotonic() + seconds)
    best = Trial(start or Tuning(), verdict="start")
    trials = [best]
    best_run = search.run(best.tuning)  # Untimed: the first run loads and plans.
    try:
        while len(best.throughputs) < _LEAST_REPEATS:
            best_run = search.timed(best)
        for name, value in _changes(prover):
            tuning = replace(best.tuning, **{name: value})
            if any(tuning == trial.tuning for trial in trials):
                continue
            trials.append(trial := Trial(tuning))
            run = search.challenge(trial, best)
            if run is not None and trial.verdict == "faster":
                best, best_run = trial, run
    except (TimeoutError, KeyboardInterrupt) as ending:
        trials = [trial for trial in trials if trial.throughputs or trial is best]
        if isinstance(ending, KeyboardInterrupt):
            keep(TuneResult(best.tuning, trials, best_run))
            raise
    return TuneResult(best.tuning, trials, best_run)


class _Search:
    def __init__(self, prover: Prover, jobs: list[Any], deadline: float) -> None:
        self._prover, self._jobs, self._deadline = prover, jobs, deadline
        self._last_seconds: float | None = None

    def run(self, tuning: Tuning) -> Run:
        if self._last_seconds and time.monotonic() + self._last_seconds > self._deadline:
            raise TimeoutError
        progress.tick(f"trying {tuning.flags()}")
        with progress.reporting_to(lambda _: None):
            # Tables that appeared in mid-search would pass for the effect of a knob.
            run = run_jobs(self._prover, split(self._jobs), tuning, table_share=0)
        self._last_seconds = run.seconds
        return run

    def timed(self, trial: Trial) -> Run:
        """A run that had to load or plan anything warms up the next one, and is not counted."""
        run = self.run(trial.tuning)
        if any(span.kind == "load" for span in run.timeline.spans):
            run = self.run(trial.tuning)
        trial.throughputs.append(len(run.proofs) / run.seconds)
        return run

    def challenge(self, trial: Trial, best: Trial) -> Run | None:
        try:
            run = self.timed(trial)
            while (verdict := judge(trial, best)) is None:
                run = self.timed(trial)
            if verdict == "faster":  # The machine may have changed since, so time the best again.
                self.timed(best)
                verdict = judge(trial, best)
        except BackendError:
            trial.verdict = "does not fit"
            return None
        trial.verdict = verdict or "no clear gain"
        return run


def _changes(prover: Prover) -> Iterator[tuple[str, Any]]:
    """Yields each knob with a value to try, the likeliest gains first."""
    cpus = usable_cpus()
    values: dict[str, list[Any]] = {
        "host_stages": [()],
        "residency": ["auto"],
        "concurrency": sorted({cpus, max(1, cpus // 4), min(2, cpus)}, reverse=True),
        "prestage": ["async", "pinned"],
        "gpu_workers": [2, 3, 1],
        "lock": ["narrow", "none", "two-lock"],
        "msm_sync": ["deferred"],
        "finalizer": ["background"],
        "queue_depth": [4],
        "threads": [max(1, cpus // 2)],
    }
    for name, options in values.items():
        if prover.backend != "cpu" or not KNOBS[name].gpu_only:
            yield from ((name, value) for value in options)
