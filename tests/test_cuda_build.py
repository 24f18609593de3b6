"""Compiling and caching the CUDA sources. NVRTC needs no GPU."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import unavailable

import cuzk_nb as cz
from cuzk_nb import progress
from cuzk_nb.curves import BN254, MAX_LOG_DOMAIN
from cuzk_nb.kernels import cuda_modules
from cuzk_nb.kernels.backend import Msm, MsmLimits
from cuzk_nb.kernels.cuda_modules import Module
from cuzk_nb.kernels.cuda_msm import Chip, GpuMsm

QUICK = Module("sort.cu", BN254)


@pytest.fixture
def nvrtc():
    try:
        cuda_modules.nvrtc().getVersion()
    except (ImportError, RuntimeError):
        unavailable("needs CuPy and NVRTC, from the cuda12 or cuda13 extra")


@pytest.fixture
def native(nvrtc, tmp_path, monkeypatch):
    """A copy of the sources that the test may edit, and an empty cache."""
    copy = shutil.copytree(cuda_modules.NATIVE, tmp_path / "native")
    monkeypatch.setattr(cuda_modules, "NATIVE", copy)
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path / "cache"))
    cuda_modules.sources.cache_clear()
    yield copy
    cuda_modules.sources.cache_clear()


def load():
    """As a new process would: the cubin, and the progress that the user saw."""
    cuda_modules.sources.cache_clear()
    messages = []
    with progress.reporting_to(messages.append):
        [(_, cubin)] = cuda_modules.cubins([QUICK], 90)
    return cubin, messages


@pytest.mark.parametrize("arch", [75, 90])
def test_every_source_compiles(nvrtc, curve, arch):
    modules = cuda_modules.proof_modules(curve)
    modules += [Module("points.cu", group) for group in (curve.g1, curve.g2)]
    assert {m.source for m in modules} == {p.name for p in cuda_modules.NATIVE.rglob("*.cu")}
    with ThreadPoolExecutor(2) as pool:
        for cubin in pool.map(lambda module: cuda_modules.compile_module(module, arch), modules):
            assert cubin.startswith(b"\x7fELF")


def test_the_cache_serves_until_a_header_changes(native):
    cubin, messages = load()
    assert "compiling" in messages[0]
    assert load() == (cubin, [])
    header = native / "math" / "digits.hpp"
    header.write_text(header.read_text().replace("negative ? -value : value", "value"))
    edited, messages = load()
    assert messages and edited != cubin


def test_a_damaged_cache_is_compiled_again(native):
    cubin, _ = load()
    path = cuda_modules.cache_path(QUICK, 90)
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


@pytest.mark.parametrize("dense", [0, 1 << MAX_LOG_DOMAIN])
def test_plans_at_the_largest_domain_fit_32_bit_indices(group, dense):
    msm = Msm(group, 1 << MAX_LOG_DOMAIN, dense, dense)
    plan = GpuMsm(msm, MsmLimits(), Chip(multiprocessors=200, l2_bytes=1 << 20))
    assert plan.most_entries(plan.c) + 2 * plan.runs < 1 << 32
    assert plan.slice_points * plan.windows < 1 << 32
    assert plan.scratch_bytes < 8 << 30 and plan.sums <= plan.MOST_SUMS
