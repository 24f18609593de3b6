"""Small proofs fill a GPU by sharing a window, and by running their MSMs beside each other."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import pytest
from emulator import EmulatedGpu
from emulator.streams import STREAMS
from test_engine import PATIENCE, Hooked, key, spans_of, square, squares, until

import cuzk_nb as cz
from cuzk_nb.errors import BackendError
from cuzk_nb.kernels.script import Script
from cuzk_nb.kernels.steps import Buffer, Launch
from cuzk_nb.pipeline.memory import choose_layout, seats_for
from cuzk_nb.pipeline.window import Window
from cuzk_nb.scheduling.placement import COMPUTE_LOCK
from cuzk_nb.scheduling.state import Phase
from cuzk_nb.views.panel import panel

__all__ = ["key"]  # It is a fixture.

ONE_WORKER = cz.Tuning(gpu_workers=1, concurrency=1, queue_depth=16)


@pytest.fixture
def prover(key, gpu):
    with cz.Prover(key, gpu) as prover:
        prover.run([Hooked(2)] * 2, ONE_WORKER)  # The key now has all its seats.
        yield prover


@pytest.fixture
def windows(prover, monkeypatch):
    """Lists how many partitions each window had."""
    sizes, run = [], Window.run
    monkeypatch.setattr(Window, "run", lambda x, y: (sizes.append(len(x._tasks)), run(x, y))[1])
    return sizes


def in_phase(prover, phase):
    return len(prover._site._line.in_phase[phase])


@contextmanager
def worker_held_up(prover, until_queued):
    """Keeps the only worker waiting with one proof, so that others pile up behind it."""
    [residence] = prover._site.residences
    with residence.device.locks[COMPUTE_LOCK].held([]):
        prover.submit(Hooked(1), tuning=ONE_WORKER)
        until(lambda: in_phase(prover, Phase.PROVING) == 1)
        yield
        until(lambda: in_phase(prover, Phase.QUEUED) == until_queued)


def test_each_proof_of_a_shared_window_is_of_its_own_statement(prover, windows):
    """The witnesses have from no wide value to two, and one of them breaks the circuit."""
    values = [0, 1, 2, 1 << 200, 5, 1, 7, 8, 9, 0, 11]
    with worker_held_up(prover, until_queued=len(values)):
        statements = [[1, 3 if x == 5 else x * x % square.curve.r, x] for x in values]
        futures = [prover.submit(statement, tuning=ONE_WORKER) for statement in statements]
    for x, future in zip(values, futures, strict=True):
        if x == 5:
            assert isinstance(future.exception(PATIENCE), cz.CuzkError)
        else:
            proof = future.result(PATIENCE)
            assert proof.public == [x * x % square.curve.r] and cz.verify(prover.key, proof)
    assert windows == [1, 8, 2, 1]


@pytest.mark.parametrize("gpu", ["emulated"], indirect=True)
@pytest.mark.parametrize("eager", STREAMS)
def test_a_shared_window_needs_only_the_orders_that_cuda_guarantees(
    gpu, prover, windows, monkeypatch, eager
):
    """The first round leaves its witnesses in the seats, for any stage that then runs too early."""
    tuning = replace(ONE_WORKER, prestage="pinned")  # Otherwise the host waits for the uploads.
    for streams, values in [(STREAMS, (2, 3)), ((eager,), (4, 5))]:
        with worker_held_up(prover, until_queued=2):
            monkeypatch.setattr(gpu, "eager_streams", streams)
            futures = [prover.submit(Hooked(x), tuning=tuning) for x in values]
        assert [future.result(PATIENCE).public for future in futures] == [[x * x] for x in values]
    assert windows == [1, 2, 1, 2]


def test_a_key_that_was_loaded_for_one_proof_gets_its_seats_for_a_stream(key, gpu):
    with cz.Prover(key, gpu) as prover:
        [residence] = prover._site.residences
        for partitions, seats in [(1, 1), (2, 8)]:
            prover.run([Hooked(2)] * partitions, ONE_WORKER)
            assert residence.seats == seats


def test_a_window_has_one_priority_and_one_placement(prover, windows):
    coarse = cz.Tuning(gpu_workers=1, lock="coarse", queue_depth=16)
    terms = [(0, ONE_WORKER), (0, coarse), (-1, ONE_WORKER), (-1, ONE_WORKER), (0, coarse)]
    with worker_held_up(prover, until_queued=len(terms)):
        futures = [prover.submit(Hooked(2 + i), p, tuning=t) for i, (p, t) in enumerate(terms)]
    assert [future.result(PATIENCE).public for future in futures] == [[4], [9], [16], [25], [36]]
    assert windows == [1, 1, 2, 2]


@pytest.mark.parametrize("cancelled", [0, 1])
def test_cancelling_one_proof_of_a_window_leaves_the_other(prover, monkeypatch, cancelled):
    run, futures = Window.run, []

    def cancelling(window, release_worker):
        if len(window._tasks) == 2:
            assert futures[cancelled].cancel()
        run(window, release_worker)

    monkeypatch.setattr(Window, "run", cancelling)
    with worker_held_up(prover, until_queued=2):
        futures += [prover.submit(Hooked(x), tuning=ONE_WORKER) for x in (2, 3)]
    assert futures[1 - cancelled].result(PATIENCE).public == [(3 - cancelled) ** 2]
    assert futures[cancelled].cancelled()


def test_a_window_stops_waiting_for_the_device_once_all_its_proofs_are_cancelled(prover):
    """Work of a higher priority could keep the lock from it for ever."""
    [residence] = prover._site.residences
    with residence.device.locks[COMPUTE_LOCK].held([]):
        first = prover.submit(Hooked(1), tuning=ONE_WORKER)
        until(lambda: in_phase(prover, Phase.PROVING) == 1)
        futures = [prover.submit(Hooked(x), tuning=ONE_WORKER) for x in (2, 3)]
        until(lambda: in_phase(prover, Phase.QUEUED) == 2)
        assert first.cancel()
        until(lambda: in_phase(prover, Phase.SEATED) == 1)
        assert all(future.cancel() for future in futures)
        assert not wait(futures, timeout=5).not_done
    assert prover.prove(Hooked(4)).public == [16]


def test_a_failure_of_the_device_reaches_every_proof_of_the_window(prover, monkeypatch):
    run = Script.run

    def failing(script):
        if sum(name == "upload" for name, *_ in script._spans) > 1:
            raise BackendError("the device is lost")
        return run(script)

    monkeypatch.setattr(Script, "run", failing)
    with worker_held_up(prover, until_queued=2):
        futures = [prover.submit(Hooked(x), tuning=ONE_WORKER) for x in (2, 3)]
    assert [str(future.exception(PATIENCE)) for future in futures] == ["the device is lost"] * 2
    assert prover.prove(Hooked(4)).public == [16]


def test_the_timeline_of_a_shared_window(prover, tmp_path):
    with ThreadPoolExecutor(1) as pool, worker_held_up(prover, until_queued=8):
        ended = pool.submit(prover.run, [Hooked(x) for x in range(8)], ONE_WORKER)
    run = ended.result(PATIENCE)
    assert run.verified and squares(run) == [x * x for x in range(8)]
    jobs = Counter(job.name for job in run.jobs)
    for kind, name in [("window", None), ("kernel", "ntt"), ("kernel", "msm_b")]:
        shared = spans_of(run, kind, name)
        assert Counter(span.job for span in shared) == jobs
        assert len({(span.start, span.end, span.worker) for span in shared}) == 1
    uploads = spans_of(run, "copy", "upload")
    assert Counter(span.job for span in spans_of(run, "copy", "download")) == jobs
    assert {span.job: span.nbytes for span in uploads} == {
        job.name: Hooked(x).witness(square.curve).nbytes for x, job in enumerate(run.jobs)
    }
    assert len(spans_of(run, "hold")) == 1

    summary = run.timeline.summary()
    assert summary["partitions"] == 8 and 0 < summary["busy"] <= summary["held"] == 1
    assert not {"Pile-up", "Finalizer backlog"} & {x["name"] for x in summary["findings"]}
    drawn = {group["legend"]: group["bars"] for group in panel(run.timeline)["groups"]}
    assert [len(owners) for x in ("window", "ntt") for *_, owners, _ in drawn[x]] == [8, 8]
    cz.save_timeline(run, tmp_path / "run.log")
    logged = cz.load_timeline(tmp_path / "run.log")
    assert logged.summary()["partitions"] == 8
    kernels_ms = 1e3 * summary["busy"] * summary["span_s"]
    assert logged.timings["gpu_total"] == [pytest.approx(kernels_ms, abs=0.51)]


def test_kernels_that_may_run_side_by_side_share_no_scratch(prover):
    [residence] = prover._site.residences
    [slot] = residence._free_slots
    workspaces = [seat._workspace for seat in slot.seats]
    scratch = [buffer for x in workspaces for buffer in (x.arena, *x.sides.values())]
    touched = {}
    for number, seat in enumerate(slot.seats):
        for batch in seat.program(prover.key.wires).batches:
            launches = (step for step in batch.steps if isinstance(step, Launch))
            owners = {id(x.owner) for y in launches for x in y.arguments if isinstance(x, Buffer)}
            own = touched.setdefault((number, batch.stream), set())
            own |= owners & {id(buffer.owner) for buffer in scratch}
    assert len(touched) == 8 * 4 and all(touched.values())
    assert all(one.isdisjoint(other) for one, other in combinations(touched.values(), 2))


@pytest.mark.parametrize(
    ("rows", "knobs", "seats"),
    [
        (1 << 4, {}, 8),
        (1 << 13, {}, 8),
        (20_000, {}, 2),
        (1 << 16, {}, 1),
        (1 << 27, {}, 1),
        (1 << 4, {"residency": "streamed"}, 1),
        (1 << 4, {"host_stages": "g2"}, 1),
    ],
)
def test_seats_on_an_h100(emulated_gpu, rows, knobs, seats):
    key = SimpleNamespace(domain_size=16, wires=rows)
    assert seats_for(key, emulated_gpu, cz.Tuning(**knobs)) == seats


def test_a_short_budget_gives_up_seats_and_then_the_overlap(key, emulated_gpu):
    budget, layouts = 1 << 30, []
    for _ in range(5):
        layouts.append(choose_layout(key, emulated_gpu, cz.Tuning(), budget, seats=8))
        budget = layouts[-1].total_bytes - 1
    forms = [(layout.seats, layout.msms_overlap, layout.slots) for layout in layouts]
    assert forms == [(8, True, 2), (4, True, 2), (2, True, 2), (1, True, 2), (1, False, 2)]
    for layout in layouts[1], layouts[-1]:
        gpu = EmulatedGpu(emulated_gpu.build_folder)
        tuning = cz.Tuning(device_memory=layout.total_bytes)
        assert cz.Prover(key, gpu).run([Hooked(x) for x in range(3)], tuning).verified
        assert gpu.peak == pytest.approx(layout.total_bytes, abs=1024)
