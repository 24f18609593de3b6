"""Lets a plain `pytest --nbval NOTEBOOK` compare these notebooks' text on any machine."""

from pathlib import Path

import cuzk_nb as cz
from cuzk_nb import example


def pytest_collectstart(collector):
    if collector.path.suffix == ".ipynb":
        if cz.best_backend() == "cuda":  # Compiling now keeps its progress out of the outputs.
            cz.Prover(cz.load_key(example.KEY))
            cz.batch_add([[1, 2]], backend="cuda")
        options = collector.config.option
        options.nbval_current_env = not options.nbval_kernel_name
        options.nbval_sanitize_with = str(Path(__file__).with_name("sanitize.cfg"))
        # Every HTML output has a text twin with the same facts, and that is compared.
        collector.skip_compare += ("text/html",)
