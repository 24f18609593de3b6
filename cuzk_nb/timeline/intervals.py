"""Sets of intervals of time, which may overlap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.timeline.spans import Span

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Intervals:
    """Interval i runs from `starts[i]` to `ends[i]`, in seconds."""

    starts: Floats
    ends: Floats

    @classmethod
    def of(cls, spans: Sequence[Span]) -> "Intervals":
        starts, ends = [span.start for span in spans], [span.end for span in spans]
        return cls(np.array(starts, np.float64), np.array(ends, np.float64))

    @classmethod
    def joined(cls, parts: Sequence["Intervals"]) -> "Intervals":
        """All the intervals of one or more sets."""
        starts, ends = [part.starts for part in parts], [part.ends for part in parts]
        return cls(np.concatenate(starts), np.concatenate(ends))

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Floats:
        return self.ends - self.starts

    @property
    def covered(self) -> float:
        """The length of their union."""
        return float(self.merged().lengths.sum())

    def count_at(self, times: Floats) -> NDArray[np.intp]:
        """How many of the intervals hold each time."""
        begun = np.searchsorted(np.sort(self.starts), times, "right")
        return begun - np.searchsorted(np.sort(self.ends), times, "right")

    def shares_between(self, edges: Floats) -> Floats:
        """The share of each step between two edges that the intervals cover."""
        union = self.merged()
        if not len(union):
            return np.zeros(len(edges) - 1)
        times = np.stack([union.starts, union.ends], axis=1).reshape(-1)
        so_far = np.repeat(np.cumsum(np.append(0, union.lengths)), 2)[1:-1]
        shares: Floats = np.diff(np.interp(edges, times, so_far)) / np.diff(edges)
        return shares.clip(0, 1)

    def extents(self, restarts: Sequence[float]) -> "Intervals":
        """For each stretch between restarts, the time from its first start to its last end."""
        union = self.merged()
        if not len(union):
            return union
        epochs = np.searchsorted(restarts, union.starts, "right")
        is_first = np.concatenate([[True], np.diff(epochs) > 0])
        return Intervals(union.starts[is_first], union.ends[np.roll(is_first, -1)])

    def merged(self) -> "Intervals":
        if not len(self):
            return self
        order = np.argsort(self.starts)
        starts, ends = self.starts[order], np.maximum.accumulate(self.ends[order])
        first = np.concatenate([[True], starts[1:] > ends[:-1]])
        return Intervals(starts[first], ends[np.roll(first, -1)])


def lowest_free_rows(spans: Sequence[Span], slack: float = 0) -> list[int]:
    """For spans in order of their starts, the lowest row in which each overlaps no other.

    An overlap of up to `slack` seconds is allowed.
    """
    free_at: list[float] = []
    chosen = []
    for span in spans:
        row, start = 0, span.start
        while row < len(free_at) and free_at[row] > start:
            row += 1
        free_at[row : row + 1] = [span.end - slack]
        chosen.append(row)
    return chosen
