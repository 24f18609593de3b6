"""What the NVIDIA driver says of this machine, asked without CuPy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Driver:
    version: str
    cuda_major: int
    gpus: tuple[str, ...]


def find_driver() -> Driver | None:
    """The driver, if there is one and it has a GPU."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        gpus = tuple(pynvml.nvmlDeviceGetName(handle) for handle in handles)
        cuda_major = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
        return Driver(pynvml.nvmlSystemGetDriverVersion(), cuda_major, gpus) if gpus else None
    except pynvml.NVMLError:
        return None
    finally:
        pynvml.nvmlShutdown()
