"""Each page's `python` blocks, run in order as the cells of one notebook."""

import os
import re
import shutil
import threading

import pytest
from IPython.core.interactiveshell import InteractiveShell
from support import FIXTURES, ROOT, TESTS
from traitlets.config import Config

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.filecoin.parameters import file_name

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def cells(page):
    return re.findall(r"^```i?python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path / "cache"))
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.kernel = None  # The magics take a shell that has one for a notebook.
    shell.run_line_magic("load_ext", "cuzk_nb")
    yield shell
    shell.run_line_magic("unload_ext", "cuzk_nb")
    InteractiveShell.clear_instance()


def add_filecoin_files():
    """A parameter folder, with a key of ours under the network's name, and some vanilla proofs."""
    circuit = cz.filecoin.circuit("window", "2KiB")
    cz.save_key(cz.setup(circuit), "key")
    os.renames("key", f"params/{file_name('window', circuit.size)}")
    shutil.copy(ROOT / "notebooks" / "vanilla-proofs.json", ".")


@pytest.mark.parametrize("page", list(filter(cells, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run_and_their_proofs_verify(page, notebook, tmp_path, monkeypatch):
    files = TESTS / "fixtures" / "product" if page == README else FIXTURES[BN254]
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    if page.stem == "filecoin":
        add_filecoin_files()
    magics = notebook.magics_manager.registry["ProverMagics"]
    for cell in cells(page):
        before = magics._last_run
        notebook.run_cell(cell).raise_error()
        if cell.startswith("%%prove"):
            for thread in threading.enumerate():
                if thread.name == "cuzk-nb widgets":  # --widgets proves in the background
                    thread.join()
            assert magics._last_run is not before and magics._last_run.verified, cell


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_python_example_is_in_a_block_that_is_not_run(page):
    python = re.compile(r"^ *(?:import |from \S+ import |%%prove|%load_ext).*", re.M)
    assert python.findall(page.read_text(encoding="utf-8")) == python.findall("".join(cells(page)))
