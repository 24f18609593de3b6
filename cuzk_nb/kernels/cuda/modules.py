"""Compiles the CUDA sources with NVRTC, and caches the cubins by everything that went into them."""

import functools
import hashlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuzk_nb import progress
from cuzk_nb.caches import cache_directory, read_entry, write_entry
from cuzk_nb.curves import CURVES, Curve, Group
from cuzk_nb.errors import BackendError
from cuzk_nb.kernels import constants
from cuzk_nb.kernels.steps import Launch
from cuzk_nb.machine import usable_cpus

NATIVE = Path(__file__).parents[1] / "native"

_OLDEST_ARCH = 75
_LAST_NVRTC_12 = (12, 9)

SCALAR_BLOCK = 256
NTT_BLOCK = 128
GROUP_BLOCK = 128

_CACHE_FORMAT = b"cuzk-nb cubin 1\n"
"""A cached file is this line, the SHA-256 of the cubin, and the cubin. Signatures are
stored likewise, with their PTX in place of a cubin."""


@dataclass(frozen=True)
class Module:
    """One file of `native/gpu`, for one curve or group."""

    source: str
    over: Curve | Group

    @property
    def block(self) -> int:
        """The number of threads in a block."""
        if self.source == "ntt.cu":
            return NTT_BLOCK
        return GROUP_BLOCK if isinstance(self.over, Group) else SCALAR_BLOCK

    @property
    def resident_blocks(self) -> int:
        """How many blocks must fit one multiprocessor at once. This caps a thread's registers."""
        if self.source in ("batch_add.cu", "multiples.cu") and isinstance(self.over, Group):
            return 2 if self.over.degree == 2 else 3 if self.over.curve.base_words > 4 else 4
        return 5 if self.source == "ntt.cu" else 4 if self.source == "sort.cu" else 1

    def defines(self) -> list[str]:
        # Inlining the products of larger points would overflow the instruction cache.
        is_small = isinstance(self.over, Group) and self.over.point_bytes <= 64
        inline = self.source in ("ntt.cu", "scalars.cu") or (
            self.source == "batch_add.cu" and is_small
        )
        defines = [
            "-DCUZK_GPU",
            f"-DCUZK_OVER={self.over.tag}",
            f"-DCUZK_BLOCK={self.block}",
            f"-DCUZK_MIN_BLOCKS={self.resident_blocks}",
        ]
        if inline:
            defines.append("-DCUZK_INLINE_PRODUCTS")
        return defines

    def __str__(self) -> str:
        return f"{self.source} for {self.over}"


def proof_modules(curve: Curve) -> list[Module]:
    """Lists the modules that a proof needs, with the slowest to compile first."""
    names = ("batch_add.cu", "buckets.cu")
    over_groups = [Module(name, group) for name in names for group in (curve.g1, curve.g2)]
    return [*over_groups, *(Module(name, curve) for name in ("ntt.cu", "scalars.cu", "sort.cu"))]


@functools.cache
def sources() -> dict[str, str]:
    """Returns the text of every file that NVRTC may read, by its name in an `#include`."""
    files = sorted(p for folder in ("math", "ops", "gpu") for p in (NATIVE / folder).glob("*.*"))
    texts = {p.relative_to(NATIVE).as_posix(): p.read_text(encoding="utf-8") for p in files}
    return texts | {"constants.hpp": constants.header(CURVES)}


def module_of(launch: Launch) -> Module:
    assert launch.over is not None
    return Module(_source_of(launch.kernel), launch.over)


@functools.cache
def _source_of(kernel: str) -> str:
    entry = re.compile(rf"^CUZK_KERNEL\({kernel},", re.MULTILINE)
    for name, text in sources().items():
        if entry.search(text):
            return name.removeprefix("gpu/")
    raise BackendError(f"the CUDA sources have no kernel {kernel}")


def nvrtc() -> Any:
    from cupy.cuda import nvrtc

    return nvrtc


def check_arch(device: str, arch: int) -> None:
    """Refuses a GPU that is too old for the kernels, or too new for the installed NVRTC."""
    if arch < _OLDEST_ARCH:
        raise BackendError(f"{device} is sm_{arch}; the kernels need sm_{_OLDEST_ARCH} or newer")
    if arch in nvrtc().getSupportedArchs():
        return
    major, minor = nvrtc().getVersion()
    advice = f'`pip install --upgrade "cuda-toolkit[cudart,nvrtc]=={major}.*"`'
    if (major, minor) == _LAST_NVRTC_12:
        advice = (
            '`pip uninstall cupy-cuda12x`, then `pip install ".[cuda13]"` '
            "in cuzk-nb's source folder,"
        )
    raise BackendError(
        f"{device} is sm_{arch}, which NVRTC {major}.{minor} cannot compile for: "
        f"run {advice} and restart Python"
    )


def cubins(modules: Sequence[Module], arch: int) -> Iterator[tuple[Module, bytes]]:
    """Yields each module's machine code for sm_`arch`, from the cache or compiled in parallel."""
    missing = []
    for module in modules:
        if (cubin := read_entry(cache_path(module, arch), _CACHE_FORMAT)) is None:
            missing.append(module)
        else:
            yield module, cubin
    if not missing:
        return
    message = f"compiling GPU kernels for sm_{arch} (first use only): {{}} of {len(missing)} done"
    progress.report(message.format(0))
    pool = ThreadPoolExecutor(usable_cpus())
    try:
        compiling = {pool.submit(compile_module, module, arch): module for module in missing}
        for done, future in enumerate(as_completed(compiling), 1):
            write_entry(cache_path(compiling[future], arch), _CACHE_FORMAT, future.result())
            progress.report(message.format(done))
            yield compiling[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def compile_module(module: Module, arch: int) -> bytes:
    with _compiled(module, _options(module, arch)) as program:
        # CuPy cuts off the last byte, as if the cubin were text.
        return bytes(nvrtc().getCUBIN(program)) + b"\0"


def check_launch(launch: Launch) -> None:
    """Raises an error unless the launch's arguments fit the struct of its CUDA kernel."""
    launch.check(signatures(module_of(launch))[launch.kernel])


@functools.cache
def signatures(module: Module) -> dict[str, int]:
    """Returns the signature of each kernel in a module, as `Launch.check` takes it.

    They come from a quick compilation of their own, which makes no machine code.
    """
    options = [f"--gpu-architecture=compute_{_OLDEST_ARCH}", "-DCUZK_SIGNATURES_ONLY"]
    options += _common_options(module)
    path = _cache_path(module, options)
    if (ptx := read_entry(path, _CACHE_FORMAT)) is None:
        with _compiled(module, options) as program:
            ptx = bytes(nvrtc().getPTX(program))
        write_entry(path, _CACHE_FORMAT, ptx)
    found = re.findall(r"\bsignature_of_(\w+) = (\d+);", ptx.decode())
    return {kernel: int(signature) for kernel, signature in found}


@contextmanager
def _compiled(module: Module, options: list[str]) -> Iterator[int]:
    """Compiles a module, and yields NVRTC's handle of the program."""
    api, files, name = nvrtc(), sources(), f"gpu/{module.source}"
    headers = {header: text for header, text in files.items() if header != name}
    program = api.createProgram(
        files[name],
        name,
        [text.encode() for text in headers.values()],
        [header.encode() for header in headers],
    )
    try:
        # NVRTC up to 12.6 leaves its thread in the C locale, where `open` reads only ASCII.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(api.compileProgram, program, options).result()
        yield program
    except api.NVRTCError as error:
        log = api.getProgramLog(program) or error
        raise BackendError(f"NVRTC could not compile {module}:\n{log}") from None
    finally:
        api.destroyProgram(program)


def cache_path(module: Module, arch: int) -> Path:
    return _cache_path(module, _options(module, arch))


def _cache_path(module: Module, options: list[str]) -> Path:
    inputs = (nvrtc().getVersion(), module.source, options, sources())
    return cache_directory() / "kernels" / hashlib.sha256(repr(inputs).encode()).hexdigest()


def _options(module: Module, arch: int) -> list[str]:
    return [f"--gpu-architecture=sm_{arch}", *_common_options(module)]


def _common_options(module: Module) -> list[str]:
    return ["--std=c++17", "-default-device", *module.defines()]
