"""Turns the flags and the body of a `%%circom` cell into a circuit."""

import argparse
import sys
from pathlib import Path

from cuzk_nb.circuits.circom.builds import Build
from cuzk_nb.circuits.circom.compiler import Source
from cuzk_nb.curves import named_curve
from cuzk_nb.errors import InputError
from cuzk_nb.formats.circom_circuit import CircomCircuit
from cuzk_nb.storage import real_path


def compile_cell(options: argparse.Namespace, body: str) -> CircomCircuit:
    """Compiles the body as if it were a file in the working folder, and prints any warnings."""
    libraries = tuple(map(_library, [".", *(options.libraries or [])]))
    build = Build(Source("\n" + body, libraries, named_curve(options.curve), options.level))
    if build.warnings:
        print(build.warnings, file=sys.stderr)
    return CircomCircuit(options.output or "circuit", build)


def _library(given: str) -> Path:
    try:
        if (folder := real_path(given)).is_dir():
            return folder
    except OSError as error:
        raise InputError(f"-l: cannot use {given}: {error.strerror}") from None
    raise InputError(f"-l: there is no folder {given}")
