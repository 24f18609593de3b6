"""The daemon's log: its messages, and the `TIMELINE` lines that cuzk's tools and ours read."""

import heapq
import itertools
import logging
import sys
import time
from urllib.parse import quote

from cuzk_nb.serve.jobs import Job, milliseconds

_timeline_log = logging.getLogger("cuzk_nb.timeline_lines")


def start_logging(level: int) -> None:
    """Everything goes to stderr. As in cuzk, the level does not apply to `TIMELINE` lines."""
    messages = logging.Formatter("%(asctime)sZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
    messages.converter = time.gmtime
    for logger, formatter, least in (
        (logging.getLogger("cuzk_nb.serve"), messages, level),
        (_timeline_log, logging.Formatter(), logging.INFO),
    ):
        handler = logging.StreamHandler(sys.stderr)
        handler.setFormatter(formatter)
        logger.addHandler(handler)
        logger.setLevel(least)
        logger.propagate = False


def logged_id(job: Job) -> str:
    """Percent-encodes all that could end a field or a line, or start an entry. Curio's ids stay."""
    return quote(job.id, safe=" []").replace("TIMELINE", "%54IMELINE")


class TimelineLines:
    """Writes lines in order of time, because a reader takes a step back for a restart."""

    def __init__(self, origin: float) -> None:
        self._origin, self._order = origin, itertools.count()
        self._held: list[tuple[float, int, str]] = []

    def event(self, when: float, name: str, job: Job, **details: int | None) -> None:
        detail = ",".join(f"{key}={value}" for key, value in details.items())
        clock = milliseconds(when - self._origin)
        self._hold(when, f"TIMELINE,{clock},{name},{logged_id(job)},{detail}")

    def kernel_time(self, when: float, seconds: float) -> None:
        self._hold(when, f"CUZK_TIMING: gpu_tid=0 gpu_total_ms={milliseconds(seconds)}")

    def write(self, until: float) -> None:
        while self._held and self._held[0][0] <= until:
            _timeline_log.info("%s", heapq.heappop(self._held)[-1])

    def _hold(self, when: float, line: str) -> None:
        heapq.heappush(self._held, (when, next(self._order), line))
