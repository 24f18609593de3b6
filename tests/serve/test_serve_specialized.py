"""A specialised key beside the network's file takes its place, for the daemon and the library."""

import shutil

import pytest
from filecoin_support import job_of
from serve_support import WINDOW, WINNING, Daemon, assert_proves, key_file, request

import cuzk_nb as cz


def test_a_specialised_key_in_the_folder_is_used(params, run, tmp_path):
    folder = shutil.copytree(params, tmp_path / "params")
    original = key_file(folder, WINDOW)
    assert run("specialize", original, "insecure.cuzk")[0] == 0
    specialized = (tmp_path / "insecure.cuzk").rename(original.with_suffix(".cuzk"))

    assert cz.filecoin.load_key(job_of(WINDOW), folder).is_specialized
    with pytest.raises(cz.CuzkError, match=r"\.params: expected the network's digest"):
        cz.filecoin.load_key(job_of(WINDOW), folder, check_digest=True)
    shutil.copy(specialized, key_file(folder, WINNING).with_suffix(".cuzk"))
    with pytest.raises(cz.CuzkError, match=r"not made from the \.params beside it"):
        cz.filecoin.load_key(job_of(WINNING), folder)

    original.unlink()
    with Daemon(folder) as daemon:
        data = specialized.read_bytes()
        specialized.write_bytes(data[:1_000_000] + b"damage" + data[1_000_006:])
        assert "it is damaged" in daemon.client.prove(request(WINDOW)).error_message
        specialized.write_bytes(data)
        assert_proves(daemon.client.prove(request(WINDOW)), params, WINDOW)
        assert f"reading {specialized}" in daemon.log
