"""A parameter folder with keys of ours under the network's names, and a daemon that uses it."""

import pytest
from filecoin_support import job_of
from serve_support import WINDOW, WINNING, Daemon, key_file

import cuzk_nb as cz


@pytest.fixture(scope="session")
def params(tmp_path_factory):
    folder = tmp_path_factory.mktemp("params")
    for name in (WINDOW, WINNING):
        cz.save_key(cz.setup(job_of(name), backend="cpu"), folder / "insecure.params")
        (folder / "insecure.params").rename(key_file(folder, name))
    return folder


@pytest.fixture(scope="module")
def shared_daemon(params):
    with Daemon(params, "--max-waiting", "2MiB", "--log-level", "debug") as daemon:
        yield daemon


@pytest.fixture
def daemon(shared_daemon):
    """The module's daemon. The jobs that a test leaves in it are cancelled."""
    yield shared_daemon
    for job_id in reversed(shared_daemon.states()):
        shared_daemon.client.CancelProof(job_id=job_id)
    shared_daemon.release()
