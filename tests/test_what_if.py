"""Predictions: on made-up timelines that can be worked out by hand, and on recorded runs."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from support import TESTS

import cuzk_nb as cz
from cuzk_nb.timeline.intervals import Intervals
from cuzk_nb.timeline.spans import Sample, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.timeline.what_if import advice
from cuzk_nb.views.timelines import TimelineView

RECORDED = "fast starved pageable per-batch phase7 phase8 phase9 phase10 phase12".split()  # noqa: SIM905
ONE_BY_ONE = {"concurrency": 1, "gpu_workers": 1, "prestage": "pinned", "finalizer": "inline"}


def made_up(count=10, *, synthesis=4, upload=0.5, kernels=1, blind=0.25, nbytes=0, **facts):
    """A run that synthesised one partition at a time, and more slowly than it proved them."""
    spans = []
    for index in range(count):
        ready = synthesis * (index + 1)
        uploaded, computed, blinded = ready + np.cumsum([upload, kernels, blind])
        on_worker = ("job", index, 0, 0)
        spans += [
            Span("synthesize", "synthesis", ready - synthesis, ready, "job", index),
            Span("window", "window", ready, blinded, *on_worker),
            Span("compute lock", "hold", ready, computed, *on_worker),
            Span("upload", "copy", ready, uploaded, *on_worker, nbytes, True),
            Span("ntt", "kernel", uploaded, uploaded + kernels / 2, *on_worker),
            Span("msm_h", "kernel", uploaded + kernels / 2, computed, *on_worker),
            Span("blind", "finalize", computed, blinded, *on_worker),
        ]
    facts = {"devices": ["made up"], "clock": "hand", "tuning": ONE_BY_ONE} | facts
    return Timeline(sorted(spans, key=lambda span: span.start), **facts)


def wall(timeline):
    return timeline.summary()["wall_s"]


def as_if_measured(prediction, **facts):
    return replace(prediction, prediction=None, **facts)


def most_at_once(timeline, kind, name=None):
    spans = Intervals.of([x for x in timeline.spans if x.kind == kind and name in (None, x.name)])
    return spans.count_at(spans.starts + 1e-9).max(initial=0)


FED = {"concurrency": 10}


@pytest.mark.parametrize(
    ("question", "seconds"),
    [
        ({}, 40 + 1.75),
        ({"concurrency": 2}, 20 + 2 * 1.75),
        (FED, 4 + 10 * 1.75),
        (FED | {"finalizer": "background"}, 4 + 10 * 1.5 + 0.25),
        (FED | {"gpu_workers": 2}, 4 + 10 * 1.5 + 0.25),
        (FED | {"gpu_workers": 2, "lock": "coarse"}, 4 + 10 * 1.75),
        (FED | {"gpu_workers": 3, "lock": "two-lock"}, 4 + 0.5 + 10 + 0.25),
        (FED | {"gpu_workers": 10, "prestage": "async"}, 4 + 10 * 0.5 + 10 + 0.25),
        (FED | {"gpu_workers": 10, "lock": "none"}, 4 + 10 * 0.5 + 10 + 0.25),
        (FED | {"prestage": "off"}, 4 + 10 * (3 + 1.25)),
        ({"faster": {"synthesize": 2}}, 20 + 1.75),
        (FED | {"faster": {"ntt": 2, "blind": 0.5}}, 4 + 10 * (0.5 + 0.75 + 0.5)),
        (FED | {"faster": {"kernels": 4, "upload": 2}}, 4 + 10 * 0.75),
    ],
    ids=str,
)
def test_a_change_gives_the_time_that_can_be_worked_out_by_hand(question, seconds):
    assert wall(made_up(nbytes=int(3 * 6.2e9)).what_if(**question)) == pytest.approx(seconds)


def test_a_stage_that_overlaps_another_gains_only_where_it_runs_alone():
    recording = made_up(1)
    streaming = Span("stream_key", "copy", 4.5, 4.75, "job", 0, 0, 0, 1, True)
    recording = replace(recording, spans=[*recording.spans, streaming])
    assert wall(recording.what_if(faster={"ntt": 2})) == pytest.approx(5.75 - 0.125)


def test_the_load_and_the_hosts_budget_and_priorities_are_replayed():
    late = [x._replace(start=x.start + 3, end=x.end + 3) for x in made_up().spans]
    spans = [x._replace(job="urgent") if x.partition == 9 else x for x in late]
    recording = replace(
        made_up(samples=[Sample("host_bytes", 3, 1000)], priorities={"urgent": 1}),
        spans=[Span("load", "load", 0, 3), *spans],
    )
    predicted = recording.what_if(concurrency=10, host_memory=1000)
    assert wall(predicted) == pytest.approx(3 + 10 * 5.75)
    assert predicted.summary()["idle_by_cause"]["host_memory"] > 0
    assert next(x.job for x in predicted.spans if x.kind == "window") == "urgent"
    with pytest.raises(cz.CuzkError, match="one partition needs 1000 bytes"):
        recording.what_if(host_memory=999)


def test_syntheses_that_fill_the_host_gain_nothing_from_more_concurrency():
    samples = [Sample("cpu", time, 0.5) for time in range(41)]
    recording = made_up(samples=samples)
    crowded = recording.what_if(concurrency=10)
    assert wall(crowded) == pytest.approx(5 * 4 + 10 * 1.75)
    assert "more than 2 at once slow each other" in str(crowded.prediction)
    assert "cannot show whether the host has the cores" in str(made_up().what_if().prediction)

    # Without samples, the same share is found from how much longer syntheses took in company.
    uneven = as_if_measured(made_up(13, samples=samples).what_if(concurrency=6))
    assert wall(uneven.what_if(concurrency=1)) == pytest.approx(13 * 4 + 1.75, rel=0.02)


@pytest.mark.parametrize(("threads", "seconds"), [(8, 4 + 2), (4, 4 + 1)])
def test_on_the_cpu_two_windows_gain_only_if_one_leaves_cores_free(threads, seconds):
    facts = {"devices": ["CPU, 8 cores"], "tuning": ONE_BY_ONE | {"threads": threads}}
    recording = made_up(2, upload=0, blind=0, **facts)
    predicted = recording.what_if(concurrency=2, gpu_workers=2, lock="none")
    assert wall(predicted) == pytest.approx(seconds, rel=0.05)


def test_small_proofs_share_windows_as_they_did():
    spans = []
    for index, (start, end) in enumerate([(1, 2)] + [(2, 4)] * 4):
        spans.append(Span("synthesize", "synthesis", 0, 1 + index / 10, "job", index))
        for name, kind in [("window", "window"), ("ntt", "kernel")]:
            spans.append(Span(name, kind, start, end, "job", index, 0, 0))
    recording = Timeline(spans, devices=["made up"], tuning={"concurrency": 5, "gpu_workers": 1})
    assert wall(recording.what_if()) == pytest.approx(4)
    assert wall(recording.what_if(concurrency=1)) == pytest.approx(6 + 1)


def random_knobs(rng):
    return {
        "concurrency": rng.randint(1, 6),
        "gpu_workers": rng.randint(1, 3),
        "queue_depth": rng.randint(1, 4),
        "lock": rng.choice(["coarse", "narrow", "two-lock", "none"]),
        "prestage": rng.choice(["pinned", "async"]),
        "finalizer": rng.choice(["inline", "background"]),
    }


def random_recording(rng):
    durations = {name: rng.uniform(0.1, 1) for name in ("upload", "kernels", "blind")}
    return made_up(rng.randint(1, 14), synthesis=rng.uniform(3, 6), **durations)


def test_random_predictions_keep_their_limits_and_all_of_the_work():
    for seed in range(60):
        recording, knobs = random_recording(rng := random.Random(seed)), random_knobs(rng)
        predicted, before = recording.what_if(**knobs), recording.analysis
        assert predicted.summary()["partitions"] == recording.summary()["partitions"]
        assert most_at_once(predicted, "synthesis") <= knobs["concurrency"]
        assert most_at_once(predicted, "window") <= knobs["gpu_workers"]
        assert most_at_once(predicted, "queue") <= knobs["queue_depth"]
        assert most_at_once(predicted, "hold", "compute lock") == (knobs["lock"] != "none")
        kernels = predicted.analysis.of("kernel").covered
        assert kernels == pytest.approx(before.of("kernel").covered), seed
        assert predicted.summary()["idle_by_cause"]["unexplained"] < 1e-6, seed


def test_a_prediction_does_not_depend_on_the_knobs_of_the_recording():
    for seed in range(60):
        recording = random_recording(rng := random.Random(seed))
        first, second = random_knobs(rng), random_knobs(rng)
        other = as_if_measured(recording.what_if(**first))
        assert wall(other.what_if(**second)) == pytest.approx(wall(recording.what_if(**second)))


def test_knobs_that_were_not_recorded_are_read_from_the_spans():
    for seed in range(60):
        knobs = random_knobs(random.Random(seed))
        recording = as_if_measured(made_up(20).what_if(**knobs), tuning={})
        predicted = recording.what_if()
        assert wall(predicted) == pytest.approx(wall(recording)), knobs
        assert f"lock {knobs['lock']}" in predicted.prediction.assumptions[0]


@pytest.mark.parametrize("name", RECORDED)
def test_a_run_on_an_h100_is_replayed_as_it_went(name):
    recording = cz.load_timeline(f"recorded:{name}")
    predicted = recording.what_if()
    assert wall(predicted) == pytest.approx(wall(recording), rel=0.05)
    assert predicted.prediction.measured_s == pytest.approx(wall(recording))
    assert predicted.summary()["busy"] == pytest.approx(recording.summary()["busy"], abs=0.05)


def test_one_run_on_an_h100_predicts_another():
    def rate(timeline):
        return timeline.summary()["partitions"] / wall(timeline)

    pageable, starved = map(cz.load_timeline, ["recorded:pageable", "recorded:starved"])
    predicted = pageable.what_if(concurrency=1, prestage="async")
    assert rate(predicted) == pytest.approx(rate(starved), rel=0.1)
    assert rate(pageable) != pytest.approx(rate(starved), rel=0.3)


def test_a_trace_of_the_first_release_is_replayed():
    recording = cz.load_timeline(TESTS / "released" / "stored" / "trace.json")
    predicted = recording.what_if(gpu_workers=1)
    assert predicted.summary()["partitions"] == recording.summary()["partitions"]
    assert "does not state its knobs" in str(predicted.prediction)


def log_of(tmp_path, starts, names=None):
    """Each job takes 4 s to synthesise, and has a window of 2 s with 1 s of kernels."""
    lines = []
    for name, ms in zip(names or range(len(starts)), (1000 * x for x in starts), strict=True):
        lines += [
            (ms, f"TIMELINE,{ms},SYNTH_START,{name},partition=0"),
            (ms + 4000, f"TIMELINE,{ms + 4000},SYNTH_END,{name},partition=0,synth_ms=4000"),
            (ms + 4000, f"TIMELINE,{ms + 4000},GPU_START,{name},worker=0,partition=0"),
            (ms + 5000, "CUZK_TIMING: gpu_tid=0 gpu_total_ms=1000"),
            (ms + 6000, f"TIMELINE,{ms + 6000},GPU_END,{name},worker=0,partition=0,gpu_ms=2000"),
        ]
    path = tmp_path / "daemon.log"
    path.write_text("".join(f"{text}\n" for _, text in sorted(lines, key=lambda line: line[0])))
    return cz.load_timeline(path)


def test_in_a_log_only_the_jobs_that_were_waiting_can_start_sooner(tmp_path):
    backlog = log_of(tmp_path, [0, 4, 8, 12])
    assert wall(backlog.what_if(concurrency=4, gpu_workers=4)) == pytest.approx(4 + 4 + 1)
    assert wall(backlog.what_if(concurrency=4, lock="coarse")) == pytest.approx(4 + 4 * 2)
    retried = log_of(tmp_path, [0, 4, 100, 104], names="abab")
    assert wall(retried.what_if()) == pytest.approx(110)
    assert wall(retried.what_if(concurrency=4)) == pytest.approx(100 + 4 + 2 + 1)
    with pytest.raises(cz.CuzkError, match="does not time the uploads"):
        backlog.what_if(prestage="async")


def test_a_prediction_says_so_wherever_it_is_shown_or_saved(tmp_path):
    recording = made_up()
    predicted = recording.what_if(concurrency=3, faster={"ntt": 1.5})
    assert predicted.title.startswith("Predicted for concurrency 3, ntt 1.5× as fast")
    assert predicted.summary()["predicted"] and not recording.summary()["predicted"]
    assert predicted.to_dataframe()["predicted"].all()
    view = TimelineView({"": predicted})
    for shown in (predicted, predicted.diagnosis, predicted.report(), view.text):
        assert "predict" in str(shown).lower()
    assert "taken not to slow each other" in view.still("still")["text/html"]
    assert cz.compare(a=recording, b=predicted).names == ["a", "b (predicted)"]

    cz.save_timeline(predicted, tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["version"] == 3
    again = cz.load_timeline(tmp_path / "trace.json")
    assert str(again.prediction) == str(predicted.prediction) and "Predicted" in again.title
    for format in ("chrome", "html"):
        cz.save_timeline(again, tmp_path / format, format=format)
        assert "This is a prediction" in (tmp_path / format).read_text()
    with pytest.raises(cz.CuzkError, match="a log cannot say that it is a prediction"):
        cz.save_timeline(predicted, tmp_path / "daemon.log")
    with pytest.raises(cz.CuzkError, match="a prediction already"):
        again.what_if(concurrency=2)


def test_a_prediction_cannot_be_saved_over_its_recording(tmp_path):
    cz.save_timeline(made_up(), path := tmp_path / "trace.json")
    with pytest.raises(cz.CuzkError, match="as an input"):
        cz.save_timeline(cz.load_timeline(path).what_if(concurrency=2), path)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"concurrency": 0}, "concurrency: expected a whole number"),
        ({"lock": "wide"}, "lock: expected one of"),
        ({"workers": 2}, "'workers': expected one of concurrency, gpu_workers"),
        ({"preset": "fast"}, "preset cannot be predicted: .* a real run"),
        ({"host_memory": "1GiB"}, "does not have the size of a witness"),
        ({"faster": 2}, "faster: expected a dict"),
        ({"faster": {"fft": 2}}, "expected any of synthesize, upload, kernels, .*ntt"),
        *(({"faster": {"ntt": x}}, "expected a factor") for x in (0, "2", True, float("nan"))),
    ],
    ids=str,
)
def test_a_bad_question_is_refused(question, message):
    with pytest.raises(cz.CuzkError, match=message):
        made_up().what_if(**question)


def test_a_source_that_cannot_be_replayed_is_refused():
    without_kernels = [span for span in made_up().spans if span.kind != "kernel"]
    with pytest.raises(cz.CuzkError, match="needs a partition's synthesis and kernels"):
        Timeline(without_kernels).what_if()
    cluster = made_up(devices=["one", "two"], workers=["a", "b"])
    with pytest.raises(cz.CuzkError, match="by_worker"):
        cluster.what_if()
    assert wall(cluster.by_worker["a"].what_if(**FED)) == pytest.approx(4 + 10 * 1.75)


def test_damaged_recordings_give_a_prediction_or_an_error_of_ours():
    spans, predictions = cz.load_timeline("recorded:phase10").spans, 0
    for seed in range(40):
        rng, damaged = random.Random(seed), []
        for span in rng.sample(spans, rng.choice([5, 100, 300])):
            start = rng.choice([span.start, span.start, 0, rng.uniform(0, 20)])
            end = start + rng.choice([span.seconds, span.seconds, 0])
            damaged.append(span._replace(start=start, end=end, device=rng.choice([0, 0, 1])))
        recording = Timeline(damaged, devices=["a", "b"], estimated=seed % 2 == 0)
        try:
            predicted = recording.what_if(**random_knobs(rng), faster={"kernels": 2})
        except cz.CuzkError:
            continue
        predictions += 1
        assert all(0 <= span.start <= span.end < 1e4 for span in predicted.spans), seed
    assert predictions > 10


def test_the_advice_has_a_predicted_figure(monkeypatch):
    [starvation] = [x for x in made_up().diagnosis.findings if x.name == "Synthesis starvation"]
    figure = "predicted for --concurrency 4: 21.5 s instead of 41.8 s, if the host has cores"
    assert figure in starvation.advice
    full_host = made_up(samples=[Sample("cpu", time, 1) for time in range(41)])
    assert "little or no gain" in str(full_host.diagnosis)
    assert "predicted for --prestage async: " in str(
        cz.load_timeline("recorded:pageable").diagnosis
    )
    monkeypatch.setattr(advice, "_MOST_PARTITIONS", 4)
    assert "11.0 s instead of 17.8 s for the first 4 partitions" in str(made_up().diagnosis)


def test_a_recording_that_its_replay_misses_gets_a_warning_and_no_figure():
    recording = made_up(tuning=ONE_BY_ONE | {"concurrency": 2})  # Something else held it back.
    assert "Do not rely on it" in recording.what_if(concurrency=4).report()
    assert "starvation" in str(recording.diagnosis) and "predicted" not in str(recording.diagnosis)
