import random
import signal

import pytest
from emulator import EmulatedGpu
from support import FIXTURES, GROUPS

from cuzk_nb.cli.main import main
from cuzk_nb.curves import CURVES
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.cuda.advice import gpus_are_hidden
from cuzk_nb.machine import usable_cpus
from cuzk_nb.timeline.nvml import find_driver

# A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would then hang.
signal.signal(signal.SIGINT, signal.default_int_handler)

CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
MOST_PROCESSES = 4


def sees_a_gpu():
    driver = find_driver()
    return driver is not None and bool(driver.gpus) and not gpus_are_hidden()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests on a GPU measure its free memory, so they cannot share it with another process."""
    return 0 if sees_a_gpu() else min(usable_cpus(), MOST_PROCESSES)


def pytest_runtest_setup(item):
    # With a GPU in sight, a backend that cannot start is a failure, not a skip.
    if item.get_closest_marker("gpu") and not sees_a_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def emulated_gpu(request):
    return EmulatedGpu(request.config.cache.mkdir("emulator"))


@pytest.fixture(params=["cpu", "emulated", CUDA])
def backend(request):
    """Each backend, and the CUDA sources under emulation."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated_gpu")
    return choose_backend(request.param)


@pytest.fixture(params=["emulated", CUDA])
def gpu(request):
    """A backend with memory of its own."""
    if request.param == "emulated":
        return request.getfixturevalue("emulated_gpu")
    return choose_backend("cuda")


@pytest.fixture(params=["cpu", CUDA])
def backend_name(request):
    """Each backend that users can name."""
    return request.param


@pytest.fixture(params=CURVES, ids=str)
def curve(request):
    return request.param


@pytest.fixture(params=GROUPS, ids=lambda group: f"{group.curve}-g{group.degree}")
def group(request):
    return request.param


@pytest.fixture
def case(curve):
    """The folder of the project's own circuit on `curve`."""
    return FIXTURES[curve]


@pytest.fixture
def rng(request):
    return random.Random(request.node.originalname)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())
