"""The value of a `%%prove` cell's body."""

import ast
import os
import re
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from cuzk_nb.errors import InputError
from cuzk_nb.files import parse_json_text

_JSON_OBJECT = re.compile(r'\s*\[?\s*\{\s*"')


def evaluate(shell: InteractiveShell, body: str) -> Any:
    """Parses the body as JSON, or else runs it as Python and returns its last expression."""
    try:
        return parse_json_text(body)
    except InputError as error:
        not_json = str(error)
    # The blank line stands for the magic's own, so that tracebacks count lines as the cell does.
    source = "\n" + shell.transform_cell(body)
    filename = shell.compile.cache(source, shell.execution_count)
    looks_like_json = _JSON_OBJECT.match(body) is not None
    if looks_like_json and not_json.startswith("not usable"):  # Python would quietly accept it.
        raise InputError(f"the body is {not_json}")
    try:
        statements = ast.parse(source, filename).body
    except SyntaxError as error:
        as_python = f"line {error.lineno} of the cell is not valid Python: {error.msg}"
        raise InputError(f"the body is {not_json}" if looks_like_json else as_python) from None
    if not statements or not isinstance(last := statements.pop(), ast.Expr):
        raise InputError('the cell must end with what to prove, such as "witness.wtns" in quotes')
    namespaces = (shell.user_global_ns, shell.user_ns)
    exec(compile(ast.Module(statements, []), filename, "exec"), *namespaces)
    try:
        return eval(compile(ast.Expression(last.value), filename, "eval"), *namespaces)
    except NameError as error:
        if looks_like_json and error.name in ("true", "false", "null"):
            raise InputError(f"the body is {not_json}") from None
        if os.path.isfile(body.strip()):  # noqa: PTH113
            raise InputError(f'a path needs quotes: "{body.strip()}"') from None
        raise
