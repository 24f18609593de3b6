"""Python that starts in a checkout imports the source folder, which has no compiled library."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from cuzk_nb.kernels.library_file import find_library

TRANSFORM = "import cuzk_nb as cz; print(cz.__file__, cz.ntt([1, 0]))"


@pytest.fixture
def checkout(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(ROOT / "cuzk_nb", tmp_path / "my checkout" / "cuzk_nb", ignore=ignored)
    return tmp_path / "my checkout"


@pytest.fixture
def site_packages(checkout, tmp_path):
    """What `pip install .` leaves: NumPy, the package's files, and the library among them."""
    folder = tmp_path / "site-packages"
    shutil.copytree(checkout, folder)
    shutil.copy(find_library(), folder / "cuzk_nb" / "kernels")
    (tmp_path / "dependencies").mkdir()
    for path in Path(np.__file__).parents[1].iterdir():
        if path.name != "cuzk_nb":
            (tmp_path / "dependencies" / path.name).symlink_to(path)
    return folder


def last_line_of_python(folder, site_packages):
    """-S keeps out the installation that the tests themselves run on."""
    path = os.pathsep.join(map(str, [site_packages, site_packages.with_name("dependencies")]))
    environment = os.environ | {"PYTHONPATH": path, "PYTHONSAFEPATH": ""}
    command = [sys.executable, "-S", "-c", TRANSFORM]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return (done.stdout + done.stderr).splitlines()[-1]


def edit(path):
    with path.open("a") as file:
        file.write("\n")


def test_a_checkout_borrows_the_installed_library(checkout, site_packages):
    edit(checkout / "cuzk_nb/kernels/domain.py")
    edit(checkout / "cuzk_nb/kernels/native/gpu/sort.cu")  # NVRTC compiles the checkout's own.
    line = last_line_of_python(checkout, site_packages)
    assert line == f"{checkout}/cuzk_nb/__init__.py [1, 1]"


@pytest.mark.parametrize(
    "source",
    [
        "curves.py",
        "kernels/constants.py",
        "kernels/native/cpu/runtime.cpp",
        "kernels/native/cpu/new.cpp",
        "kernels/native/math/field.hpp",
    ],
)
def test_a_library_from_other_sources_is_refused_with_advice(checkout, site_packages, source):
    edit(checkout / "cuzk_nb" / source)
    line = last_line_of_python(checkout, site_packages)
    assert f"({source} differs)" in line and f"-m pip install -e '{checkout}'`" in line
    elsewhere = last_line_of_python(checkout.parent, site_packages)
    assert elsewhere == f"{site_packages}/cuzk_nb/__init__.py [1, 1]"


def test_a_checkout_that_was_never_installed_says_how_to_install(checkout, site_packages):
    shutil.rmtree(site_packages / "cuzk_nb")
    line = last_line_of_python(checkout, site_packages)
    assert "no copy is installed" in line and f"-m pip install -e '{checkout}'`" in line
