"""What the plots, the still picture and the tables are given to show, for made-up timelines."""

import base64
import io
import json
import math
import re
from html import unescape
from itertools import combinations

import pytest
from PIL import Image, ImageColor
from test_timeline import PAGEABLE, kernel, lone_proof, syntheses, timeline, window

import cuzk_nb as cz
from cuzk_nb.timeline.analysis import CAUSES
from cuzk_nb.timeline.spans import Sample, Span
from cuzk_nb.timeline.timeline import Timeline
from cuzk_nb.views import labels
from cuzk_nb.views.panel import panel
from cuzk_nb.views.timelines import TimelineView

MARKUP = "<img src=x onerror=alert(1)>"


def bars_by_lane(made):
    lanes = {}
    for group in made["groups"]:
        bars = lanes.setdefault(made["lanes"][group["lane"]]["name"], [])
        bars += [(group["what"], *bar) for bar in group["bars"]]
    return lanes


def image_of(timelines):
    still = TimelineView(timelines).still("hidden")
    return Image.open(io.BytesIO(base64.b64decode(still["image/png"]))).convert("RGB")


def pixels_like(image, x, colour):
    return sum(math.dist(image.getpixel((x, y)), colour) < 25 for y in range(image.height))


def text_of(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def test_a_panel_holds_the_spans_the_idle_causes_and_the_exact_utilisations():
    made = panel(timeline(window(0, 6), window(6, 7), kernel(0, 2), PAGEABLE, kernel(4, 7)))
    bars = bars_by_lane(made)
    assert [bar[1:3] for bar in bars["kernels"]] == [(0, 2), (4, 7)]
    assert bars["copies"] == [("upload: copy the inputs to the device", 2, 4, 0, (), 10**10)]
    assert bars["idle"] == [("idle: pageable upload", 2, 4, 0, (), None)]
    held, busy = (line["points"] for line in made["counters"]["Utilisation, %"])
    assert held == [(0, 100), (7, 0)] and busy == [(0, 100), (2, 0), (4, 100), (7, 0)]
    assert list(made["counters"]) == ["Utilisation, %"]


def test_a_partitions_waits_are_drawn():
    waits = [
        ("host memory", "wait", 0, 1),
        ("full queue", "wait", 2, 3),
        ("queue", "queue", 3, 153),
    ]
    made = panel(
        timeline(*(Span(*wait, "a", 4) for wait in waits), Span("other work", "wait", 0, 1))
    )
    drawn = {lane: [bar[1:3] for bar in bars] for lane, bars in bars_by_lane(made).items()}
    assert drawn == {"held back": [(0, 1)], "queue": [(2, 3), (3, 153)]}
    assert made["partitions"] == ["a, partition 4"]


def test_twenty_syntheses_at_once_get_twenty_rows_that_later_ones_use_again():
    made = panel(timeline(*syntheses(*((i, i + 20) for i in range(60)))))
    assert [bar[3] for bar in bars_by_lane(made)["synthesis"]] == [*range(20)] * 3
    assert [(lane["rows"], lane["height"]) for lane in made["lanes"]] == [(20, 140)]


def test_a_shared_window_is_one_bar_and_kernels_side_by_side_have_rows():
    spans = [window(0, 4), kernel(0, 4), Span("msm_a", "kernel", 1, 2, worker=0)]
    view = TimelineView({"": timeline(*(x._replace(job=job) for x in spans for job in "abc"))})
    bars = bars_by_lane(view.panels[0])
    assert [bar[3:5] for bar in bars["worker 0"]] == [(0, (0, 1, 2))]
    assert [bar[3] for bar in bars["kernels"]] == [0, 1]
    assert "Up to 3 partitions shared a window" in view.contents()["details"]
    assert "device busy 4.0 s" in text_of(view.contents()["panels"][0]["overview"])


def test_a_wait_lies_in_the_row_of_its_own_window():
    wait = Span("compute lock", "wait", 1, 2, "job 1", 0, worker=0)
    bars = bars_by_lane(panel(timeline(window(0, 5), window(1, 6), wait)))["worker 0"]
    assert [bar[3] for bar in bars] == [0, 1, 1] and bars[2][0] == "waiting: compute lock"


def test_stages_causes_and_devices_each_have_a_colour_of_their_own():
    stages = ("evaluate", "ntt", "msm_h", "msm_a", "msm_b", "msm_l")
    made = panel(timeline(*(Span(name, "kernel", i, i + 1) for i, name in enumerate(stages))))
    for colours in (
        [group["colour"] for group in made["groups"]],
        [labels.CAUSE_COLOURS[cause] for cause in CAUSES],
        list(map(labels.device_colour, range(8))),
    ):
        pairs = combinations(map(ImageColor.getrgb, colours), 2)
        assert min(math.dist(*pair) for pair in pairs) > 35


def test_two_devices_get_a_section_each_and_lines_of_two_colours():
    spans = [x._replace(device=i) for i in (0, 1) for x in (window(0, 2, i), kernel(0, 1 + i))]
    made = panel(Timeline(spans, [Sample("cpu", 1, 0.5)], ["made up"] * 2))
    names = [lane["name"] for lane in made["lanes"]]
    assert names == ["GPU 0", "worker 0", "kernels", "idle", "GPU 1", "worker 1", "kernels"]
    first, second = made["counters"]["Utilisation (busy), %"]
    assert (first["legend"], second["legend"]) == ("GPU 0", "GPU 1")
    assert first["colour"] != second["colour"] and first["points"] != second["points"]
    assert [line["legend"] for line in made["counters"]["Utilisation (CPU), %"]] == ["host"]


def test_one_busy_device_does_not_hide_an_idle_one():
    spans = [x._replace(device=i) for i in (0, 1) for x in (window(0, 8, i), kernel(0, 8 - 6 * i))]
    contents = TimelineView({"": Timeline(spans, devices=["made up"] * 2)}).contents()
    assert "busy, mean 5.0 s ■ idle, mean 3.0 s" in text_of(contents["panels"][0]["overview"])
    assert "6.0 s in all on 2 devices (37.5% of their time)" in text_of(contents["details"])


@pytest.mark.parametrize(("nbytes", "title"), [(3 << 20, "Memory, MiB"), (3 << 30, "Memory, GiB")])
def test_the_memory_reserved_at_the_start_is_a_line_to_the_end(nbytes, title):
    made = panel(Timeline([window(0, 6), window(6, 7)], [Sample("reserved_bytes", 0, nbytes)]))
    [line] = made["counters"][title]
    assert line["points"] == [(0, pytest.approx(3)), (7, pytest.approx(3))]


def test_the_still_copy_is_small_and_a_pixel_has_the_colours_of_what_covers_it():
    made = timeline(*(s for i in range(9000) for s in (window(i, i + 1), kernel(i, i + 0.5))))
    assert len(json.dumps(TimelineView({"a": made, "b": made}).still("hidden"))) < 50_000
    stage = ImageColor.getrgb(labels.KERNEL_COLOURS["msm_h"])
    assert pixels_like(image_of({"": made}), 420, [(x + 255) / 2 for x in stage]) >= 12


def test_runs_in_one_picture_share_a_scale_of_time():
    long, short = (timeline(*syntheses((0, end))) for end in (10, 5))
    image, green = image_of({"a": long, "b": short}), ImageColor.getrgb("#009e73")
    assert pixels_like(image, 400, green) == 2 * pixels_like(image, 500, green) > 0


def test_samples_alone_have_a_picture():
    image = image_of({"": timeline(samples=[Sample("cpu", t, 0.5) for t in range(5)])})
    assert pixels_like(image, 400, ImageColor.getrgb(labels.LINE_COLOURS[3])) >= 2


def test_the_diagnosis_is_a_verdict_figures_a_bar_and_tables():
    made = timeline(window(0, 6), window(6, 8), kernel(0, 2), PAGEABLE, kernel(4, 8))
    contents = TimelineView({"": made}).contents()
    overview, details = contents["panels"][0]["overview"], contents["details"]
    assert text_of(overview) == (
        "On made up, timed by hand Transfers are the bottleneck 8.0 s 2 partitions 100.0% held "
        "75.0% busy 2.0 s longest idle gap ■ device busy 6.0 s ■ held but idle 2.0 s"
    )
    assert re.findall(r"width:([\d.]+)%", overview) == ["75.00", "25.00"]
    findings, idle, stages = map(text_of, re.findall("<table.*?</table>", details))
    assert findings.startswith("Finding Evidence Try Pageable uploads no kernel ran for 2.0 s")
    assert idle.endswith("pageable upload 2.0 s 25.0%") and stages.endswith("upload 2,000.00")
    still = TimelineView({"": made}).still("hidden")
    assert overview in still["text/html"] and details in still["text/html"]
    assert made.report() in still["text/plain"]


def test_names_stay_text_in_every_table():
    spans = [window(0, 1), Span(MARKUP, "host", 0, 1), Span("msm_h", "kernel", 0, 0.1)]
    made = Timeline(spans, devices=[MARKUP], workers=[MARKUP], timings={f"{MARKUP}2": [1]})
    for html in (
        TimelineView({"": made}).still("")["text/html"],
        TimelineView({MARKUP: made, "b": lone_proof(50)}).still("")["text/html"],
        made.diagnosis._repr_html_(),
        cz.compare(made, **{MARKUP: made})._repr_html_(),
    ):
        assert MARKUP not in html and MARKUP in text_of(html) and "<table" in html
