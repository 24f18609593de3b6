"""The value of a `%%prove` cell's body."""

import ast
import contextlib
import traceback
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from cuzk_nb.circuits.tracer import PACKAGE
from cuzk_nb.errors import InputError
from cuzk_nb.files import parse_json_text


def evaluate(shell: InteractiveShell, body: str) -> Any:
    """The body as JSON if it is that; else its last expression, run in the user's namespace."""
    with contextlib.suppress(InputError):
        return parse_json_text(body)
    # The blank line stands for the magic's own, so that tracebacks count lines as the cell does.
    source = "\n" + shell.transform_cell(body)
    filename = shell.compile.cache(source, shell.execution_count)
    statements = ast.parse(source, filename).body
    if not statements or not isinstance(last := statements.pop(), ast.Expr):
        raise InputError('the cell must end with what to prove, such as "witness.wtns" in quotes')
    namespaces = (shell.user_global_ns, shell.user_ns)
    exec(compile(ast.Module(statements, []), filename, "exec"), *namespaces)
    return eval(compile(ast.Expression(last.value), filename, "eval"), *namespaces)


def users_line(error: Exception) -> list[str]:
    """The innermost line of the user's own code that led to `error`, if any did."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith((PACKAGE, contextlib.__file__))]
    return [f"in {f.name}, line {f.lineno}: {f.line}" for f in theirs[-1:]]
