"""Reading a magic's line, and completing its flags."""

import argparse
import keyword
import re
import shlex
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher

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


def flag_matcher(name: str, magic: Any) -> Any:
    """Completes flags and their choices, and leaves file names and variables to IPython."""
    actions = {flag: action for action in magic.parser._actions for flag in action.option_strings}

    def match(context: CompletionContext) -> Any:
        first, *words = context.text_until_cursor.lstrip().split(" ")
        options: Any = []
        if first == name and words:
            action = actions.get(["", *words][-2])
            if words[-1].startswith("-"):
                options = actions
            elif action is not None and (action.choices or "|" in (action.metavar or "")):
                options = action.choices or action.metavar.split("|")
        found = [SimpleCompletion(option) for option in options if option.startswith(words[-1])]
        return {
            "completions": found,
            "suppress": bool(found),
            "matched_fragment": "".join(words[-1:]),
        }

    return context_matcher(identifier=f"cuzk_nb {name}", priority=100)(match)
