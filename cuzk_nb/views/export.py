"""Saves a timeline as a trace, for Perfetto, as a cuzk log or as a web page."""

import gzip
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from cuzk_nb.errors import InputError, naming
from cuzk_nb.file_kinds import FileKind
from cuzk_nb.storage import StrPath, as_path, check_outputs, write_files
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
_OTHER_SUFFIXES = frozenset(
    """
    .png .jpg .jpeg .gif .webp .bmp .tif .tiff .svg .svgz .eps .ps .pdf .mp4
    .csv .tsv .xls .xlsx .ods .parquet .feather .h5 .npy .npz .pkl .pickle .db .sqlite
    .doc .docx .pptx .md .tex .xml .xhtml .yaml .yml .toml .py .ipynb .pftrace .nsys-rep
    .zip .tar .tgz .xz .bz2 .zst .7z
    .zkey .params .vk .wtns .r1cs .wasm .circom .sym .ptau
    """.split()  # noqa: SIM905
)
"""These promise a format that no timeline is written in. A name such as `run.v2` promises none."""


def save_timeline(run: Any, path: StrPath, *, format: str | None = None) -> None:
    """Writes a run's timeline, or a timeline. It holds no witness value.

    `format` is "trace", which `load_timeline` reads back whole; "chrome", for Perfetto; "log", for
    cuzk's TIMELINE lines; or "html". By default .html and .log choose those, the suffix of another
    format such as .png is an error, and any other name gets a trace. A name that ends in .gz is
    compressed.
    """
    write_timeline(as_timeline(run), {format or default_format(path): path})


def default_format(path: StrPath) -> str:
    suffix = Path(as_path(path).name.lower().removesuffix(".gz")).suffix
    if suffix in _OTHER_SUFFIXES:
        raise InputError(
            f"{as_path(path)}: a timeline cannot be saved as {suffix}; use .html for the plots, "
            ".json for a trace or .log for cuzk's lines"
        )
    return _SUFFIXES.get(suffix, "trace")


def write_timeline(timeline: Timeline, paths: Mapping[str, StrPath]) -> None:
    """Writes the timeline in each format to that format's path: all of them, or none."""
    source = timeline.source_file
    for format, path in paths.items():
        if format not in _WRITERS:
            raise InputError(f"unknown format {format!r}: expected one of {', '.join(_WRITERS)}")
        if source is not None and not (source.is_whole_trace and format == "trace"):
            check_outputs([(path, FileKind.OTHER)], [source.path])
    write_files({path: timeline_bytes(timeline, format, path) for format, path in paths.items()})


def timeline_bytes(timeline: Timeline, format: str, path: StrPath) -> bytes:
    """The contents of the file at `path`, which are compressed if its name ends in .gz."""
    with naming(as_path(path)):
        data = _WRITERS[format](timeline).encode(errors="replace")
    return gzip.compress(data, mtime=0) if as_path(path).name.lower().endswith(".gz") else data
