"""Works out how long recorded work would have taken with its hardware to itself.

It undoes what `scheduling.simulation.Pool` does: while the shares that the users of some hardware
ask for add up to more than the whole, all of them run slower by that factor.
"""

from collections.abc import Sequence

import numpy as np

from cuzk_nb.timeline.intervals import Floats, Intervals
from cuzk_nb.timeline.spans import Sample, Span

Use = tuple[Span, float]
"""A span, and the share of the hardware that it asks for."""

_SHARES = np.append(0, 2 ** np.linspace(-8, 0, 65))
"""The shares of the host that a synthesis is tried with."""

_FEWEST_TO_FIT = 6
_FEWEST_SAMPLES = 3

_CLEARLY_BETTER = 0.75
"""A fitted share is believed if it leaves at most this much of the scatter in the durations."""


class Crowding:
    """The shares of some hardware that were asked for, over time."""

    def __init__(self, uses: Sequence[Use], also_cut_at: Sequence[float] = ()) -> None:
        spans = Intervals.of([span for span, _ in uses])
        shares = np.array([share for _, share in uses], np.float64)
        self.cuts = np.unique(np.concatenate([spans.starts, spans.ends, also_cut_at, [0]]))
        changes = np.zeros(len(self.cuts))
        np.add.at(changes, np.searchsorted(self.cuts, spans.starts), shares)
        np.add.at(changes, np.searchsorted(self.cuts, spans.ends), -shares)
        self.asked: Floats = np.cumsum(changes)[:-1]
        """The sum of the shares between each cut and the next."""

    def integral(self, values: Floats, over: Intervals) -> Floats:
        """Integrates values that hold from one cut to the next, over each interval."""
        so_far = np.append(0, np.cumsum(values * np.diff(self.cuts)))
        at_ends: Floats = np.interp(over.ends, self.cuts, so_far)
        at_starts: Floats = np.interp(over.starts, self.cuts, so_far)
        return at_ends - at_starts

    def alone(self, spans: Intervals, more: Floats | float = 0) -> Floats:
        """The seconds that each span would have taken alone. `more` adds to the shares."""
        return self.integral(1 / np.maximum(1, self.asked + more), spans)


def seconds_alone(uses: Sequence[Use]) -> list[float]:
    seconds: list[float] = Crowding(uses).alone(Intervals.of([x for x, _ in uses])).tolist()
    return seconds


def synthesis_share(
    syntheses: Sequence[Span], others: Sequence[Use], samples: Sequence[Sample], least: float
) -> float:
    """Returns the share of the host that one synthesis asks for, which is `least` if nothing tells.

    The CPU's samples give a first answer. If the syntheses took longer in company, the share that
    explains their durations replaces it, since that also covers memory bandwidth.
    """
    spans = Intervals.of(syntheses)
    crowding = Crowding(others, np.concatenate([spans.starts, spans.ends]).tolist())
    running = spans.count_at(crowding.cuts[:-1]).astype(np.float64)
    guess = min(1, max(least, _sampled_share(crowding, running, samples)))
    if len(spans) < _FEWEST_TO_FIT:
        return guess

    def scatter(share: float) -> float:
        logs = np.log(np.maximum(1e-9, crowding.alone(spans, share * running)))
        return float(np.abs(logs - np.median(logs)).mean())

    shares = _SHARES[least <= _SHARES]
    scatters = np.array([scatter(share) for share in shares])
    if scatters.min() >= _CLEARLY_BETTER * scatter(guess) - 1e-6:
        return guess
    as_good = shares[scatters <= 1.01 * scatters.min() + 1e-9]
    return float(as_good[np.abs(as_good - guess).argmin()])


def _sampled_share(others: Crowding, running: Floats, samples: Sequence[Sample]) -> float:
    """Fits the CPU's use, less that of the other stages, to the number of syntheses running."""
    readings = {sample.time: sample.value for sample in samples if sample.metric == "cpu"}
    if len(readings) < _FEWEST_SAMPLES:
        return 0
    times, values = np.array(sorted(readings.items())).T
    periods = Intervals(times[:-1], times[1:])  # A sample is the mean since the one before.
    counts = others.integral(running, periods) / periods.lengths
    used = values[1:] - others.integral(np.minimum(1, others.asked), periods) / periods.lengths
    return float(counts @ used / (counts @ counts)) if counts @ counts > 1e-9 else 0
