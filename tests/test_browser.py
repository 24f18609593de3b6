"""What users see, in headless Chromium: JupyterLab on loopback, and pages from files."""

import base64
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress

import nbformat
import pytest
from support import ROOT, unavailable
from test_engine import until

PATIENCE_MS = 120_000

# A partition is synthesised only once the file `allowed` holds a number above its index. So the
# test, and not the machine's speed, decides how far a run has come.
GATED = """
import time
from pathlib import Path
from cuzk_nb.circuits.statement import Statement

class Gated(Statement):
    def __init__(self, index, inner):
        self.index, self.inner, self.interrupted = index, inner, False
        self.name, self.wires, self.curve = inner.name, inner.wires, inner.curve
        self.circuit = inner.circuit

    def synthesize(self, target, curve):
        self.interrupted = False
        while not self.interrupted and self.index >= int(Path("allowed").read_text() or 0):
            time.sleep(0.02)
        return self.inner.synthesize(target, curve)

    def interrupt(self):
        self.interrupted = True
"""

CELLS = [
    "%load_ext cuzk_nb\nimport cuzk_nb as cz" + GATED,
    "%%prove --widgets --backend cpu -o run\n"
    "partitions = [Gated(*item) for item in enumerate(cz.dense(8, 12).draw())]\n"
    "cz.Job(partitions, name='<img src=x onerror=alert(1)>')",
]


@pytest.fixture
def page():
    """A page that may reach only loopback and files, and that must end with no error of ours."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        unavailable("needs Chromium on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    problems = []

    def note(message):
        # JupyterLab's own bundles log errors too. Ours run from blobs, eval or the page itself.
        if message.type == "error" and not re.search(
            r"/static/lab/|/api/", message.location["url"]
        ):
            problems.append(message.text)

    def note_uncaught(error):
        # Jupyter's extensions may still ask a session for its kernel after a shutdown.
        if "/static/lab/" not in error.stack and "null (reading 'kernel')" not in error.message:
            problems.append(error)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        page = browser.new_page(viewport={"width": 1200, "height": 1500})
        page.set_default_timeout(PATIENCE_MS)
        outside = re.compile(r"^https?://(?!127\.0\.0\.1)")
        page.route(outside, lambda route: (problems.append(route.request.url), route.abort()))
        page.on("console", note)
        page.on("pageerror", note_uncaught)
        page.on(
            "dialog",
            lambda dialog: (dialog.type == "alert" and problems.append(dialog), dialog.accept()),
        )
        page.expect = expect
        yield page
        browser.close()
    assert not problems


@pytest.fixture
def lab(tmp_path):
    """The address at which a JupyterLab shows the notebook that `open_with` writes."""
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "CUZK_NB_CACHE")
    environment = os.environ | {name: str(tmp_path / f".{name}") for name in folders}
    token = secrets.token_hex(16)
    options = f"""--no-browser --allow-root --ip=127.0.0.1 --port=0 --IdentityProvider.token={token}
        --expose-app-in-browser --LabApp.news_url=None --LabApp.extension_manager=readonly
        --LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"""
    arguments = [sys.executable, "-m", "jupyterlab", *options.split()]
    with subprocess.Popen(arguments, cwd=tmp_path, env=environment) as server:
        try:
            until(lambda: list(tmp_path.glob(".JUPYTER_RUNTIME_DIR/jpserver-*-open.html")))
            [info] = tmp_path.glob(".JUPYTER_RUNTIME_DIR/jpserver-*.json")
            yield f"{json.loads(info.read_text())['url']}doc/tree/test.ipynb?token={token}"
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()


def command(page, name):
    page.evaluate("name => jupyterapp.commands.execute(name).then(() => null)", name)


def button(page, label):
    return page.get_by_role("button").filter(has_text=re.compile(f"^{label}$"))


def shut_down_and_reload(page):
    command(page, "kernelmenu:shutdown")
    page.wait_for_function("!jupyterapp.shell.currentWidget.sessionContext.session")
    page.reload()


def open_with(page, lab, tmp_path, *sources):
    """Opens a notebook with these cells, and waits for its kernel."""
    cells = list(map(nbformat.v4.new_code_cell, sources))
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "test.ipynb")
    page.goto(lab)
    session = "globalThis.jupyterapp?.shell.currentWidget?.sessionContext?.session"
    page.wait_for_function(f"{session}?.kernel?.status === 'idle'")


def open_and_run(page, lab, tmp_path, *sources):
    """Opens a notebook with these cells, and waits until they have run."""
    open_with(page, lab, tmp_path, *sources)
    command(page, "notebook:run-all-cells")


def bars_beyond(page, count):
    selector = "document.querySelector('.cuzk-panel')?.dataset.bars"
    return int(page.wait_for_function(f"{selector} > {count} && {selector}").json_value())


def test_sliders_live_plots_stop_and_reload(page, lab, tmp_path):
    allow = (tmp_path / "allowed").write_text
    allow("2")
    open_and_run(page, lab, tmp_path, *CELLS)
    status, newest = page.locator(".cuzk-status"), page.locator(".cuzk-history tr").nth(1)

    page.expect(status).to_contain_text(": 2 of 12")
    bars = bars_beyond(page, 0)
    allow("8")
    bars_beyond(page, bars + 60)  # a partition has over ten
    page.expect(status).to_contain_text(": 8 of 12")  # so the plot grew during the run
    allow("12")
    page.expect(newest).to_contain_text(re.compile(r"1\s*--preset fast\s*12 proofs verified"))

    slider = page.locator(".widget-slider", has_text="gpu workers").locator(".noUi-handle")
    slider.press("ArrowRight")
    page.expect(newest).to_contain_text(
        re.compile(r"2\s*--preset fast --gpu-workers 3\s*12 proofs verified")
    )
    page.expect(page.locator("code", has_text="%%prove --backend")).to_contain_text(
        "--gpu-workers 3"
    )

    allow("3")
    button(page, "Run").click()
    page.expect(status).to_contain_text(": 3 of 12")
    button(page, "Stop").click()
    page.expect(status).to_contain_text("stopped: 3 proofs verified, 9 cancelled")
    still = page.locator("img[alt='The timeline']")
    page.expect(still).to_be_attached()
    page.expect(still).to_be_hidden()

    command(page, "docmanager:save")
    until(lambda: "9 cancelled" in (tmp_path / "test.ipynb").read_text())
    page.reload()
    bars_beyond(page, 0)
    page.expect(newest).to_contain_text("stopped")
    saved = (tmp_path / "test.ipynb").read_text()
    assert len(saved) < 100_000 and "data:image/png" in saved
    assert saved.count("<img src=x") == 1  # Only the cell's source has the job's name unescaped.

    shut_down_and_reload(page)
    page.expect(still).to_be_visible()
    page.expect(page.get_by_text("3 proofs verified, 9 cancelled in").first).to_be_visible()


def test_a_saved_notebook_shows_its_result_and_picture_without_a_kernel(page, tmp_path):
    convert = [sys.executable, "-m", "nbconvert", "--to=html", f"--output-dir={tmp_path}"]
    subprocess.run([*convert, ROOT / "notebooks" / "01-quickstart.ipynb"], check=True)
    html = (tmp_path / "01-quickstart.html").read_text()
    page.set_content(re.sub(r"(?s)<script.*?</script>", "", html))  # nbconvert's own use a CDN
    page.expect(page.get_by_text("1 proof verified").first).to_be_visible()
    image = page.locator("img[alt='The timeline']")
    page.expect(image).to_be_visible()
    assert base64.b64decode(image.get_attribute("src").partition(",")[2]).startswith(b"\x89PNG")


THIRD_WINDOW_HANGS = """
%load_ext cuzk_nb
import cuzk_nb as cz
from cuzk_nb.kernels.script import Gate, Script

kernels, ntts, hanging = Script.kernels, [], Gate("never", room=0)

def kernels_that_hang(script, name, *arguments, **options):
    mark = kernels(script, name, *arguments, **options)
    if name == "ntt" and (ntts.append(1) or len(ntts) == 3):
        script.wait_for(hanging)
    return mark

Script.kernels = kernels_that_hang
"""


def test_stop_in_a_page_shows_what_was_kept_and_what_was_cancelled(page, lab, tmp_path):
    cells = [
        THIRD_WINDOW_HANGS,
        "%%prove --widgets --backend cpu --gpu-workers 1 -o run\ncz.dense(13, 6)",
        "import time\nwhile not hanging.state.owner[1]: time.sleep(0.01)\nprint('It', 'hangs')",
        "if 'run' in dir(): print([x.name for x in run.timeline.spans].count('ntt'), 'NTTs')",
    ]
    open_and_run(page, lab, tmp_path, *cells)
    page.expect(page.get_by_text("It hangs")).to_be_visible()
    page.expect(page.locator(".cuzk-status")).to_contain_text(": 2 of 6")
    button(page, "Stop").click()
    for place in (".cuzk-status", ".cuzk-history"):
        page.expect(page.locator(place)).to_contain_text("stopped: 2 proofs verified, 4 cancelled")
    page.expect(page.locator(".cuzk-panel")).to_contain_text("2 proofs kept, 4 cancelled")
    page.expect(page.get_by_text("public (first proof)").first).to_be_visible()
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 3")
    command(page, "notebook:run-cell")
    page.expect(page.get_by_text("3 NTTs")).to_be_visible()


LOCAL_CLUSTER = """
%load_ext cuzk_nb
import os
import cuzk_nb as cz
from distributed import Client

client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
pids = client.run(os.getpid)
"""


def test_the_kernels_stop_button_keeps_the_proofs_and_the_local_workers(page, lab, tmp_path):
    prove = "%%prove --cluster client --backend cpu -o run"
    cells = [
        LOCAL_CLUSTER,
        f"{prove} --jobs 5000\ncz.dense(8, 2)",
        f"{prove}\ncz.dense(8, 3)",
        "print('The same', 'workers:', client.run(os.getpid) == pids)\nclient.close()",
    ]
    open_with(page, lab, tmp_path, *cells)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    output = page.locator(".jp-Cell").nth(1).locator(".jp-OutputArea")
    page.expect(output).to_contain_text(re.compile(r": [1-9][\d,]* of 10,?000"))
    command(page, "notebook:interrupt-kernel")
    page.expect(output).to_contain_text(re.compile(r"verified, [\d,]+ cancelled"))
    page.expect(output.locator("pre").last).to_have_text("KeyboardInterrupt")
    page.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 2")
    command(page, "notebook:run-all-below")
    page.expect(page.get_by_text("3 proofs verified in")).to_be_visible()
    page.expect(page.get_by_text("The same workers: True")).to_be_visible()
