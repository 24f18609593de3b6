"""Curio's own client gets proofs from the daemon, and the Filecoin crates judge them.

`make reference` builds `tests/curio`, and runs these tests.
"""

import base64
import json
import subprocess

import pytest
from filecoin_support import CASES, payloads_of
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from serve_support import EACH_KIND, WINDOW, Daemon, request
from test_filecoin_verdicts import BUILT, assert_for_its_sector_alone, pytestmark  # noqa: F401

from cuzk_nb.serve import proving_pb2 as wire

CLIENT = BUILT / "curio-client" / "curio-client"


@pytest.fixture(scope="module")
def daemon():
    with Daemon((BUILT / "keys").absolute(), "-l", "127.0.0.1:0", backend="auto") as daemon:
        yield daemon


def as_json(value):
    return json.dumps(value, default=lambda data: base64.b64encode(data).decode()).encode()


def curio(*arguments, case=None):
    return subprocess.run(
        [CLIENT, *arguments], input=as_json(case), capture_output=True, check=False
    )


def case_of(name):
    ours = request(name)
    case = {"ID": name, "Kind": CASES[name]["kind"], "Payloads": payloads_of(name)}
    if ours.vanilla_proof:
        wrapper = {"SectorNum": ours.sector_number, "Phase1Out": ours.vanilla_proof}
        case["Payloads"] = [as_json(wrapper | {"SectorSize": ours.sector_size})]
    case |= {"RegisteredProof": ours.registered_proof, "Miner": ours.miner_id}
    case |= {"SectorNumber": ours.sector_number, "Randomness": ours.randomness}
    commitments = {"CommROld": ours.comm_r_old, "CommRNew": ours.comm_r_new}
    return case | commitments | {"CommDNew": ours.comm_d_new}


def test_our_protocol_is_curios_in_every_name_number_and_type():
    def parts(data):
        file = FileDescriptorProto.FromString(data)
        for field in (field for message in file.message_type for field in message.field):
            field.ClearField("json_name")
        return file.package, {
            x.name: x for x in (*file.message_type, *file.enum_type, *file.service)
        }

    assert parts(curio("protocol").stdout) == parts(wire.DESCRIPTOR.serialized_pb)


@pytest.mark.parametrize("name", EACH_KIND)
def test_curio_gets_a_proof_that_the_crates_accept(daemon, name, tmp_path):
    done = curio("prove", daemon.address, case=case_of(name))
    assert done.returncode == 0, done.stderr
    assert_for_its_sector_alone(name, bytes.fromhex(done.stdout.decode()), BUILT / "keys", tmp_path)


def test_curio_hears_of_a_failure_and_counts_the_queue_over_tcp(daemon):
    done = curio("prove", daemon.tcp_address, case=case_of(WINDOW) | {"Randomness": bytes(32)})
    assert done.returncode == 1 and b"other randomness" in done.stderr
    daemon.hold()
    daemon.client.SubmitProof(request(WINDOW))
    assert curio("room", daemon.tcp_address).stdout == b"9\n"
