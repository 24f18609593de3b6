"""What a run asks of the place where it runs, and what it learns there besides the proofs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cuzk_nb.pipeline.tuning import Tuning
from cuzk_nb.pipeline.watch import Watch
from cuzk_nb.timeline.recorder import Recorder


@dataclass(eq=False)
class Request:
    tuning: Tuning
    verify: bool = True
    record: bool = True
    watch: Watch = field(default_factory=Watch)
    table_share: float = 1
    """How much of it counts towards tables here. A cluster's workers each count their part."""

    notes: list[str] = field(default_factory=list, init=False)
    recorder: Recorder | None = field(default=None, init=False)
    loaded: threading.Event = field(default_factory=threading.Event, init=False)
    seconds: float | None = field(default=None, init=False)
    """None if the run did not get past loading."""

    @contextmanager
    def timed(self) -> Iterator[None]:
        start = time.perf_counter()
        self.loaded.set()
        try:
            yield
        finally:
            self.seconds = time.perf_counter() - start
