"""Every knob changes what is executed, and no setting changes the proof's validity."""

import functools
import itertools
from types import SimpleNamespace

import pytest
from emulator import EmulatedGpu
from test_engine import spans_of

import cuzk_nb as cz
from cuzk_nb.kernels.backend import Table
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.pipeline.memory import choose_layout
from cuzk_nb.prover import run_jobs
from cuzk_nb.scheduling.tuning import HOST_STAGES, KNOBS, PRESETS
from cuzk_nb.tuner import Trial, judge


@functools.cache
def workload(size):
    """A key, and statements with bits, full-width values and points at infinity."""

    @cz.subcircuit
    def step(x, unused):
        return cz.from_bits(cz.to_bits(x, 12)[:6]) * 3 + 1, x * (1 << 200) * x

    @cz.circuit
    def mixed(x: cz.Private, unused: cz.Private):
        for _ in range(size):
            x, wide = step(x, unused)
        return wide

    return cz.setup(mixed, backend="cpu"), [mixed(x, 5) for x in (2730, 4095, 77)]


@pytest.fixture
def prover(gpu):
    key, statements = workload(6 if gpu.name == "emulated" else 3000)
    with cz.Prover(key, gpu) as prover:
        prover.statements = statements
        yield prover


def proved(prover, count=3, **knobs):
    statements = prover.statements[:count]
    run = prover.run(statements, cz.Tuning(**knobs))
    assert run.verified and [p.public for p in run.proofs] == [s.public for s in statements]
    return run


def names(run, kind):
    return {span.name for span in spans_of(run, kind)}


def test_every_combination(prover, rng):
    knobs = ("prestage", "lock", "residency", "msm_sync")
    combinations = list(itertools.product(*(KNOBS[name].choices for name in knobs)))
    assert len(combinations) == 72
    if prover.backend == "emulated":  # which is slow, and runs one kernel at a time anyway
        combinations = rng.sample(combinations, 8)
    for values in combinations:
        run = proved(prover, 2, **dict(zip(knobs, values, strict=True)))
        prestage, lock, residency, msm_sync = values
        streamed = residency == "streamed"
        assert ("stream_key" in names(run, "copy")) == streamed
        assert ("batch sync" in names(run, "wait")) == (streamed and msm_sync == "per-batch")
        assert spans_of(run, "kernel", "msm_h")[0].waited_for == (
            ("stream_key",) if streamed else ()
        )
        for upload in spans_of(run, "copy", "upload"):
            middle, holds = (upload.start + upload.end) / 2, spans_of(run, "hold")
            under = {h.name for h in holds if h.job == upload.job and h.start < middle < h.end}
            expected = {"two-lock": {"memory lock"}, "none": set()}.get(lock, {"compute lock"})
            assert under == (set() if prestage == "async" else expected)
            assert upload.pinned == (prestage != "off")


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset(prover, preset):
    assert names(proved(prover, preset=preset), "host") == (
        set() if preset == "fast" else {"prep", "g2"}
    )


@pytest.mark.parametrize(
    "stages", [("evaluate",), ("prep",), ("g2",), ("evaluate", "prep"), HOST_STAGES]
)
def test_a_host_stage_leaves_the_device(prover, stages):
    run = proved(prover, 2, host_stages=stages, threads=2)
    assert names(run, "host") == set(stages) - {"evaluate"}
    assert ("evaluate" in names(run, "kernel")) != ("evaluate" in stages)
    assert ("evaluate" in names(run, "synthesis")) == ("evaluate" in stages)
    assert ("msm_b" in names(run, "kernel")) != ("g2" in stages)
    assert ("upload_prep" in names(run, "copy")) == ("prep" in stages)


def least_bytes(key, backend, **knobs):
    """The smallest budget that has a layout."""
    low, high = 1, 1 << 32
    while low < high:
        try:
            high = choose_layout(key, backend, cz.Tuning(**knobs), (low + high) // 2).total_bytes
        except cz.CuzkError:
            low = (low + high) // 2 + 1
    return high


@pytest.mark.parametrize("residency", ["auto", "streamed"])
def test_a_budget_below_the_keys_size_streams(gpu, residency):
    key, statements = workload(270 if gpu.name == "emulated" else 2100)
    budget = int(0.95 * key.nbytes)
    tuning = cz.Tuning(residency=residency, device_memory=budget)
    if gpu.name == "emulated":
        gpu = EmulatedGpu(gpu.build_folder)
    with cz.Prover(key, gpu) as prover:
        run = prover.run(statements[:1], tuning)
        assert run.verified and "stream_key" in names(run, "copy")
        assert getattr(gpu, "peak", 0) <= budget + 1024  # and a few constants
        with pytest.raises(cz.CuzkError, match=r'resident, but device_memory is.*"auto"'):
            prover.run(statements, cz.Tuning(residency="resident", device_memory=budget))
        with pytest.raises(cz.CuzkError, match=r"even streamed, but device_memory is 1\.00 KiB"):
            prover.run(statements, cz.Tuning(device_memory=1024))


def test_two_lock_waits_for_memory_and_shows_it(prover, gpu):
    knobs = {"preset": "phase10", "concurrency": 3}
    run = proved(prover, device_memory=least_bytes(prover.key, gpu, **knobs), **knobs)
    assert spans_of(run, "wait", "device memory")
    assert "Device memory shortage" in [finding.name for finding in run.timeline.diagnosis.findings]


def test_keys_stay_loaded_until_another_needs_the_room(emulated_gpu):
    key, [statement, *_] = workload(6)
    one = choose_layout(key, emulated_gpu, cz.Tuning(gpu_workers=1), 1 << 30).total_bytes
    gpu = EmulatedGpu(emulated_gpu.build_folder, memory=int(2.5 * one))
    provers = {name: cz.Prover(key, gpu) for name in "abc"}
    loads = [bool(spans_of(provers[x].run(statement), "load", "load")) for x in "abacab"]
    assert loads == [True, True, False, True, False, True]


@pytest.fixture
def table_after_40(gpu, monkeypatch):
    """A small key gains nothing from a table, so offer it one anyway."""
    monkeypatch.setattr(gpu, "choose_table", lambda *_: Table(4, 64, payback=40))


def test_tables_when_asked_and_only_then(gpu, table_after_40):
    key, [statement, *_] = workload(6)
    with cz.Prover(key, gpu) as prover:
        [residence] = prover._site.residences
        prover._site.demand.wide_count = key.wires
        for tables, built in [("auto", ""), ("always", "habl"), ("auto", "habl"), ("never", "")]:
            assert prover.run(statement, cz.Tuning(tables=tables)).verified
            assert list(residence.layout.tables) == list(built)


def test_auto_builds_tables_once_they_would_have_paid(gpu, table_after_40):
    key, [statement, *_] = workload(6)
    prover = cz.Prover(key, gpu)
    [residence] = prover._site.residences

    def built(partitions, **knobs):
        """One proof stands for them all."""
        run_jobs(prover, split(statement), cz.Tuning(**knobs), table_share=partitions)
        return "".join(residence.layout.tables)

    assert [built(1), built(35), built(30), built(1)] == ["", "", "h", "h"]
    least = least_bytes(key, gpu, gpu_workers=1, residency="resident") + 32 * key.wires
    prover._site.demand.wide_count = key.wires
    assert [built(1), built(1, residency="streamed"), built(1, device_memory=least)] == [
        "habl",
        "",
        "",
    ]


def test_one_proof_after_several_loads_nothing(prover):
    proved(prover)
    assert not spans_of(proved(prover, count=1), "load", "load")


def test_a_gpu_knob_on_the_cpu_is_accepted_and_says_so():
    key, statements = workload(6)
    run = cz.Prover(key, "cpu").run(statements, cz.Tuning(prestage="off", device_memory=1))
    assert run.verified and run.notes == ("no effect on the CPU backend: prestage, device_memory",)


def test_threads_reach_the_native_call(monkeypatch):
    from cuzk_nb.kernels import library

    key, statements = workload(6)
    seen, run = set(), library.run

    def spy(launches, threads=None, **keywords):
        seen.update(threads for launch in launches if launch.kernel == "ntt_to_natural")
        return run(launches, threads, **keywords)

    monkeypatch.setattr(library, "run", spy)
    assert cz.Prover(key, "cpu").run(statements, cz.Tuning(threads=5)).verified and seen == {5}


def test_values_as_people_write_them():
    tuning = cz.Tuning(
        preset="phase9", host_stages="g2, prep", concurrency="4", device_memory="1.5 GiB"
    )
    assert (tuning.host_stages, tuning.concurrency) == (("prep", "g2"), 4)
    assert (tuning.prestage, tuning.device_memory) == ("pinned", 3 << 29)
    assert cz.Tuning(host_memory="2gb").host_memory == 2 * 10**9
    assert eval(repr(tuning), {"Tuning": cz.Tuning}) == tuning


@pytest.mark.parametrize(
    "knobs",
    [
        {"lock": "big"},
        {"preset": "phase11"},
        {"concurrency": 0},
        {"gpu_workers": 1.5},
        {"host_stages": "ntt"},
        {"device_memory": "lots"},
        {"host_memory": 0},
    ],
    ids=str,
)
def test_a_wrong_value_names_its_knob(knobs):
    with pytest.raises(cz.CuzkError, match=f"^{next(iter(knobs))}: expected"):
        cz.Tuning(**knobs)


@pytest.mark.parametrize(
    ("throughputs", "verdict"),
    [
        ([12, 12.1, 11.9], "faster"),
        ([8, 8.1, 7.9], "slower"),
        ([3], "slower"),
        ([20], None),
        ([7, 15, 12], None),
        ([7, 15] * 4, "no clear gain"),
        ([10.1, 10.1, 10.1], "no clear gain"),
    ],
)
def test_tune_tells_a_gain_from_noise(throughputs, verdict):
    assert judge(Trial(cz.Tuning(), throughputs), Trial(cz.Tuning(), [10, 10.1, 9.9])) == verdict


def test_tune_climbs_and_keeps_to_its_budget(rng, monkeypatch):
    """On a stand-in for a machine, with a clock of its own."""
    now, prover = [0.0], cz.Prover(workload(6)[0], "cpu")

    def run(jobs, tuning):
        seconds = rng.gauss(1, 0.005) * (0.7 if tuning.gpu_workers == 3 else 1)
        seconds *= 0.8 if tuning.lock == "none" else 1
        now[0] += seconds
        return SimpleNamespace(proofs=jobs, seconds=seconds, timeline=SimpleNamespace(spans=[]))

    monkeypatch.setattr("cuzk_nb.tuner.run_jobs", lambda _, jobs, tuning, **__: run(jobs, tuning))
    monkeypatch.setattr("cuzk_nb.tuner.time", SimpleNamespace(monotonic=lambda: now[0]))
    result = cz.tune(prover, ["a", "b"], seconds=1000)
    assert result.best == cz.Tuning(gpu_workers=3, lock="none")
    assert [row["verdict"] for row in result.table].count("faster") == 2
    now[0] = 0
    assert cz.tune(prover, ["a"], seconds=6.5).best == cz.Tuning() and 5 < now[0] <= 6.5
