"""What the sdist and the wheel hold, and where they install. `make dist` also tries them."""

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
    "cuzk_nb/__pycache__/cli.pyc",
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
    sources = {name for name in tracked if name.startswith("cuzk_nb/")}
    assert packed - set(tracked) == {"PKG-INFO"}
    assert packed >= sources | {"CMakeLists.txt"}

    with zipfile.ZipFile(build("wheel", *(tmp_path / "sdist").iterdir())) as wheel:
        installed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert installed == sources


@pytest.mark.parametrize(
    "step",
    ["import cuzk_nb", "build_wheel('dist')", "build_editable('dist')"],
)
def test_native_windows_gets_one_clear_message(step, tmp_path):
    for name in ("pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    code = (
        "import sys, scikit_build_core.build.wheel\n"  # while it can see the real platform
        "from scikit_build_core.build import build_editable, build_wheel\n"
        "sys.platform = 'win32'\n"
    )
    command = [sys.executable, "-c", code + step]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    last_line = (done.stdout + done.stderr).splitlines()[-1]
    assert "does not run on native Windows. Use Linux, for example in WSL2." in last_line


def test_the_readme_says_which_systems_work():
    text = " ".join((ROOT / "README.md").read_text(encoding="utf-8").split())
    assert "tested on Linux" in text and "Native Windows does not work" in text
