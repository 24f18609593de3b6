"""Exit status 1 means that a proof does not verify, and nothing else."""

import json
import os
import subprocess
import sys
import threading

import pytest
from test_cli import CASE, KEY, PROOF, PUBLIC, VK, WITNESS

import cuzk_nb as cz
from cuzk_nb.errors import BackendError

VERIFY = ["verify", VK, PUBLIC, PROOF]
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and ulimit -v")


def in_shell(script, arguments, **environment):
    """Runs a script in which "$@" is the command, and returns its status, output and errors."""
    command = ["sh", "-c", script, "sh", sys.executable, "-m", "cuzk_nb", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    return done.returncode, done.stdout, done.stderr


@linux
@pytest.mark.parametrize(("arguments", "unbuffered"), [(VERIFY, ""), (VERIFY, "1"), (["-h"], "")])
def test_a_full_stdout(arguments, unbuffered):
    status, _, err = in_shell('"$@" >/dev/full', arguments, PYTHONUNBUFFERED=unbuffered)
    assert status == 2 and "No space left" in err and err.count("\n") == 1


@linux
@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_a_broken_stderr_changes_no_status(tmp_path, redirection):
    altered = tmp_path / "public.json"
    altered.write_text(json.dumps(["2", *json.loads(PUBLIC.read_text())[1:]]))
    for public, expected in ((altered, 1), (tmp_path / "absent", 2)):
        status, out, _ = in_shell(f'"$@" {redirection}', ["verify", VK, public, PROOF])
        assert (status, out) == (expected, "")


def test_a_closed_stdout_changes_no_status():
    assert in_shell('"$@" >&-', VERIFY) == (0, "", "")


def test_a_pipe_whose_reader_has_gone():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "cuzk_nb", *VERIFY]
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_name_that_stdout_cannot_encode(tmp_path):
    arguments = ["setup", CASE / "circuit.r1cs", tmp_path / "clé", "--backend=cpu"]
    status, out, _ = in_shell('"$@"', arguments, PYTHONIOENCODING="ascii")
    assert status == 0 and r"cl\xe9" in out


def test_a_dependency_that_cannot_be_imported(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('built for another Python')")
    status, _, err = in_shell('"$@"', VERIFY, PYTHONPATH=str(tmp_path))
    assert (status, err) == (2, "cuzk-nb: stopped by ImportError: built for another Python\n")


@linux
def test_too_little_address_space_to_import_numpy():
    status, _, err = in_shell('ulimit -v 80000; "$@"', VERIFY)
    assert status == 2 and "memory" in err


def test_a_thread_that_cannot_start(run, monkeypatch, tmp_path):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    status, _, err = run("prove", KEY, WITNESS, "proof", "public", "--backend=cpu")
    assert status == 2 and "thread" in err and err.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error", [KeyError("a bug"), MemoryError(), SystemExit(1)])
def test_an_unexpected_error(run, monkeypatch, error):
    def fail(_):
        raise error

    monkeypatch.setattr(cz, "load_vk", fail)
    assert run(*VERIFY)[:2] == (2, "")


def test_a_backend_that_fails_the_doctor(run, monkeypatch):
    def fail(*_):
        raise BackendError("it is broken")

    monkeypatch.setattr(cz, "Prover", fail)
    status, out, _ = run("doctor")
    assert status == 2 and "FAILED: it is broken" in out
