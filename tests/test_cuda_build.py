"""Compiling and caching the CUDA sources. NVRTC needs no GPU."""

import locale
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import unavailable

import cuzk_nb as cz
from cuzk_nb import progress
from cuzk_nb.curves import BLS12_381, BN254, MAX_LOG_DOMAIN
from cuzk_nb.kernels import constants
from cuzk_nb.kernels.backend import Msm, MsmLimits
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.cuda import modules
from cuzk_nb.kernels.cuda.modules import Module
from cuzk_nb.kernels.cuda.msm import GpuMsm
from cuzk_nb.kernels.cuda.windows import Chip, best_table
from cuzk_nb.kernels.steps import Launch
from cuzk_nb.timeline import nvml

QUICK = Module("sort.cu", BN254)
ARCHS = [int(arch) for arch in os.environ.get("CUZK_NB_TEST_ARCHS", "75 90").split()]


@pytest.fixture
def nvrtc():
    try:
        modules.nvrtc().getVersion()
    except (ImportError, RuntimeError):
        unavailable("needs CuPy and NVRTC, from the cuda12 or cuda13 extra")


@pytest.fixture
def native(nvrtc, tmp_path, monkeypatch):
    """A copy of the sources that the test may edit, and an empty cache."""
    copy = shutil.copytree(modules.NATIVE, tmp_path / "native")
    monkeypatch.setattr(modules, "NATIVE", copy)
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path / "cache"))
    forget_sources()
    yield copy
    forget_sources()


def forget_sources():
    modules.sources.cache_clear()
    modules.signatures.cache_clear()


def all_modules(curve):
    points = [Module("points.cu", group) for group in (curve.g1, curve.g2)]
    return modules.proof_modules(curve) + points + [Module("multiples.cu", curve.g1)]


def load():
    """As a new process would: the cubin, and the progress that the user saw."""
    forget_sources()
    messages = []
    with progress.reporting_to(messages.append):
        [(_, cubin)] = modules.cubins([QUICK], 90)
    return cubin, messages


@pytest.mark.parametrize("arch", ARCHS)
def test_every_source_compiles(nvrtc, curve, arch):
    modules.check_arch("the GPU", arch)
    needed = all_modules(curve)
    assert {m.source for m in needed} == {p.name for p in modules.NATIVE.rglob("*.cu")}
    with ThreadPoolExecutor(2) as pool:
        for cubin in pool.map(lambda module: modules.compile_module(module, arch), needed):
            assert cubin.startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("version", "arch", "advice"),
    [
        ((12, 9), 70, "need sm_75 or newer"),
        ((12, 6), 990, r'NVRTC 12\.6 cannot.*--upgrade "cuda-toolkit\[cudart,nvrtc\]==12\.\*"'),
        ((12, 9), 990, r'uninstall cupy-cuda12x.*install "\.\[cuda13\]"'),
        ((13, 0), 990, r"--upgrade .*==13\.\*"),
    ],
)
def test_a_gpu_that_cannot_be_compiled_for_is_refused_with_advice(
    nvrtc, monkeypatch, version, arch, advice
):
    from cupy.cuda import runtime

    properties = {"name": b"Some GPU", "major": arch // 10, "minor": arch % 10}
    properties["totalGlobalMem"] = 1 << 34
    monkeypatch.setattr(runtime, "getDevice", lambda: 99)
    monkeypatch.setattr(runtime, "getDeviceProperties", lambda _: properties)
    monkeypatch.setattr(modules.nvrtc(), "getVersion", lambda: version)
    monkeypatch.setattr(nvml, "find_driver", lambda: nvml.Driver("580.1", 13, ("Some GPU",)))
    with pytest.raises(cz.CuzkError, match=f"^Some GPU is sm_{arch}.*{advice}"):
        choose_backend("cuda")
    with pytest.warns(RuntimeWarning, match=f"using the CPU backend.*{advice}"):
        assert choose_backend("auto").name == "cpu"


def test_the_cache_serves_until_a_header_changes(native):
    cubin, messages = load()
    assert "compiling" in messages[0]
    assert load() == (cubin, [])
    header = native / "math" / "digits.hpp"
    header.write_text(header.read_text().replace("negative ? -value : value", "value"))
    edited, messages = load()
    assert messages and edited != cubin


def test_nvrtc_finds_the_signatures_that_the_emulated_kernels_have(nvrtc, emulated_gpu, curve):
    for module in all_modules(curve):
        text = modules.sources()[f"gpu/{module.source}"]
        kernels = re.findall(r"^CUZK_KERNEL\((\w+),", text, re.MULTILINE)
        expected = {kernel: emulated_gpu.signature(module, kernel) for kernel in kernels}
        assert kernels and modules.signatures(module) == expected


def test_the_cuda_backend_checks_a_launch_against_the_struct_as_it_is_now(native, monkeypatch):
    from cuzk_nb.kernels.cuda.backend import CudaBackend

    without_a_device = object.__new__(CudaBackend)
    with pytest.raises(cz.CuzkError, match="clear over bn254: argument 1 must be a Buffer"):
        without_a_device.compile([Launch("clear", BN254, 1, 4096)])

    source = native / "gpu" / "sort.cu"
    source.write_text(source.read_text().replace("Piece* pieces;", "Piece* pieces; u64 extra;"))
    forget_sources()
    modules.check_launch(Launch("clear", BN254, 1, None, 5))
    forget_sources()
    monkeypatch.delattr(modules.nvrtc(), "compileProgram")  # The cache must serve from here on.
    with pytest.raises(cz.CuzkError, match="it takes 2 arguments, but got 1"):
        without_a_device.compile([Launch("clear", BN254, 1, None)])


@pytest.mark.parametrize("field", ["u32 low, high;", "u32 padded;"])
def test_a_field_of_another_size_does_not_compile(native, field):
    source = native / "gpu" / "sort.cu"
    source.write_text(source.read_text().replace("Piece* pieces;", f"Piece* pieces; {field}"))
    with pytest.raises(cz.CuzkError, match="a pointer or a number of 8 bytes"):
        modules.signatures(QUICK)


def test_a_shared_constant_reaches_the_kernels_from_python(native, monkeypatch):
    monkeypatch.setattr(constants, "ENTRY_BYTES", 12)
    # An old NVRTC does not quote the assertion that failed, but it gives its line.
    lines = modules.sources()["gpu/entries.cuh"].splitlines()
    line = 1 + lines.index("static_assert(sizeof(Entry) == ENTRY_BYTES);")
    with pytest.raises(cz.CuzkError, match=rf"entries\.cuh\({line}\): error: static assertion"):
        load()


def test_compiling_leaves_the_callers_text_encoding_alone(native):
    """Only an NVRTC up to 12.6 can make this fail, as under `make oldest`."""

    def encodings():
        before = locale.getencoding()
        modules.signatures(QUICK)
        modules.compile_module(QUICK, 90)
        return before, locale.getencoding()

    with ThreadPoolExecutor(1) as pool:  # An earlier test may have changed this thread's.
        before, after = pool.submit(encodings).result()
    assert after == before


def test_a_damaged_cache_is_compiled_again(native):
    cubin, _ = load()
    path = modules.cache_path(QUICK, 90)
    path.write_bytes(path.read_bytes()[:-100])
    again, messages = load()
    assert messages and again == cubin
    assert load() == (cubin, [])


def test_a_cache_that_cannot_be_written_is_no_error(native, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert load()[0].startswith(b"\x7fELF")


def test_a_compile_error_names_the_file(native):
    (native / "math" / "digits.hpp").write_text("not C++")
    with pytest.raises(cz.CuzkError, match=r"(?s)could not compile sort\.cu.*digits\.hpp"):
        load()


@pytest.mark.parametrize("wide_count", [0, 1 << MAX_LOG_DOMAIN])
def test_plans_at_the_largest_domain_fit_32_bit_indices(group, wide_count):
    msm = Msm(group, 1 << MAX_LOG_DOMAIN, wide_count, wide_count)
    plan = GpuMsm(msm, MsmLimits(8 << 30), Chip(multiprocessors=200, bytes_per_limb_product=0.4))
    for one in plan.windows.passes:
        assert 2 * plan.windows.most_padded(one) < 1 << 32
    assert plan.scratch_bytes <= 8 << 30 and plan.sums <= plan.MOST_SUMS


def test_plans_follow_the_devices_memory_speed():
    msm, limits = Msm(BLS12_381.g1, *[1 << 24] * 3), MsmLimits(8 << 30)
    fast, slow = (GpuMsm(msm, limits, Chip(128, ratio)).windows for ratio in (0.4, 0.1))
    assert fast.rounds > 0 and slow.rounds == 0


@pytest.mark.parametrize("count", [0, 1, 1000, 1 << 20])
@pytest.mark.parametrize("most_copies", [1, 3, 64])
def test_a_tables_windows_tile_each_copy_exactly(group, count, most_copies):
    msm, limits, chip = Msm(group, count, count, count), MsmLimits(1 << 32), Chip(4, 0.4)
    table = best_table(msm, limits, chip, most_copies)
    assert table.copies <= most_copies
    assert table.copies > 1 or count < 1 << 20 or most_copies < 64
    for wide_count in (0, count // 100, count):
        passes = GpuMsm(
            Msm(group, count, wide_count, wide_count, table), limits, chip
        ).windows.passes
        assert [one.first_bit for one in passes] == [0, *(one.end_bit for one in passes[:-1])]
        assert table.copies == 1 or passes[-1].end_bit == table.bits
        assert table.copies * passes[-1].end_bit >= group.curve.r.bit_length()
