"""What the caches on disk share: their folder, checksummed entries and a bound on their size."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cuzk_nb.errors import InputError
from cuzk_nb.storage import as_path, replacing

_DIGEST_BYTES = 32


def cache_directory() -> Path:
    """`$CUZK_NB_CACHE`, or `cuzk-nb` in the user's cache folder."""
    if chosen := os.environ.get("CUZK_NB_CACHE"):
        return as_path(chosen)
    # platformdirs would move the cache on macOS, and wherever XDG_CACHE_HOME starts with "~".
    return as_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "cuzk-nb"


def bound_in_bytes(variable: str, default_mib: int) -> int:
    """Reads a cache's bound from an environment variable, which gives it in MiB."""
    text = os.environ.get(variable) or str(default_mib)
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"{variable}: expected a whole number, got {text!r}")
    return int(text) << 20


def read_entry(path: Path, first_line: bytes) -> bytes | None:
    """Returns what `write_entry` stored, or None if that is absent, damaged or of another form."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    contents = stored[len(first_line) + _DIGEST_BYTES :]
    return contents if stored.startswith(first_line + hashlib.sha256(contents).digest()) else None


def write_entry(path: Path, first_line: bytes, contents: bytes) -> None:
    """Writes the line, the SHA-256 of the contents, and the contents."""
    with suppress(OSError, InputError):  # Without the entry, the next process does the work again.
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, is_cache_entry=True) as file:
            file.write(first_line + hashlib.sha256(contents).digest())
            file.write(contents)


def note_use(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def evict_beside(kept: Path, bound: int) -> None:
    """Removes the entries with `kept`'s suffix, but for the latest used that fit beside it."""
    room = bound - kept.stat().st_size
    others = [(path.lstat(), path) for path in kept.parent.glob(f"*{kept.suffix}") if path != kept]
    for status, path in sorted(others, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
