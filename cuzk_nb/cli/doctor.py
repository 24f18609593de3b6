"""`cuzk-nb doctor`: what this machine has, and whether each backend really proves."""

import platform

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.caches import cache_directory
from cuzk_nb.kernels import library
from cuzk_nb.kernels.choice import cuda_backend
from cuzk_nb.kernels.cuda import modules
from cuzk_nb.kernels.cuda.advice import gpus_are_hidden
from cuzk_nb.timeline.nvml import find_driver


def main() -> bool:
    """Prints the report, and returns whether every backend works that has its hardware here."""
    driver = find_driver()
    _line("cuzk-nb", f"{cz.__version__} on Python {platform.python_version()}")
    _line("system", platform.platform())
    _line("cache", cache_directory())
    works = _try("cpu")
    if works:
        _line("arithmetic", library.instruction_set())
    if driver is None:
        _line("cuda", "no NVIDIA driver or GPU found, so `auto` uses the CPU")
        return works
    _line("driver", f"{driver.version} (CUDA {driver.cuda_major}): {', '.join(driver.gpus)}")
    for problem in driver.unopened:
        _line("driver", problem)
    if gpus_are_hidden():
        _line("cuda", "CUDA_VISIBLE_DEVICES hides every GPU, so `auto` uses the CPU")
        return works
    return _try("cuda") and works


def _try(backend: str) -> bool:
    try:
        if backend == "cuda":
            _line("toolchain", _toolchain())
        with cz.Prover(cz.load_key(example.KEY), backend) as prover:
            prover.prove(example.WITNESS)
    except cz.CuzkError as error:
        _line(backend, f"FAILED: {error}")
        return False
    _line(backend, f"a test proof verified on {prover.device}")
    return True


def _toolchain() -> str:
    cuda_backend()  # It says what to install if CuPy is missing.
    import cupy

    major, minor = modules.nvrtc().getVersion()
    return f"CuPy {cupy.__version__}, NVRTC {major}.{minor}"


def _line(label: str, text: object) -> None:
    print(f"{label:<11}{text}", flush=True)
