"""What the parsers of all subcommands have in common."""

import argparse
from typing import Any

from cuzk_nb.kernels.choice import BACKENDS


def add_parser(
    commands: Any, name: str, summary: str, epilog: str | None = None
) -> argparse.ArgumentParser:
    """Adds a subcommand to what `add_subparsers` returned. Its flags cannot be abbreviated."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
    )
    return parser


def add_backend_flag(parser: argparse.ArgumentParser, preferred: str = "the GPU") -> None:
    parser.add_argument(
        "--backend", choices=BACKENDS, default="auto", help=f"default: {preferred}, if usable"
    )
