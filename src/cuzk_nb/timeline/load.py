"""Opens a trace or a log as people save them: compressed or not, in UTF-8 or UTF-16."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import known_kind, parse_json_text
from cuzk_nb.storage import StrPath, as_path
from cuzk_nb.timeline.cuzk_log import read_log
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.trace import read_trace

_RECORDED = "recorded:"

MAX_LINE = 1 << 16
MAX_TRACE = 1 << 30

_JSON = re.compile(r'\s*\{\s*"(format|traceEvents|version|clock|counts|pi_a|protocol)"')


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
                stream: Any = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # noqa: SIM115
                head = stream.peek(256)[:256]
                if kind := known_kind(np.frombuffer(head, np.uint8)):
                    raise InputError(f"expected a trace or a cuzk log, but this is {kind}")
                encoding = json.detect_encoding(head)
                text = io.TextIOWrapper(stream, encoding, errors="replace")
                if _JSON.match(head.decode(encoding, "ignore")):
                    return read_trace(parse_json_text(text.read(MAX_TRACE)), name)
                return read_log(_lines(text), name, workers_per_device)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"cannot read it: {getattr(error, 'strerror', None) or error}"
            ) from None


def _recorded(path: str) -> Path:
    files = {
        _RECORDED + p.name.partition(".")[0]: p for p in Path(__file__).parent.glob("recorded/*.gz")
    }
    if path not in files:
        raise InputError(f"{path}: expected one of {', '.join(sorted(files))}")
    return files[path]


def _lines(text: IO[str]) -> Iterator[str]:
    """A longer line comes in pieces, without line ends. A cut archive gives what it has."""
    try:
        while line := text.readline(MAX_LINE):
            yield line
    except EOFError:
        yield "(the rest of the archive is missing)"
