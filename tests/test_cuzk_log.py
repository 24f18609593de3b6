"""Reading a cuzk daemon's log: made-up ones, and real ones from the outside test data."""

import gzip
import json
import random

import pytest
from support import external
from test_timeline import findings

import cuzk_nb as cz

# Made up. Windows of 1-4 s, 3-7 s and 9-11 s hold 1.5, 2 and 1 s of kernels.
LOG = """\
TIMELINE,100,SYNTH_START,wdpost-1000-0-[1 2 3],kind=window-post
TIMELINE,200,SYNTH_START,snap-1-7,partition=0
TIMELINE,900,SYNTH_END,wdpost-1000-0-[1 2 3],synth_ms=800
TIMELINE,900,GPU_QUEUE,wdpost-1000-0-[1 2 3],monolithic
TIMELINE,1000,GPU_PICKUP,wdpost-1000-0-[1 2 3],worker=0
TIMELINE,1000,GPU_START,wdpost-1000-0-[1 2 3],worker=0
CUZK_TIMING: gpu_tid=0 ntt_msm_h_ms=1000
CUZK_TIMING: gpu_tid=0 barrier_wait_ms=100
CUZK_TIMING: gpu_tid=0 batch_add_ms=400
CUZK_TIMING: gpu_tid=0 tail_msm_ms=100 gpu_total_ms=1600
TIMELINE,2900,SYNTH_END,snap-1-7,partition=0,synth_ms=2700
TIMELINE,2900,GPU_QUEUE,snap-1-7,partition=0
TIMELINE,2900,SYNTH_START,snap-1-7,partition=12
TIMELINE,3000,GPU_START,snap-1-7,worker=0,partition=0
TIMELINE,4000,GPU_END,wdpost-1000-0-[1 2 3],worker=0,gpu_ms=3000
CUZK_TIMING: gpu_tid=0 barrier_wait_ms=0
CUZK_TIMING: gpu_tid=0 tail_msm_ms=100 gpu_total_ms=2000
TIMELINE,7000,GPU_END,snap-1-7,worker=0,partition=0,gpu_ms=4000
TIMELINE,9000,SYNTH_END,snap-1-7,partition=12,synth_ms=6100
TIMELINE,9000,GPU_QUEUE,snap-1-7,partition=12
TIMELINE,9000,GPU_START,snap-1-7,worker=1,partition=12
CUZK_TIMING: gpu_tid=0 barrier_wait_ms=0
CUZK_TIMING: gpu_tid=0 tail_msm_ms=100 gpu_total_ms=1000
TIMELINE,11000,GPU_END,snap-1-7,worker=1,partition=12,gpu_ms=2000
"""

EXPECTED = {"span_s": 10, "held": 0.8, "busy": 0.45, "gaps": 1, "max_gap_ms": 2000}
IDLE = {"prep_barrier": 0.1, "host_work": 3.4, "synthesis": 2, "unexplained": 0}


@pytest.fixture
def load(tmp_path):
    def load(data, **options):
        (tmp_path / "daemon.log").write_bytes(data.encode() if isinstance(data, str) else data)
        return cz.load_timeline(tmp_path / "daemon.log", **options)

    return load


def each_line(change):
    return "".join(change(line) + "\n" for line in LOG.splitlines())


FORMS = {
    "plain": (LOG, 0),
    "journald": (each_line("Mar 03 14:02:11 prover-1 cuzk[4021]: {}".format), 0),
    "colour": (each_line("\x1b[2m{}\x1b[0m".format), 0),
    "tracing": (each_line("\x1b[32m INFO\x1b[0m engine: partition=Some(3)\n\n{}".format), 24),
    "crlf": (LOG.replace("\n", "\r\n"), 0),
    "bom": (LOG.encode("utf-8-sig"), 0),
    "utf-16": (LOG.replace("\n", "\r\n").encode("utf-16"), 0),
    "utf-16-be": (LOG.encode("utf-16-be"), 0),
    "gzip": (gzip.compress(LOG.encode()), 0),
    "gzip cut": (gzip.compress(LOG.encode())[:-6], 1),
    "latin-1": (b"caf\xe9\n" + LOG.encode(), 1),
    "older names": (
        LOG.replace("GPU_QUEUE,snap-1-7,", "CHAN_SEND,snap-1-7,snap_")
        .replace("SYNTH_END,snap-1-7,", "SYNTH_END,snap-1-7,snap_")
        .replace("GPU_QUEUE", "CHAN_SEND")
        .replace("monolithic", ""),
        0,
    ),
    "no barrier line": (LOG.replace("CUZK_TIMING: gpu_tid=0 barrier_wait_ms=100\n", ""), 0),
    "spliced": (
        LOG.replace("=1600\n", "=1600").replace("partition=12\nCUZK", "partition=12CUZK"),
        0,
    ),
    "cut first line": ("NE,50,GPU_START,old,worker=0\n" + LOG, 1),
    "cut last line": (LOG + "TIMELINE,11001,GPU_START,snap-1-7,worker=1,partition=1", 1),
    "no last line end": (LOG.rstrip(), 0),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_as_people_save_it(load, form):
    data, skipped = FORMS[form]
    summary = load(data).summary()
    assert {key: summary[key] for key in EXPECTED} == pytest.approx(EXPECTED)
    assert summary["idle_by_cause"] == pytest.approx(IDLE)
    assert summary["skipped_lines"] == skipped
    assert summary["nvml"] is None and summary["bottleneck"] == "host"


def test_a_partition_that_is_logged_as_queued_after_it_started_does_not_stay_queued(load):
    queued = "TIMELINE,9000,GPU_QUEUE,snap-1-7,partition=12\n"
    started = "TIMELINE,9000,GPU_START,snap-1-7,worker=1,partition=12\n"
    assert queued + started in LOG
    spans = load(LOG.replace(queued + started, started + queued)).spans
    assert sum(span.seconds for span in spans if span.kind == "queue") == pytest.approx(0.2)


def test_a_restart_splits_the_log_and_ids_may_come_again(load):
    timeline = load(LOG + "TIMELINE,11500,GPU_START,snap-1-7,worker=0,partition=12\n" + LOG)
    summary = timeline.summary()
    assert {key: summary[key] for key in EXPECTED} == pytest.approx(
        EXPECTED | {"span_s": 20, "gaps": 2}
    )
    assert summary["restarts"] == 1 and {"Restarts", "Unfinished work"} <= set(findings(timeline))


def test_a_failed_partition_does_not_take_anothers_kernels(load):
    failed = "TIMELINE,950,GPU_START,lost,worker=0,partition=3\n"
    timeline = load(LOG.replace("TIMELINE,1000,GPU_PICK", failed + "TIMELINE,1000,GPU_PICK"))
    assert timeline.summary()["busy"] == pytest.approx(0.45)


def test_without_kernel_times_busy_is_unknown(load):
    summary = load("".join(line for line in LOG.splitlines(True) if "TIMELINE" in line)).summary()
    assert summary["held"] == pytest.approx(0.8)
    assert summary["busy"] is None and summary["bottleneck"] == "synthesis"


def partition(start, end, worker, kernels_ms):
    return (
        f"TIMELINE,{start},GPU_START,j{start}-{worker},worker={worker}\n",
        f"CUZK_TIMING: gpu_tid=0 tail_msm_ms=1 gpu_total_ms={kernels_ms}\n",
        f"TIMELINE,{end},GPU_END,j{start}-{worker},worker={worker},gpu_ms={end - start}\n",
    )


def test_several_gpus_need_their_worker_count(load):
    text = "".join(
        map("".join, zip(partition(0, 1000, 0, 900), partition(0, 1000, 2, 900), strict=True))
    )
    assert load(text).summary()["busy"] is None and "Several GPUs" in findings(load(text))
    assert load(text, workers_per_device=2).summary()["busy"] == pytest.approx(0.9)


def test_an_idle_daemon_is_not_starved(load):
    summary = load("".join(partition(0, 1000, 0, 990) + partition(9000, 10000, 0, 990))).summary()
    assert (
        summary["idle_by_cause"]["no_work"] == pytest.approx(8) and summary["bottleneck"] == "gpu"
    )


def test_windows_that_pile_up_are_a_finalizer_backlog(load):
    parts = [partition(1000 * i, 9000 + i, 0, 1000) for i in range(5)]
    text = "".join(start + kernels for start, kernels, _ in parts) + "".join(p[2] for p in parts)
    assert "Finalizer backlog" in findings(load(text))


def test_synthesis_that_stays_below_its_peak_is_budget_limited(load):
    lines = [f"TIMELINE,0,SYNTH_START,first,partition={i}\n" for i in range(6)]
    lines += [f"TIMELINE,1000,SYNTH_END,first,partition={i},synth_ms=1000\n" for i in range(6)]
    for t in range(1000, 30_000, 1000):
        lines += [f"TIMELINE,{t},SYNTH_START,j,partition={t}\n", *partition(t, t + 100, 0, 100)]
        lines.append(f"TIMELINE,{t + 1000},SYNTH_END,j,partition={t},synth_ms=1000\n")
    assert "Budget-limited" in findings(load("".join(lines)))


def test_signatures_without_a_clock(load):
    ntt = "CUZK_NTT_H: d_b_alloc={}ms ntt_kernels=6000ms msm_invoke=700ms total=7000ms\n"
    timeline = load(ntt.format(700) + ntt.format(0) * 3 + "CUZK_TIMING: prestage_setup=skip_vram\n")
    assert findings(timeline) == ["Pageable uploads", "Cold start", "Device memory shortage"]
    summary = timeline.summary()
    assert (summary["bottleneck"], summary["span_s"], summary["gaps"]) == ("transfer", None, None)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "an empty file"),
        (b"hello\n", "TIMELINE or CUZK_TIMING lines"),
        (b"zkey\1\0\0\0", "a .zkey"),
    ],
)
def test_a_file_that_is_no_log(load, data, message):
    with pytest.raises(cz.CuzkError, match=f"daemon.log: expected a trace.*{message}"):
        load(data)


def test_the_limits_of_logs_and_traces(load, monkeypatch):
    assert load("x" * 100_000 + LOG).summary()["busy"] == pytest.approx(EXPECTED["busy"])
    with pytest.raises(cz.CuzkError, match="one has over 16,777,216 characters"):
        load(b"x" * (1 + 2**24))
    with pytest.raises(cz.CuzkError, match="at most 1,024 GPUs"):
        load(LOG.replace("worker=1", "worker=5000"), workers_per_device=1)
    monkeypatch.setattr("cuzk_nb.timeline.load.MAX_TRACE", 1000)
    with pytest.raises(cz.CuzkError, match="a trace of at most 1,000 characters"):
        load(gzip.compress(b'{"format":' + b" " * 1000))


def test_the_outside_logs(run):
    for name, expected in json.loads(external("timelines/expected.json").read_text()).items():
        summary = json.loads(run("timeline", external(f"timelines/{name}"), "--json")[1])
        assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=5e-5)


def test_the_recorded_log_has_stages_and_a_diagnosis_but_no_clock(run, tmp_path):
    status, out, _ = run(
        "timeline", external("timelines/supraseal_h100.log"), "--html", "page.html"
    )
    for text in (out, (tmp_path / "page.html").read_text()):
        assert (
            "no clock" in text and "waits about 1.2 s for prep_msm" in text and "batch_add" in text
        )
    assert status == 0


def test_the_command_writes_each_format(run, tmp_path):
    (tmp_path / "d.log").write_text(LOG)
    status, out, _ = run("timeline", "d.log", "--html", "h", "--trace", "t", "--chrome", "c")
    assert status == 0 and "held 80.0%, busy 45.0%" in out and "estimated" in out
    assert json.loads(run("timeline", "t", "--json")[1])["idle_by_cause"] == pytest.approx(IDLE)
    assert "<script src=" not in (tmp_path / "h").read_text()
    assert run("timeline", "d.log", "--html", "d.log")[0] == run("timeline", "c")[0] == 2


def test_syntheses_that_start_together_each_count(load):
    starts = "".join(f"TIMELINE,0,SYNTH_START,j,partition={i}\n" for i in (1, 2))
    ends = "".join(f"TIMELINE,{i}000,SYNTH_END,j,partition={i},synth_ms={i}000\n" for i in (1, 2))
    assert load(starts + ends).summary()["stages_ms"] == {"synthesize": 1500}


def test_a_younger_window_that_takes_the_lock_first_keeps_its_kernels(load):
    timeline = load(
        "TIMELINE,0,GPU_START,old,worker=0\n"
        "TIMELINE,1,GPU_START,young,worker=1\n"
        "CUZK_TIMING: gpu_tid=0 gpu_total_ms=40\n"
        "TIMELINE,41,GPU_END,young,worker=1,gpu_ms=40\n"
        "CUZK_TIMING: gpu_tid=0 gpu_total_ms=30\n"
        "TIMELINE,71,GPU_END,old,worker=0,gpu_ms=71\n"
    )
    kernels = [s for s in timeline.spans if s.kind == "kernel"]
    assert [(s.job, round(1e3 * s.seconds)) for s in kernels] == [("young", 40), ("old", 30)]


def test_a_job_without_partitions_ends_as_partition_0(load):
    summary = load(LOG.replace("worker=0,gpu_ms", "worker=0,partition=0,gpu_ms")).summary()
    assert summary == load(LOG).summary()


def test_the_outside_window_post():
    timeline = cz.load_timeline(external("cases/logs/window_post.log"))
    windows = [span.seconds for span in timeline.spans if span.kind == "window"]
    assert windows == pytest.approx([23.997]) and "Unfinished work" not in findings(timeline)


def kernel_ms_by(field, timeline):
    totals = {}
    for span in timeline.spans:
        if span.kind == "kernel":
            name = getattr(span, field)
            totals[name] = totals.get(name, 0) + round(1e3 * span.seconds)
    return totals


def test_the_outside_log_of_two_gpus():
    timeline = cz.load_timeline(external("cases/logs/two_gpus.log"), workers_per_device=2)
    assert timeline.summary()["busy"] == pytest.approx(1.4 / 3)
    assert kernel_ms_by("device", timeline) == {0: 1400, 1: 1400}


@pytest.mark.parametrize(
    ("line", "evidence"),
    [
        ("CUZK_TIMING: gpu_tid=0 barrier_wait_ms=1000", "the GPU waits about 1.0 s for prep_msm"),
        (
            "CUZK_NTT_H: ntt_kernels=2000ms",
            "ntt_kernels, which includes uploading a, b and c, takes 2.0 s",
        ),
    ],
)
def test_a_duration_that_a_log_lacks_is_not_quoted_as_zero(tmp_path, line, evidence):
    (path := tmp_path / "cuzk.log").write_text(line + "\n", encoding="utf-8")
    findings = cz.load_timeline(path).summary()["findings"]
    assert [finding["evidence"] for finding in findings] == [evidence]


def simulated_log(gpus, partitions, *, barrier_lines=True):
    """A log with two workers to a GPU, and the milliseconds of kernels that each GPU really ran."""
    rng, events, kernel_ms = random.Random(gpus), [], {}
    for gpu in range(gpus):
        gpu_free_at, worker_free_at = 0, [20 * gpu, 20 * gpu + 10]
        for index in range(partitions):
            start, job = worker_free_at[index % 2], f"j{gpu}-{index},worker={2 * gpu + index % 2}"
            events.append((start, f"TIMELINE,{start},GPU_START,{job}"))
            now = locked_at = max(start, gpu_free_at)
            for stage in ("ntt_msm_h", "barrier_wait", "batch_add", "tail_msm"):
                ms = rng.randrange(500, 700)
                now += ms
                line = f"CUZK_TIMING: gpu_tid=0 {stage}_ms={ms}"
                if stage == "tail_msm":
                    line += f" gpu_total_ms={now - locked_at}"
                if stage != "barrier_wait":
                    kernel_ms[gpu] = kernel_ms.get(gpu, 0) + ms
                if stage != "barrier_wait" or barrier_lines:
                    events.append((now, line))
            gpu_free_at, end = now, now + 300
            events.append((end, f"TIMELINE,{end},GPU_END,{job},gpu_ms={end - start}"))
            worker_free_at[index % 2] = end + 1
    return "".join(f"{line}\n" for _, line in sorted(events)), kernel_ms


@pytest.mark.parametrize("gpus", [1, 2, 4, 8])
@pytest.mark.parametrize("barrier_lines", [True, False])
def test_the_interleaved_stages_of_several_gpus(load, gpus, barrier_lines):
    text, kernel_ms = simulated_log(gpus, 20, barrier_lines=barrier_lines)
    found = kernel_ms_by("device", load(text, workers_per_device=2))
    assert sum(found.values()) == pytest.approx(sum(kernel_ms.values()), rel=0.002)
    # Which GPU printed a line is only inferred, so each may be off by one partition of its 20.
    assert found == pytest.approx(kernel_ms, rel=1 / 20)


def test_a_gpu_that_overtakes_another_keeps_its_own_stages(load):
    timeline = load(
        "TIMELINE,0,GPU_START,slow,worker=0\n"
        "TIMELINE,10,GPU_START,fast,worker=1\n"
        "CUZK_TIMING: gpu_tid=0 ntt_msm_h_ms=100\n"
        "CUZK_TIMING: gpu_tid=0 ntt_msm_h_ms=110\n"
        "CUZK_TIMING: gpu_tid=0 barrier_wait_ms=50\n"
        "CUZK_TIMING: gpu_tid=0 barrier_wait_ms=70\n"
        "CUZK_TIMING: gpu_tid=0 batch_add_ms=20\n"
        "CUZK_TIMING: gpu_tid=0 tail_msm_ms=5 gpu_total_ms=205\n"
        "TIMELINE,220,GPU_END,fast,worker=1,gpu_ms=210\n"
        "CUZK_TIMING: gpu_tid=0 batch_add_ms=800\n"
        "CUZK_TIMING: gpu_tid=0 tail_msm_ms=40 gpu_total_ms=990\n"
        "TIMELINE,1000,GPU_END,slow,worker=0,gpu_ms=1000\n",
        workers_per_device=1,
    )
    assert kernel_ms_by("job", timeline) == {"slow": 940, "fast": 135}
