"""The protocol's calls, on a real daemon process."""

import json
import random
import re
import subprocess
import sys
import urllib.error

import psutil
import pytest
from filecoin_support import payloads_of
from google.protobuf import descriptor_pb2
from grpc import StatusCode
from prometheus_client.parser import text_string_to_metric_families
from serve_support import WINDOW, WINNING, Client, Daemon, Result, assert_proves, refusal, request
from support import ROOT
from test_engine import PATIENCE, until

import cuzk_nb as cz
from cuzk_nb.serve import proving_pb2 as wire
from cuzk_nb.serve.daemon import MOST_MESSAGE_BYTES


def metrics(daemon):
    families = text_string_to_metric_families(daemon.client.GetMetrics().prometheus_text)
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([x.name, *x.labels.values()]): x.value for x in samples}


def test_the_generated_module_is_that_of_the_proto_file(tmp_path):
    flags = ["-I.", f"--descriptor_set_out={tmp_path / 'set'}", "cuzk_nb/serve/proving.proto"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags], cwd=ROOT, check=True)
    [written] = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    for field in (field for message in written.message_type for field in message.field):
        field.ClearField("json_name")
    assert written == descriptor_pb2.FileDescriptorProto.FromString(wire.DESCRIPTOR.serialized_pb)


def test_proofs_verify_and_their_log_is_a_timeline(params, backend_name, tmp_path):
    with Daemon(params, backend=backend_name) as daemon:
        assert not daemon.client.GetStatus().loaded_srs
        curios_id = "wdpost-1234-0-[28 38 197]"
        window = daemon.client.prove(request(WINDOW, curios_id))
        winning = daemon.client.prove(request(WINNING))
        (tmp_path / "log").write_text(daemon.log)
    assert_proves(window, params, WINDOW)
    assert_proves(winning, params, WINNING)
    assert window.job_id == curios_id and len(winning.job_id) == 36
    assert 0 < window.srs_load_ms < window.total_ms and window.gpu_compute_ms > 0
    timeline = cz.load_timeline(tmp_path / "log")
    windows = [(x.job, x.partition) for x in timeline.spans if x.kind == "window"]
    assert sorted(x for x in windows if x[0] == curios_id) == [(curios_id, 0), (curios_id, 1)]
    assert (winning.job_id, 0) in windows and timeline.summary()["busy"] > 0
    assert not timeline.counts["unpaired"] and "damaged_lines" not in timeline.counts


def test_a_large_payload_is_read_in_another_process_which_may_die(params):
    large = request(WINDOW, vanilla_proofs=payloads_of(WINDOW) * 70)  # Repeats count once.
    bad = request(WINDOW, vanilla_proofs=[*payloads_of(WINDOW) * 70, b"cut short"])
    with Daemon(params) as daemon:
        for victim in range(2):  # Only one of the two holds the lock of their queue.
            for call in [daemon.client.start_proving(bad) for _ in range(4)]:
                assert "vanilla proof 210" in call.result().result.error_message
            children = psutil.Process(daemon.process.pid).children()
            [x for x in children if "spawn_main" in str(x.cmdline())][victim].kill()
        assert_proves(daemon.client.prove(large), params, WINDOW)
        daemon.process.terminate()
        assert daemon.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (WINDOW, {"vanilla_proofs": [payloads_of(WINDOW)[0][:-9]]}, "vanilla proof 0"),
        (WINDOW, {"vanilla_proofs": []}, "vanilla proof 0"),
        (WINDOW, {"vanilla_proofs": [b"/etc/hostname"]}, "vanilla proof 0"),
        (WINDOW, {"randomness": bytes(32)}, "other randomness"),
        (WINDOW, {"randomness": b"a secret"}, "expected 32 bytes"),
        (WINDOW, {"registered_proof": 11}, "8MiB WindowPoSt"),
        (WINDOW, {"registered_proof": 5**27}, "registered_proof: expected 5 to 14"),
        (WINNING, {"vanilla_proofs": payloads_of(WINDOW)[:1]}, "2KiB WinningPoSt"),
        ("porep-2KiB-non-interactive", {}, "non-interactive"),
        ("porep-2KiB-v1_1", {"miner_id": 5}, "not that of miner 5"),
        ("porep-2KiB-v1_1", {"vanilla_proof": b"cuzk.toml"}, "expected the JSON output"),
        ("snap-2KiB", {"comm_r_new": bytes(32)}, "comm_r_new is not the hash"),
    ],
)
def test_a_bad_payload_fails_its_job_and_stays_out_of_the_log(daemon, name, changes, message):
    result = daemon.client.prove(request(name, **changes))
    assert result.status == Result.FAILED and message in result.error_message and not result.proof
    assert f"{result.job_id}: " in daemon.log
    assert result.error_message[-25:] not in daemon.log + daemon.page("/status")


def test_a_wrong_hash_is_found_by_the_synthesis(daemon, params):
    *others, last = payloads_of(WINDOW)
    wrong = request(WINDOW, vanilla_proofs=[*others, last[:200] + bytes(8) + last[208:]])
    result = daemon.client.prove(wrong)
    assert result.status == Result.FAILED and "partition 1, sector 70000" in result.error_message
    assert "sector 70000" not in daemon.log
    assert_proves(daemon.client.prove(request(WINDOW)), params, WINDOW)


def test_a_missing_key_fails_its_job_and_is_named_in_the_log(daemon):
    result = daemon.client.prove(request("snap-2KiB"))
    assert "lacks the network's key, v28-empty-sector-update" in result.error_message
    assert result.error_message in daemon.log


def test_malformed_and_oversized_calls_are_refused(daemon):
    client, invalid = daemon.client, StatusCode.INVALID_ARGUMENT
    assert refusal(client.Prove) == (invalid, "proof_kind: expected 1 to 4, got 0")
    for changes in ({"proof_kind": 9}, {"priority": 9}, {"vanilla_proofs": [b""] * 10_001}):
        assert refusal(client.SubmitProof, request(WINDOW, **changes))[0] == invalid
    assert refusal(client.SubmitProof, request(WINDOW, "x" * 257))[0] == invalid
    assert refusal(client.AwaitProof, job_id="nobody's")[0] == StatusCode.NOT_FOUND
    assert refusal(client.CancelProof, job_id="nobody's")[0] == StatusCode.NOT_FOUND
    for call in (client.PreloadSRS, client.EvictSRS):
        assert refusal(call, circuit_id="../../cuzk.toml")[0] == invalid
    raw = client.channel.unary_unary("/cuzk.v1.ProvingEngine/SubmitProof")
    assert refusal(raw, b"\x0a\x02\xff\xff")[0] == invalid
    code, message = refusal(raw, bytes(MOST_MESSAGE_BYTES + 1))
    assert code == StatusCode.RESOURCE_EXHAUSTED and str(MOST_MESSAGE_BYTES) in message


def test_an_id_with_the_same_payload_is_one_job_and_with_another_a_new_one(daemon, params):
    client, before = daemon.client, metrics(daemon)["cuzk_proofs_completed_total"]
    daemon.hold()
    calls = [client.start_proving(request(WINDOW, "same", priority=x)) for x in (1, 3)]
    daemon.until_synthesizing("same")
    other = client.SubmitProof(request("window-2KiB-v1", "same"))
    assert other.job_id != "same" and other.queue_position in (0, 1)
    assert client.SubmitProof(request("window-2KiB-v1", "same")).job_id == other.job_id
    daemon.release()
    results = [call.result().result for call in calls]
    results += [client.prove(request(WINDOW, "same")), client.AwaitProof(job_id="same")]
    assert len({result.proof for result in results}) == 1  # Each new proof is blinded anew.
    assert_proves(results[0], params, WINDOW)
    assert_proves(client.AwaitProof(job_id=other.job_id), params, "window-2KiB-v1")
    assert metrics(daemon)["cuzk_proofs_completed_total"] == before + 2


def test_a_timeout_leaves_the_job_and_cancelling_ends_it(daemon, params, tmp_path):
    client, start = daemon.client, len(daemon.log)
    daemon.hold()
    client.SubmitProof(request(WINDOW, "slow"))
    waiting = client.start_proving(request(WINDOW, "slow"))
    daemon.until_synthesizing("slow")
    assert client.AwaitProof(job_id="slow", timeout_ms=50).status == Result.TIMEOUT
    assert client.CancelProof(job_id="slow").was_running
    assert not client.CancelProof(job_id="slow").was_running
    assert waiting.result().result.status == client.AwaitProof(job_id="slow").status
    assert client.AwaitProof(job_id="slow").status == Result.CANCELLED
    # The key can be freed only once the held synthesis has really stopped.
    assert client.EvictSRS(circuit_id="wpost-2k").was_loaded
    (tmp_path / "log").write_text(daemon.log[start:])
    logged = cz.load_timeline(tmp_path / "log")
    assert "cancelled" in {span.name for span in logged.spans} and not logged.counts["unpaired"]
    daemon.release()
    assert_proves(client.prove(request(WINDOW, "slow")), params, WINDOW)


def test_a_job_is_cancelled_when_its_last_client_has_left(daemon):
    daemon.hold()
    daemon.client.SubmitProof(request(WINDOW, "detached"))
    leaving, staying = Client(daemon.address), Client(daemon.address)
    calls = [leaving.start_proving(request(WINDOW, x)) for x in ("shared", "detached", "alone")]
    calls.append(staying.start_proving(request(WINDOW, "shared")))
    late = staying.start_proving(request(WINDOW, "late"), timeout=1)
    assert late.exception().code() == StatusCode.DEADLINE_EXCEEDED
    until(lambda: daemon.states().keys() == {"detached", "shared", "alone"})
    leaving.channel.close()
    until(lambda: daemon.states().keys() == {"detached", "shared"})
    staying.channel.close()
    until(lambda: daemon.states().keys() == {"detached"})
    assert daemon.client.AwaitProof(job_id="alone").error_message == "its client left"


def test_a_full_queue_refuses_all_but_winning_post_which_overtakes(daemon, params):
    client = daemon.client
    daemon.hold()
    ids = [f"full {number}" for number in range(32)]  # Each counts as 64 KiB.
    answers = [client.SubmitProof(request(WINDOW, x, priority=wire.CRITICAL)) for x in ids]
    assert [answer.queue_position for answer in answers] == list(range(32))
    code, message = refusal(client.SubmitProof, request(WINDOW))
    assert code == StatusCode.RESOURCE_EXHAUSTED and "2.00 MiB of at most 2.00 MiB" in message
    assert client.SubmitProof(request(WINDOW, ids[3])).job_id == ids[3]
    urgent = client.SubmitProof(request(WINNING, priority=wire.LOW))
    assert urgent.queue_position == 0
    assert_proves(client.AwaitProof(job_id=urgent.job_id), params, WINNING)
    for job_id in reversed(ids):
        assert client.CancelProof(job_id=job_id).was_running
    assert metrics(daemon)["cuzk_nb_waiting_bytes"] == 0


def test_a_short_window_post_weighs_as_much_as_the_partition_that_it_fills(daemon):
    short = request(WINDOW, registered_proof=13, vanilla_proofs=[bytes(24_960)])
    assert "55.91 MiB" in refusal(daemon.client.SubmitProof, short)[1]


def test_a_higher_priority_is_proved_first(daemon):
    daemon.hold()
    priorities = {"first": wire.LOW, "low": wire.LOW, "usual": 0, "critical": wire.CRITICAL}
    for job_id, priority in priorities.items():
        daemon.client.SubmitProof(request(WINDOW, job_id, priority=priority))
        until(lambda job_id=job_id: daemon.states()[job_id])
    daemon.release()
    daemon.client.AwaitProof(job_id="low")
    started = re.findall(r"SYNTH_START,(low|usual|critical),partition=1", daemon.log)
    assert started == ["critical", "usual", "low"]


def test_the_status_and_the_metrics_tell_what_is_going_on(daemon):
    client, before = daemon.client, metrics(daemon)
    client.prove(request(WINNING))
    client.prove(request(WINNING, randomness=b""))
    daemon.hold()
    client.SubmitProof(request(WINDOW, "one"))
    daemon.until_synthesizing("one")  # Otherwise the second payload might be read sooner.
    client.SubmitProof(request(WINDOW, "two"))
    until(lambda: daemon.states() == {"one": ["synthesizing", "pending"], "two": ["pending"] * 2})
    status, page, now = client.GetStatus(), json.loads(daemon.page("/status")), metrics(daemon)

    queues = {x.proof_kind: (x.pending, x.in_progress) for x in status.queues}
    assert queues == dict.fromkeys(queues, (0, 0)) | {"window-post": (1, 1)} and len(queues) == 4
    assert {x.circuit_id: x.ref_count for x in status.loaded_srs} == {
        "wpost-2k": 2,
        "winning-2k": 0,
    }
    assert [gpu.name[:3] for gpu in status.gpus] == ["CPU", "CPU"]
    assert page["synthesis"] == {"max_concurrent": 1, "active": 1}
    assert page["memory"]["used_bytes"] > sum(key.size_bytes for key in status.loaded_srs) > 1e7
    assert page["counters"]["total_failed"] == status.total_proofs_failed
    assert not any(key["evictable"] for key in page["allocations"]["srs"])
    for name in (
        "completed_total",
        "failed_total",
        "completed winning_post",
        "failed winning_post",
    ):
        assert now[f"cuzk_proofs_{name}"] == before[f"cuzk_proofs_{name}"] + 1
    assert now["cuzk_proofs_completed_total"] == status.total_proofs_completed
    assert (now["cuzk_queue_depth"], now["cuzk_running_jobs"], now["cuzk_gpu_workers"]) == (1, 1, 2)
    duration = "cuzk_proof_duration_seconds_sum winning_post"
    assert now[duration] > before[duration]
    assert "\ncuzk_queue_depth 1.0\n" in daemon.page("/metrics")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        daemon.page("/cuzk.toml")

    daemon.release()
    until(lambda: any(gpu.current_job_id in ("one", "two") for gpu in client.GetStatus().gpus))


def test_a_job_id_stays_text_and_forges_no_line(daemon, tmp_path):
    forged = (
        "\nTIMELINE,1,GPU_START,forged,worker=0\r\u2028CUZK^[[m_TIMING: gpu_total_ms=9 TIMELINE"
    )
    start = len(daemon.log)
    assert daemon.client.prove(request(WINNING, forged)).job_id == forged
    (tmp_path / "log").write_text(log := daemon.log[start:])
    assert log.isascii() and "\r" not in log and log.count("TIMELINE,") == 6
    timeline = cz.load_timeline(tmp_path / "log")
    assert len({span.job for span in timeline.spans}) == len(timeline.timings["gpu_total"]) == 1
    assert not timeline.counts["unpaired"] and "damaged_lines" not in timeline.counts


def test_damaged_requests_are_all_answered(daemon):
    rng, raw = random.Random(17), daemon.client.channel.unary_unary("/cuzk.v1.ProvingEngine/Prove")
    whole = wire.ProveRequest(submit=request(WINNING, registered_proof=1)).SerializeToString()
    for _ in range(200):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):  # The fields that are not payload lie at the two ends.
            data[rng.randrange(-45, 20)] = rng.randrange(256)
        call = raw.future(bytes(data))
        if call.exception() is None:
            result = wire.ProveResponse.FromString(call.result()).result
            assert result.status == Result.COMPLETED or "Error: " not in result.error_message
        else:
            assert call.code() in (StatusCode.INVALID_ARGUMENT, StatusCode.RESOURCE_EXHAUSTED)
