"""Keys that compete for a device's memory, and devices of which only some have room."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from emulator import EmulatedGpu
from test_engine import PATIENCE, before_proving, spans_of, until
from test_knobs import least_bytes, workload

import cuzk_nb as cz
from cuzk_nb.groth16 import host_stages
from cuzk_nb.pipeline import device, tenant
from cuzk_nb.pipeline.jobs import Partition
from cuzk_nb.pipeline.memory import choose_layout
from cuzk_nb.pipeline.scheduler import the_scheduler
from cuzk_nb.pipeline.standing import Standing
from cuzk_nb.scheduling.state import Phase
from cuzk_nb.timeline.recorder import Recorder

ONE_WORKER = cz.Tuning(gpu_workers=1)


@pytest.fixture
def key():
    return workload(6)[0]


@pytest.fixture
def statement():
    return workload(6)[1][0]


@pytest.fixture
def card(emulated_gpu):
    return lambda memory=1 << 30: EmulatedGpu(
        emulated_gpu.build_folder, memory=int(memory / 0.97) + 64
    )


@pytest.fixture
def sizes(key, emulated_gpu):
    """The bytes of the key's best layout, and of its least."""
    best = choose_layout(key, emulated_gpu, ONE_WORKER, 1 << 30).total_bytes
    return best, least_bytes(key, emulated_gpu, gpu_workers=1)


@pytest.fixture
def keep_busy(statement, monkeypatch):
    """Starts a proof and holds its window open. Returns a function that lets it finish."""
    release, held = threading.Event(), []

    def hook(task):
        if not held:
            held.append(True)
            assert release.wait(PATIENCE)

    def start(prover):
        before_proving(monkeypatch, hook)
        future = prover.submit(statement, tuning=ONE_WORKER)
        until(lambda: held)
        return lambda: release.set() or future.result()

    yield start
    release.set()


def test_a_key_that_was_cramped_gets_its_best_layout_later(key, statement, card, sizes, keep_busy):
    best, least = sizes
    gpu = card(best + least + 4096)
    first, second = cz.Prover(key, gpu), cz.Prover(key, gpu)
    finish = keep_busy(first)
    [residence] = second._site.residences
    assert second.run(statement).verified and residence.nbytes < best
    finish()
    assert second.run(statement).verified and residence.nbytes == best


def test_a_key_with_no_room_waits_until_the_other_has_finished(
    key, statement, card, sizes, keep_busy
):
    gpu = card(sizes[0] + 4096)
    first, second = cz.Prover(key, gpu), cz.Prover(key, gpu)
    finish = keep_busy(first)
    future = second.submit(statement)
    until(lambda: second._site.residences[0].lacks_room_for)
    assert not future.done()
    later = first.submit(statement, tuning=ONE_WORKER)
    assert finish() and future.result().public == later.result().public == statement.public


@pytest.mark.parametrize("trouble", ["small", "busy"])
def test_one_gpu_without_room_leaves_the_work_to_another(
    key, statement, card, sizes, keep_busy, trouble
):
    first = card(1000 if trouble == "small" else sizes[0] + 4096)
    finish = keep_busy(cz.Prover(key, first)) if trouble == "busy" else lambda: None
    run = cz.Prover(key, [first, card()]).run([statement] * 3)
    finish()
    assert run.verified and {window.device for window in spans_of(run, "window")} == {1}
    refusals = ["was not used: mixed needs" in note for note in run.notes]
    assert refusals == ([True] if trouble == "small" else [])


def test_no_gpu_with_room_is_an_error_before_any_synthesis(key, statement, card):
    prover = cz.Prover(key, [card(1000), card(2000)])
    with pytest.raises(cz.CuzkError, match="even streamed, but an emulated GPU has") as caught:
        prover.run([statement] * 3)
    assert prover.last_run is None and caught.value.run is None


def test_a_load_blocks_no_other_key(key, statement, card, monkeypatch):
    slow, other = card(), card()
    beside, elsewhere = cz.Prover(key, slow), cz.Prover(key, other)
    beside.prove(statement)
    release, loading, load = threading.Event(), threading.Event(), device.DeviceKey

    def slowly(layout):
        if layout.backend is slow:
            loading.set()
            assert release.wait(PATIENCE)
        return load(layout)

    monkeypatch.setattr(device, "DeviceKey", slowly)
    future = cz.Prover(key, slow).submit(statement)
    assert loading.wait(PATIENCE)
    others = wait([beside.submit(statement), elsewhere.submit(statement)], timeout=PATIENCE / 2)
    release.set()
    assert not others.not_done and all(x.result() for x in (*others.done, future))


def test_runs_with_different_layouts_share_a_prover(key, statement, gpu):
    tunings = [cz.Tuning(), cz.Tuning(preset="phase12"), cz.Tuning(lock="none")]
    with cz.Prover(key, gpu) as prover, ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda tuning: prover.run([statement] * 2, tuning), tunings))
    assert all(run.verified for run in runs)
    assert [bool(spans_of(run, "copy", "stream_key")) for run in runs] == [False, True, False]


def test_spare_buffers_make_room_for_another_keys(key, statement, monkeypatch):
    one, scheduler = 32 * key.wires, the_scheduler()
    first, second = cz.Prover(key, "cpu"), cz.Prover(key, "cpu")
    monkeypatch.setattr(tenant, "available_memory", lambda: 3 * one - scheduler.buffer_bytes())
    for prover in (first, second):
        run = prover.run([statement] * 6, cz.Tuning(concurrency=4))
        assert run.verified and prover._site._spare_buffers.nbytes == 2 * one
        assert scheduler.buffer_bytes() < 3 * one  # Earlier tests' provers may have small ones.


@pytest.mark.parametrize("knobs", [{"host_stages": "evaluate"}, {"prestage": "off"}])
def test_spare_buffers_of_another_tuning_go_at_once(key, statement, gpu, knobs):
    """Unpinning them one by one would stall the device in the middle of a later run."""
    with cz.Prover(key, gpu) as prover:
        prover.run([statement] * 6, cz.Tuning(concurrency=4))
        prover.run(statement, cz.Tuning(concurrency=4, **knobs))
        assert len(prover._site._spare_buffers._buffers) == 1


def test_a_key_whose_g2_msm_is_on_the_host_can_be_evicted(key, statement, card, monkeypatch):
    tuning = cz.Tuning(gpu_workers=1, host_stages="g2", residency="resident")
    release, g2_msm = threading.Event(), host_stages.g2_msm
    monkeypatch.setattr(host_stages, "g2_msm", lambda *x: release.wait(PATIENCE) and g2_msm(*x))
    gpu = card(choose_layout(key, card(), tuning, 1 << 30).total_bytes + 4096)
    futures = [cz.Prover(key, gpu).submit(statement, tuning=tuning)]
    until(lambda: [x.phase for x in the_scheduler()._state.admitted] == [Phase.TRAILING])
    futures.append(cz.Prover(key, gpu).submit(statement, tuning=ONE_WORKER))
    wait(futures[1:], timeout=PATIENCE)
    release.set()
    assert all(future.result().public == statement.public for future in futures)


def standing_order(site, tuning=ONE_WORKER, *, stays=False):
    standing = Standing(Recorder([], ""), lambda _: None, 1 << 30, stays)
    return site.open(tuning, 1, verify=True, record=True, standing=standing)


@pytest.mark.parametrize("stays", [False, True])
@pytest.mark.parametrize("bound_by", ["card", "knob"])
def test_a_key_that_stays_makes_others_do_without_its_room(
    key, statement, card, sizes, stays, bound_by
):
    best, least = sizes
    gpu = card(best + least + 4096) if bound_by == "card" else card()
    urgent, other = tenant.Tenant(key, [gpu]), cz.Prover(key, gpu)
    order = standing_order(urgent, stays=stays)
    urgent.submit(order, [Partition("urgent", 0, 0, statement)])[0].result()
    budget = best + least + 4096 if bound_by == "knob" else None
    assert other.run(statement, cz.Tuning(gpu_workers=1, device_memory=budget)).verified
    assert urgent.residences[0].nbytes == (best if stays else 0)
    assert (other._site.residences[0].nbytes < best) == stays


def test_a_standing_order_is_refused_if_its_key_could_never_be_loaded(key, card, sizes):
    site = tenant.Tenant(key, [card(sizes[1] // 2)])
    for knobs in ({"device_memory": 1000}, {"residency": "resident"}):
        with pytest.raises(cz.CuzkError, match="mixed needs"):
            standing_order(site, cz.Tuning(**knobs))
