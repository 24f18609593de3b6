"""The CUDA sources and their launch plans, run on the CPU so that CI reaches them with no GPU."""

import ctypes
import hashlib
import subprocess
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import zip_longest
from pathlib import Path

import numpy as np
from filelock import FileLock

from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.cuda import modules
from cuzk_nb.kernels.cuda.msm import GpuMsm
from cuzk_nb.kernels.cuda.windows import Chip, best_table
from cuzk_nb.kernels.script import copy_launch
from cuzk_nb.kernels.steps import Buffer, Copy, Launch
from emulator.streams import StreamScript

HERE = Path(__file__).parent
FLAGS = "-std=c++17 -O1 -shared -fPIC -fvisibility=hidden -fno-strict-aliasing -x c++"
POISON = 0xDEADBEEFDEADBEEF
CHIP = Chip(multiprocessors=1, bytes_per_limb_product=2, log_bins=4)
"""Tiny, so that small inputs meet three levels of the sort and runs of many entries."""


_libraries = {}
_building = threading.Lock()


class EmulatedGpu(CpuBackend):
    name = "emulated"
    tile_lanes = modules.NTT_BLOCK
    has_own_memory = True
    filling_rows = 132 * 512
    """That of an H100, so that a test's key is laid out as it would be there."""
    eager_streams = ("copy",)
    """The streams that run their steps as early as they may; see `emulator.streams`."""

    def __init__(self, build_folder, memory=1 << 30):
        super().__init__(threads=1)
        self.device, self.build_folder, self.memory = "an emulated GPU", build_folder, memory
        self.used = self.peak = 0
        self._status = Buffer.of(np.zeros(1, np.uint64))

    @property
    def total_bytes(self):
        return self.memory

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
        return StreamScript(threads or self.threads, timed=timed, eager_streams=self.eager_streams)

    def upload(self, array):
        buffer = self.empty(array.nbytes)
        self.copy(buffer, Buffer.of(np.ascontiguousarray(array)))
        return buffer

    def plan_msm(self, msm, limits):
        return GpuMsm(msm, limits, CHIP)

    def choose_table(self, msm, limits, most_copies):
        return best_table(msm, limits, CHIP, most_copies)

    def compile(self, *chains):
        """The chains take turns, step by step, so that any memory that they share is spoiled."""
        steps = [step for turn in zip_longest(*chains) for step in turn if step is not None]
        assert not any(step.is_pageable for step in steps if isinstance(step, Copy))
        needed = {modules.module_of(step) for step in steps if isinstance(step, Launch)}
        self._load(needed)
        return [copy_launch(step) if isinstance(step, Copy) else self._call(step) for step in steps]

    def signature(self, module, kernel):
        """Returns what the host's compiler derives from the kernel's struct."""
        self._load({module})
        function = getattr(_libraries[module], f"signature_of_{kernel}")
        function.restype = ctypes.c_uint64
        return function()

    def _load(self, needed):
        with _building, ThreadPoolExecutor(2) as pool:
            missing = list(needed - _libraries.keys())
            _libraries.update(zip(missing, pool.map(self._build, missing), strict=True))

    def _count(self, nbytes):
        self.used += nbytes
        self.peak = max(self.peak, self.used)

    def _call(self, launch):
        module = modules.module_of(launch)
        launch.check(self.signature(module, launch.kernel))
        kernel = getattr(_libraries[module], launch.kernel)
        words = np.array(launch.words(), np.uint64)
        arguments = Buffer(words.ctypes.data, words.nbytes, (words, launch))
        address = ctypes.cast(kernel, ctypes.c_void_p).value
        return Launch("call2", None, 1, self._status, address, launch.items, arguments)

    def _build(self, module):
        defines = [d for d in module.defines() if d != "-DCUZK_INLINE_PRODUCTS"]
        own = [path.read_text() for path in sorted(HERE.rglob("*.[ch][pu][ph]"))]
        inputs = repr((module.source, defines, modules.sources(), own))
        folder = self.build_folder / hashlib.sha256(inputs.encode()).hexdigest()
        folder.mkdir(exist_ok=True)
        library = folder / "module.so"
        with FileLock(folder / "lock"):  # Other processes of the same test run share the folder.
            if not library.exists():
                (folder / "constants.hpp").write_text(modules.sources()["constants.hpp"])
                includes = [f"-I{each}" for each in (HERE, modules.NATIVE, folder)]
                command = ["c++", *FLAGS.split(), *defines, "-include", HERE / "cuda.hpp"]
                source = modules.NATIVE / "gpu" / module.source
                subprocess.run([*command, *includes, source, "-o", library], check=True)
        return ctypes.CDLL(library)
