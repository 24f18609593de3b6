"""`cz.save_timeline`."""

import gzip
from collections.abc import Callable
from typing import Any

from cuzk_nb.errors import InputError
from cuzk_nb.storage import StrPath, as_path, write_files
from cuzk_nb.timeline import trace
from cuzk_nb.timeline.compare import as_timeline
from cuzk_nb.timeline.timeline import Timeline


def _html(timeline: Timeline) -> str:
    from cuzk_nb.views.timelines import TimelineView

    return TimelineView({"timeline": timeline}).page()


_WRITERS: dict[str, Callable[[Timeline], str]] = {
    "trace": trace.trace_text,
    "chrome": trace.chrome_text,
    "log": trace.log_text,
    "html": _html,
}
_SUFFIXES = {".html": "html", ".htm": "html", ".log": "log"}


def save_timeline(run: Any, path: StrPath, *, format: str | None = None) -> None:
    """Writes a run's timeline, or a timeline. It holds no witness value.

    `format` is "trace", which `load_timeline` reads back whole; "chrome", for Perfetto; "log", for
    cuzk's TIMELINE lines; or "html". By default .html and .log choose those, and anything else is a
    trace. A name that ends in .gz is compressed.
    """
    timeline, name = as_timeline(run), as_path(path).name.lower()
    format = format or _SUFFIXES.get(as_path(name.removesuffix(".gz")).suffix, "trace")
    if format not in _WRITERS:
        raise InputError(f"unknown format {format!r}: expected one of {', '.join(_WRITERS)}")
    data = _WRITERS[format](timeline).encode(errors="replace")
    write_files({path: gzip.compress(data, mtime=0) if name.endswith(".gz") else data})
