"""Opens a trace or a log as people save them: compressed or not, in UTF-8 or UTF-16."""

import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import (
    HEAD_BYTES,
    as_text,
    known_kind,
    lines,
    opening_text,
    parse_json_text,
    unreadable,
)
from cuzk_nb.storage import StrPath, as_path, real_path
from cuzk_nb.timeline.cuzk_log import read_log
from cuzk_nb.timeline.timeline import SourceFile, Timeline
from cuzk_nb.timeline.trace import read_trace

_RECORDED = "recorded:"

MAX_TRACE = 1 << 28

_JSON = re.compile(
    r'\{ *\r?\n|\{\s*"(format|version|devices|clock|estimated|restarts|timings|counts'
    r'|workers|tuning|priorities|arrivals|changes|spans|samples|traceEvents|pi_a|protocol)"'
)
"""Matches the start of one JSON document, but not a log that has a JSON object on each line."""


def load_timeline(path: StrPath, *, workers_per_device: int | None = None) -> Timeline:
    """Reads a trace that `save_timeline` wrote, or a cuzk daemon's log. No GPU is needed.

    "recorded:fast", "recorded:phase7" and others name runs that were recorded on an H100.
    A log numbers its workers across GPUs, and is read as one GPU without `workers_per_device`.
    """
    if workers_per_device is not None and workers_per_device < 1:
        raise InputError(f"workers_per_device: expected 1 or more, got {workers_per_device}")
    if isinstance(path, str) and path.startswith(_RECORDED):
        resolved, name = _recorded(path), f"{path.removeprefix(_RECORDED)}, shipped with cuzk-nb"
    else:
        resolved = as_path(path)
        name = resolved.name
    with naming(resolved):
        try:
            with resolved.open("rb") as file:
                stream = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
                return _read(stream, real_path(resolved), name, workers_per_device)
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(error) from None


def _read(stream: Any, path: Path, name: str, workers_per_device: int | None) -> Timeline:
    head = np.frombuffer(stream.peek(HEAD_BYTES), np.uint8)
    if kind := known_kind(head):
        raise InputError(f"expected a trace or a cuzk log, but this is {kind}")
    text = as_text(stream)
    if not _JSON.match(opening_text(head)):
        timeline = read_log(_log_lines(text), name, workers_per_device)
        return replace(timeline, source_file=SourceFile(path, is_whole_trace=False))
    if len(whole := text.read(MAX_TRACE + 1)) > MAX_TRACE:
        raise InputError(f"expected a trace of at most {MAX_TRACE:,} characters")
    timeline = read_trace(parse_json_text(whole), name)
    return replace(timeline, source_file=SourceFile(path, is_whole_trace=True))


def _recorded(path: str) -> Path:
    files = {
        _RECORDED + p.name.partition(".")[0]: p for p in Path(__file__).parent.glob("recorded/*.gz")
    }
    if path not in files:
        raise InputError(f"{path}: expected one of {', '.join(sorted(files))}")
    return files[path]


def _log_lines(text: IO[str]) -> Iterator[str]:
    """The log's lines. An archive that is cut short gives the lines before the cut."""
    try:
        yield from lines(text)
    except EOFError:
        yield "(the rest of the archive is missing)"
