"""The daemon as a process: its settings, its addresses, and the ways in which it ends."""

import os
import signal
import socket
import stat
import subprocess
import sys

import grpc
import psutil
import pytest
import trustme
from filecoin_support import payloads_of
from grpc import StatusCode
from serve_support import WINDOW, WINNING, Client, Daemon, Result, assert_proves, refusal, request
from test_engine import PATIENCE, until

import cuzk_nb as cz
from cuzk_nb.cli.main import _parser
from cuzk_nb.serve.addresses import Tls, address_of
from cuzk_nb.serve.client import DaemonClient
from cuzk_nb.serve.readers import LARGE_BYTES
from cuzk_nb.serve.settings import settings_from


def settings(tmp_path, toml, *flags):
    (tmp_path / "cuzk.toml").write_bytes(toml.encode())
    return settings_from(_parser().parse_args(["serve", "-c", f"{tmp_path}/cuzk.toml", *flags]))


def failure_to_start(*flags):
    command = [sys.executable, "-m", "cuzk_nb", "serve", "--backend", "cpu", *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    return done.stderr


def test_cuzks_file_sets_what_it_can_and_flags_win(tmp_path):
    toml = """\ufeff[daemon]\r
        listen = "[::1]:9820"\r
        [srs]
        param_cache = "/keys"
        [memory]
        total_budget = "256GiB"
        safety_margin = "5GiB"
        eviction_min_idle = "5m"
        [gpus]
        devices = [1, 0]
        gpu_threads = 1
        gpu_workers_per_device = 3
        [pipeline]
        max_parallel_synthesis = 18
        max_gpu_queue_depth = 0
        slot_size = 0
        [logging]
        level = "warn,h2=off"
    """
    found = settings(tmp_path, toml)
    assert found.tuning == cz.Tuning(threads=1, gpu_workers=3, concurrency=18)
    assert ([*map(str, found.addresses)], str(found.params)) == (["[::1]:9820"], "/keys")
    assert (found.memory_budget, found.gpus, found.log_level) == (256 << 30, [1, 0], 30)
    ignored = ["memory.safety_margin", "memory.eviction_min_idle", "pipeline.slot_size"]
    assert found.ignored == ignored
    found = settings(tmp_path, toml, "-l", "unix:/a", "--gpu-workers", "1", "--backend", "cpu")
    assert (str(found.addresses[0]), found.tuning.gpu_workers) == ("unix:///a", 1)
    assert "gpus.devices" in found.ignored and not found.gpus
    assert settings(tmp_path, toml, "--concurrency", "auto").tuning.concurrency is None
    usual = settings(tmp_path, '[memory]\nsafety_margin = "0"')
    assert [*map(str, usual.addresses)] == ["unix:///run/curio/cuzk.sock"]
    assert usual.status_address is None and usual.most_waiting_bytes == 2 << 30
    assert not usual.ignored


@pytest.mark.parametrize(
    ("toml", "flags", "message"),
    [
        ("[daemon", [], "cuzk.toml: expected TOML"),
        ("[gpus]\ndevices = 1", [], "gpus.devices: Expected `array`"),
        ('[memory]\ntotal_budget = "much"', [], "memory.total_budget: expected a size"),
        ('[memory]\nsafety_margin = "999TiB"', [], "leaves none"),
        ("", ["-c", "absent.toml"], "absent.toml"),
        ("", ["-l", "/run/cuzk.sock"], "expected an address such as"),
        ("", ["-l", "unix-abstract:1"], "expected an address such as"),
        ("", ["-l", "unix:///" + "x" * 200], "at most 107 bytes"),
        ("", ["--log-level", "loud"], "log level: expected"),
        ("", ["--lock", "fine"], "lock: expected one of"),
        ("", ["--tls-cert", __file__], "takes all of"),
        ("", [x for name in ("cert", "key", "ca") for x in (f"--tls-{name}", __file__)], "PEM"),
    ],
)
def test_bad_settings_are_named(tmp_path, toml, flags, message):
    with pytest.raises(cz.CuzkError, match=message):
        settings(tmp_path, toml, *flags)


def test_the_socket_is_private_and_is_taken_over_only_after_a_kill(params):
    with Daemon(params, "-l", "127.0.0.1:0", toml="[scheduler]\nmax_batch_size = 2") as daemon:
        assert "no effect here: scheduler.max_batch_size" in daemon.log
        assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o600
        assert "another daemon is listening" in failure_to_start("-l", daemon.address)
        assert "it is in use" in failure_to_start("-l", daemon.tcp_address)
        assert "is not a socket" in failure_to_start("-l", f"unix://{daemon.folder}/cuzk.toml")
        with socket.socket(socket.AF_UNIX) as cuzk:  # It takes no lock.
            cuzk.bind(path := f"{daemon.folder}/other.sock")
            cuzk.listen()
            assert "another daemon is listening" in failure_to_start("-l", f"unix://{path}")

        large = request(WINDOW, vanilla_proofs=[bytes(LARGE_BYTES)])  # It starts a reader.
        assert daemon.client.prove(large).status == Result.FAILED
        children = psutil.Process(daemon.process.pid).children()
        daemon.hold()
        lost = daemon.client.start_proving(request(WINDOW, "lost"))
        daemon.until_synthesizing("lost")
        daemon.process.kill()
        assert lost.exception().code() == StatusCode.UNAVAILABLE and children
        for child in children:
            until(lambda child=child: not child.is_running() or child.status() == "zombie")
        daemon.release()
        daemon.process.wait()
        daemon.start()
        assert refusal(daemon.client.AwaitProof, job_id="lost")[0] == StatusCode.NOT_FOUND
        assert_proves(Client(daemon.tcp_address).prove(request(WINDOW, "lost")), params, WINDOW)


def test_sigterm_finishes_the_work_in_hand_and_still_takes_a_winning_post(params):
    with Daemon(params) as daemon:
        daemon.hold()
        large = request(WINDOW, vanilla_proofs=payloads_of(WINDOW) * 70)  # Repeats count once.
        calls = [daemon.client.start_proving(x) for x in (request(WINDOW, "first"), large)]
        until(lambda: len(states := daemon.states()) == 2 and all(states.values()))
        os.killpg(daemon.process.pid, signal.SIGTERM)  # as systemd does
        until(lambda: "finishing 2 jobs" in daemon.log)
        assert refusal(daemon.client.prove, request(WINDOW))[0] == StatusCode.UNAVAILABLE
        assert_proves(daemon.client.prove(request(WINNING)), params, WINNING)
        daemon.release()
        for call in calls:
            assert_proves(call.result().result, params, WINDOW)
        assert daemon.process.wait(PATIENCE) == 0 and not daemon.socket.exists()
        assert daemon.log.endswith("stopped\n")


def test_a_second_signal_fails_the_work_in_hand(params):
    with Daemon(params) as daemon:
        daemon.hold()
        call = daemon.client.start_proving(request(WINDOW, "held"))
        daemon.until_synthesizing("held")
        daemon.process.send_signal(signal.SIGINT)
        until(lambda: "finishing 1 job" in daemon.log)
        daemon.process.send_signal(signal.SIGINT)
        assert call.result().result.error_message == "the daemon was stopped"
        assert daemon.process.wait(PATIENCE) == 0


def test_a_lost_device_fails_the_calls_in_flight_and_ends_the_daemon(params, backend_name):
    with Daemon(params, backend=backend_name) as daemon:
        daemon.hold()
        call = daemon.client.start_proving(request(WINDOW, "held"))
        daemon.until_synthesizing("held")
        (daemon.folder / "broken").touch()
        result = call.result().result
        assert result.status == Result.FAILED and "CUDA failed" in result.error_message
        assert daemon.process.wait(PATIENCE) == 3


@pytest.mark.gpu
def test_winning_posts_key_is_on_the_gpu_before_another_key_takes_the_room(params):
    with Daemon(params, "--preset", "phase7", backend="cuda") as daemon:
        assert_proves(daemon.client.prove(request(WINDOW)), params, WINDOW)
        result = daemon.client.prove(request(WINNING, "urgent"))
        spans = DaemonClient(daemon.address).timeline().spans
        [gpu] = daemon.client.GetStatus().gpus
    assert_proves(result, params, WINNING)
    urgent = {span.name for span in spans if "urgent" in span.job}
    assert "msm_h" in urgent and "stream_key" not in urgent
    assert sum(span.name == "load" for span in spans) == 2 and result.srs_load_ms == 0
    assert 0 < gpu.vram_free_bytes < gpu.vram_total_bytes


def test_plain_tcp_may_watch_but_not_tune(params):
    with Daemon(params, "-l", "127.0.0.1:0") as daemon:
        client = DaemonClient(daemon.tcp_address)
        with pytest.raises(cz.CuzkError, match="only through the Unix socket"):
            client.tune(cz.Tuning(gpu_workers=1))
        assert not client.news.may_tune and len(daemon.client.GetStatus().gpus) == 2
        assert "WARNING" not in daemon.log


def test_only_loopback_passes_without_a_warning():
    for text, is_loopback in {"127.0.0.2:1": 1, "[::1]:1": 1, "0.0.0.0:1": 0, "gpu7:1": 0}.items():
        assert address_of(text).is_loopback == is_loopback


def test_tls_takes_only_its_authoritys_clients_and_lets_them_tune(params, tmp_path):
    ours, strangers = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(tmp_path / "ca")
    ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own")
    flags = ["--tls-cert", tmp_path / "own", "--tls-key", tmp_path / "own", "--tls-ca"]

    def signed_by(authority):
        leaf = authority.issue_cert("client")
        pair = leaf.cert_chain_pems[0].bytes(), leaf.private_key_pem.bytes()
        return Tls(*pair, ours.cert_pem.bytes())

    with Daemon(params, "-l", "127.0.0.1:0", *flags, tmp_path / "ca") as daemon:
        address, anonymous = daemon.tcp_address, grpc.ssl_channel_credentials(ours.cert_pem.bytes())
        for client in (Client(address), Client(address, anonymous)):
            assert refusal(client.GetStatus)[0] == StatusCode.UNAVAILABLE
        with pytest.raises(cz.CuzkError, match="no daemon answers"):
            DaemonClient(address, signed_by(strangers))
        DaemonClient(address, signed_by(ours)).tune(cz.Tuning(gpu_workers=3))
        assert len(daemon.client.GetStatus().gpus) == 3
