"""A real daemon process, a gRPC client for it, and requests made from the sealed 2 KiB sectors."""

import json
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import grpc
import pytest
from filecoin_support import CASES, job_of, payloads_of, size_of
from test_engine import PATIENCE, until
from test_filecoin_proofs import assert_valid

import cuzk_nb as cz
from cuzk_nb.filecoin.parameters import file_name
from cuzk_nb.serve import proving_pb2 as wire

WINDOW, WINNING = "window-2KiB-v1_2", "winning-2KiB"
EACH_KIND = ["porep-2KiB-v1_1", "snap-2KiB", WINDOW, WINNING]
Result = wire.AwaitProofResponse

_KINDS = {
    "porep": wire.POREP_SEAL_COMMIT,
    "snap": wire.SNAP_DEALS_UPDATE,
    "window": wire.WINDOW_POST_PARTITION,
    "winning": wire.WINNING_POST,
}


def key_file(params, name):
    return params / file_name(CASES[name]["kind"], size_of(CASES[name]["size"]))


def request(name, request_id="", **changes):
    """The request that Curio would send for one of the cases."""
    case, payloads = CASES[name], payloads_of(name)
    fields = {"proof_kind": _KINDS[case["kind"]], "registered_proof": case["registered_proof"]}
    fields |= {"request_id": request_id, "miner_id": case.get("miner"), "sector_size": 2048}
    for field in ("randomness", "comm_r_old", "comm_r_new", "comm_d_new"):
        fields[field] = bytes.fromhex(case.get(field, ""))
    if case["kind"] == "porep":
        fields |= {"vanilla_proof": payloads[0], "sector_number": case["sectors"][0]["number"]}
    else:
        fields["vanilla_proofs"] = payloads
    return wire.SubmitProofRequest(**fields | changes)


def assert_proves(result, params, name):
    assert result.status == Result.COMPLETED, result.error_message
    assert_valid(result.proof, cz.load_vk(key_file(params, name)), job_of(name))


def refusal(call, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    return caught.value.code(), caught.value.details()


class Client:
    """Each of the protocol's calls is a method, which takes the request or its fields."""

    def __init__(self, address, credentials=None):
        options = [("grpc.use_local_subchannel_pool", 1)]
        if credentials is None:
            self.channel = grpc.insecure_channel(address, options)
        else:
            self.channel = grpc.secure_channel(address, credentials, options)

    def method(self, name):
        described = wire.DESCRIPTOR.services_by_name["ProvingEngine"].methods_by_name[name]
        asked, answer = (
            getattr(wire, x.name) for x in (described.input_type, described.output_type)
        )
        path = f"/cuzk.v1.ProvingEngine/{name}"
        return self.channel.unary_unary(path, asked.SerializeToString, answer.FromString), asked

    def __getattr__(self, name):
        method, asked = self.method(name)
        return lambda message=None, **fields: method(message or asked(**fields), timeout=PATIENCE)

    def prove(self, submit):
        return self.Prove(submit=submit).result

    def start_proving(self, submit, timeout=PATIENCE):
        return self.method("Prove")[0].future(wire.ProveRequest(submit=submit), timeout=timeout)


class Daemon:
    """It works in a folder of its own, since a test's is too long for a socket."""

    def __init__(self, params, *flags, backend="cpu", toml=None):
        self._temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self._temporary.name)
        self.socket = self.folder / "run" / "cuzk.sock"
        self.address = f"unix://{self.socket}"
        (self.folder / "cuzk.toml").write_text(toml or "")
        self.flags = ["serve", "-c", "cuzk.toml", "-l", self.address, "--params", params]
        self.flags += ["--backend", backend, "--status-listen", "127.0.0.1:0", *flags]
        self.start()

    def start(self):
        command = [sys.executable, Path(__file__).with_name("gated_daemon.py"), *self.flags]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stderr=log, stdout=log, start_new_session=True
            )
        self.client = Client(self.address)
        count = self.flags.count("-l")
        until(lambda: self.log.count("listening on") == count or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def tcp_address(self):
        return re.search(r"listening on (127\S+)", self.log)[1]

    def page(self, path):
        with urllib.request.urlopen(re.search(r"http://\S+", self.log)[0] + path) as answer:
            return answer.read().decode()

    def states(self):
        """The states of each unfinished job's partitions, by its id."""
        jobs = json.loads(self.page("/status"))["pipelines"]
        return {job["job_id"]: [x["state"] for x in job["partitions"]] for job in jobs}

    def until_synthesizing(self, job_id):
        until(lambda: "synthesizing" in self.states().get(job_id, ()))

    def hold(self):
        (self.folder / "hold").touch()

    def release(self):
        (self.folder / "hold").unlink(missing_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.client.channel.close()
        self.process.kill()
        self.process.wait()
        log = self.log
        self._temporary.cleanup()
        print(log[-5000:])
        assert failure or "Traceback" not in log
