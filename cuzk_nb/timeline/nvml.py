"""What the NVIDIA driver says of this machine, asked without CuPy."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple


class Driver(NamedTuple):
    version: str
    cuda_major: int
    gpus: tuple[str, ...]
    """The names of the GPUs that NVML could open."""
    bus_ids: tuple[str | None, ...] = ()
    """The PCI bus id of each of `gpus`, or None where NVML does not tell."""
    unopened: tuple[str, ...] = ()
    """A sentence for each other GPU, such as one that a scheduler gave to another job."""


def _is_installed() -> bool:
    """Looks for the library that pynvml loads, in much less time than importing pynvml takes."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    return True


def find_driver() -> Driver | None:
    """The driver, if there is one and it has a GPU."""
    if not _is_installed():
        return None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    try:
        version, count = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlDeviceGetCount()
        cuda_major = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
        gpus: list[str] = []
        bus_ids: list[str | None] = []
        unopened: list[str] = []
        for index in range(count):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                gpus.append(pynvml.nvmlDeviceGetName(handle))
            except pynvml.NVMLError as error:
                unopened.append(f"NVML cannot open GPU {index} ({error})")
                continue
            try:
                bus_ids.append(pynvml.nvmlDeviceGetPciInfo(handle).busId)
            except pynvml.NVMLError:
                bus_ids.append(None)
        if not count:
            return None
        return Driver(version, cuda_major, tuple(gpus), tuple(bus_ids), tuple(unopened))
    except pynvml.NVMLError:
        return None
    finally:
        pynvml.nvmlShutdown()


class Meter:
    """Reads one GPU's metrics. A metric that NVML cannot give is left out, and never given as 0."""

    def __init__(self, bus_id: str) -> None:
        import pynvml

        self._nvml, self._handle, self._started = pynvml, None, False
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._started = True
            # The bus names the GPU, because CUDA_VISIBLE_DEVICES renumbers only CUDA's devices.
            self._handle = pynvml.nvmlDeviceGetHandleByPciBusId(bus_id)

    def read(self, *, pcie: bool) -> Iterator[tuple[str, float]]:
        """Yields each metric's name and value. With `pcie`, each direction blocks for 20 ms."""
        nvml, gpu = self._nvml, self._handle
        if gpu is None:
            return
        readers: dict[str, Callable[[], float]] = {
            "nvml": lambda: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100,
            "power_w": self._power,
            "device_bytes": lambda: nvml.nvmlDeviceGetMemoryInfo(gpu).used,
        }
        if pcie:
            traffic = partial(nvml.nvmlDeviceGetPcieThroughput, gpu)
            readers["pcie_in_bytes_per_s"] = lambda: 1024 * traffic(nvml.NVML_PCIE_UTIL_RX_BYTES)
            readers["pcie_out_bytes_per_s"] = lambda: 1024 * traffic(nvml.NVML_PCIE_UTIL_TX_BYTES)
        for metric, reader in readers.items():
            with suppress(nvml.NVMLError):
                yield metric, float(reader())

    def close(self) -> None:
        if self._started:
            with suppress(self._nvml.NVMLError):
                self._nvml.nvmlShutdown()

    def _power(self) -> float:
        """The power in watts: that of this instant if the GPU tells it, else a second's mean."""
        nvml = self._nvml
        with suppress(nvml.NVMLError):
            [field] = nvml.nvmlDeviceGetFieldValues(self._handle, [nvml.NVML_FI_DEV_POWER_INSTANT])
            if field.nvmlReturn == nvml.NVML_SUCCESS:
                return float(field.value.uiVal / 1000)
        return float(nvml.nvmlDeviceGetPowerUsage(self._handle) / 1000)
