"""A kernel's stop button interrupts its whole group of processes, local Dask workers included."""

import pytest
from cluster_support import until
from jupyter_client.manager import start_new_kernel
from support import TESTS
from test_kernel import PATIENCE_SECONDS, Page

START = """
%load_ext cuzk_nb
import os
from pathlib import Path
import cuzk_nb as cz
from cluster_support import Held
from distributed import Client

def new_client():
    return Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )

@cz.circuit
def square(x: cz.Private):
    return x * x

key, client = cz.setup(square, backend="cpu"), new_client()
"""
PROVE = "%%prove --key key --cluster client --backend cpu -o run\n"


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONPATH", str(TESTS / "cluster"))
    manager, client = start_new_kernel(cwd=str(tmp_path))
    try:
        yield manager, Page(client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_local_workers_outlive_the_stop_button_or_the_next_proof_says_what_to_do(kernel, tmp_path):
    manager, page = kernel
    assert page.run(START) == "ok", page.errors
    manager.interrupt_kernel()  # No prover has met this worker yet, so it ends.
    assert page.run("import time\nwhile client.nthreads(): time.sleep(0.05)") == "ok"
    assert page.run(PROVE + "square(2)") == "error"
    assert "close the client, and make a new one" in "".join(page.errors)

    assert page.run("client.close()\nclient = new_client()\npids = client.run(os.getpid)") == "ok"
    page.client.execute(PROVE + "Held(square(3), Path('held').absolute())", stop_on_error=False)
    until((tmp_path / "held.started").exists)
    manager.interrupt_kernel()
    (tmp_path / "held.go").touch()
    reply = page.client.get_shell_msg(timeout=PATIENCE_SECONDS)["content"]
    assert reply["ename"] == "KeyboardInterrupt"

    assert page.run(PROVE + "square(4)") == "ok", page.errors
    assert page.run("assert run.proofs[0].public == [16] and client.run(os.getpid) == pids") == "ok"
    closing = "import psutil\nclient.close()\nassert not any(map(psutil.pid_exists, pids.values()))"
    assert page.run(closing) == "ok", page.errors
