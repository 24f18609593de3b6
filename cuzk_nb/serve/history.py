"""The daemon's recent timeline, as numbered batches, so that a notebook gets only what is new."""

import time
from collections import deque
from itertools import islice

import msgspec
from cachetools import LRUCache

from cuzk_nb.serve.watching import KEPT_BYTES, KEPT_SECONDS, Batch
from cuzk_nb.timeline.recorder import Recorder
from cuzk_nb.timeline.spans import Change, Span

_MOST_JOBS = 4096


class History:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._open = recorder, Batch(0, [], [], [], {})
        self._jobs = LRUCache[str, tuple[float, int]](_MOST_JOBS)
        self._batches: deque[tuple[float, bytes]] = deque()
        self._nbytes = 0
        self.next_batch = 0

    def add_job(self, label: str, priority: int) -> None:
        self._jobs[label] = time.perf_counter(), priority

    def add_change(self, text: str) -> None:
        self._open.changes.append(Change(time.perf_counter(), text))

    def collect(self) -> list[Span]:
        """Empties the recorder into the open batch, and returns the spans that it had."""
        spans, samples = self._recorder.drain()
        # A Dask worker also reports each window as "other work" to the orders of its other keys.
        # The daemon has one timeline for all keys, which already holds those windows.
        spans = [span for span in spans if span.name != "other work"]
        self._open.spans += spans
        self._open.samples += samples
        return spans

    def close_batch(self) -> None:
        batch, self._open = self._open, Batch(0, [], [], [], {})
        batch.time = now = time.perf_counter()
        if batch.spans or batch.samples or batch.changes:
            batch.jobs = {x.job: self._jobs[x.job] for x in batch.spans if x.job in self._jobs}
            self._batches.append((now, data := msgspec.json.encode(batch, enc_hook=float)))
            self._nbytes, self.next_batch = self._nbytes + len(data), self.next_batch + 1
        while self._batches and (
            self._nbytes > KEPT_BYTES or self._batches[0][0] < now - KEPT_SECONDS
        ):
            self._nbytes -= len(self._batches.popleft()[1])

    def since(self, number: int) -> list[msgspec.Raw]:
        """Returns the batches from this number on, as far as they are still kept."""
        count = max(0, min(len(self._batches), self.next_batch - number))
        return [msgspec.Raw(data) for _, data in islice(reversed(self._batches), count)][::-1]
