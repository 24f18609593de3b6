"""The CUDA backend: CuPy for memory, kernels and graphs, and one native call to submit them."""

import ctypes
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray

from cuzk_nb.curves import Curve
from cuzk_nb.errors import BackendError
from cuzk_nb.kernels import cuda_modules, host
from cuzk_nb.kernels.backend import (
    Backend,
    Buffer,
    Copy,
    Launch,
    Mirror,
    Msm,
    MsmPlan,
    Program,
    Stage,
    Step,
)
from cuzk_nb.kernels.cuda_modules import Module, module_of
from cuzk_nb.kernels.cuda_msm import GpuMsm, Limits
from cuzk_nb.timeline.spans import Span

OLDEST_ARCH = 75
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


class _Allocation:
    """Device memory outside CuPy's pool, so that dropping it really frees it."""

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.memory = cupy.cuda.Memory(max(nbytes, 1))

    def buffer(self) -> Buffer:
        return Buffer(self.memory.ptr, self.nbytes, self)


class CudaBackend(Backend):
    """One device. Its programs take turns, because they share one stream and one scratch arena."""

    name = "cuda"
    clock = "CUDA events"
    tile_lanes = cuda_modules.SCALAR_BLOCK

    def __init__(self, index: int) -> None:
        self.index = index
        self.lock = threading.RLock()
        properties = runtime.getDeviceProperties(index)
        self.device = properties["name"].decode()
        self.arch = 10 * properties["major"] + properties["minor"]
        if self.arch < OLDEST_ARCH:
            raise BackendError(f"{self.device} is sm_{self.arch}; the kernels need sm_75 or newer")
        self.limits = Limits(
            properties["multiProcessorCount"],
            properties["l2CacheSize"],
            properties["totalGlobalMem"],
        )
        with self.active():
            self.stream = cupy.cuda.Stream(non_blocking=True)
        self._modules: dict[Module, Any] = {}
        self._arena: weakref.ref[_Allocation] | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        """Takes the device's turn, and turns CUDA's errors into ours."""
        try:
            with self.lock, cupy.cuda.Device(self.index) as device:
                device.use()  # Also binds the context to this thread, for the driver's own calls.
                yield
        except (runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError) as error:
            raise BackendError(f"CUDA failed on {self.device}: {error}") from error

    def prepare(self, curve: Curve) -> None:
        self._load(cuda_modules.proof_modules(curve))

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
        with self.active():
            self._enqueue(Copy(target, source))
            self.stream.synchronize()

    def mirror(self, rows: int, columns: int) -> Mirror:
        device = self.empty(8 * rows * columns)
        with self.active():
            pinned = cupy.cuda.PinnedMemoryPointer(cupy.cuda.PinnedMemory(device.nbytes or 8), 0)
        words = np.frombuffer(pinned, np.uint64, rows * columns).reshape(rows, columns)
        on_host = Buffer.of(words)
        return Mirror(words, device, [Copy(device, on_host)], [Copy(on_host, device)])

    def plan_msms(self, msms: Sequence[Msm]) -> list[MsmPlan]:
        shapes = [GpuMsm(msm, self.limits) for msm in msms]
        scratch = self._scratch(max(shape.scratch_bytes for shape in shapes))
        return [shape.plan(scratch, self.mirror(*shape.sums_shape)) for shape in shapes]

    def program(self, stages: Sequence[Stage]) -> Program:
        stages = [stage for stage in stages if stage.steps]
        launches = (s for stage in stages for s in stage.steps if isinstance(s, Launch))
        self._load(list(dict.fromkeys(map(module_of, launches))))
        with self.active():
            return _CudaProgram(self, stages, [self._capture(stage) for stage in stages])

    def _scratch(self, nbytes: int) -> Buffer:
        """The arena, which lives as long as a plan uses it. A larger need starts a new one."""
        with self.lock:
            arena = self._arena() if self._arena else None
            if arena is None or arena.nbytes < nbytes:
                owner = self.empty(nbytes).owner
                assert isinstance(owner, _Allocation)
                arena, self._arena = owner, weakref.ref(owner)
            return arena.buffer()

    def _load(self, modules: Sequence[Module]) -> None:
        with self.active():
            missing = [module for module in modules if module not in self._modules]
            for module, cubin in cuda_modules.cubins(missing, self.arch):
                loaded = cupy.cuda.Module()
                loaded.load(cubin)
                self._modules[module] = loaded

    def _capture(self, stage: Stage) -> Any:
        self.stream.begin_capture()
        try:
            for step in stage.steps:
                self._enqueue(step)
        finally:
            graph = self.stream.end_capture()
        graph.upload(self.stream)
        return graph

    def _enqueue(self, step: Step) -> None:
        if isinstance(step, Copy):
            if step.source.nbytes:
                addresses = (step.target.address, step.source.address, step.source.nbytes)
                runtime.memcpyAsync(*addresses, runtime.memcpyDefault, self.stream.ptr)
        elif step.items:
            module = module_of(step)
            words = step.words()
            work = np.array([(words,)], [("words", np.uint64, len(words))])  # passed by value
            kernel = self._modules[module].get_function(step.kernel)
            grid = -(-step.items // module.block)
            kernel((grid,), (module.block,), (np.uint64(step.items), work), stream=self.stream)


class _CudaProgram(Program):
    """One graph for each stage, with events between them.

    A thread that waits for the GIL between launches starves the GPU: each wait lasts up to 5 ms.
    So a single native call enqueues every graph and event and waits for the last.
    """

    def __init__(self, backend: CudaBackend, stages: Sequence[Stage], graphs: list[Any]) -> None:
        self._backend, self._stages, self._graphs = backend, stages, graphs
        self._events = [cupy.cuda.Event() for _ in range(len(stages) + 1)]
        self._status = np.zeros(1, np.uint64)
        driver, stream = ctypes.CDLL("libcuda.so.1"), backend.stream.ptr

        def call(kernel: str, function: Any, *handles: int) -> Launch:
            address = ctypes.cast(function, ctypes.c_void_p).value
            return Launch(kernel, None, 1, Buffer.of(self._status), address, *handles)

        calls = [call("driver_enqueue", driver.cuEventRecord, self._events[0].ptr, stream)]
        for graph, event in zip(graphs, self._events[1:], strict=True):
            calls.append(call("driver_enqueue", driver.cuGraphLaunch, graph.graphExec, stream))
            calls.append(call("driver_enqueue", driver.cuEventRecord, event.ptr, stream))
        calls.append(call("driver_wait", driver.cuEventSynchronize, self._events[-1].ptr))
        self._script = host.Script(calls)

    def run(self) -> list[Span]:
        with self._backend.active():
            self._status[0] = 0
            # The call returns as the last event fires, which ties the device's clock to the host's.
            end = time.perf_counter() + self._script.run()
            if self._status[0]:
                raise cupy.cuda.driver.CUDADriverError(int(self._status[0]))
            last = self._events[-1]
            times = [end - cupy.cuda.get_elapsed_time(e, last) / 1e3 for e in self._events]
        pairs = zip(self._stages, pairwise(times), strict=True)
        return [Span(stage.name, stage.kind, *interval) for stage, interval in pairs]
