"""The Filecoin crates' own verifiers, on our proofs. `make reference` runs these tests."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from filecoin_support import CASES, FOLDER, PROVABLE, job_of, size_of

import cuzk_nb as cz
from cuzk_nb.filecoin.parameters import file_name
from cuzk_nb.filecoin.sectors import TITLES

BUILT = Path(os.environ.get("CUZK_NB_REFERENCE", ""))
pytestmark = pytest.mark.skipif(
    "CUZK_NB_REFERENCE" not in os.environ,
    reason="needs Rust and keys that bellperson has made; `make reference` provides them",
)


def accepts(key, request, folder):
    (folder / "request.json").write_text(json.dumps(request))
    command = [BUILT / "release" / "filecoin-reference", "verify", key, folder / "request.json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) in ((0, "accepted\n"), (1, "rejected\n")), done.stderr
    return done.returncode == 0


def for_another_sector(request):
    if request["kind"] == "snap":
        return request | {"comm_r_old": CASES["window-2KiB-v1"]["sectors"][0]["comm_r"]}
    *others, last = request["sectors"]
    return request | {"sectors": [*others, last | {"number": last["number"] + 1}]}


def assert_for_its_sector_alone(name, proof, key, folder):
    request = CASES[name] | {"proof": proof.hex()}
    assert accepts(key, request, folder)
    assert not accepts(key, for_another_sector(request), folder)


def assert_judged_rightly(name, prover, key, folder):
    proof = cz.filecoin.proof_bytes(prover.run(job_of(name)))
    assert_for_its_sector_alone(name, proof, key, folder)


@pytest.mark.parametrize("kind", TITLES)
def test_proofs_under_bellpersons_keys_are_accepted_for_their_sector_alone(kind, tmp_path):
    key = cz.filecoin.load_key(cz.filecoin.circuit(kind, "2KiB"), BUILT / "keys")
    names = [name for name in PROVABLE if name.startswith(f"{kind}-2KiB")]
    assert names
    with cz.Prover(key) as prover:
        for name in names:
            assert_judged_rightly(name, prover, BUILT / "keys", tmp_path)


@pytest.mark.parametrize("name", ["window-16KiB-v1", "window-32KiB-v1_2", "winning-32KiB"])
def test_our_own_vk_is_read_and_its_proofs_accepted(name, tmp_path):
    key = cz.setup(job_of(name))
    cz.save_vk(key, tmp_path / "insecure.vk")
    assert_judged_rightly(name, cz.Prover(key), tmp_path / "insecure.vk", tmp_path)


def test_a_specialised_keys_proof_is_accepted_under_the_original_vk(tmp_path):
    name = "window-2KiB-v1_2"
    cz.save_vk(key := cz.setup(job_of(name)), tmp_path / "insecure.vk")
    assert_judged_rightly(name, cz.Prover(cz.specialize(key)), tmp_path / "insecure.vk", tmp_path)


def test_the_crates_prove_with_our_params(tmp_path):
    key, name = cz.setup(job_of("window-2KiB-v1_2")), file_name("window", size_of("2KiB"))
    for save, suffix in ((cz.save_key, ".params"), (cz.save_vk, ".vk")):
        save(key, tmp_path / f"insecure{suffix}")
        (tmp_path / f"insecure{suffix}").rename((tmp_path / name).with_suffix(suffix))
    manifest = FOLDER / "payloads.json"
    command = [BUILT / "release" / "filecoin-reference", "prove", tmp_path, manifest]
    request = json.loads(subprocess.check_output([*command, "window-2KiB-v1_2"]))
    assert accepts(tmp_path, request, tmp_path)
