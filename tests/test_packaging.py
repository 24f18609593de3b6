"""What the sdist and the wheel hold. `make dist` also compiles, installs and tries them."""

import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
from support import ROOT

STRAYS = [
    "witness.wtns",
    "env/pyvenv.cfg",
    "notebooks/input.json",
    "src/cuzk_nb/__pycache__/cli.pyc",
]


def build(kind, folder):
    """Without CMake, so that it takes a second."""
    call = f"build_{kind}('dist', {{'wheel.cmake': 'false'}})"
    code = f"from scikit_build_core.build import *; {call}"
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    [archive] = (folder / "dist").iterdir()
    return archive


@pytest.fixture
def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git clone")
    names = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    return [name for name in names if (ROOT / name).exists()]


def test_a_used_clone_packs_the_whole_package_and_nothing_stray(tracked, tmp_path):
    clone = tmp_path / "clone"
    for name in tracked + STRAYS:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / (name if name in tracked else "LICENSE"), clone / name)
    with tarfile.open(build("sdist", clone)) as sdist:
        sdist.extractall(tmp_path / "sdist", filter="data")
        packed = {name.partition("/")[2] for name in sdist.getnames()}
    sources = {name for name in tracked if name.startswith("src/")}
    assert packed - set(tracked) == {"PKG-INFO"}
    assert packed >= sources | {"CMakeLists.txt"}

    with zipfile.ZipFile(build("wheel", *(tmp_path / "sdist").iterdir())) as wheel:
        installed = {f"src/{name}" for name in wheel.namelist() if ".dist-info/" not in name}
    assert installed == sources
