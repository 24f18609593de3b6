import inspect
import subprocess
import sys

import pytest
from support import ROOT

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
    assert {"__version__", "load_ipython_extension"} <= set(dir(cz))
    assert [name for name in cz.__all__ if inspect.ismodule(getattr(cz, name))] == ["filecoin"]
    with pytest.raises(AttributeError, match="has no attribute 'prove'"):
        _ = cz.prove


def test_a_type_checker_sees_the_public_names_and_no_others(tmp_path):
    lines = [
        "import cuzk_nb as cz",
        "from cuzk_nb import *",
        "cz.__version__.split(), cz.__all__[0].split(), cz.load_ipython_extension",
        *(f"cz.{name}, {name}" for name in cz.__all__),
        "cz.prove",
        "cz.load_key(5)",
    ]
    (tmp_path / "user.py").write_text("\n".join(lines))
    # With the project's own options, which are strict, mypy reuses the cache of `make lint`.
    command = [sys.executable, "-m", "mypy", "--no-error-summary", tmp_path / "user.py"]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    errors = [line for line in output.splitlines() if "user.py:" in line]
    assert len(errors) == 2 and 'no attribute "prove"' in errors[0] and "arg-type" in errors[1]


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
    assert not loaded & {
        "cuzk_nb.timeline.analysis",
        "cuzk_nb.kernels.cuda.modules",
        "cuzk_nb.formats.sym",
    }
    assert not loaded & {"cachetools", "filelock", "humanfriendly", "msgspec", "psutil"}
    assert not loaded & {"html", "cuzk_nb.groth16.setup"}


def modules_after(code):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, text=True).split())


def test_importing_the_package_loads_none_of_its_parts():
    loaded = modules_after("import cuzk_nb")
    assert {name for name in loaded if name.startswith(("cuzk_nb", "lazy_loader"))} == {"cuzk_nb"}


def test_the_command_loads_the_pipeline_only_to_prove():
    assert "cuzk_nb.pipeline" not in modules_after("import cuzk_nb.cli.main")


def test_the_extension_loads_only_what_every_proof_needs():
    parts = ("tuner", "timeline.load", "views.export", "circuits.circom", "circuits.tracer")
    assert not modules_after("import cuzk_nb.magics.extension") & {f"cuzk_nb.{x}" for x in parts}
