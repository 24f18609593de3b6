"""nbval runs the notebooks themselves; this checks that it would notice a wrong one."""

import shutil
import subprocess
import sys

from support import ROOT


def test_nbval_compares_the_verdict(tmp_path):
    notebook = shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks") / "01-quickstart.ipynb"
    text = notebook.read_text(encoding="utf-8")
    notebook.write_text(text.replace(" -o run", " --no-verify -o run"), encoding="utf-8")
    command = [sys.executable, "-m", "pytest", "--nbval", notebook]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed" in done.stdout and "unchecked" in done.stdout
