"""What a real kernel sends to the page, and how it answers the page.

`make colab` also runs this on Colab's old IPython and ipywidgets, so it uses no other test's code.
"""

import re
import time

import pytest
from jupyter_client.manager import start_new_kernel

PATIENCE_SECONDS = 120
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"

CUBE = """
@cz.circuit
def cube(x: cz.Private, y: cz.Public):
    cz.assert_equal(x**3 + x + 5, y)

cube(x=3, y=35)
"""


class Page:
    """Stands for the browser: it keeps the outputs and the widgets' state that the kernel sends."""

    def __init__(self, client):
        self.client = client
        self.outputs, self.errors, self.widgets = [], [], {}

    def run(self, code):
        """Runs a cell, and returns its status. `outputs` and `errors` then hold only its own."""
        self.outputs, self.errors = [], []
        reply = self.client.execute_interactive(
            code, stop_on_error=False, timeout=PATIENCE_SECONDS, output_hook=self.receive
        )
        return reply["content"]["status"]

    def receive(self, message):
        kind, content = message["msg_type"], message["content"]
        if kind in ("display_data", "update_display_data"):
            self.outputs.append(content["data"])
        elif kind == "error" or (kind == "stream" and content["name"] == "stderr"):
            self.errors.append(content.get("text") or content["evalue"])
        elif kind in ("comm_open", "comm_msg") and "state" in content["data"]:
            state = self.widgets.setdefault(content["comm_id"], {"id": content["comm_id"]})
            state.update(content["data"]["state"])
            paths = content["data"]["buffer_paths"]
            for [name], data in zip(paths, message["buffers"], strict=True):
                state[name] = bytes(data)
        elif kind == "comm_msg" and content["data"]["method"] == "custom":
            self.widgets[content["comm_id"]]["message"] = content["data"]["content"]

    def shown(self, kind):
        return "\n".join(output.get(kind, "") for output in self.outputs)

    def displayed_widget(self):
        [view] = [output[WIDGET_VIEW] for output in self.outputs if WIDGET_VIEW in output]
        return self.widgets[view["model_id"]]

    def widget(self, trait, value):
        """The newest widget whose trait has this value."""
        return [state for state in self.widgets.values() if state.get(trait) == value][-1]

    def send(self, widget, **data):
        message = self.client.session.msg("comm_msg", {"comm_id": widget["id"], "data": data})
        self.client.shell_channel.send(message)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self.receive(self.client.get_iopub_msg(timeout=PATIENCE_SECONDS))
            assert self.errors == [] and time.monotonic() < deadline

    def has_cell(self, text):
        html = "".join(str(state.get("value")) for state in self.widgets.values())
        return f">{text}<" in re.sub(r"</?span[^>]*>", "", html)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUZK_NB_CACHE", str(folder / "cache"))
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        manager, client = start_new_kernel(cwd=str(folder))
    try:
        page = Page(client)
        assert page.run("%load_ext cuzk_nb\nimport cuzk_nb as cz") == "ok", page.errors
        yield page
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_circuit_is_proved_and_its_timeline_is_drawn(page):
    assert page.run("%%prove --backend cpu -o run" + CUBE) == "ok" and page.errors == []
    assert "1 proof verified" in page.shown("text/html")
    assert page.run("%gpu_timeline") == "ok" and page.errors == []
    plots = page.displayed_widget()
    assert plots["_model_module"] == "anywidget" and plots["toolkit"] and plots["frame"]
    assert "data:image/png" in page.shown("text/html") and "msm_h" in page.shown("text/plain")


def test_a_violated_constraint_is_a_message_with_its_line(page):
    assert page.run("%%prove --backend cpu" + CUBE.replace("35", "36")) == "error"
    assert "line 4: cz.assert_equal(x**3 + x + 5, y)" in "".join(page.errors)


def test_a_slider_proves_again(page):
    assert page.run("%%prove --backend cpu --widgets -o run" + CUBE) == "ok"
    assert page.displayed_widget()["_model_name"] == "VBoxModel" and page.errors == []
    page.wait_until(lambda: "1 proof verified" in page.shown("text/html"))
    slider = page.widget("description", "gpu workers")
    page.outputs.clear()
    page.send(slider, method="update", state={"value": 3}, buffer_paths=[])
    page.wait_until(lambda: page.has_cell("--preset fast --gpu-workers 3"))
    page.wait_until(lambda: "1 proof verified" in page.shown("text/html"))
    assert page.run("assert run.verified and run.tuning.gpu_workers == 3") == "ok"

    assert (slider.get("tooltip") or slider["description_tooltip"]) == "workers feeding each device"
    folded = page.widget("_model_name", "AccordionModel")
    assert folded["selected_index"] is None
    assert list(folded.get("titles") or folded["_titles"].values()) == ["Other knobs"]


def test_tuning_and_timed_live_plots_finish_within_their_cells(page):
    assert page.run("%%prove --backend cpu --tune 0.1" + CUBE) == "ok" and page.errors == []
    assert "start          --preset fast" in page.shown("text/plain")
    assert page.run("%gpu_timeline --live --seconds 0.2") == "ok" and page.errors == []
    assert page.displayed_widget() and "Mean utilisation" in page.shown("text/html")


def test_live_plots_stop_at_a_click(page):
    assert page.run("%gpu_timeline --live") == "ok" and page.errors == []
    plots = page.widget("_model_module", "anywidget")
    page.wait_until(lambda: plots.get("message", {}).get("update", 0) >= 3)
    page.send(plots, method="custom", content={"update": None, "frame": []})
    page.wait_until(lambda: plots["message"].get("has_more"))
    page.send(page.widget("description", "Stop"), method="custom", content={"event": "click"})
    page.wait_until(lambda: page.widget("description", "Stop")["disabled"])
    page.outputs.clear()
    page.wait_until(lambda: "Mean utilisation" in page.shown("text/plain"))


def test_live_plots_end_and_keep_their_result_once_their_page_has_gone(page):
    assert page.run("from cuzk_nb.views import monitor\nmonitor._ABANDONED_SECONDS = 0") == "ok"
    assert page.run("%gpu_timeline --live -o left_behind") == "ok"
    plots = page.widget("_model_module", "anywidget")
    page.wait_until(lambda: "update" in plots.get("message", {}))
    page.send(plots, method="custom", content={"update": None, "frame": []})
    page.wait_until(lambda: "no page was showing it" in page.shown("text/html"))
    wait = "import time\nwhile 'left_behind' not in globals():\n    time.sleep(0.01)"
    assert page.run(wait + "\nmonitor._ABANDONED_SECONDS = 120") == "ok"


@pytest.mark.parametrize(
    ("typed", "completed"),
    [("%%prove --gpu", "%%prove --gpu-workers"), ("%%prove --lock nar", "%%prove --lock narrow")],
)
def test_flags_complete(page, typed, completed):
    reply = page.client.complete(typed, reply=True, timeout=PATIENCE_SECONDS)["content"]
    assert completed in [typed[: reply["cursor_start"]] + match for match in reply["matches"]]
