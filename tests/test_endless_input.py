"""Devices, pipes, and files too large to map: every reader ends soon, and says why."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from itertools import chain, repeat

import pytest
from test_cuzk_log import LOG
from test_saved_files import CASE, PUBLIC, READERS

import cuzk_nb as cz
from cuzk_nb import example, files

MIB = 1 << 20


@contextmanager
def piped(blocks):
    """Yields a path like that of process substitution, and the sizes written to it so far."""
    read_end, write_end = os.pipe()
    written = []

    def write():
        with suppress(BrokenPipeError), os.fdopen(write_end, "wb") as file:
            for block in blocks:
                written.append(file.write(block))

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield f"/dev/fd/{read_end}", written
    finally:
        os.close(read_end)
        writer.join()


@pytest.mark.parametrize("reader", READERS)
def test_a_device_is_refused(reader):
    for device in ("/dev/zero", "/dev/urandom"):
        with pytest.raises(cz.CuzkError, match=f"^{device}: expected .*, but this is a device"):
            READERS[reader](device)


@pytest.mark.parametrize("reader", [name for name in READERS if name != "timeline"])
@pytest.mark.parametrize(
    ("start", "block", "message", "most_mib"),
    [
        (b"", b"\0\0", "a file of another kind", 3),
        (b"", b"y\n", "a file of another kind", 3),
        (b"[", b"1,", "has not ended after 4 MiB", 7),
        (b"zkey", b"\xff\xff", "has not ended after 4 MiB", 7),
    ],
)
def test_a_pipe_that_goes_on(monkeypatch, reader, start, block, message, most_mib):
    monkeypatch.setattr(files, "available_memory", lambda: 8 * MIB)
    with piped(chain([start], repeat(block * (MIB // 2), 64))) as (path, written):
        with pytest.raises(cz.CuzkError, match=message):
            READERS[reader](path)
        assert sum(written) <= most_mib * MIB


@pytest.mark.parametrize("limit", ["MAX_PIPED_LINES", "MAX_PIPED_CHARACTERS"])
def test_a_piped_log_has_limits_that_a_file_has_not(monkeypatch, tmp_path, limit):
    monkeypatch.setattr(files, limit, 10)
    with piped(repeat(LOG.encode(), 1000)) as (path, written):
        with pytest.raises(cz.CuzkError, match="from a pipe; save its contents to a file"):
            cz.load_timeline(path)
        assert len(written) < 1000
    (tmp_path / "log").write_text(LOG)
    assert cz.load_timeline(tmp_path / "log").summary()["held"] == pytest.approx(0.8)


def test_ordinary_pipes_are_read(monkeypatch):
    def through_a_pipe(read, data):
        with piped([data]) as (path, _):
            return read(path)

    monkeypatch.setattr(files, "_BLOCK_BYTES", 4096)
    key = through_a_pipe(cz.load_key, example.KEY.read_bytes())
    proof = through_a_pipe(cz.Prover(key, "cpu").prove, example.WITNESS.read_bytes())
    assert cz.verify(key, proof)
    long_json = (CASE / "public.json").read_bytes() + b" " * 10_000
    assert through_a_pipe(READERS["public"], long_json).public == PUBLIC
    assert through_a_pipe(cz.load_timeline, LOG.encode()).summary()["held"] == pytest.approx(0.8)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_file_too_large_to_map(tmp_path):
    with (tmp_path / "large.zkey").open("wb") as file:
        file.write(b"zkey")
        file.truncate(8 << 30)
    code = """
import resource, sys, cuzk_nb as cz
load_key = cz.load_key
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (1 << 30),) * 2)
try:
    load_key(sys.argv[1])
except cz.CuzkError as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", code, file.name], text=True)
    assert "large.zkey: cannot read it" in printed and "ulimit -v" in printed
