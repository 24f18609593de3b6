"""A cluster in the timeline, the widgets and the magic."""

import json
import time

import pytest
from cluster_support import our_threads, until
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

import cuzk_nb as cz
from cuzk_nb.pipeline.jobs import split
from cuzk_nb.prover import run_jobs
from cuzk_nb.timeline.spans import Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.console import Console
from cuzk_nb.views.panel import panel


def test_one_timeline_with_lanes_and_a_diagnosis_for_each_worker(client, chain, key, tmp_path):
    def set_the_clock_ahead(seconds):
        from cuzk_nb.kernels import script

        real = time.monotonic  # On Linux it is the same clock as perf_counter.
        time.perf_counter = lambda: real() + seconds
        script._clock_offset.cache_clear()

    counts, one = [], list(client.nthreads())[:1]
    client.run(set_the_clock_ahead, 1000, workers=one)
    try:
        prover, start = cz.Prover(key, "cpu", cluster=client), time.perf_counter()
        jobs = split([chain(i, i) for i in range(16)])
        run = run_jobs(prover, jobs, on_tick=lambda _, so_far: counts.append(len(so_far().spans)))
    finally:
        client.run(set_the_clock_ahead, 0, workers=one)
    timeline, elapsed = run.timeline, time.perf_counter() - start
    assert all(0 <= span.start <= span.end < elapsed for span in timeline.spans)
    assert any(0 < count < len(timeline.spans) for count in counts)
    first = min(span.start for span in timeline.spans if span.name == "synthesize")
    assert 0 < run.seconds < elapsed - first + 0.05
    assert {sample.device for sample in timeline.samples if sample.metric == "cpu"} == {0, 1}
    assert timeline.tuning["concurrency"] == timeline.tuning["threads"] == 1

    summary = timeline.summary()
    assert set(summary["workers"]) == {"0", "1"}
    assert sum(worker["partitions"] for worker in summary["workers"].values()) == 16
    for name, part in timeline.by_worker.items():
        assert part.analysis.busy > 0 and f"Worker {name} (CPU, 1 core)" in timeline.report()
        lanes = ",".join(lane["name"] for lane in panel(timeline)["lanes"])
        own_lanes = lanes.partition(f"Dask worker {name},")[2].partition("Dask worker")[0]
        assert {"synthesis", "kernels", "finalizing"} <= set(own_lanes.split(","))
    cz.save_timeline(run, tmp_path / "trace.json")
    assert list(cz.load_timeline(tmp_path / "trace.json").workers) == list(timeline.workers)


def test_a_workers_idle_time_is_explained_by_its_own_spans():
    def proving(device, start, end):
        return [Span(kind, kind, start, end, device=device) for kind in ("window", "kernel")]

    spans = [*proving(0, 0, 1), *proving(0, 3, 4), *proving(1, 0, 1), *proving(1, 3, 6)]
    spans.append(Span("synthesize", "synthesis", 1, 3, device=1))
    made_up = Timeline(spans, devices=["one", "two"], workers=["a", "b"])
    causes = {"dispatch": 2, "synthesis": 2, "no_work": 2, "unexplained": 0}
    assert made_up.summary()["idle_by_cause"] == causes
    assert [part.diagnosis.bottleneck for part in made_up.by_worker.values()] == [
        "host",
        "synthesis",
    ]
    assert "Waiting for Dask: on worker a" in made_up.report()


def test_the_widgets_prove_again_on_the_cluster(client, chain, key):
    runs, prover = [], cz.Prover(key, "cpu", cluster=client)
    callbacks = (cz.Tuning.flags, lambda: None, lambda run, _: runs.append(run))
    console = Console(prover, [chain(1, 1)] * 3, cz.Tuning(), *callbacks)
    console.start()
    console.controls.widgets["lock"].value = "none"
    console.wait()
    assert runs[-1].verified and runs[-1].tuning == cz.Tuning(lock="none")
    assert len(runs[-1].timeline.workers) == 2
    until(lambda: not our_threads(client))


def test_the_magic(client, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path))
    shell = InteractiveShell.instance()
    shell.user_ns.update(cz=cz, client=client, other=json)
    shell.run_line_magic("load_ext", "cuzk_nb")
    cell = "@cz.circuit\ndef square(x: cz.Private):\n    return x * x\n\n[square(3), square(4)]"
    try:
        shell.run_cell_magic("prove", "--cluster client --backend cpu --prestage off -o run", cell)
        run = shell.user_ns["run"]
        assert [proof.public for proof in run.proofs] == [[9], [16]]
        assert run.notes == ("no effect on the CPU backend: prestage",)
        assert "2 workers with CPU, 1 core" in capsys.readouterr().out
        for name, message in [("absent", "no variable named absent"), ("other", "got module")]:
            with pytest.raises(UsageError, match=message):
                shell.run_cell_magic("prove", f"--cluster {name}", cell)
    finally:
        shell.run_line_magic("unload_ext", "cuzk_nb")
