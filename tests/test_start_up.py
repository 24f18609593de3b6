import subprocess
import sys

import pytest

import cuzk_nb as cz
from cuzk_nb import example


def test_every_public_name_is_listed_and_importable():
    code = (
        "import cuzk_nb as cz\n"
        "assert set(cz.__all__) <= set(dir(cz))\n"
        "from cuzk_nb import *\n"
        "assert all(globals()[name] is getattr(cz, name) for name in cz.__all__)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert sorted(" ".join(cz._HOMES.values()).split()) == sorted(cz.__all__)
    with pytest.raises(AttributeError, match="has no attribute 'prove'"):
        _ = cz.prove


def test_the_prove_command_loads_only_what_it_runs(tmp_path):
    code = (
        "import gc, sys\n"
        "from cuzk_nb.__main__ import main\n"
        "assert 'numpy' not in sys.modules\n"
        "assert main() == 0 and gc.isenabled()\n"
        "print(*sys.modules)"
    )
    arguments = ["prove", example.KEY, example.WITNESS, "a.json", "b.json", "--backend", "cpu"]
    command = [sys.executable, "-c", code, *arguments]
    loaded = set(subprocess.check_output(command, text=True, cwd=tmp_path).split())
    assert "cuzk_nb.prover" in loaded
    assert not loaded & {"numpy.random", "cuzk_nb.circuits.frontend", "cuzk_nb.timeline.load"}
