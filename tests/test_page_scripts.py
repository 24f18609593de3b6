"""The page's calculations, run by Node on the data that Python gives them."""

import gzip
import json
import shutil
import subprocess
from itertools import pairwise

import numpy as np
import pytest
from support import ROOT, unavailable
from test_timeline import kernel, timeline, window

import cuzk_nb as cz
from cuzk_nb.timeline.spans import Sample, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views.panel import panel
from cuzk_nb.views.timelines import TimelineView
from cuzk_nb.views.updates import Updates, change


def calls(module, function, argument_lists):
    """Returns what a function of views/js gives for each list of arguments."""
    if not shutil.which("node"):
        unavailable("needs Node")
    code = f"""
        import {{ readFileSync }} from "node:fs";
        import * as module from "{(ROOT / "cuzk_nb" / "views" / "js" / module).as_uri()}";
        const lists = JSON.parse(readFileSync(0, "utf8"));
        console.log(JSON.stringify(lists.map((list) => ({function})(...list))));
    """
    command = ["node", "--input-type=module", "--eval", code]
    return json.loads(subprocess.check_output(command, input=json.dumps(argument_lists), text=True))


def test_a_thinned_line_keeps_its_peaks_its_mean_and_its_time_at_zero(rng):
    waits = [(10 * i, 10 * i + rng.uniform(0, 0.7)) for i in range(2400)] + [(5001, 5001.01)] * 7
    waits += [(start + 0.1, end) for start, end in waits[::3] if end > start + 0.1]
    made_up = timeline(*(Span("queue", "queue", *wait) for wait in waits))
    [line] = panel(made_up)["counters"]["Queue depth"]
    whole, near = calls("lines.js", "module.lineInView", [[line, 0, 24_000], [line, 4995, 5005]])

    def figures(times, depths):
        lengths, depths = np.diff(times), np.array(depths[:-1])
        return depths.max(), lengths @ depths, lengths[depths > 0].sum()

    times, depths = np.array(whole["points"]).T
    assert len(times) <= 1000 and min(np.diff(times)) >= 0
    true = figures(*made_up.analysis.depth("queue"))
    assert figures(times, depths) == pytest.approx(true, rel=1e-5)
    assert near["isExact"] and [5001, 7] in near["points"] and [5001.01, 0] in near["points"]


def test_held_and_busy_are_means_from_afar_and_exact_from_near():
    made = timeline(*(x for i in range(801) for x in (window(i, i + 0.5), kernel(i, i + 0.25))))
    lines = panel(made)["counters"]["Utilisation, %"]
    views = [[line, *view] for view in [(0, 800), (10.1, 11.1)] for line in lines]
    held, busy, held_near, busy_near = (
        drawn["points"] for drawn in calls("lines.js", "module.lineInView", views)
    )
    assert [value for _, value in held[:-1] + busy[:-1]] == pytest.approx([50] * 80 + [25] * 80)
    assert held_near == [[10, 100], [10.5, 0], [11, 100], [11.5, 0]]
    assert busy_near == [[10, 100], [10.25, 0], [11, 100], [11.25, 0]]


def test_a_gap_too_brief_to_see_does_not_pull_held_down_until_zoomed_into():
    held, *_ = panel(timeline(window(0, 5), window(5.0001, 10)))["counters"]["Utilisation, %"]
    far, near = calls("lines.js", "module.lineInView", [[held, 0, 10], [held, 4.99, 5.01]])
    assert 99 < min(value for _, value in far["points"][:-1]) < 100
    assert near["points"] == [[0, 100], [5, 0], [5.0001, 100], [10, 0]]


def test_joined_bars_fill_a_lane_by_each_stages_share_of_the_time():
    stages = [("ntt", 0, 0.25), ("msm_h", 0.25, 0.75)]
    spans = [Span(name, "kernel", i + a, i + b) for i in range(1000) for name, a, b in stages]
    made, view = panel(timeline(*spans)), {"start": 0, "end": 1000, "pixels": 300}
    [drawn] = calls("bars.js", "module.barsInView", [[made, view]])
    ntt, msm = (x for x in drawn["rectangles"] if x["left"] <= 0)
    assert len(drawn["rectangles"]) == 200 and not drawn["isExact"]
    assert [ntt["bottom"], ntt["top"], msm["bottom"], msm["top"]] == [14, 10.5, 10.5, 3.5]


def test_a_tooltip_gives_times_slices_and_sizes_without_exponents():
    slices = [Span("msm_h", "kernel", 100 + i, 100.0025 + i, "a", 1) for i in range(4)]
    others = [
        Span("msm_h", "kernel", 110, 111, "a", 2),
        Span("upload", "copy", 0.5, 1.5, "a", 1, nbytes=1540 << 20),
        *(window(0, 9)._replace(job=job) for job in "vwxyz"),
    ]
    made = panel(timeline(*slices, *others))
    describe = """(panel, legend, i) => {
        const group = panel.groups.find((group) => group.legend === legend);
        return module.describeBar(panel, group, group.bars[i]);
    }"""
    asked = [[made, "msm_h", 1], [made, "transfer", 0], [made, "window", 0]]
    of_slice, of_copy, of_window = calls("words.js", describe, asked)
    assert of_slice[1:] == [
        "a, partition 1",
        "2.50 ms, from 101.00000 to 101.00250 s",
        "2 of 4, which take 10 ms in all",
    ]
    assert of_copy[2:] == ["1 s, from 500 to 1,500 ms", "1.50 GiB at 1.61 GB/s"]
    assert of_window[1] == "shared by 5 partitions:" and of_window[5] == "and 2 more"


def test_the_changes_of_a_growing_run_rebuild_each_frame():
    run = cz.load_timeline("recorded:phase10")

    def frame(now):
        spans = [span for span in run.spans if span.end <= now]
        samples = [sample for sample in run.samples if now - 3 < sample.time <= now]
        view = TimelineView({"": Timeline(spans, samples, run.devices)}, by_stage=False)
        return view.contents()

    frames = list(map(frame, [*np.arange(0, 13, 0.7), 1]))
    steps = [[old, change(old, new)] for old, new in pairwise(frames)]
    assert calls("updates.js", "module.changed", steps) == json.loads(json.dumps(frames[1:]))


def test_an_update_holds_only_what_is_new():
    def frame(count):
        spans = (x for i in range(count) for x in (window(i, i + 0.9), kernel(i, i + 0.5)))
        samples = [Sample("cpu", i, i % 7 / 7) for i in range(count - 500, count)]  # They roll on.
        return TimelineView({"": timeline(*spans, samples=samples)}).contents()

    updates = Updates()
    whole, update = (gzip.decompress(updates.add(frame(n)).data) for n in (2000, 2001))
    assert len(whole) > 200_000 and len(update) < 8000
