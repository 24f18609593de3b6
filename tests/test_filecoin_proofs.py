"""Proving Filecoin's circuits: their keys, the magic, the command and the bytes for the chain."""

import hashlib
from pathlib import Path

import pytest
from filecoin_support import CASES, job_of, payloads_of, size_of
from IPython.core.error import UsageError
from test_magics import prove, shell  # noqa: F401

import cuzk_nb as cz
from cuzk_nb import progress
from cuzk_nb.filecoin import parameters
from cuzk_nb.filecoin.payloads import bincode
from cuzk_nb.filecoin.payloads.arguments import vanilla_proofs_in
from cuzk_nb.formats import bellman, bellman_key

NAME = "window-2KiB-v1_2"
NETWORK_NAME = parameters.file_name("window", size_of("2KiB"))


@pytest.fixture(scope="module")
def own_key():
    return cz.setup(cz.filecoin.circuit("window", "2KiB"), backend="cpu")


@pytest.fixture(scope="module")
def folder(own_key, tmp_path_factory):
    """A parameter folder. The key has to be renamed, since it cannot be saved under that name."""
    folder = tmp_path_factory.mktemp("params")
    cz.save_key(own_key, folder / "insecure.params")
    cz.save_vk(own_key, folder / "insecure.vk")
    (folder / "insecure.params").rename(folder / NETWORK_NAME)
    return folder


def assert_valid(data, vk, job):
    assert len(data) == 192 * len(job.statements)
    for k, statement in enumerate(job.statements):
        bare = bellman.read_proof(data[192 * k : 192 * (k + 1)])
        assert cz.verify(vk, cz.Proof(bare.curve, bare.a, bare.b, bare.c, statement.public))


def test_a_saved_key_proves_a_sealed_sector(folder, backend_name):
    job = job_of(NAME)
    with cz.Prover(cz.filecoin.load_key(job, folder), backend_name) as prover:
        run = prover.run(job)
    assert run.verified and run.jobs[0].name == "job 1 (2KiB WindowPoSt)"
    assert_valid(cz.filecoin.proof_bytes(run), cz.load_vk(folder / "insecure.vk"), job)


@pytest.mark.parametrize("knobs", [{"residency": "streamed"}, {"preset": "phase7"}])
def test_a_key_from_the_setup_proves_however_it_is_laid_out(own_key, backend_name, knobs):
    job = cz.filecoin.made_up("window", "2KiB")
    run = cz.Prover(own_key, backend_name).run(job, cz.Tuning(**knobs))
    assert "made up" in run.notes[-1]
    assert_valid(cz.filecoin.proof_bytes(run.proofs[0]), own_key, job)


def test_a_key_is_read_in_pieces_with_progress(own_key, folder, monkeypatch):
    monkeypatch.setattr(bellman_key, "_POINTS_AT_ONCE", 5000)
    monkeypatch.setattr(bellman_key, "_REPORTED_BYTES", 4 << 20)
    assert b"".join(bellman_key.key_bytes(own_key)) == (folder / NETWORK_NAME).read_bytes()
    with progress.reporting_to((messages := []).append):
        key = cz.filecoin.load_key(own_key.circuit, folder)
    assert len(messages) > 10 and messages[-1] == "read 10.97 MiB of the key's 10.97 MiB"
    for name, query in key.queries.items():
        assert query.whole().tobytes() == own_key.queries[name].whole().tobytes()


def test_a_wrong_payload_fails_only_its_own_job(own_key):
    records = bincode.read(vanilla_proofs_in(payloads_of(NAME)), "window", size_of("2KiB")).copy()
    records["sectors"]["items"]["paths"]["items"]["leaf"][2, 0, 3] = 5
    bad = job_of(NAME, [record.tobytes() for record in records])
    with pytest.raises(cz.CuzkError, match="partition 1, sector 70000, challenge 3") as caught:
        cz.Prover(own_key, "cpu").run([bad, job_of(NAME)])
    run = caught.value.run
    assert_valid(cz.filecoin.proof_bytes(run.jobs[1]), own_key, job_of(NAME))
    for given, message in ((run, "has 2 jobs"), (run.jobs[0], "did not finish"), (3, "a run")):
        with pytest.raises(cz.CuzkError, match=message):
            cz.filecoin.proof_bytes(given)


def test_our_key_cannot_be_saved_under_the_networks_name(own_key, tmp_path):
    (tmp_path / "link.params").symlink_to(NETWORK_NAME)
    for save, name, message in [
        (cz.save_key, NETWORK_NAME, "must not be taken for them"),
        (cz.save_key, "link.params", "must not be taken for them"),
        (cz.save_vk, NETWORK_NAME.replace(".params", ".vk"), "must not be taken for them"),
        (cz.save_key, "key.zkey", "name it .params"),
        (cz.save_key, "key.vk", "name it .params"),
        (cz.save_vk, "key.params", "name it .vk"),
    ]:
        with pytest.raises(cz.CuzkError, match=message):
            save(own_key, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["link.params"]


def test_a_missing_foreign_or_damaged_key_is_refused(folder, tmp_path):
    job, data = job_of(NAME), (folder / NETWORK_NAME).read_bytes()

    def refusal(job, place, **options):
        with pytest.raises(cz.CuzkError) as caught:
            cz.filecoin.load_key(job, place, **options)
        return str(caught.value)

    assert f"lacks the network's key, {NETWORK_NAME}" in refusal(job, tmp_path)
    assert "the key is for another circuit" in refusal(
        job_of("winning-2KiB"), folder / NETWORK_NAME
    )
    assert "expected a job from cz.filecoin" in refusal(cz.porep(), folder)
    digest = hashlib.blake2b(data).hexdigest()[:32]
    assert f"got {digest}" in refusal(job, folder, check_digest=True)
    parameters.require_digest(folder / NETWORK_NAME, digest)
    data = data[:-68]  # The last bytes only say that the key is single-party.
    (tmp_path / NETWORK_NAME).write_bytes(data[:-1])
    assert "truncated" in refusal(job, tmp_path)
    (tmp_path / NETWORK_NAME).write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert "B in G2: point 16,028 is not on the curve" in refusal(job, tmp_path)
    (tmp_path / NETWORK_NAME).write_bytes(data + bytes(612))  # A ceremony's record may follow.
    assert cz.filecoin.load_key(job, tmp_path).wires == job.circuit.wires


def test_the_magic_finds_the_key_or_sets_one_up(shell, folder):  # noqa: F811
    shell.user_ns["job"] = job = job_of(NAME)
    for flags in (f"--params {folder}", f"--key {folder / NETWORK_NAME}", ""):
        card = prove(shell, f"{flags} --backend cpu -o run", "job")["text/plain"]
        run = shell.user_ns["run"]
        assert "single-party" in card and bool(flags) == (run.key.name == NETWORK_NAME)
        assert_valid(cz.filecoin.proof_bytes(run), run.key, job)
    with pytest.raises(UsageError, match=r"--params: expected a job from cz\.filecoin, got str"):
        prove(shell, f"--params {folder}")
    for flags, message in (("", "lacks the network's"), (f"{folder} --check-digest", "digest")):
        with pytest.raises(UsageError, match=message):
            prove(shell, f"--params {flags or repr('')}", "job")
    with pytest.raises(UsageError, match="does not go with --key"):
        prove(shell, f"--params {folder} --key circuit.zkey", "job")


def test_the_command_writes_the_bytes_for_the_chain(run, folder):
    for index, payload in enumerate(payloads_of(NAME)):
        Path(str(index)).write_bytes(payload)
    command = ["filecoin", "window", 0, 1, 2, "--params", folder, "--backend", "cpu"]
    command += ["--miner", 1234, "--sector-size", "2KiB", "--randomness", CASES[NAME]["randomness"]]
    status, output, _ = run(*command, "-o", "proof")
    assert status == 0 and output.startswith("2 proofs verified")
    assert_valid(Path("proof").read_bytes(), cz.load_vk(folder / "insecure.vk"), job_of(NAME))
    for flags, message in [
        (["-o", 2], "named as an input and as an output"),
        (["-o", "other", "--check-digest"], "expected the network's digest"),
        (["-o", "other", "--registered-proof", 5], "sector 300, challenge 0"),
    ]:
        status, _, errors = run(*command, *flags)
        assert status == 2 and message in errors and not Path("other").exists()
