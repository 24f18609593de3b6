"""Analysis, diagnosis and export, on made-up timelines whose answers can be worked out by hand."""

import json
import re
import sys
from types import SimpleNamespace

import pynvml
import pytest
from support import TESTS

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.scheduling.tuning import KNOBS, flag
from cuzk_nb.timeline import diagnosis
from cuzk_nb.timeline.analysis import IdleGap
from cuzk_nb.timeline.nvml import Meter
from cuzk_nb.timeline.spans import Sample, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.card import Card

RECORDED = [f"recorded:{name}" for name in ("phase7", "phase12", "starved", "per-batch")]


def timeline(*spans, samples=()):
    return Timeline(sorted(spans, key=lambda s: s.start), samples, ["made up"], "hand")


def window(start, end, worker=0):
    return Span("window", "window", start, end, f"job {start}", 0, 0, worker)


def kernel(start, end):
    return Span("msm_h", "kernel", start, end, worker=0)


def findings(of):
    return [finding.name for finding in of.diagnosis.findings]


def test_three_utilisations_and_the_gaps():
    windows = [window(1, 4), window(3, 6, 1), window(6, 7), window(9, 11)]
    samples = [Sample("nvml", t, value) for t, value in [(0, 1), (2, 0.5), (10, 0.7), (12, 1)]]
    summary = timeline(
        *windows, kernel(1, 3), kernel(2, 4), kernel(9, 10), samples=samples
    ).summary()
    figures = ("span_s", "held", "busy", "nvml", "gaps", "mean_gap_ms", "max_gap_ms")
    assert [summary[key] for key in figures] == pytest.approx([10, 0.8, 0.4, 0.6, 1, 2000, 2000])
    assert summary["idle_by_cause"] == {"unexplained": 6} and summary["bottleneck"] is None
    assert json.loads(json.dumps(summary)) == summary
    assert timeline(*windows, kernel(1, 3)).summary()["nvml"] is None


def gap(name, kind, **facts):
    return Span(name, kind, 2, 4, **facts)


OPEN, LOCKED = window(2, 4), gap("compute lock", "hold")
PINNED, PAGEABLE = (gap("upload", "copy", nbytes=10**10, pinned=x) for x in (True, False))


@pytest.mark.parametrize(
    ("spans", "cause", "bottleneck", "finding"),
    [
        ([gap("synthesize", "synthesis")], "synthesis", "synthesis", "Synthesis starvation"),
        ([gap("synthesize", "synthesis"), gap("queue", "queue")], "handoff", "host", "Handoff"),
        (
            [gap("synthesize", "synthesis"), gap("host memory", "wait")],
            "host_memory",
            "memory",
            "Budget",
        ),
        (
            [gap("g2", "host"), gap("finalizer backlog", "wait")],
            "finalizer_backlog",
            "host",
            "Finalizer",
        ),
        ([OPEN, PAGEABLE, LOCKED], "pageable_upload", "transfer", "at 5.0 GB/s, pageable"),
        ([OPEN, PINNED], "transfer", "transfer", "Exposed transfers"),
        ([OPEN, PINNED, Span("batch sync", "wait", 1, 2)], "batch_sync", "transfer", "Per-batch"),
        ([OPEN, PINNED, gap("device memory", "wait")], "device_memory", "memory", "Device memory"),
        (
            [OPEN, gap("prep", "host"), gap("prep barrier", "wait")],
            "prep_barrier",
            "host",
            "Prep-bound",
        ),
        ([OPEN, gap("g2", "host"), LOCKED], "host_work", "host", "held 100.0% but busy 66.7%"),
        (
            [OPEN, gap("g2", "host"), LOCKED, gap("compute lock", "wait")],
            "lock",
            "lock",
            "--lock narrow",
        ),
        ([OPEN, gap("pin", "load")], "cold_start", "host", "Cold start"),
        ([OPEN, gap("plan", "load")], "cold_start", "host", "Cold start"),
        ([OPEN, gap("synthesize", "synthesis")], "unexplained", None, "Unexplained"),
    ],
)
def test_each_cause(spans, cause, bottleneck, finding):
    made = timeline(window(0, 2), kernel(0, 2), window(4, 6), kernel(4, 6), *spans)
    summary = made.summary()
    assert summary["idle_by_cause"] == {"unexplained": 0} | {cause: 2}
    assert summary["bottleneck"] == bottleneck and finding in str(made.diagnosis.findings[0])


def test_a_sync_is_blamed_only_for_what_it_could_have_hidden():
    spans = [window(0, 6), kernel(1.5, 2), Span("batch sync", "wait", 1, 2), PINNED, kernel(4, 6)]
    idle = timeline(*spans, kernel(0, 1.5)).summary()["idle_by_cause"]
    assert idle == {"batch_sync": 0.5, "transfer": 1.5, "unexplained": 0}


def syntheses(*intervals):
    return [Span("synthesize", "synthesis", *x, f"job {i}") for i, x in enumerate(intervals)]


def test_contention_within_a_run_and_between_runs():
    alone, crowd = [(0, 1), (1, 2), (2, 3)], [(3, 4.6)] * 6
    assert "Memory-bandwidth contention" in findings(
        timeline(*syntheses(*alone, *crowd), window(5, 6))
    )
    calm = timeline(*syntheses(*alone, *[(3, 4.1)] * 6), window(5, 6))
    assert "Memory-bandwidth contention" not in findings(calm)
    table = cz.compare(few=timeline(*syntheses(*alone)), many=timeline(*syntheses(*crowd)))
    assert table.rows["synthesize_ms"] == pytest.approx([1000, 1600])
    assert "1.0 s with 1 running and 1.6 s with 6" in repr(table)


@pytest.mark.parametrize("herd", [True, False])
def test_herding(herd):
    ends = [20 * (i // 4 + 1) + (i % 4) * (0.1 if herd else 5) for i in range(12)]
    work = [span for end in ends for span in (window(end, end + 0.1), kernel(end, end + 0.1))]
    made = timeline(*syntheses(*((end - 20, end) for end in ends)), *work)
    assert findings(made) == ["Synthesis starvation", "Herding"][: 1 + herd]


@pytest.mark.parametrize(("waiting", "queued"), [(1, 7), (2, 8)])
def test_surplus_workers_and_pile_up(waiting, queued):
    spans = [
        OPEN,
        kernel(2, 4),
        *[gap("compute lock", "wait")] * waiting,
        *[gap("queue", "queue")] * queued,
    ]
    assert findings(timeline(*spans)) == [
        "GPU-bound",
        *["Surplus workers", "Pile-up"] * (waiting - 1),
    ]


@pytest.fixture(scope="module")
def measured():
    prover = cz.Prover(cz.load_key(example.KEY), "cpu")
    return prover.run([cz.Job(example.WITNESS, name="a, b\nTIMELINE")] * 4).timeline


def test_idle_and_busy_add_up_to_the_span(measured):
    summary = measured.summary()
    idle = sum(summary["idle_by_cause"].values())
    assert idle + summary["busy"] * summary["span_s"] == pytest.approx(summary["span_s"])


@pytest.mark.parametrize("name", ["run.json", "run.trace.gz"])
def test_a_trace_comes_back_whole(measured, tmp_path, name):
    def nearly(value):
        return pytest.approx(value, abs=1e-7) if isinstance(value, float) else value

    cz.save_timeline(measured, tmp_path / name)
    loaded = cz.load_timeline(tmp_path / name)
    for ours, theirs in ((measured.spans, loaded.spans), (measured.samples, loaded.samples)):
        assert [tuple(map(nearly, row)) for row in ours] == list(map(tuple, theirs))
    assert loaded.title.startswith(f"Recorded ({name}) on CPU")


VERSION_1 = TESTS / "fixtures" / "made_up_trace_v1.json"


def test_a_trace_of_version_1_opens_without_waits_tuning_or_priorities():
    old = cz.load_timeline(VERSION_1)
    summary = old.summary()
    assert [summary[key] for key in ("span_s", "held", "busy", "nvml")] == [4, 1, 0.5, 0.25]
    assert summary["idle_by_cause"] == {"pageable_upload": 2, "unexplained": 0}
    assert {span.waited_for for span in old.spans} == {()} and old.tuning == old.priorities == {}


SCHEDULED = Timeline(
    [window(0, 4), kernel(1, 3)._replace(waited_for=("ntt", "concurrency"))],
    devices=["made up"],
    workers=["a"],
    tuning={"lock": "narrow", "concurrency": 2, "host_memory": 1 << 70},
    priorities={"job 0": -9},
)


def test_waits_tuning_and_priorities_come_back_from_a_trace(tmp_path):
    for _ in range(2):  # The second time, the file is recognised as one that may be replaced.
        cz.save_timeline(SCHEDULED, tmp_path / "run.json")
    assert json.loads((tmp_path / "run.json").read_text())["version"] == 2
    loaded = cz.load_timeline(tmp_path / "run.json")
    about_the_run = {"tuning": SCHEDULED.tuning, "priorities": SCHEDULED.priorities}
    for part in (loaded, loaded.by_worker["a"]):
        assert part.spans == SCHEDULED.spans
        assert {"tuning": part.tuning, "priorities": part.priorities} == about_the_run
    frame = loaded.to_dataframe()
    assert frame.query("kind != 'idle'").waited_for.tolist() == [(), ("ntt", "concurrency")]
    assert frame.attrs == about_the_run


def test_chrome_gets_waits_tuning_and_priorities_unless_they_are_empty(tmp_path):
    def exported(made):
        cz.save_timeline(made, tmp_path / "run.json", format="chrome")
        return json.loads((tmp_path / "run.json").read_text())

    document = exported(SCHEDULED)
    facts = {event["name"]: event["args"] for event in document["traceEvents"]}
    assert facts["msm_h"] == {"device": 0, "worker": 0, "waited_for": ["ntt", "concurrency"]}
    assert "waited_for" not in facts["window"]
    assert document["otherData"]["tuning"] == SCHEDULED.tuning
    assert document["otherData"]["priorities"] == SCHEDULED.priorities
    assert list(exported(timeline(OPEN))["otherData"]) == ["source"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "expected trace version 1 or 2 or 3, got 4: it may need a newer cuzk-nb"),
        ({"version": 2}, "damaged"),  # Its spans do not say what they waited for.
        ({"format": "other"}, "other JSON"),
        ({"spans": [["a", "kernel", 0, 1]]}, "damaged"),
        ({"spans": [["a", "kernel", 0, float("nan"), "", 0, 0, 0, None, None]]}, "damaged"),
        ({"spans": [["a", "mystery", 0, 1, "", 0, 0, 0, None, None]]}, "damaged"),
        ({"spans": [["a", "queue", 0, 1, "", 0, 0, 0, None, None]]}, "damaged"),
        ({"devices": "GPU"}, "damaged"),
        ({"timings": {"a": ["b"]}}, "damaged"),
        ({"spans": [["a", "kernel", 1, 0, "", 0, 0, 0, None, None]]}, "damaged: span 0"),
        ({"samples": [["nvml", 0, 1, -9]]}, "damaged: sample 0"),
        ({"workers": ["a"], "samples": [["nvml", 0, 1, 1]]}, "damaged: sample 0"),
        ({"workers": ["a", "b"]}, "damaged: .* one Dask worker for each device"),
        ({"priorities": {"job 1": "high"}}, "damaged: .*priorities"),
        ({"tuning": {"lock": []}}, "damaged: .*tuning"),
        (
            {"version": 2, "spans": [["a", "kernel", 0, 1, "", 0, 0, 0, None, None, "ntt"]]},
            r"damaged: .*spans\[0\]\[10\]",
        ),
    ],
)
def test_a_trace_that_cannot_be_read(tmp_path, change, message):
    document = json.loads(VERSION_1.read_text()) | change
    (tmp_path / "t.json").write_text(json.dumps(document))
    with pytest.raises(cz.CuzkError, match=f"t.json: .*{message}"):
        cz.load_timeline(tmp_path / "t.json")


def test_timeline_lines_come_back_to_the_millisecond(measured, tmp_path):
    cz.save_timeline(measured, tmp_path / "run.log")
    ours, theirs = measured.summary(), cz.load_timeline(tmp_path / "run.log").summary()
    assert (theirs["partitions"], theirs["skipped_lines"]) == (4, 0)
    assert theirs["span_s"] == pytest.approx(ours["span_s"], abs=0.0011)
    kernels = [s["busy"] * s["span_s"] for s in (ours, theirs)]
    assert kernels[0] == pytest.approx(kernels[1], abs=0.004)


@pytest.mark.parametrize("name", [*RECORDED, "recorded:fast", "recorded:pageable"])
def test_a_saved_log_follows_each_partition_in_order_and_keeps_its_wait(name, tmp_path):
    recorded = cz.load_timeline(name)
    cz.save_timeline(recorded, path := tmp_path / "run.log")
    events = {}
    for event, partition in re.findall(r",([A-Z_]+),.*partition=(\d+)", path.read_text()):
        events.setdefault(partition, []).append(event)
    life = ["SYNTH_START", "SYNTH_END", "GPU_QUEUE", "GPU_PICKUP", "GPU_START", "GPU_END"]
    assert list(events.values()) == [life] * recorded.summary()["partitions"]

    logged = cz.load_timeline(path)
    waits = [
        {s.partition: s.seconds for s in x.spans if s.kind == "queue"} for x in (recorded, logged)
    ]
    assert waits[1] == pytest.approx(waits[0], abs=0.0011)
    assert ("Synthesis starvation" in findings(logged)) == (name == "recorded:starved")


def test_chromes_tracks_do_not_overlap(measured, tmp_path):
    cz.save_timeline(measured, tmp_path / "run.json", format="chrome")
    slices = [
        e for e in json.loads((tmp_path / "run.json").read_text())["traceEvents"] if e["ph"] == "X"
    ]
    assert sum(event["cat"] != "idle" for event in slices) == len(measured.spans)
    free_at = {}
    for event in sorted(slices, key=lambda event: (event["ts"], event["dur"])):
        assert event["ts"] >= free_at.get(event["tid"], 0) - 1e-3
        free_at[event["tid"]] = event["ts"] + event["dur"]


def test_a_dataframe(monkeypatch):
    made = timeline(OPEN, PAGEABLE)
    assert made.to_dataframe().query("kind == 'copy'").bytes_per_s.tolist() == [5e9]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(cz.CuzkError, match="pip install pandas"):
        made.to_dataframe()


def test_the_longest_idle_gap_runs_across_causes_and_each_piece_is_a_row():
    spans = [window(0, 10), kernel(0, 2), PAGEABLE, Span("g2", "host", 4, 5), kernel(5, 7.5)]
    other_device = [span._replace(device=1) for span in (window(0, 10), kernel(0, 9))]
    made = timeline(*spans, *other_device)
    assert (made.summary()["max_idle_ms"], made.summary()["max_gap_ms"]) == (3000, 0)
    assert made.analysis.longest_idle == IdleGap(0, 2, 3, "pageable_upload")
    assert "Longest idle gap: 3.0 s from 2.0 s, mostly pageable_upload" in made.report()
    frame = made.to_dataframe()
    assert frame.query("kind == 'idle'")[
        ["name", "start", "seconds", "device"]
    ].values.tolist() == [
        ["pageable_upload", 2, 2, 0],
        ["host_work", 4, 1, 0],
        ["unexplained", 7.5, 2.5, 0],
        ["unexplained", 9, 1, 1],
    ]
    assert timeline(window(0, 1), kernel(0, 1)).summary()["max_idle_ms"] == 0
    assert timeline().summary()["max_idle_ms"] is None


def test_a_window_that_partitions_share_counts_once_in_the_evidence():
    def shared(*spans):
        return [span._replace(job=f"{span.start} {i}") for span in spans for i in range(4)]

    starved = timeline(*shared(window(0, 2), window(4, 6)), gap("synthesize", "synthesis"))
    assert "and 500 ms on the device" in starved.diagnosis.findings[0].evidence
    syncs = [Span("batch sync", "wait", 0, 1), Span("batch sync", "wait", 1, 2)]
    synced = timeline(*shared(window(0, 6), kernel(0, 2), kernel(4, 6)), *syncs, PINNED)
    assert "for each of 2 batches" in synced.diagnosis.findings[0].evidence


def test_a_metric_that_nvml_cannot_give_is_absent(monkeypatch):
    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    for name in ("GetUtilizationRates", "GetFieldValues", "GetPcieThroughput"):
        monkeypatch.setattr(pynvml, f"nvmlDevice{name}", unsupported)
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByPciBusId", lambda bus: bus)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetPowerUsage", lambda _: 70_000)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda _: SimpleNamespace(used=5))
    assert dict(Meter("bus").read(pcie=True)) == {"power_w": 70, "device_bytes": 5}
    monkeypatch.setattr(pynvml, "nvmlInit", unsupported)
    assert not list(Meter("bus").read(pcie=True))


@pytest.mark.gpu
def test_nvml_finds_the_cuda_device():
    from cuzk_nb.kernels.choice import cuda_backend

    meter = Meter(cuda_backend().bus_id)
    assert dict(meter.read(pcie=True))["device_bytes"] > 0
    meter.close()


def lone_proof(synthesis, devices=("made up",)):
    """A key loads for 1 s beside the synthesis. Then come 0.1 s of queue, 10 s and 0.2 s."""
    start = synthesis + 0.1
    spans = [
        Span("load", "load", 0, 1),
        Span("synthesize", "synthesis", 0, synthesis, "job"),
        Span("queue", "queue", synthesis, start, "job"),
        window(start, start + 10),
        kernel(start, start + 10),
        Span("verify", "finalize", start + 10.05, start + 10.25, "job"),
    ]
    return Timeline(spans, (), devices, "hand")


def test_the_bottleneck_is_judged_over_the_whole_wait():
    summary = lone_proof(50).summary()
    parts = {"loading": 1, "synthesis": 49, "queue": 0.1, "device": 10, "finishing": 0.2}
    assert summary["breakdown_s"] == pytest.approx(parts | {"other": 0.05})
    assert (summary["wall_s"], summary["span_s"], summary["busy"]) == pytest.approx((60.35, 10, 1))
    assert summary["bottleneck"] == "synthesis" and findings(lone_proof(50)) == ["First witness"]
    assert "(81.2% of the wait)" in summary["findings"][0]["evidence"]
    assert [lone_proof(x).summary()["bottleneck"] for x in (10.5, 11.5)] == ["gpu", "synthesis"]
    assert findings(lone_proof(3.5)) == ["GPU-bound", "First witness"]
    assert lone_proof(1.1, ["CPU, 2 cores"]).summary()["bottleneck"] == "cpu"
    assert "load" not in lone_proof(50).report().partition("Stages")[2].splitlines()[0]


@pytest.mark.parametrize("count", [1, 6])
def test_a_cards_parts_add_up_to_its_time(backend_name, count):
    run = cz.Prover(cz.load_key(example.KEY), backend_name).run([example.WITNESS] * count)
    headline, time, *rest = repr(Card(run)).splitlines()
    total, *parts = (
        float(x.replace(",", "")) for x in re.findall(r"([\d,.]+) ms", headline + time)
    )
    assert time.startswith("time: loading") and sum(parts) == pytest.approx(total, abs=0.04)
    assert " load" not in rest[-1] and "msm_h" in rest[-1]


def test_too_little_gives_no_conclusion():
    def crowded(unit):
        alone = [
            Span("synthesize", "synthesis", 10 * i * unit, (10 * i + 1) * unit) for i in range(3)
        ]
        return [*alone, *[Span("synthesize", "synthesis", 30 * unit, 33 * unit)] * 6]

    def ended(unit):
        return timeline(*crowded(unit), window(33 * unit, 34 * unit), kernel(33 * unit, 34 * unit))

    assert findings(timeline(*crowded(1))) == []
    assert "Memory-bandwidth contention" in findings(ended(1))
    assert "Memory-bandwidth contention" not in findings(ended(0.001))
    calm = timeline(*crowded(1)[:3], window(30, 31))
    [finding] = cz.compare(busy=ended(1), calm=calm).findings
    assert finding.evidence.startswith("from calm to busy, synthesis takes")


def test_a_comparison_names_no_contention_that_cost_the_crowded_run_nothing():
    alone = timeline(*syntheses((0, 1), (1, 2)), window(2, 99), kernel(2, 99))
    crowded = timeline(*syntheses(*[(0, 2)] * 6), window(2, 99), kernel(2, 99))
    assert cz.compare(alone, crowded).findings == []


def test_a_few_unexplained_milliseconds_are_counted_but_get_no_advice():
    brief, long = (timeline(window(0, 2 * x), kernel(0, x)) for x in (0.005, 0.5))
    assert brief.summary()["idle_by_cause"] == {"unexplained": 0.005}
    assert findings(brief) == [] and findings(long) == ["Unexplained"]


def test_a_stopped_run_tells_whole_partitions_from_those_cut_short_on_each_worker():
    spans = [window(0, 1), window(1, 2), window(0.5, 2)._replace(device=1)]
    spans.append(spans[1]._replace(name="cancelled", kind="wait"))
    spans.append(Span("cancelled", "wait", 1, 2, "still in the queue"))
    counts = {"kept": 2, "cancelled": 7}
    made = Timeline(spans, devices=["made up"] * 2, workers=["a", "b"], counts=counts)
    summaries = [made.summary(), *made.summary()["workers"].values()]
    figures = [(x["partitions"], x["cut_short"], x["cancelled"]) for x in summaries]
    assert figures == [(3, 1, 7), (2, 1, 2), (1, 0, 0)]
    assert made.report().startswith("2 partitions and 1 cut short in 2.0 s")
    assert cz.compare(made, made).rows["partitions_per_s"] == [1, 1]


def test_advice_spells_knobs_as_flags():
    found = (x for name in RECORDED for x in cz.load_timeline(name).diagnosis.findings)
    advice = [x.advice for x in found] + [x[2] for x in diagnosis._EXPLANATIONS.values()]
    assert not re.findall(rf"(?<!--)\b(?:{'|'.join(KNOBS)})\b", " ".join(advice))
    assert set(re.findall("--[a-z-]+", " ".join(advice))) <= set(map(flag, KNOBS))


def test_a_comparison_marks_the_stages_that_happen_once():
    loaded = timeline(Span("load", "load", 0, 1), window(1, 2), kernel(1, 2))
    comparison = cz.compare(loaded, timeline(window(0, 1), kernel(0, 1)))
    rows = {label: values for label, *values in comparison.cells()}
    assert rows["wall_s"] == ["2.00", "1.00"] and rows["load_ms (once)"] == ["1,000.00", "-"]
    assert rows["msm_h_ms"] == ["1,000.00"] * 2
