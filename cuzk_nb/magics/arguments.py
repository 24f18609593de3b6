"""Reads a magic's line, and binds its result to the variable that `-o` names."""

import argparse
import difflib
import keyword
import re
import shlex
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from cuzk_nb.errors import InputError

_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|(?:^|\s)#.*""")


def parse(magic: Any, line: str) -> argparse.Namespace:
    """Splits the line as a shell does; IPython's own splitting leaves the quotes in."""
    try:
        words = shlex.split(_COMMENT.sub(lambda match: match[1] or "", line))
    except ValueError as error:
        raise InputError(f"cannot read the arguments: {str(error).lower()}") from None
    parser: argparse.ArgumentParser = magic.parser
    options, unknown = parser.parse_known_args(words)
    if unknown:
        flags = [flag for action in parser._actions for flag in action.option_strings]
        close = difflib.get_close_matches(unknown[0].partition("=")[0], flags, 1)
        advice = f"; did you mean {close[0]}?" if close else ""
        raise InputError(f"unrecognized arguments: {' '.join(unknown)}{advice}")
    name = options.output
    if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
        raise InputError(f"-o: expected a variable's name, got {name!r}")
    return options


def bind(shell: InteractiveShell, options: argparse.Namespace, value: object) -> None:
    if options.output:
        shell.user_ns[options.output] = value
