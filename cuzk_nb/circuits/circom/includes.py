"""The files that a circom source includes, found without running the compiler."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from cuzk_nb.storage import real_path

_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(rf'{_COMMENT}|\binclude(?>\s|{_COMMENT})*+"([^"]*)"', re.DOTALL)


def included_names(text: str) -> dict[str, int]:
    """The name in each `include` outside a comment, with its place in the text."""
    return {match[1]: match.start() for match in _TOKEN.finditer(text) if match[1]}


def digest_of_includes(text: str, libraries: Sequence[Path]) -> str:
    """A hash of all that the text includes, directly or through other files.

    It covers every file that a name could mean, and not only the first, because circom's builds
    differ in whether they follow a link before they look beside a file.
    """
    state, seen = hashlib.sha256(), set()
    waiting = [(text, list[Path]())]
    while waiting:
        text, beside = waiting.pop()
        for name in included_names(text):
            for place, folder in enumerate([*beside, *libraries]):
                if (contents := _read(path := folder / name)) is None:
                    continue
                state.update(f"{name!r} {place} ".encode() + hashlib.sha256(contents).digest())
                if (identity := (real_path(path), real_path(path.parent))) not in seen:
                    seen.add(identity)
                    real_file, real_folder = identity
                    folders = [real_file.parent, real_folder]
                    waiting.append((contents.decode(errors="replace"), folders))
    return state.hexdigest()


def _read(path: Path) -> bytes | None:
    """A regular file's contents, or None. If the file is needed, the compiler says so."""
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None
