"""`%gpu_timeline --what-if`, from Python and in a real page."""

import re

import pytest
from IPython.core.error import UsageError
from test_browser import lab, open_and_run, page
from test_magics import shell
from test_what_if import made_up

from cuzk_nb.views.what_if import WhatIf

__all__ = ["lab", "page", "shell"]  # These are fixtures.


def test_each_control_predicts_again_and_the_line_to_copy_asks_the_same():
    timeline, stills = made_up(origin="<i>file"), []
    sliders = WhatIf(timeline, stills.append)
    sliders.update()
    assert "nothing changed: 41.8 s, where the recording took 41.8 s" in sliders.verdict.value
    sliders.knobs["concurrency"].value = 10
    assert "Predicted for concurrency 10: 21.5 s" in sliders.verdict.value
    sliders.stage.value, sliders.factor.value = "kernels", 4
    assert "kernels 4× as fast: 14.0 s" in sliders.verdict.value
    line = re.search(">(timeline.*)<", sliders._line.value)[1].replace("&#x27;", "'")
    assert eval(line).summary()["wall_s"] == pytest.approx(14)
    assert "14.0 s" in stills[-1]["text/html"] and "<i>" not in stills[-1]["text/html"]


def test_a_knob_that_the_recording_cannot_predict_is_greyed_out():
    assert not WhatIf(made_up(), print).knobs["prestage"].disabled
    assert WhatIf(made_up(devices=["CPU, 2 cores"]), print).knobs["prestage"].disabled


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recorded:fast", "needs a notebook"),
        ("recorded:fast recorded:phase7", "takes one run or file"),
        ("--live", "does not go with --live"),
    ],
)
def test_what_cannot_have_sliders_is_refused(shell, line, message):
    with pytest.raises(UsageError, match=message):
        shell.run_line_magic("gpu_timeline", f"--what-if {line}")


def test_the_sliders_redraw_the_prediction_in_a_page(page, lab, tmp_path):
    cells = ["%load_ext cuzk_nb", "%gpu_timeline recorded:pageable --what-if"]
    open_and_run(page, lab, tmp_path, *cells)
    verdict, panels = page.locator(".cuzk-prediction"), page.locator(".cuzk-panel")

    def predicted_seconds(question):
        page.expect(verdict).to_contain_text(f"Predicted for {question}:")
        page.expect(panels.nth(1)).to_contain_text(f"Predicted for {question},")
        return float(re.search(r": ([\d.]+) s, where", verdict.inner_text())[1])

    unchanged = predicted_seconds("nothing changed")
    page.expect(panels.first).to_contain_text("Recorded (pageable")
    page.locator(".widget-dropdown", has_text="prestage").locator("select").select_option("async")
    assert predicted_seconds("prestage async") < 0.95 * unchanged
    page.locator(".widget-slider", has_text="concurrency").locator(".noUi-handle").press("Home")
    assert predicted_seconds("concurrency 1, prestage async") > unchanged
