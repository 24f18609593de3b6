"""Tab completion of a magic's flags and of their values."""

from typing import Any

from IPython.core import completer
from IPython.core.interactiveshell import InteractiveShell


def flag_matcher(shell: InteractiveShell, name: str, magic: Any) -> Any:
    """Makes an entry for `custom_matchers`. It leaves file names and variables to IPython."""
    if not hasattr(completer, "context_matcher"):
        # In IPython 7, which Colab has, a matcher can only add to IPython's own suggestions.
        return lambda _word: _completions(name, magic, shell.Completer.text_until_cursor)

    def match(context: Any) -> Any:
        found = _completions(name, magic, context.text_until_cursor)
        return {
            "completions": [completer.SimpleCompletion(text) for text in found],
            "suppress": bool(found),
            "matched_fragment": context.text_until_cursor.rpartition(" ")[2],
        }

    return completer.context_matcher(identifier=f"cuzk_nb {name}", priority=100)(match)


def _completions(name: str, magic: Any, line: str) -> list[str]:
    """The flags or values that the last word of `line` can become, if the line calls `name`."""
    words = line.lstrip().split(" ")
    if words[0] != name or len(words) < 2:
        return []
    previous, typed = words[-2:]
    actions = {flag: action for action in magic.parser._actions for flag in action.option_strings}
    options = list(actions) if typed.startswith("-") else _values(actions.get(previous))
    return [option for option in options if option.startswith(typed)]


def _values(action: Any) -> list[str]:
    """The values that a flag can take. A knob's flag lists them in its metavar, as in `a|b`."""
    if action is None:
        return []
    if "|" in (action.metavar or ""):
        return list(action.metavar.split("|"))
    return list(action.choices or [])
