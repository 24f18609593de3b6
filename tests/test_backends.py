"""Choosing a backend, and what importing the package costs."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.timeline import nvml


@pytest.fixture
def machine(monkeypatch):
    """Makes this a machine without CuPy, and with the given driver."""
    monkeypatch.setitem(sys.modules, "cupy", None)
    return lambda driver: monkeypatch.setattr(nvml, "find_driver", lambda: driver)


def test_importing_and_proving_on_the_cpu_loads_no_heavy_library():
    code = (
        "import sys, cuzk_nb as cz, cuzk_nb.cli, cuzk_nb.example as e\n"
        "cz.Prover(cz.load_key(e.KEY), 'cpu').prove(e.WITNESS)\n"
        "print([name for name in ('cupy', 'bokeh', 'IPython', 'wasmtime') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.filterwarnings("error")
def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_an_error(machine):
    machine(None)
    prover = cz.Prover(cz.load_key(example.KEY))
    assert prover.backend == "cpu" and "cpu backend" in repr(prover)
    with pytest.raises(cz.CuzkError, match="needs an NVIDIA GPU"):
        cz.Prover(prover.key, "cuda")


@pytest.mark.parametrize(
    ("major", "advice"),
    [(11, "too old"), (12, r'pip install "\.\[cuda12\]"'), (13, "cuda13"), (14, "cuda13")],
)
def test_a_gpu_without_cupy_is_told_what_to_install(machine, major, advice):
    machine(nvml.Driver("550.1", major, ("Tesla T4",)))
    with pytest.warns(RuntimeWarning, match=f"using the CPU backend.*Tesla T4.*{advice}"):
        assert choose_backend("auto").name == "cpu"
    with pytest.raises(cz.CuzkError, match=advice):
        choose_backend("cuda")


@pytest.mark.gpu
def test_auto_takes_the_gpu():
    assert choose_backend("auto").name == "cuda"


@pytest.mark.gpu
def test_out_of_device_memory_says_how_much_and_leaves_the_gpu_usable():
    with pytest.raises(cz.CuzkError, match=r"1,048,576 MiB more is needed, and .* is free"):
        choose_backend("cuda").empty(1 << 40)
    assert cz.ntt([1, 0], backend="cuda") == [1, 1]


@pytest.mark.gpu
def test_an_error_that_leaves_the_gpu_usable_says_so():
    gpu = choose_backend("cuda")
    with pytest.raises(cz.CuzkError, match="no restart is needed"):
        gpu.pin(np.frombuffer((ctypes.c_char * 4096).from_address(4096), np.uint8))
    assert cz.ntt([1, 0], backend="cuda") == [1, 1]


@pytest.mark.gpu
def test_an_error_that_spoils_the_context_says_to_restart():
    code = """
import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.curves import BN254
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.steps import Launch

key = cz.load_key(example.KEY)
prover = cz.Prover(key, "cuda")
prover.prove(example.WITNESS)
for attempt in (
    lambda: choose_backend("cuda").run([Launch("clear", BN254, 1, None)]),
    lambda: prover.prove(example.WITNESS),
    lambda: cz.Prover(key, "cuda").prove(example.WITNESS),
):
    try:
        attempt()
    except cz.CuzkError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert len(lines) == 3 and all("restart the kernel" in line for line in lines)
