"""The CUDA sources and their launch plans, run on the CPU so that CI reaches them with no GPU."""

import ctypes
import hashlib
import subprocess
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.cuda import modules as cuda_modules
from cuzk_nb.kernels.cuda.msm import GpuMsm
from cuzk_nb.kernels.cuda.windows import Chip, best_table
from cuzk_nb.kernels.script import Script, copy_launch
from cuzk_nb.kernels.steps import Buffer, Copy, Launch

HERE = Path(__file__).parent
POISON = 0xDEADBEEFDEADBEEF
CHIP = Chip(multiprocessors=1, bytes_per_limb_product=2, log_bins=4)
"""Tiny, so that small inputs meet three levels of the sort and runs of many entries."""


_libraries = {}
_building = threading.Lock()


class _Script(Script):
    def copy(self, name, copy, *, after=()):
        facts = {"nbytes": copy.source.nbytes, "pinned": not copy.is_pageable}
        return self._timing(name, "copy", [copy_launch(copy)], **facts)


class EmulatedGpu(CpuBackend):
    name = "emulated"
    tile_lanes = cuda_modules.NTT_BLOCK
    has_own_memory = True

    def __init__(self, build_folder, memory=1 << 30):
        super().__init__(threads=1)
        self.device, self.build_folder, self.memory = "an emulated GPU", build_folder, memory
        self.used = self.peak = 0
        self._status = Buffer.of(np.zeros(1, np.uint64))
        (build_folder / "constants.hpp").write_text(cuda_modules.sources()["constants.hpp"])

    def free_bytes(self):
        return self.memory - self.used

    def empty(self, nbytes):
        assert nbytes <= self.free_bytes(), "out of device memory"
        words = np.full(-(-nbytes // 8), POISON, np.uint64)
        self._count(nbytes)
        weakref.finalize(words, self._count, -nbytes)
        return Buffer(words.ctypes.data, nbytes, words)

    def may_pin(self, array):
        return True

    def pin(self, array):
        refused = array.nbytes > 0 and not self.may_pin(array)
        return Buffer(array.ctypes.data, array.nbytes, array, is_pageable=refused)

    def script(self, threads=None, *, timed=True):
        return _Script(threads or self.threads, timed=timed)

    def upload(self, array):
        buffer = self.empty(array.nbytes)
        self.copy(buffer, Buffer.of(np.ascontiguousarray(array)))
        return buffer

    def plan_msm(self, msm, limits):
        return GpuMsm(msm, limits, CHIP)

    def choose_table(self, msm, limits, most_copies):
        return best_table(msm, limits, CHIP, most_copies)

    def compile(self, steps):
        assert not any(step.is_pageable for step in steps if isinstance(step, Copy))
        modules = {cuda_modules.module_of(step) for step in steps if isinstance(step, Launch)}
        with _building, ThreadPoolExecutor(2) as pool:
            missing = list(modules - _libraries.keys())
            _libraries.update(zip(missing, pool.map(self._build, missing), strict=True))
        return [copy_launch(step) if isinstance(step, Copy) else self._call(step) for step in steps]

    def _count(self, nbytes):
        self.used += nbytes
        self.peak = max(self.peak, self.used)

    def _call(self, launch):
        kernel = getattr(_libraries[cuda_modules.module_of(launch)], launch.kernel)
        words = np.array(launch.words(), np.uint64)
        arguments = Buffer(words.ctypes.data, words.nbytes, (words, launch))
        address = ctypes.cast(kernel, ctypes.c_void_p).value
        return Launch("call3", None, 1, self._status, address, launch.items, arguments, len(words))

    def _build(self, module):
        defines = [d for d in module.defines() if d != "-DCUZK_INLINE_PRODUCTS"]
        own = [path.read_text() for path in sorted(HERE.rglob("*.[ch][pu][ph]"))]
        inputs = repr((module.source, defines, cuda_modules.sources(), own))
        library = self.build_folder / f"{hashlib.sha256(inputs.encode()).hexdigest()}.so"
        if not library.exists():
            flags = "-std=c++17 -O1 -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -x c++"
            includes = [f"-I{folder}" for folder in (HERE, cuda_modules.NATIVE, self.build_folder)]
            source = cuda_modules.NATIVE / "gpu" / module.source
            command = ["c++", *flags.split(), *defines, *includes, "-include", HERE / "cuda.hpp"]
            subprocess.run([*command, source, "-o", library], check=True)
        return ctypes.CDLL(library)
