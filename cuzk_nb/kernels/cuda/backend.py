"""The CUDA backend: CuPy for memory, kernels and graphs, and one native call to submit them."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np
from cupy.cuda import nvtx, runtime
from numpy.typing import NDArray

from cuzk_nb.curves import Curve
from cuzk_nb.errors import BackendError
from cuzk_nb.kernels.backend import Backend, Lane, Msm, MsmLimits, MsmPlan, Table
from cuzk_nb.kernels.cuda import modules
from cuzk_nb.kernels.cuda.modules import Module, module_of
from cuzk_nb.kernels.cuda.msm import GpuMsm
from cuzk_nb.kernels.cuda.script import CudaLane, GraphClock
from cuzk_nb.kernels.cuda.windows import Chip, best_table
from cuzk_nb.kernels.steps import Buffer, Copy, Launch, Step

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_PORTABLE = 1  # cudaHostRegisterPortable
_SLOW_MEMORY = 0.1
"""The `Chip.bytes_per_limb_product` assumed for a device that does not report its clocks."""
_ROWS_PER_MULTIPROCESSOR = 512


class _Allocation:
    """Device memory outside CuPy's pool, so that dropping it really frees it."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.memory = cupy.cuda.Memory(max(nbytes, 1))

    def buffer(self) -> Buffer:
        return Buffer(self.memory.ptr, self.nbytes, self)


class _Pinning:
    """Keeps an array page-locked, for every device."""

    def __init__(self, array: NDArray[Any]) -> None:
        runtime.hostRegister(array.ctypes.data, array.nbytes, _PORTABLE)
        weakref.finalize(self, _unpin, array).atexit = False


def _unpin(array: NDArray[Any]) -> None:
    with suppress(runtime.CUDARuntimeError):  # A broken context has dropped it already.
        runtime.hostUnregister(array.ctypes.data)


_pinnings: weakref.WeakValueDictionary[int, _Pinning] = weakref.WeakValueDictionary()
_pinnings_lock = threading.Lock()


@dataclass(frozen=True)
class _Compiled:
    graph: Any
    clock: GraphClock
    chains: Sequence[Sequence[Step]]
    """The graph holds only addresses, so the steps are kept to keep their buffers alive."""


def _chip(index: int, multiprocessors: int) -> Chip:
    """Describes a GPU to the MSM's planner.

    In each clock cycle a multiprocessor makes 32 limb products, and the memory makes two transfers.
    """
    clock, memory_clock, bus_bits = (
        runtime.deviceGetAttribute(attribute, index)
        for attribute in (
            runtime.cudaDevAttrClockRate,
            runtime.cudaDevAttrMemoryClockRate,
            runtime.cudaDevAttrGlobalMemoryBusWidth,
        )
    )
    ratio = 2 * memory_clock * bus_bits / 8 / (32 * multiprocessors * clock or 1)
    return Chip(multiprocessors, ratio or _SLOW_MEMORY)


class CudaBackend(Backend):
    name = "cuda"
    clock = "CUDA events"
    tile_lanes = modules.NTT_BLOCK
    has_own_memory = True

    def __init__(self, index: int) -> None:
        self.index, self._process = index, os.getpid()
        self._lock = threading.RLock()  # It guards `_stream` and `_modules`.
        properties = runtime.getDeviceProperties(index)
        self.device = properties["name"].decode()
        self.total_bytes = properties["totalGlobalMem"]
        self.arch = 10 * properties["major"] + properties["minor"]
        modules.check_arch(self.device, self.arch)
        self.chip = _chip(index, properties["multiProcessorCount"])
        self.filling_rows = _ROWS_PER_MULTIPROCESSOR * self.chip.multiprocessors
        self.bus_id = runtime.deviceGetPCIBusId(index)
        with self.active():
            self._stream = cupy.cuda.Stream(non_blocking=True)
        self._modules: dict[Module, Any] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Makes the device current, and turns CUDA's errors into ours."""
        try:
            with cupy.cuda.Device(self.index) as device:
                device.use()  # Also binds the context to this thread, for the driver's own calls.
                yield
        except (runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            failure = f"CUDA failed on {self.device}: {error}. {self._outlook()}"
            raise BackendError(failure) from error

    def _outlook(self) -> str:
        """Says whether the GPU still works. After some errors, every later CUDA call fails."""
        try:
            with cupy.cuda.Device(self.index):
                free, _ = runtime.memGetInfo()
        except runtime.CUDARuntimeError:
            return "This process cannot use the GPU again: restart the kernel, or the program"
        return f"The GPU still works and has {free / 2**20:,.0f} MiB free; no restart is needed"

    def check_process(self) -> None:
        if os.getpid() != self._process:  # The parent's threads may also have held `_lock`.
            raise BackendError(
                "CUDA cannot be used in a process that was forked from one that had used it: "
                'start processes with the "spawn" method, or use the CPU backend'
            )

    def prepare(self, curve: Curve) -> None:
        self.check_process()
        needed = modules.proof_modules(curve)
        self._load(needed)
        for module in needed:
            modules.signatures(module)

    @contextmanager
    def annotate(self, text: str) -> Iterator[None]:
        nvtx.RangePush(text)
        try:
            yield
        finally:
            nvtx.RangePop()

    def free_bytes(self) -> int:
        with self.active():
            return int(runtime.memGetInfo()[0])

    def empty(self, nbytes: int) -> Buffer:
        with self.active():
            try:
                return _Allocation(nbytes).buffer()
            except runtime.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
                free, _ = runtime.memGetInfo()
                raise BackendError(
                    f"{self.device} is out of memory: {nbytes / 2**20:,.0f} MiB more is needed, "
                    f"and {free / 2**20:,.0f} MiB is free"
                ) from None

    def upload(self, array: NDArray[Any]) -> Buffer:
        buffer = self.empty(array.nbytes)
        self.copy(buffer, Buffer.of(np.ascontiguousarray(array)))
        return buffer

    def copy(self, target: Buffer, source: Buffer) -> None:
        with self._lock, self.active():
            self._enqueue(Copy(target, source), self._stream)
            self._stream.synchronize()

    def pin(self, array: NDArray[Any]) -> Buffer:
        address = array.ctypes.data
        if not array.nbytes:
            return Buffer(address, 0, array)
        with _pinnings_lock, self.active():
            if (pinning := _pinnings.get(address)) is None:
                try:
                    pinning = _pinnings[address] = _Pinning(array)
                except runtime.CUDARuntimeError:
                    # A refusal is harmless. If the context is broken, the next call fails too.
                    return Buffer.of(array)
        return Buffer(address, array.nbytes, pinning)

    def plan_msm(self, msm: Msm, limits: MsmLimits) -> MsmPlan:
        return GpuMsm(msm, limits, self.chip)

    def choose_table(self, msm: Msm, limits: MsmLimits, most_copies: int) -> Table:
        return best_table(msm, limits, self.chip, most_copies)

    def compile(self, *chains: Sequence[Step], is_timed: bool = True) -> _Compiled:
        launches = [step for chain in chains for step in chain if isinstance(step, Launch)]
        for launch in launches:
            modules.check_launch(launch)
        self._load(list(dict.fromkeys(map(module_of, launches))))
        with self._lock, self.active():
            trunk = self._stream
            branches = [cupy.cuda.Stream(non_blocking=True) for _ in chains[1:]]
            clock = GraphClock(trunk)
            trunk.begin_capture()
            try:
                with clock.timing(trunk) if is_timed else nullcontext():
                    self._capture(chains, trunk, branches)
            finally:
                graph = trunk.end_capture()
            graph.upload(trunk)  # Otherwise its first launch would have to.
            trunk.synchronize()
        return _Compiled(graph, clock, chains)

    def _capture(self, chains: Sequence[Sequence[Step]], trunk: Any, branches: list[Any]) -> None:
        """A stream that waits for an event of the captured one becomes a branch of the graph."""
        try:
            for branch in branches:
                branch.wait_event(trunk.record())
            for stream, chain in zip([trunk, *branches], chains, strict=True):
                for step in chain:
                    self._enqueue(step, stream)
        finally:
            for branch in branches:
                trunk.wait_event(branch.record())

    def _replay_compiled(self, steps: Sequence[Step]) -> Callable[[], object]:
        compiled = self.compile(steps, is_timed=False)
        with self.active():
            stream = cupy.cuda.Stream(non_blocking=True)

        def run() -> None:
            with self.active():
                compiled.graph.launch(stream)
                stream.synchronize()

        return run

    def lane(self) -> Lane:
        return CudaLane(self.active)

    def _load(self, needed: Sequence[Module]) -> None:
        with self._lock, self.active():
            missing = [module for module in needed if module not in self._modules]
            for module, cubin in modules.cubins(missing, self.arch):
                loaded = cupy.cuda.Module()
                loaded.load(cubin)
                self._modules[module] = loaded

    def _enqueue(self, step: Step, stream: Any) -> None:
        if isinstance(step, Copy):
            if step.source.nbytes:
                addresses = (step.target.address, step.source.address, step.source.nbytes)
                runtime.memcpyAsync(*addresses, runtime.memcpyDefault, stream.ptr)
        elif step.items:
            module = module_of(step)
            words = step.words()
            work = np.array([(words,)], [("words", np.uint64, len(words))])  # passed by value
            kernel = self._modules[module].get_function(step.kernel)
            grid = -(-step.items // module.block)
            kernel((grid,), (module.block,), (np.uint64(step.items), work), stream=stream)
