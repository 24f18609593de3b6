"""Lets a plain `pytest --nbval NOTEBOOK` compare these notebooks' text on any machine."""

import os
import shutil
from pathlib import Path

import pytest

import cuzk_nb as cz
from cuzk_nb import example

NODE_PROGRAMS = Path(__file__).parent.parent / "tests" / "node_modules" / ".bin"


def pytest_runtest_setup(item):
    if "circom" in item.path.name and not any(map(shutil.which, ("circom", "circom2"))):
        reason = "needs a circom compiler, which `make test` installs where npm is present"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def pytest_collectstart(collector):
    if collector.path.suffix == ".ipynb":
        if shutil.which("node") and not shutil.which("circom2"):
            os.environ["PATH"] += f"{os.pathsep}{NODE_PROGRAMS}"
        if cz.best_backend() == "cuda":  # Compiling now keeps its progress out of the outputs.
            cz.Prover(cz.load_key(example.KEY))
            cz.batch_add([[1, 2]], backend="cuda")
        options = collector.config.option
        options.nbval_current_env = not options.nbval_kernel_name
        options.nbval_sanitize_with = str(Path(__file__).with_name("sanitize.cfg"))
        # Every HTML output has a text twin with the same facts, and that is compared.
        collector.skip_compare += ("text/html",)
