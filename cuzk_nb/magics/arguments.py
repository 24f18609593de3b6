"""Reading a magic's line."""

import argparse
import keyword
import re
import shlex
from typing import Any

from cuzk_nb.errors import InputError

_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)#.*""")


def parse(magic: Any, line: str) -> argparse.Namespace:
    """Splits the line as a shell does; IPython's own splitting leaves the quotes in."""
    try:
        words = shlex.split(_COMMENT.sub(lambda match: match[1] or "", line))
    except ValueError as error:
        raise InputError(f"cannot read the arguments: {str(error).lower()}") from None
    options: argparse.Namespace = magic.parser.parse_args(words)
    name = options.output
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise InputError(f"-o: expected a variable's name, got {name!r}")
    return options
