"""A driver that refuses to pin memory, as WSL2's often does, costs speed and nothing else."""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support import reference_point
from test_engine import spans_of
from test_knobs import workload

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.kernels.backend import PIN_REFUSED
from cuzk_nb.kernels.pages import on_pages, pages
from cuzk_nb.pipeline.buffers import HostBuffer


@pytest.fixture
def refuse_pins(gpu, monkeypatch):
    """Has the pins that `refuses(number)` picks fail. Returns the list of their sizes."""
    monkeypatch.setattr(gpu, "_has_warned_of_pins", False)

    def arrange(refuses=lambda number: True):
        refused, numbers = [], itertools.count()

        def allows(nbytes):
            if refuses(next(numbers)):
                refused.append(nbytes)
                return False
            return True

        if gpu.name == "emulated":
            monkeypatch.setattr(gpu, "may_pin", lambda array: allows(array.nbytes))
            return refused
        from cupy.cuda import runtime

        register = runtime.hostRegister

        def failing(address, nbytes, flags):  # Nothing is mapped at 4096, so CUDA itself fails.
            register(*((address, nbytes) if allows(nbytes) else (4096, 4096)), flags)

        monkeypatch.setattr(runtime, "hostRegister", failing)
        return refused

    return arrange


@pytest.fixture
def work(gpu):
    """A key whose points no other prover has pinned, and three statements."""
    key, statements = workload(6 if gpu.name == "emulated" else 3000)
    queries = {f"{name}_query": bases for name, bases in key.queries.items()}
    copies = {name: replace(bases, points=bases.points.copy()) for name, bases in queries.items()}
    return replace(key, **copies), statements


@pytest.mark.parametrize(
    ("knobs", "copies"),
    [
        ({}, {"upload", "download"}),
        ({"preset": "phase12"}, {"upload", "download", "stream_key", "upload_prep"}),
    ],
)
def test_a_run_goes_on_with_pageable_memory(gpu, work, refuse_pins, recwarn, knobs, copies):
    key, statements = work
    refused = refuse_pins()
    with cz.Prover(key, gpu) as prover:
        run = prover.run(statements[:2], cz.Tuning(**knobs))
    assert refused and run.verified and run.notes == (PIN_REFUSED,)
    facts = {(span.name, span.pinned) for span in spans_of(run, "copy")}
    assert facts == {(name, False) for name in copies}
    assert not [warning for warning in recwarn if PIN_REFUSED in str(warning.message)]


@pytest.mark.parametrize(
    ("number", "copy"),
    [(None, None), (0, "stream_key"), (4, "download"), (6, "upload_prep"), (7, "upload")],
)
def test_each_refusal_is_noted_and_tried_once(gpu, work, refuse_pins, number, copy):
    """The pins come in this order: four queries, the sums, two tables of `prep`, the witness."""
    key, statements = work
    refused = refuse_pins(lambda each: each == number)
    tuning = cz.Tuning(residency="streamed", host_stages=("prep",), host_memory=32 * key.wires)
    with cz.Prover(key, gpu) as prover:
        for statement in statements[:2]:
            run = prover.run(statement, tuning)
            pageable = {span.name for span in spans_of(run, "copy") if not span.pinned}
            assert run.verified and pageable == {copy} - {None}
            assert run.notes == ((PIN_REFUSED,) if refused else ())


@pytest.mark.parametrize("is_refused", [False, True])
def test_the_cuda_backend_turns_a_refusal_into_a_pageable_buffer(monkeypatch, is_refused):
    """The emulator has a `pin` of its own, so this checks the real one, without a GPU."""
    runtime = pytest.importorskip("cupy").cuda.runtime
    from cuzk_nb.kernels.cuda.backend import CudaBackend

    def register(*_):
        if is_refused:
            raise runtime.CUDARuntimeError(2)  # cudaErrorMemoryAllocation

    monkeypatch.setattr(runtime, "hostRegister", register)
    monkeypatch.setattr(runtime, "hostUnregister", lambda _: None)
    array = pages((512,), "u8")
    buffer = CudaBackend.pin(SimpleNamespace(active=nullcontext), array)
    facts = (buffer.address, buffer.nbytes, buffer.is_pageable)
    del buffer  # It is unpinned now, while CUDA's functions are still replaced.
    assert facts == (array.ctypes.data, 4096, is_refused)


def test_kernels_on_arrays_go_on_and_warn_once(gpu, refuse_pins):
    points = [reference_point(BN254.g1, k) for k in (1, 2, 3)]
    refused = refuse_pins()
    with pytest.warns(RuntimeWarning, match=PIN_REFUSED) as caught:
        assert cz.msm(points, [5, 1, 7], backend=gpu) == reference_point(BN254.g1, 28)
        assert cz.ntt([1, 0], backend=gpu) == [1, 1]
        with pytest.raises(cz.CuzkError, match=r"values\[1\] is not below"):
            cz.ntt([1, BN254.r], backend=gpu)
    assert len(refused) > 1 and [str(w.message) for w in caught].count(PIN_REFUSED) == 1


def test_even_a_small_witness_buffer_shares_no_page_with_another_array():
    words = HostBuffer(64).words
    assert on_pages(words) is words
