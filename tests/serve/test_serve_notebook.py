"""Watching and tuning a running daemon: its timeline, the magic, and a real browser."""

import time

import pytest
from IPython.core.error import UsageError
from serve_support import WINDOW, WINNING, Daemon, assert_proves, request
from test_browser import bars_beyond, lab, open_and_run, page  # noqa: F401
from test_engine import until
from test_magics import shell  # noqa: F401

import cuzk_nb as cz
from cuzk_nb.serve.client import DaemonClient
from cuzk_nb.timeline.what_if.partitions import most_at_once
from cuzk_nb.views.what_if import WhatIf


def spans(timeline, name, job=""):
    return [span for span in timeline.spans if span.name == name and job in span.job]


def test_the_timeline_has_the_recent_past_and_knows_when_there_was_no_work(params, tmp_path):
    with Daemon(params) as daemon:
        daemon.client.PreloadSRS(circuit_id="wpost-2k")
        client = DaemonClient(daemon.address)
        results = []
        for number in range(2):
            results.append(daemon.client.prove(request(WINDOW, f"number {number}")))
            client.refresh()
            time.sleep(0.5)
        grown, whole = client.timeline(), DaemonClient(daemon.address).timeline()
    assert [span[:2] for span in grown.spans] == [span[:2] for span in whole.spans]
    summary = grown.summary()
    assert summary["partitions"] == 4 and len(spans(grown, "read_payload")) == 2
    assert summary["idle_by_cause"]["no_work"] >= 0.45 > summary["idle_by_cause"]["unexplained"]
    kernels = sum(x.seconds for x in grown.spans if x.kind == "kernel" and "number 1" in x.job)
    assert results[1].gpu_compute_ms == pytest.approx(1e3 * kernels, abs=2)

    # A faster device cannot make the second job arrive sooner.
    predicted = grown.what_if(faster={"kernels": 100})
    first, second = (spans(predicted, "synthesize", f"number {n}")[0].start for n in range(2))
    assert second - first == pytest.approx(max(grown.arrivals.values()) - first) and second > 0.5
    cz.save_timeline(grown, tmp_path / "trace.json")
    loaded = cz.load_timeline(tmp_path / "trace.json")
    assert loaded.arrivals == pytest.approx(grown.arrivals, abs=1e-6)


def test_a_change_reaches_the_waiting_partitions_and_is_marked(daemon, params, tmp_path):
    client = DaemonClient(daemon.address)
    daemon.hold()
    calls = [daemon.client.start_proving(request(WINDOW, f"queued {n}")) for n in range(2)]

    def synthesizing():
        return sum(states.count("synthesizing") for states in daemon.states().values())

    until(
        lambda: synthesizing() == 1 and len(states := daemon.states()) == 2 and all(states.values())
    )
    with pytest.raises(cz.CuzkError, match="one partition needs"):
        client.tune(cz.Tuning(concurrency=4, host_memory=100))
    client.refresh()
    assert synthesizing() == len(spans(client.timeline(), "unfinished", "queued")) == 1
    assert client.tune(cz.Tuning(concurrency=3, lock="two-lock")).values["concurrency"] == 3
    until(lambda: synthesizing() == 3)
    daemon.release()
    for call in calls:
        assert_proves(call.result().result, params, WINDOW)
    client.refresh()
    timeline = client.timeline()
    [change] = timeline.changes
    assert change.text == "--concurrency 3 --lock two-lock" and change.text in timeline.report()
    syntheses = spans(timeline, "synthesize", "queued")
    assert (
        syntheses[0].start < change.time < syntheses[2].start + 0.1 and most_at_once(syntheses) > 2
    )
    assert sum(x.kind == "hold" for x in spans(timeline, "memory lock", "queued")) == 3
    cz.save_timeline(timeline, tmp_path / "trace.json")
    assert cz.load_timeline(tmp_path / "trace.json").changes[0].text == change.text

    client.tune(cz.Tuning())
    client.refresh()
    with pytest.raises(cz.CuzkError, match="began after the knobs changed"):
        client.timeline().what_if(lock="none")
    daemon.client.prove(request(WINDOW))
    client.refresh()
    assert client.timeline().what_if(lock="none").summary()["partitions"] == 2
    WhatIf(client.timeline(), (stills := []).append).update()
    assert stills[0]["text/html"].count(">2 partitions<") == 2  # the recording and the prediction


def test_the_magic_binds_a_daemons_timeline_and_names_what_is_wrong(daemon, shell):  # noqa: F811
    daemon.client.prove(request(WINDOW))
    daemon.client.prove(request(WINNING, "seen"))
    daemon.client.prove(request(WINDOW))
    for flags in ("", "--seconds 0.2", "--what-if"):
        if flags == "--what-if":
            shell.kernel = None  # The magics take a shell that has one for a notebook.
        shell.run_line_magic("gpu_timeline", f"--daemon {daemon.address} {flags} -o timeline")
        timeline = shell.user_ns.pop("timeline")
        assert spans(timeline, "window", "(seen)")
    reserved = [sample.value for sample in timeline.samples if sample.metric == "reserved_bytes"]
    assert reserved[-1] == reserved[-3] > reserved[-4]  # The last three count both keys.
    for line, message in [
        (f"--daemon unix://{daemon.folder}/absent", "no daemon answers"),
        ("--daemon nowhere", "expected an address"),
        (f"--daemon {daemon.address} --live", "does not go with --live"),
        (f"--daemon {daemon.address} --widgets --what-if", "does not go with --what-if"),
        ("--widgets", "are for --daemon"),
    ]:
        with pytest.raises(UsageError, match=message):
            shell.run_line_magic("gpu_timeline", line)


def test_a_notebook_attaches_and_a_slider_changes_the_daemon(params, page, lab, tmp_path):  # noqa: F811
    with Daemon(params) as daemon:
        daemon.client.prove(request(WINDOW, "<img src=x onerror=alert(1)>"))
        line = f"%gpu_timeline --daemon {daemon.address} --widgets"
        open_and_run(page, lab, tmp_path, f"%load_ext cuzk_nb\n{line}")
        activity, bars = page.locator(".cuzk-daemon"), bars_beyond(page, 0)
        page.expect(activity).to_contain_text("1 completed")

        slider = page.locator(".widget-slider", has_text="gpu workers")
        slider.locator(".noUi-handle").press("ArrowRight")
        page.expect(page.locator(".cuzk-status")).to_contain_text("Changed")
        assert len(daemon.client.GetStatus().gpus) == 3
        page.expect(page.locator(".cuzk-lane", has_text="knobs")).to_be_visible()
        page.expect(page.locator(".cuzk-board")).to_contain_text("--gpu-workers 3")
        daemon.client.prove(request(WINDOW))
        bars_beyond(page, bars + 10)

        daemon.process.kill()
        daemon.process.wait()
        page.expect(activity).to_contain_text("no daemon answers")
        daemon.start()
        page.expect(activity).to_contain_text("0 completed")
        page.expect(slider.locator(".widget-readout")).to_have_text("2")
        page.get_by_role("button", name="Stop").click()
        page.expect(activity).to_contain_text("No longer watching")
