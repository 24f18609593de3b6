"""The daemon's keys: loading on demand, eviction, and the host's budget."""

import shutil

from grpc import StatusCode
from serve_support import WINDOW, WINNING, Daemon, assert_proves, key_file, refusal, request
from test_engine import until

import cuzk_nb as cz
from cuzk_nb.filecoin import made_up_sectors
from cuzk_nb.filecoin.parameters import file_name
from cuzk_nb.filecoin.sectors import size_named
from cuzk_nb.serve import proving_pb2 as wire


def loaded(daemon):
    return {key.circuit_id for key in daemon.client.GetStatus().loaded_srs}


def test_keys_may_come_after_the_start_and_can_be_preloaded_and_evicted(params, tmp_path):
    with Daemon(folder := tmp_path / "params") as daemon:
        client = daemon.client
        assert "does not exist" in client.prove(request(WINDOW, "retried")).error_message
        folder.mkdir()
        key_file(folder, WINDOW).write_bytes(key_file(params, WINDOW).read_bytes()[:-100])
        code, message = refusal(client.PreloadSRS, circuit_id="wpost-2k")
        assert code == StatusCode.INTERNAL and "truncated" in message
        assert not client.EvictSRS(circuit_id="wpost-2k").was_loaded

        shutil.copy(key_file(params, WINDOW), folder)
        answers = [client.PreloadSRS(circuit_id="wpost-2k") for _ in range(2)]
        assert [(x.already_loaded, x.load_time_ms > 0) for x in answers] == [(0, 1), (1, 0)]
        daemon.hold()
        call = client.start_proving(request(WINDOW, "retried"))
        daemon.until_synthesizing("retried")
        assert refusal(client.EvictSRS, circuit_id="wpost-2k")[0] == StatusCode.FAILED_PRECONDITION
        daemon.release()
        assert_proves(call.result().result, params, WINDOW)
        [key] = client.GetStatus().loaded_srs
        assert client.EvictSRS(circuit_id="wpost-2k").freed_bytes == key.size_bytes
        assert client.GetStatus().pinned_memory_bytes == 0 and not loaded(daemon)


def test_a_test_key_under_the_networks_name_is_refused_if_digests_are_checked(params, tmp_path):
    key = key_file(shutil.copytree(params, tmp_path / "params"), WINDOW)
    shutil.copy(key, key.with_suffix(".cuzk"))  # Only a .params has a digest, so this is not read.
    with Daemon(key.parent, "--check-digest") as daemon:
        message = daemon.client.prove(request(WINDOW)).error_message
        assert key.name in message and "a test key under the network's name" in message
        assert not loaded(daemon)


def test_keys_take_turns_within_the_budget_and_winning_posts_stays(params, tmp_path):
    """The budget of 80 MiB holds WinningPoSt's key of 45, and either one of 11 or one of 29."""
    folder, size = shutil.copytree(params, tmp_path / "params"), size_named("8MiB")
    cz.save_key(cz.setup(cz.filecoin.circuit("window", size), backend="cpu"), tmp_path / "key")
    (tmp_path / "key").rename(folder / file_name("window", size))
    with (folder / file_name("window", size_named("512MiB"))).open("wb") as file:
        file.truncate(60 << 20)
    made_up = made_up_sectors.request("window", size, 0)
    fields = {"vanilla_proofs": made_up.args[0], "randomness": made_up.keywords["randomness"]}

    with Daemon(folder, "--log-level", "debug", toml='[memory]\ntotal_budget = "80MiB"') as daemon:
        client = daemon.client
        client.PreloadSRS(circuit_id="winning-2k")
        daemon.hold()
        client.SubmitProof(request(WINDOW, "holder"))
        daemon.until_synthesizing("holder")
        client.SubmitProof(request(WINDOW, "larger", registered_proof=11, **fields))
        until(lambda: "wpost-8m waits" in daemon.log)
        client.SubmitProof(request(WINDOW, "later"))
        assert_proves(client.prove(request(WINNING)), params, WINNING)
        assert loaded(daemon) == {"winning-2k", "wpost-2k"} and not daemon.states()["later"]
        assert client.CancelProof(job_id="holder").was_running
        daemon.release()

        assert len(client.AwaitProof(job_id="larger").proof) == 192
        assert_proves(client.AwaitProof(job_id="later"), params, WINDOW)
        assert loaded(daemon) == {"winning-2k", "wpost-2k"}
        lines = [x.split()[2:4] for x in daemon.log.splitlines() if " loaded " in x or "evict" in x]
        assert [" ".join(words) for words in lines[1:]] == [
            "loaded wpost-2k",
            "evicted wpost-2k",
            "loaded wpost-8m",
            "evicted wpost-8m",
            "loaded wpost-2k",
        ]
        assert (
            client.AwaitProof(job_id="larger").srs_load_ms
            < client.AwaitProof(job_id="later").queue_wait_ms
        )

        daemon.hold()
        client.SubmitProof(request(WINDOW, "low", priority=wire.LOW))
        daemon.until_synthesizing("low")
        client.SubmitProof(request(WINDOW, "high", registered_proof=11, **fields))
        daemon.until_synthesizing("high")
        assert loaded(daemon) == {"winning-2k", "wpost-8m"}
        assert daemon.states()["low"] == ["pending"] * 2 and "CANCEL,low,partition=0" in daemon.log
        assert client.CancelProof(job_id="high").was_running
        daemon.release()
        assert_proves(client.AwaitProof(job_id="low"), params, WINDOW)
        assert "budget of 80.00 MiB" in refusal(client.PreloadSRS, circuit_id="wpost-512m")[1]


def test_knobs_that_leave_no_room_for_a_witness_fail_before_the_key_is_read(params):
    with Daemon(params, "--host-memory", "1KiB") as daemon:
        assert "host_memory is 1.00 KiB" in daemon.client.prove(request(WINDOW)).error_message
        assert "loading" not in daemon.log
