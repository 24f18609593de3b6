"""Turns the names "auto", "cuda" and "cpu" into backends."""

import functools
import importlib.util
import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from cuzk_nb.errors import BackendError, InputError
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.cuda import advice
from cuzk_nb.timeline import nvml

if TYPE_CHECKING:
    from cuzk_nb.kernels.cuda.backend import CudaBackend

BACKENDS = ("auto", "cuda", "cpu")

_START_FAILURES = (ImportError, OSError, RuntimeError)

_devices: dict[int, "CudaBackend"] = {}
_devices_lock = threading.Lock()


def check_backend_name(name: object) -> None:
    if name not in BACKENDS:
        raise InputError(f"unknown backend {name!r}: expected one of {', '.join(BACKENDS)}")


def choose_backend(name: str | Backend) -> Backend:
    """Returns the named backend. "auto" is the GPU if that works, and otherwise the CPU.

    "auto" warns if a GPU is visible but cannot be used.
    """
    if isinstance(name, Backend):
        return name
    check_backend_name(name)
    if name == "cuda":
        return cuda_backend()
    if name == "auto" and not advice.gpus_are_hidden() and nvml.find_driver() is not None:
        try:
            return cuda_backend()
        except BackendError as error:
            warnings.warn(f"using the CPU backend, because {error}", RuntimeWarning, stacklevel=4)
    return _cpu_backend()


@functools.cache
def _cpu_backend() -> Backend:
    """There is one for the process, so that its provers share the CPUs as they would a GPU."""
    return CpuBackend()


def best_backend() -> str:
    """What `backend="auto"` gives a prover here: "cuda" or "cpu"."""
    return choose_backend("auto").name


def choose_backends(name: str | Backend | Sequence[Backend]) -> list[Backend]:
    """Works as `choose_backend` does, but returns every visible GPU that can run the kernels."""
    if not isinstance(name, str | Backend):
        return list(name)
    first = choose_backend(name)
    if first is name or first.name != "cuda":
        return [first]
    import cupy

    backends = [first]
    for index in range(cupy.cuda.runtime.getDeviceCount()):
        with suppress(BackendError):
            backends += [other for other in [cuda_backend(index)] if other is not first]
    return backends


def cuda_backend(index: int | None = None) -> Backend:
    """Returns the backend of the GPU with this index, by default CuPy's current one."""
    if importlib.util.find_spec("cupy") is None:
        raise BackendError(advice.explain("CuPy", None))
    for started in list(_devices.values()):
        started.check_process()
    try:
        import cupy

        from cuzk_nb.kernels.cuda.backend import CudaBackend

        index = cupy.cuda.runtime.getDevice() if index is None else index
        with _devices_lock:
            if index not in _devices:
                _check_nvrtc()
                _devices[index] = CudaBackend(index)
            return _devices[index]
    except _START_FAILURES as error:
        raise BackendError(advice.explain("CuPy", error)) from error


def _check_nvrtc() -> None:
    from cuzk_nb.kernels.cuda import modules

    try:
        modules.nvrtc().getVersion()
    except _START_FAILURES as error:
        raise BackendError(advice.explain("NVRTC", error)) from error
