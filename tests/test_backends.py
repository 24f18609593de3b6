"""Choosing a backend, and what importing the package costs."""

import ctypes
import os
import subprocess
import sys
from importlib import metadata
from types import SimpleNamespace

import pynvml
import pytest

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.kernels import choice
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.cuda import modules
from cuzk_nb.timeline import nvml


@pytest.fixture
def machine(monkeypatch):
    """Makes this a machine without CuPy, and with the given driver."""
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda driver: monkeypatch.setattr(nvml, "find_driver", lambda: driver)


def test_importing_and_proving_on_the_cpu_loads_no_heavy_library():
    code = (
        "import sys, cuzk_nb as cz, cuzk_nb.cli.main, cuzk_nb.example as e\n"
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


@pytest.fixture
def three_gpus(monkeypatch):
    """Makes NVML show three GPUs, and refuse to open those in the set that this returns."""
    forbidden = set()

    def handle(index):
        if index in forbidden:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return index

    def pci_info(index):
        if index == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(busId=f"bus {index}")

    for name, function in {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: None,
        "nvmlSystemGetDriverVersion": lambda: "550.1",
        "nvmlSystemGetCudaDriverVersion": lambda: 12040,
        "nvmlDeviceGetCount": lambda: 3,
        "nvmlDeviceGetHandleByIndex": handle,
        "nvmlDeviceGetName": lambda index: f"Card {index}",
        "nvmlDeviceGetPciInfo": pci_info,
    }.items():
        monkeypatch.setattr(pynvml, name, function)
    monkeypatch.setattr(nvml, "_is_installed", lambda: True)
    return forbidden


def test_we_look_for_the_same_library_as_pynvml(monkeypatch):
    """Under another name, every GPU would be missed and the tests that need one would skip."""
    names = []

    def load(name):
        names.append(name)
        raise OSError

    monkeypatch.setattr(ctypes, "CDLL", load)
    monkeypatch.setattr(pynvml, "CDLL", load)
    monkeypatch.setattr(pynvml, "nvmlLib", None)
    assert nvml.find_driver() is None
    with pytest.raises(pynvml.NVMLError):
        pynvml.nvmlInit()
    ours, theirs = names
    assert ours == theirs


def test_a_gpu_that_nvml_may_not_open_hides_no_other(three_gpus, machine, monkeypatch):
    three_gpus.add(0)
    monkeypatch.setattr(choice, "cuda_backend", lambda: "the GPU")
    assert choose_backend("auto") == "the GPU"
    driver = nvml.find_driver()
    assert (driver.gpus, driver.bus_ids) == (("Card 1", "Card 2"), (None, "bus 2"))
    assert driver.unopened == ("NVML cannot open GPU 0 (Insufficient Permissions)",)


def test_when_no_gpu_may_be_opened_auto_says_so(three_gpus, machine):
    three_gpus.update(range(3))
    with pytest.warns(RuntimeWarning, match=r"cannot open GPU 2 \(Insufficient Permissions\)$"):
        assert choose_backend("auto").name == "cpu"


@pytest.fixture
def failing_cupy(monkeypatch):
    """Makes CuPy fail with a status of CUDA's, or else lack NVRTC, and gives `cuda`'s message."""
    runtime = pytest.importorskip("cupy").cuda.runtime
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def message(status, driver=13, wheels=("cupy-cuda13x",)):
        def get_device():
            if status:
                raise runtime.CUDARuntimeError(status)
            return 99

        def load_nvrtc():
            raise RuntimeError("libnvrtc.so was not found")

        monkeypatch.setattr(runtime, "getDevice", get_device)
        monkeypatch.setattr(modules, "nvrtc", load_nvrtc)
        monkeypatch.setattr(metadata, "distributions", lambda name: {name} & set(wheels))
        monkeypatch.setattr(nvml, "find_driver", lambda: nvml.Driver("550.1", driver, ("T4",)))
        with pytest.raises(cz.CuzkError) as error:
            choose_backend("cuda")
        return str(error.value)

    return message


@pytest.mark.parametrize("listed", ["", "-1", "NoDevFiles"])
def test_hidden_gpus_are_named_and_auto_takes_the_cpu_quietly(
    failing_cupy, monkeypatch, recwarn, listed
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    message = failing_cupy(100)
    assert f"CUDA_VISIBLE_DEVICES={listed!r} hides" in message and "pip" not in message
    recwarn.clear()
    assert choose_backend("auto").name == "cpu" and not recwarn


def test_doctor_does_not_call_hidden_gpus_a_failure(monkeypatch, run):
    driver = nvml.Driver("580.1", 13, ("A GPU",), ("0:1",), ("GPU 1 cannot be opened",))
    monkeypatch.setattr("cuzk_nb.cli.doctor.find_driver", lambda: driver)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, output, _ = run("doctor")
    assert status == 0 and "hides every GPU" in output and "GPU 1 cannot be opened" in output


def test_a_list_of_gpus_that_do_not_exist_is_warned_of(failing_cupy, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert "pip" not in failing_cupy(100)
    with pytest.warns(RuntimeWarning, match="CUDA_VISIBLE_DEVICES='7' hides"):
        assert choose_backend("auto").name == "cpu"


@pytest.mark.parametrize(
    ("status", "driver", "wheels", "commands"),
    [
        (46, 13, ["cupy-cuda12x"], []),  # The GPU is busy.
        (803, 13, ["cupy-cuda13x"], []),  # The driver was upgraded without a reboot.
        (35, 12, ["cupy-cuda13x"], ["uninstall cupy-cuda13x", 'install ".[cuda12]"']),
        (0, 13, ["cupy-cuda12x"], ['install "cuda-toolkit[cudart,nvrtc]==12.*"']),
        (0, 13, [], []),  # This CuPy is conda's.
        (
            0,
            13,
            ["cupy-cuda12x", "cupy-cuda13x"],
            ["uninstall cupy-cuda12x cupy-cuda13x", 'install ".[cuda13]"'],
        ),
    ],
)
def test_an_install_is_advised_only_as_the_cure(failing_cupy, status, driver, wheels, commands):
    message = failing_cupy(status, driver, wheels)
    assert message.split("`")[1::2] == [f"pip {command}" for command in commands]
    assert ("cudaError" if status else "libnvrtc") in message


@pytest.mark.gpu
def test_really_hidden_gpus():
    code = "import cuzk_nb as cz; print(cz.best_backend()); cz.ntt([1], backend='cuda')"
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", code], env=hidden, capture_output=True, text=True)
    assert done.stdout == "cpu\n" and "using the CPU backend" not in done.stderr
    assert "CUDA_VISIBLE_DEVICES='' hides" in done.stderr.splitlines()[-1]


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
    with pytest.raises(cz.CuzkError, match="no restart is needed"), gpu.active():
        sys.modules["cupy"].cuda.runtime.hostRegister(4096, 4096, 1)  # Nothing is mapped there.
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
