"""The CUDA sources and their launch plans, run on the CPU so that CI reaches them with no GPU."""

import ctypes
import hashlib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cuzk_nb.kernels import cuda_modules
from cuzk_nb.kernels.backend import Buffer, Copy, Mirror, Program
from cuzk_nb.kernels.cpu import CpuBackend
from cuzk_nb.kernels.cuda_msm import GpuMsm, Limits
from cuzk_nb.timeline.spans import Span

HERE = Path(__file__).parent
POISON = 0xDEADBEEFDEADBEEF


class EmulatedGpu(CpuBackend):
    name = "emulated"
    tile_lanes = cuda_modules.SCALAR_BLOCK

    def __init__(self, build_folder):
        super().__init__(threads=1)
        self.device = "an emulated GPU"
        # A tiny device, so that small inputs meet several sweeps and runs of many entries.
        self.limits = Limits(multiprocessors=1, l2_bytes=1 << 13, memory_bytes=1 << 30)
        self._libraries = {}
        self._folder = build_folder
        (build_folder / "constants.hpp").write_text(cuda_modules.sources()["constants.hpp"])

    def empty(self, nbytes):
        return Buffer.of(np.full(-(-nbytes // 8), POISON, np.uint64)).part(0, nbytes)

    def upload(self, array):
        return Buffer.of(np.array(array, order="C"))

    def mirror(self, rows, columns):
        host = np.full((rows, columns), POISON, np.uint64)
        device = self.empty(host.nbytes)
        return Mirror(
            host, device, [Copy(device, Buffer.of(host))], [Copy(Buffer.of(host), device)]
        )

    def plan_msms(self, msms):
        shapes = [GpuMsm(msm, self.limits) for msm in msms]
        scratch = self.empty(max(shape.scratch_bytes for shape in shapes))
        return [shape.plan(scratch, self.mirror(*shape.sums_shape)) for shape in shapes]

    def program(self, stages):
        steps = [step for stage in stages for step in stage.steps if not isinstance(step, Copy)]
        missing = list({cuda_modules.module_of(step) for step in steps} - self._libraries.keys())
        with ThreadPoolExecutor(2) as pool:
            self._libraries.update(zip(missing, pool.map(self._build, missing), strict=True))
        return _Program(self, [stage for stage in stages if stage.steps])

    def execute(self, step):
        if isinstance(step, Copy):
            ctypes.memmove(step.target.address, step.source.address, step.source.nbytes)
            return
        kernel = getattr(self._libraries[cuda_modules.module_of(step)], step.kernel)
        words = (ctypes.c_uint64 * len(step.arguments))(*step.words())
        status = kernel(ctypes.c_uint64(step.items), words, ctypes.c_uint64(len(words)))
        assert status == 0, f"{step.kernel}: {['', 'wrong arguments', 'deadlock'][status]}"

    def _build(self, module):
        defines = [d for d in module.defines() if d != "-DCUZK_INLINE_PRODUCTS"]
        own = [path.read_text() for path in sorted(HERE.rglob("*.[ch][pu][ph]"))]
        inputs = repr((module.source, defines, cuda_modules.sources(), own))
        library = self._folder / f"{hashlib.sha256(inputs.encode()).hexdigest()}.so"
        if not library.exists():
            flags = "-std=c++17 -O1 -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -x c++"
            includes = [f"-I{folder}" for folder in (HERE, cuda_modules.NATIVE, self._folder)]
            source = cuda_modules.NATIVE / "gpu" / module.source
            command = ["c++", *flags.split(), *defines, *includes, "-include", HERE / "cuda.hpp"]
            subprocess.run([*command, source, "-o", library], check=True)
        return ctypes.CDLL(library)


class _Program(Program):
    def __init__(self, gpu, stages):
        self._gpu, self._stages = gpu, stages

    def run(self):
        spans = []
        for stage in self._stages:
            start = time.perf_counter()
            for step in stage.steps:
                self._gpu.execute(step)
            spans.append(Span(stage.name, stage.kind, start, time.perf_counter()))
        return spans
