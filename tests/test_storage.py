"""Outputs and caches, through a full disk, a kill, damage, and other processes."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import FIXTURES

import cuzk_nb as cz
from cuzk_nb import caches, storage
from cuzk_nb.curves import BN254
from cuzk_nb.pipeline import setup_cache as setup

R1CS, WITNESS = FIXTURES[BN254] / "circuit.r1cs", FIXTURES[BN254] / "witness.wtns"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def drafts(folder):
    return list(folder.rglob("*.tmp"))


@contextmanager
def disk_full_after(nbytes):
    """Python ignores the signal, so a longer write fails part of the way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (nbytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def measured():
    return cz.Prover(cz.setup(R1CS, backend="cpu"), "cpu").run(WITNESS)


@pytest.fixture(scope="module")
def savers(measured):
    key, proof = measured.key, measured.proofs[0]
    return {
        "key": lambda path: cz.save_key(key, path),
        "vk": lambda path: cz.save_vk(key, path),
        "r1cs": lambda path: cz.save_r1cs(R1CS, path),
        "witness": lambda path: cz.save_witness(WITNESS, path),
        "proof": lambda path: cz.save_proof(proof, path, path.with_name("public")),
        "trace": lambda path: cz.save_timeline(measured, path, format="trace"),
        "chrome": lambda path: cz.save_timeline(measured, path, format="chrome"),
        "log": lambda path: cz.save_timeline(measured, path, format="log"),
    }


@pytest.mark.parametrize("kind", ["key", "vk", "r1cs", "witness", "proof", "trace"])
def test_a_full_disk_leaves_the_old_files(savers, tmp_path, kind):
    for name in ("out", "public"):
        (tmp_path / name).write_text("old")
    before = contents(tmp_path)
    with pytest.raises(cz.CuzkError, match="out: cannot write here: File"), disk_full_after(500):
        savers[kind](tmp_path / "out")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", [0, 1])
def test_a_disk_that_reports_late_replaces_neither_of_two(tmp_path, monkeypatch, failing):
    outcomes = [None] * failing

    def fsync(_):
        if not outcomes:
            raise OSError("quota exceeded")
        outcomes.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(cz.CuzkError, match="quota exceeded"):
        storage.write_files({tmp_path / "a": b"a", tmp_path / "b": b"b"})
    assert not contents(tmp_path)


def test_a_link_is_followed_and_a_private_file_stays_private(savers, tmp_path):
    (tmp_path / "secret").touch(0o600)
    (tmp_path / "link").symlink_to("secret")
    savers["witness"](tmp_path / "link")
    assert (tmp_path / "secret").read_bytes() == WITNESS.read_bytes()
    assert stat.S_IMODE((tmp_path / "secret").stat().st_mode) == 0o600


def test_output_that_is_appended_to_a_file_keeps_what_was_there(tmp_path):
    (tmp_path / "log").write_text("old ")
    with (tmp_path / "log").open("ab") as log:
        storage.write_files({f"/dev/fd/{log.fileno()}": b"new"})
    assert (tmp_path / "log").read_text() == "old new"


HALF_WRITTEN = """
import sys
from cuzk_nb.storage import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"new")
    file.flush()
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_writers_draft_is_removed_and_a_living_ones_is_not(tmp_path):
    (tmp_path / "killed").write_text("old")
    with python(HALF_WRITTEN, tmp_path / "living") as living:
        living.stdout.readline()
        with python(HALF_WRITTEN, tmp_path / "killed") as killed:
            killed.stdout.readline()
            killed.kill()
        assert len(drafts(tmp_path)) == 2
        storage.write_files({tmp_path / "next": b"next"})
        assert len(drafts(tmp_path)) == 1
    texts = {path.name: data for path, data in contents(tmp_path).items()}
    assert texts == {"killed": b"old", "living": b"new", "next": b"next"}


def test_the_lock_is_a_flock_on_a_file_that_stays(tmp_path):
    """The first release takes it in this way, and may share the cache."""
    with (tmp_path / "lock").open("ab") as other:
        with storage.locked(tmp_path / "lock"), pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert os.path.samestat(os.fstat(other.fileno()), (tmp_path / "lock").stat())


@pytest.mark.parametrize(
    ("xdg_cache_home", "folder"),
    [("", "/home/me/.cache"), ("/scratch", "/scratch"), ("~/scratch", "/home/me/scratch")],
)
def test_the_caches_folder(monkeypatch, xdg_cache_home, folder):
    monkeypatch.delenv("CUZK_NB_CACHE", raising=False)
    monkeypatch.setenv("HOME", "/home/me")
    monkeypatch.setenv("XDG_CACHE_HOME", xdg_cache_home)
    assert caches.cache_directory() == Path(folder, "cuzk-nb")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of an empty cache, whose keys may take 1 MiB."""
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CUZK_NB_KEY_CACHE_MIB", "1")
    return tmp_path / "cache"


def stored(cache):
    return sorted(cache.rglob("*.zkey"))


def cached(log_size):
    """Returns the delta of the circuit's cached key, which differs from setup to setup."""
    return setup.cached_setup(cz.dense(log_size).circuit, "cpu").vk.delta_g2.data


def assert_the_cached_key_proves(log_size):
    workload = cz.dense(log_size)
    key = setup.cached_setup(workload.circuit, "cpu")
    assert cz.verify(key, cz.Prover(key, "cpu").prove(workload, verify=False))


def test_the_cache_drops_the_least_recently_used(cache):
    small, medium = cached(8), cached(9)  # 0.12 and 0.24 MiB
    for path in stored(cache):
        os.utime(path, (0, 0))
    assert cached(8) == small
    cached(10)
    assert len(stored(cache)) == 3
    cached(7), cached(6), cached(11)
    assert sum(path.stat().st_size for path in stored(cache)) <= 1 << 20
    assert cached(9) != medium


def test_a_key_over_the_bound_is_not_stored_and_evicts_nothing(cache):
    small = cached(4)
    cached(12)
    assert len(stored(cache)) == 1 and cached(4) == small


DAMAGE = {
    "cut": lambda data: data[:-500],
    "empty": lambda data: b"",
    "another kind": lambda data: b"wtns" + data[4:],
    "a point zeroed": lambda data: data[: -112 - 64] + bytes(64) + data[-112:],  # the last of H
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_cached_key_is_replaced(cache, kind):
    first, [path] = cached(4), stored(cache)
    path.write_bytes(DAMAGE[kind](path.read_bytes()))
    assert_the_cached_key_proves(4)
    assert first != cached(4) == cached(4)


def test_a_cached_key_under_another_circuits_name_is_replaced(cache):
    cached(4), cached(5)
    shutil.copy(*stored(cache))
    assert_the_cached_key_proves(4)
    assert_the_cached_key_proves(5)


def test_a_full_disk_costs_the_cache_no_key(cache, capsys):
    cached(9)
    before = contents(cache)
    with disk_full_after(100_000):
        assert_the_cached_key_proves(11)  # It would have needed the other's room.
    assert contents(cache) == before
    assert "the key stays in memory only" in capsys.readouterr().err


def test_a_full_disk_leaves_no_part_of_a_kernel_in_the_cache(cache):
    path, cubin = cache / "kernels" / "name", bytes(1000)
    with disk_full_after(500):
        caches.write_entry(path, b"1\n", cubin)
    assert not contents(cache)
    caches.write_entry(path, b"1\n", cubin)
    assert caches.read_entry(path, b"1\n") == cubin


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def test_a_file_system_without_locks_still_caches(cache, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    cached(4)  # This leaves the lock's file, which must not be taken for a held lock.
    monkeypatch.setattr(fcntl, "flock", flock)
    assert cached(5) == cached(5) and len(stored(cache)) == 2


def test_a_cache_that_is_no_folder(cache):
    cache.write_text("a file")
    assert_the_cached_key_proves(4)


PROVE = """
import signal, resource, sys
import cuzk_nb as cz
from cuzk_nb.pipeline import setup_cache as setup

def key(log_size):
    workload = cz.dense(log_size)
    key = setup.cached_setup(workload.circuit, "cpu")
    cz.Prover(key, "cpu").prove(workload)
    print(key.vk.delta_g2.data.hex(), flush=True)
"""


def test_a_read_only_cache_still_serves(cache):
    first, before = cached(4), contents(cache)
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    read_only = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, cache]
    if not shutil.which("unshare") or subprocess.run([*read_only, "true"]).returncode:
        pytest.skip("needs a mount namespace, to make a folder read-only even for root")
    command = [*read_only, sys.executable, "-c", PROVE + "key(4), key(5)"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split()[0] == first.hex() and "Read-only file system" in done.stderr
    assert contents(cache) == before


def test_kills_while_a_key_is_cached_leave_no_pile_of_drafts(cache):
    die_in_mid_write = """
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
sys.dont_write_bytecode, sys.stderr = True, sys.stdout
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
key(5)
"""
    for _ in range(2):
        with python(PROVE + die_in_mid_write) as process:
            process.stdout.read()
        assert process.returncode == -signal.SIGXFSZ
        assert [path.stat().st_size for path in drafts(cache)] == [5000] and not stored(cache)
    assert_the_cached_key_proves(5)
    assert not drafts(cache) and len(stored(cache)) == 1


def test_processes_that_set_up_at_once_end_with_the_same_key(cache):
    wait_after_the_setup = """
generate = setup.generate_key
setup.generate_key = lambda *given: (generate(*given), print(flush=True), sys.stdin.read())[0]
key(6)
"""
    processes = [python(PROVE + wait_after_the_setup) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.stdout.read().strip() == cached(6).hex()
    assert len(stored(cache)) == 1 and not drafts(cache)
