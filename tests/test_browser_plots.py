"""Exploring the plots in headless Chromium, and their updates through a real kernel."""

import re

import pytest
import test_browser
from test_browser import CELLS, bars_beyond, button, command, open_and_run, shut_down_and_reload
from test_engine import until
from test_timeline import kernel, timeline, window
from test_views import MARKUP

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.timeline.spans import Span
from cuzk_nb.views.card import Card
from cuzk_nb.views.timelines import TimelineView

page, lab = test_browser.page, test_browser.lab

LEFT_MARGIN = 96

# As on Colab, what our own threads send never reaches the page.
DROP_BACKGROUND_UPDATES = """
import threading
from comm.base_comm import BaseComm

def send(*arguments, real=BaseComm.send, **options):
    if not threading.current_thread().name.startswith("cuzk-nb"):
        real(*arguments, **options)

BaseComm.send = send
"""


def open_saved(page, folder, **timelines):
    (folder / "page.html").write_text(TimelineView(timelines).page(), encoding="utf-8")
    page.goto((folder / "page.html").as_uri())
    page.expect(page.locator(".cuzk-waterfall[data-range]")).to_have_count(len(timelines))


def place(page, lane, share):
    """The point in the middle of a lane's height, at this share of the plot's width."""
    box = page.locator(".cuzk-lane", has_text=lane).first.bounding_box()
    x = box["x"] + LEFT_MARGIN + share * (box["width"] - LEFT_MARGIN)
    return x, box["y"] + box["height"] / 2


def zoom(page, lane, first_share, last_share):
    plot = page.locator(".cuzk-waterfall").first
    before = plot.get_attribute("data-range")
    page.mouse.move(*place(page, lane, first_share))
    page.mouse.down()
    page.mouse.move(*place(page, lane, last_share), steps=4)
    page.mouse.up()
    page.expect(plot).not_to_have_attribute("data-range", before)


def expect_ranges(page, expected):
    for plot in page.locator("[data-range]").all():
        page.expect(plot).to_have_attribute("data-range", expected)


def test_a_click_follows_a_partition(page, tmp_path):
    def partition(name, start, end):
        spans = [
            Span("synthesize", "synthesis", 0, 10),
            Span("queue", "queue", 10, start),
            window(start, end),
            kernel(start, end),
        ]
        return [span._replace(job=name, partition=3) for span in spans]

    spans = [*partition("a", 10, 160), *partition(MARKUP, 160, 200), *partition("c", 160, 200)]
    open_saved(page, tmp_path, run=timeline(*spans))
    plot, story = page.locator(".cuzk-waterfall"), page.locator(".cuzk-followed")
    shared_kernel = place(page, "kernels", 0.9)
    page.mouse.move(*shared_kernel)
    page.expect(page.locator(".cuzk-tooltip:visible")).to_contain_text(
        f"shared by 2 partitions: {MARKUP}, partition 3 c, partition 3 40 s, from 160.0 to 200.0 s"
    )

    def canvas():
        return plot.locator("canvas").first.evaluate("canvas => canvas.toDataURL()")

    plain = canvas()
    page.mouse.click(*shared_kernel)
    page.expect(story).to_have_text(
        f"{MARKUP}, partition 3 took 200 s, from 0 to 200 s: "
        "synthesis 10 s, queue 150 s, window 40 s"
    )
    page.expect(plot).to_have_attribute("data-outlined", "4")
    until(lambda: canvas() != plain)
    page.mouse.click(*shared_kernel)
    page.expect(story).to_contain_text("c, partition 3 took")
    zoom(page, "kernels", 0.5, 0.95)
    page.expect(plot).to_have_attribute("data-outlined", "3")  # The synthesis is out of view.
    page.mouse.dblclick(*place(page, "kernels", 0.1))
    page.expect(plot).to_have_attribute("data-outlined", "4")
    page.expect(story).to_contain_text("c, partition 3 took")
    page.mouse.click(*place(page, "synthesis", 0.5))
    page.expect(plot).to_have_attribute("data-outlined", "0")


def test_runs_side_by_side_zoom_together_and_a_double_click_shows_all_again(page, tmp_path):
    long, short = (timeline(window(0, 1), window(1, end), kernel(0, end)) for end in (100, 40))
    open_saved(page, tmp_path, long=long, short=short)
    expect_ranges(page, "0 100")

    def kernels_are_drawn_at(share):
        x, y = place(page, "kernels", share)
        clip = {"x": x, "y": y, "width": 1, "height": 1}
        return page.screenshot(clip=clip) != page.screenshot(clip=clip | {"x": 1, "y": 1})

    zoom(page, "kernels", 0.25, 0.5)
    expect_ranges(page, re.compile(r"^2[45]\S* (49|50)"))
    page.mouse.dblclick(*place(page, "kernels", 0.5))
    expect_ranges(page, "0 100")
    until(lambda: kernels_are_drawn_at(0.07) and kernels_are_drawn_at(0.93))


def test_100_000_spans_are_joined_until_zoomed_into(page, tmp_path):
    spans = (x for i in range(50_000) for x in (window(i, i + 0.9), kernel(i, i + 0.5)))
    cz.save_timeline(timeline(*spans), tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    page.expect(page.locator(".cuzk-panel")).to_have_attribute("data-bars", "150000")  # with gaps
    page.expect(page.locator("[data-detail=joined]")).to_have_count(2)
    for _ in range(2):
        zoom(page, "kernels", 0.5, 0.52)
    page.expect(page.locator("[data-detail=full]")).to_have_count(2)


# It gives each word or flag that the page has broken over two lines.
BROKEN_WORDS = r"""() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const broken = [];
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/--[a-z-]+|[a-z_]+|[\d.]+ ms$/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


def test_a_narrow_page_breaks_no_word_of_a_card_and_no_flag_of_the_advice(page):
    run = cz.Prover(cz.load_key(example.KEY), "cpu").run([example.WITNESS] * 2)
    diagnosis = cz.load_timeline("recorded:phase7").diagnosis
    page.set_content(Card(run)._repr_html_() + diagnosis._repr_html_())
    for width in range(520, 720, 20):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(BROKEN_WORDS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def seconds_beyond(page, seconds):
    end = "+document.querySelector('.cuzk-counter')?.dataset.range?.split(' ')[1]"
    return page.wait_for_function(f"{end} > {seconds} && {end}").json_value()


def test_a_reload_during_live_keeps_the_plots_stop_and_a_still_picture(page, lab, tmp_path):
    cells = ["%load_ext cuzk_nb", "%gpu_timeline --live --save seen.json", ""]
    open_and_run(page, lab, tmp_path, *cells)
    still = page.locator("img[alt='The timeline']")
    page.expect(still).to_be_attached()
    before = seconds_beyond(page, 0)
    command(page, "docmanager:save")
    until(lambda: "image/png" in (tmp_path / "test.ipynb").read_text())

    page.reload()
    seconds_beyond(page, seconds_beyond(page, before))  # It has caught up, and it goes on.
    page.expect(still).to_be_hidden()
    stop = button(page, "Stop")
    stop.click()
    page.expect(stop).to_be_disabled()
    until((tmp_path / "seen.json").exists)
    seen = cz.load_timeline(tmp_path / "seen.json")
    seconds_beyond(page, seen.samples[-1].time - 1e-6)
    shown = page.locator(".cuzk-counter").first.get_attribute("data-range").split()
    assert float(shown[0]) == pytest.approx(seen.samples[0].time, abs=1e-6)

    # The reloaded page cannot renew its still copy, so it says how to make a new one.
    page.expect(page.get_by_text("keeps an older still copy")).to_contain_text("live:last")
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 2")
    page.locator(".cm-content").nth(2).fill("%gpu_timeline live:last")
    command(page, "notebook:run-cell")
    page.expect(still).to_have_count(2)
    page.expect(page.locator(".cuzk-counter").last).to_have_attribute("data-range", " ".join(shown))
    command(page, "docmanager:save")
    until(lambda: (tmp_path / "test.ipynb").read_text().count('"image/png"') == 2)

    shut_down_and_reload(page)
    page.expect(still.first).to_be_visible()
    page.expect(still.last).to_be_visible()
    page.expect(page.get_by_text("so it lacks the end")).to_have_count(1)


def test_the_page_asks_for_what_a_background_thread_cannot_send(page, lab, tmp_path):
    allow = (tmp_path / "allowed").write_text
    allow("2")
    open_and_run(page, lab, tmp_path, DROP_BACKGROUND_UPDATES, *CELLS)
    status = page.locator(".cuzk-status")
    page.expect(status).to_contain_text(": 2 of 12")
    bars = bars_beyond(page, 0)
    allow("8")
    bars_beyond(page, bars + 60)
    allow("12")
    page.expect(status).to_contain_text("12 proofs verified")
    page.expect(page.locator(".cuzk-panel")).to_contain_text("12 partitions")
    page.expect(page.locator(".cuzk-history")).to_contain_text("12 proofs verified")


def test_the_still_copy_shows_if_a_busy_page_makes_anywidget_give_up(page, lab, tmp_path):
    # anywidget drops all messages for a widget that it could not start within two seconds.
    pytest.importorskip("anywidget", minversion="0.9.17")  # An older one never gives up.
    page.add_init_script("""
        const timeout = AbortSignal.timeout.bind(AbortSignal);
        const expired = { addEventListener: (_, listener) => listener() };
        AbortSignal.timeout = (ms) => (ms === 2000 ? expired : timeout(ms));
        addEventListener("unhandledrejection", (event) => {
          if (event.reason.message.includes("Failed to initialize")) event.preventDefault();
        });
    """)
    open_and_run(page, lab, tmp_path, "%load_ext cuzk_nb", "%gpu_timeline --live --seconds 1")
    page.expect(page.locator(".cuzk-board + style")).to_be_attached()
    page.expect(page.get_by_role("button").filter(has_text="Stop").first).to_be_disabled()
    page.wait_for_function("Object.keys(globalThis.cuzkToolkits ?? {}).length")
    page.evaluate("Promise.all(Object.values(cuzkToolkits)).then(() => null)")
    page.expect(page.locator(".cuzk-panel")).to_have_count(0)
    page.expect(page.locator("img[alt='The timeline']")).to_be_visible(timeout=10_000)
