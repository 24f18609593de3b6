"""Finds the user's circom compiler, runs it on a cell, and words its messages for that cell."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuzk_nb.circuits.circom.includes import included_names
from cuzk_nb.curves import Curve
from cuzk_nb.errors import BackendError, CuzkError, InputError

STEM = "notebook_cell"
"""The name of the cell's file, and so of the compiler's outputs, without a suffix."""

OUTPUTS = R1CS, SYM, WASM = f"{STEM}.r1cs", f"{STEM}.sym", f"{STEM}_js/{STEM}.wasm"

_HOW_TO_GET_ONE = (
    "Install one with `npm install -g circom2`, or get the quicker native `circom` from "
    "https://docs.circom.io/getting-started/installation/"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CELL_FILE = rf'"[^"\n]*/{STEM}\.circom"'
_NOT_FOUND = re.compile(r"The file (.*) to be included has not been found")


@dataclass(frozen=True)
class Source:
    """A cell of circom, with the settings that it is compiled with."""

    text: str
    """The whole cell, with a blank line for the magic's own, so that the lines' numbers agree."""
    libraries: tuple[Path, ...]
    """The absolute paths of the folders in which an included file is looked for, in order."""
    curve: Curve
    level: int | None
    """How far to simplify the constraints: 0, 1 or 2, or None for the compiler's default."""


@dataclass(frozen=True)
class Compiler:
    program: Path
    version: str

    def compile(self, source: Source, folder: Path) -> str:
        """Writes the `OUTPUTS` into an empty folder, and returns the compiler's warnings."""
        # circom first looks for an included file from the including one. The cell lies so deep
        # that no "../" leads out of the folder, to a stranger's file among the temporary ones.
        depth = max((name.count("..") for name in included_names(source.text)), default=0)
        file = folder.joinpath(*["cell"] * (depth + 1), f"{STEM}.circom")
        file.parent.mkdir(parents=True)
        file.write_text(source.text, "utf-8", "replace")
        arguments: list[str | Path] = [file, "--r1cs", "--sym", "--wasm", "-o", folder]
        arguments += ["--prime", source.curve.snarkjs_name]
        if source.level is not None:
            arguments.append(f"--O{source.level}")
        for library in source.libraries:
            arguments += ["-l", library]
        done = _run(self.program, arguments)
        messages = _for_the_cell(done.stderr, source)
        if done.returncode or not all((folder / name).is_file() for name in OUTPUTS):
            raise self._failure(done.returncode, messages)
        return messages

    def _failure(self, status: int, messages: str) -> CuzkError:
        if status > 0 and re.search(r"^error\[", messages, re.MULTILINE):
            return InputError(f"the circuit does not compile\n{messages}")
        if status < 0:
            ending = f"was killed by signal {-status}, perhaps for lack of memory"
        else:
            ending = f"ended with status {status}, and did not write the circuit"
        return BackendError(f"{self.program} {ending}\n{messages}".rstrip())


def find_compiler() -> Compiler:
    """The `circom` on the PATH, or else its build for Node, `circom2`."""
    problem = "there is no `circom` or `circom2` on the kernel's PATH"
    for found in filter(None, map(shutil.which, ("circom", "circom2"))):
        done = _run(program := Path(found).absolute(), ["--version"])
        if done.returncode == 0 and re.search(r"circom compiler [2-9]", done.stdout):
            return Compiler(program, done.stdout.strip())
        answer = (done.stdout + done.stderr).strip()  # npm's package `circom` is circom 1.
        problem = f"{program} is not a working circom 2: `--version` gave {answer!r:.200}"
    raise BackendError(f"{problem}. {_HOW_TO_GET_ONE}")


def _run(program: Path, arguments: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
    """Runs the compiler without a shell. `subprocess.run` kills it if we are interrupted."""
    try:
        return subprocess.run(
            [program, *arguments],
            cwd="/",  # circom2 runs under WASI, and includes only files below its working folder.
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise BackendError(f"cannot run {program}: {error.strerror or error}") from None


def _for_the_cell(messages: str, source: Source) -> str:
    """Takes the colours out of the messages, and names the cell in place of its temporary file."""

    def with_line(match: re.Match[str]) -> str:
        start = included_names(source.text).get(match[1])
        if start is None:  # An included file asks for it.
            return match[0]
        line = source.text.count("\n", 0, start) + 1
        return f"{match[0]}\n  ┌─ line {line} of the cell"

    text = _COLOUR.sub("", messages).replace("previous errors were found", "")
    text = re.sub(rf"{_CELL_FILE}:(\d+):(\d+)", r"line \1 of the cell, column \2", text)
    text = re.sub(rf"(?:[Ff]ile )?{_CELL_FILE}", "the cell", text)
    text = re.sub(r'┌─ "(?!/)', '┌─ "/', text)  # circom2 gives paths from its working folder.
    return _NOT_FOUND.sub(with_line, text).strip()
