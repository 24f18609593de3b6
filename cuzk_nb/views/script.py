"""Joins the modules in `js/` into one, since a widget and a saved page cannot import files."""

import functools
import re
from pathlib import Path

_FOLDER = Path(__file__).with_name("js")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)


@functools.cache
def script() -> str:
    """The text of `widget.js`, after that of each module that it needs. They share one scope."""
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        text = (_FOLDER / name).read_text(encoding="utf-8")
        for needed in _IMPORT.findall(text):
            add(needed)
        texts[name] = _IMPORT.sub("", text)

    add("widget.js")
    return "\n".join(texts.values())
