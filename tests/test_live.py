"""The kernel's side of the live plots: what it answers a page, and when `--live` gives up."""

import threading
import time

import pytest
from test_engine import until
from test_timeline import timeline, window

from cuzk_nb.views import monitor
from cuzk_nb.views.live import Plots
from cuzk_nb.views.updates import Updates


def test_a_page_gets_the_updates_that_it_missed_or_else_the_whole_frame():
    updates = Updates()

    def since(number):
        return [(update.number, update.is_whole) for update in updates.since(number)]

    for count in range(1, 41):
        updates.add(list(range(count)))
    assert since(40) == [] and since(38) == [(39, False), (40, False)]
    assert since(None) == since(7) == [(40, True)] and len(since(8)) == 32
    updates.end()
    assert since(38) == [] and updates.add([]).is_whole and since(40) == [(41, True)]


def test_the_whole_frame_is_repeated_ever_more_rarely_until_a_page_is_heard(monkeypatch):
    plots, sent = Plots(), []
    monkeypatch.setattr(plots, "send", lambda message, buffers=None: sent.append(message))
    for count in range(1, 20):
        plots._due = 0
        plots.follow(lambda: timeline(window(0, 1)))
        if count == 10:
            plots._answer(plots, {"update": count, "frame": []}, [])
    assert [message["update"] for message in sent if message.get("is_whole")] == [1, 2, 4, 8]


@pytest.mark.parametrize("reason_to_go_on", ["a cell is running", "no page has ever asked"])
def test_watching_ends_once_its_page_has_gone(monkeypatch, reason_to_go_on):
    monkeypatch.setattr(monitor, "_ABANDONED_SECONDS", 0)
    monkeypatch.setattr(monitor, "_STILL_PERIOD", 0)
    stills, finished = [], threading.Event()
    live = monitor.Monitor(monitor.ThisMachine(), stills.append, lambda _: finished.set())
    live.cell_ended()
    if reason_to_go_on == "a cell is running":
        live.cell_began()
        live.plots.last_asked = time.monotonic()
    live.start()
    try:
        until(lambda: len(stills) >= 2 or finished.is_set())
        assert not finished.is_set() and "lacks the end" in stills[1]["text/html"]
        live.cell_ended()
        live.plots.last_asked = time.monotonic()
        until(finished.is_set)
    finally:
        live.stop()
    assert "no page was showing it" in stills[-1]["text/html"] and "image/png" in stills[-1]
