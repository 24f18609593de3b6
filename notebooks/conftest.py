"""Lets a plain `pytest --nbval NOTEBOOK` compare these notebooks' text on any machine."""

from pathlib import Path


def pytest_collectstart(collector):
    if collector.path.suffix == ".ipynb":
        options = collector.config.option
        options.nbval_current_env = not options.nbval_kernel_name
        options.nbval_sanitize_with = str(Path(__file__).with_name("sanitize.cfg"))
        # Every HTML output has a text twin with the same facts, and that is compared.
        collector.skip_compare += ("text/html",)
