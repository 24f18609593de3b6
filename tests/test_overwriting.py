"""No output replaces an input, or a valuable file of another kind."""

import gzip
import json
import lzma
import shutil
import tarfile
from pathlib import Path

import pytest
from IPython.core.error import UsageError
from support import FIXTURES, TESTS, external, witness_values
from test_fuzz import params_bytes
from test_magics import shell  # noqa: F401
from test_storage import contents, measured, savers

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.timeline.spans import Sample, Span
from cuzk_nb.timeline.timeline import Timeline

__all__ = ["measured", "savers"]  # These are fixtures.

CASE = FIXTURES[BN254]
KEY, WITNESS, R1CS = CASE / "circuit.zkey", CASE / "witness.wtns", CASE / "circuit.r1cs"
INPUTS, TRACE = (TESTS / "fixtures" / x for x in ("mixed.input.json", "made_up_trace_v1.json"))
EVENTS = """\
TIMELINE,1000,GPU_PICKUP,job,worker=0,partition=0
TIMELINE,1000,GPU_START,job,worker=0,partition=0
TIMELINE,3000,GPU_END,job,worker=0,partition=0,gpu_ms=2000
"""
TIMINGS = "CUZK_TIMING: gpu_tid=0 tail_msm_ms=100 gpu_total_ms=1600\n"
LOG = EVENTS.replace("TIMELINE,3000", TIMINGS + "TIMELINE,3000")
VK = (CASE / "verification_key.json").read_text()

# For each file: its name, its contents, and the one saver that may replace it.
VALUABLE = {
    "zkey": ("file", KEY.read_bytes(), "key"),
    "vk": ("file", VK.encode(), "vk"),
    "vk in UTF-16": ("file", json.dumps(json.loads(VK), sort_keys=True).encode("utf-16"), "vk"),
    "vk with bellman's suffix": ("file.vk", VK.encode(), "vk"),
    "cut params": ("file.params", bytes(range(100)), None),
    "wtns": ("file", WITNESS.read_bytes(), "witness"),
    "wtns as JSON": ("file", json.dumps(list(map(str, witness_values(WITNESS)))).encode(), None),
    "wtns packed": ("file.xz", lzma.compress(WITNESS.read_bytes()), None),
    "inputs": ("file", INPUTS.read_bytes(), None),
    "inputs in a list": ("file", b"[%b]" % INPUTS.read_bytes(), None),
    "tar": ("file.tgz", gzip.compress(tarfile.TarInfo("circuit.zkey").tobuf()), None),
    "r1cs": ("file", R1CS.read_bytes(), "r1cs"),
    "wasm": ("file", (CASE / "circuit.wasm").read_bytes(), None),
    "circom": ("file", (TESTS / "fixtures" / "mixed.circom").read_bytes(), None),
    "circom without a pragma": ("file.circom", b"template A() {}\n", None),
    "sym": ("file", (CASE / "circuit.sym").read_bytes(), None),
    "ptau": ("file", b"ptau\1\0\0\0", None),
    "log": ("file.log", LOG.encode(), None),
    "log of events": ("file.log", EVENTS.encode(), None),
    "log of timings": ("file", TIMINGS.encode(), None),
    "log before any proof": ("file.log", b"INFO cuzk_core::engine: started\n", None),
    "log after other lines": ("file.log", b"starting\n" * 9000 + LOG.encode(), None),
    "log of JSON lines": ("file", json.dumps({"MESSAGE": TIMINGS}).encode(), None),
    "log in UTF-16": ("file.log", LOG.encode("utf-16"), None),
    "log in a cut gzip": ("file.log.gz", gzip.compress(LOG.encode())[:-10], None),
}


def assert_refused(folder, message, write, *arguments, **options):
    before = contents(folder)
    with pytest.raises((cz.CuzkError, UsageError), match=message):
        write(*arguments, **options)
    assert contents(folder) == before


@pytest.mark.parametrize("kind", VALUABLE)
def test_only_its_own_kind_replaces_a_valuable_file(savers, tmp_path, kind):
    name, data, own = VALUABLE[kind]
    (tmp_path / name).write_bytes(data)
    for saver in savers.keys() - {own}:
        assert_refused(tmp_path, f"{name}: it holds a", savers[saver], tmp_path / name)
    if own is not None:
        savers[own](tmp_path / name)
        savers[own](tmp_path / "fresh")
        assert (tmp_path / name).read_bytes() == (tmp_path / "fresh").read_bytes()


def test_a_bellman_key_is_known_under_any_name(savers, case, tmp_path):
    key = cz.load_key(case / "circuit.zkey")
    params = params_bytes(key)
    vk_bytes = (9 + len(key.vk.ic)) * key.curve.g1.point_bytes + 4
    for data in (params, params[:vk_bytes]):
        (tmp_path / "file").write_bytes(data)
        for saver in ("key", "vk"):
            assert_refused(tmp_path, "a bellman key", savers[saver], tmp_path / "file")


@pytest.mark.parametrize(
    "name",
    [
        "public/filecoin-porep-2k/key.vk",
        "public/filecoin-porep-2k/vk.compressed",
        "circuits/bellman_ce_bn128/circuit.params",
        "circuits/params_export_bls12381/snarkjs_export.params",
        "circuits/ptau/bn128_08.ptau",
        "timelines/starved.log",
        "timelines/starved_journal.log",
        "timelines/supraseal_h100.log",
    ],
)
def test_other_projects_files_are_known_under_any_name(savers, tmp_path, name):
    shutil.copyfile(external(name), tmp_path / "file")
    assert_refused(tmp_path, "it holds a", savers["log"], tmp_path / "file")


def test_a_link_does_not_hide_the_kind(savers, tmp_path):
    (tmp_path / "a.circom").write_text("template A() {}")
    (tmp_path / "link").symlink_to("a.circom")
    assert_refused(tmp_path, "link: it holds a circuit's source", savers["vk"], tmp_path / "link")


@pytest.mark.parametrize("name", ["out", "out.log.gz", "out.vk"])
def test_every_saver_replaces_an_empty_file_and_its_own_output(savers, tmp_path, name):
    path = tmp_path / name
    for save in savers.values():
        path.write_bytes(b"")
        save(path)
        first = path.stat().st_ino
        save(path)
        assert path.stat().st_ino != first


def test_saved_timelines_replace_one_another(measured, tmp_path):
    (tmp_path / "events").write_text("TIMELINE,5,GPU_END,lost,worker=0,gpu_ms=1\n" + EVENTS)
    without_kernels = cz.load_timeline(tmp_path / "events")
    for timeline in (measured, without_kernels, cz.load_timeline("recorded:starved")):
        for format in ("log", "html", "chrome", "trace", "log"):
            cz.save_timeline(timeline, tmp_path / "out.log", format=format)
    assert cz.load_timeline(tmp_path / "out.log").summary()["partitions"] > 1


def test_a_saved_log_is_a_daemons_once_one_appends_to_it(savers, tmp_path):
    savers["log"](tmp_path / "a.log")
    with (tmp_path / "a.log").open("a") as file:
        file.write(LOG)
    assert_refused(tmp_path, "a cuzk daemon's log", savers["log"], tmp_path / "a.log")


def test_a_saved_log_may_be_longer_than_the_part_that_is_judged(savers, tmp_path, monkeypatch):
    for size in range(1500, 1800, 20):
        monkeypatch.setattr("cuzk_nb.file_kinds.HEAD_BYTES", size)
        windows = [Span("window", "window", i, i + 1, "job", i, 0, 0) for i in range(30)]
        cz.save_timeline(Timeline(windows), tmp_path / "a.log")
        assert (tmp_path / "a.log").stat().st_size > size


def test_proofs_replace_proofs_whatever_their_format_and_signals(tmp_path):
    files = (tmp_path / "proof", tmp_path / "public")
    proof = cz.load_proof(*(FIXTURES[BLS12_381] / x for x in ("proof.json", "public.json")))
    for format, public in (("snarkjs", [1, 2]), ("bellman", [0, 2]), ("snarkjs", [])):
        changed = cz.Proof(proof.curve, proof.a, proof.b, proof.c, public)
        cz.save_proof(changed, *files, format=format)
        assert cz.load_proof(*files) == changed


def test_a_proof_is_not_written_when_its_signals_are_refused(measured, tmp_path):
    witness = shutil.copy(WITNESS, tmp_path)
    assert_refused(tmp_path, "witness", cz.save_proof, measured.proofs[0], tmp_path / "p", witness)


def test_an_r1cs_is_not_written_over_its_own_file(tmp_path):
    r1cs = shutil.copy(R1CS, tmp_path)
    assert_refused(tmp_path, "as an input and as an output", cz.save_r1cs, r1cs, r1cs)


@pytest.mark.parametrize("format", ["log", "html", "chrome"])
@pytest.mark.parametrize("source_format", ["log", "trace"])
def test_a_timeline_keeps_its_own_file(measured, tmp_path, monkeypatch, source_format, format):
    monkeypatch.chdir(tmp_path)
    cz.save_timeline(measured, "source", format=source_format)
    timeline = cz.load_timeline("source")
    Path("soft").symlink_to("source")
    Path("hard").hardlink_to("source")
    monkeypatch.chdir(tmp_path.parent)
    for name in ("source", "soft", "hard"):
        path = tmp_path / name
        assert_refused(tmp_path, "as an input", cz.save_timeline, timeline, path, format=format)


def test_a_trace_may_be_saved_in_place_since_that_loses_nothing(tmp_path):
    path = shutil.copy(TRACE, tmp_path)
    cz.save_timeline(cz.load_timeline(path), path)
    assert cz.load_timeline(path).summary() == cz.load_timeline(TRACE).summary()


def test_one_workers_part_does_not_replace_the_clusters_trace(tmp_path):
    whole = Timeline([], [Sample("cpu", 0, 1, 1)], ["GPU", "GPU"], workers=["a", "b"])
    cz.save_timeline(whole, path := tmp_path / "trace")
    part = cz.load_timeline(path).by_worker["a"]
    assert_refused(tmp_path, "as an input", cz.save_timeline, part, path)


@pytest.mark.parametrize("log", [LOG, TIMINGS])
def test_the_magic_keeps_a_daemons_log(shell, tmp_path, log):  # noqa: F811
    Path("x.log").write_text(log)
    for source in ("x.log", "recorded:fast"):
        line = f"{source} --save x.log"
        assert_refused(tmp_path, "daemon's log", shell.run_line_magic, "gpu_timeline", line)


def test_the_magic_keeps_every_source_and_checks_the_suffix_first(shell, tmp_path):  # noqa: F811
    cz.save_timeline(cz.load_timeline("recorded:fast"), "b.json")
    for line, message in [
        ("recorded:phase7 b.json --save b.json", "as an input"),
        ("--live --seconds 1000 --save x.png", "cannot be saved as .png"),
    ]:
        assert_refused(tmp_path, message, shell.run_line_magic, "gpu_timeline", line)


@pytest.mark.parametrize("format", ["log", "chrome"])
def test_a_format_that_would_hold_nothing_is_refused(tmp_path, format):
    (tmp_path / "timings").write_text(TIMINGS)
    timeline, path = cz.load_timeline(tmp_path / "timings"), tmp_path / "out"
    assert_refused(tmp_path, "out: .* has none", cz.save_timeline, timeline, path, format=format)
    cz.save_timeline(timeline, path, format="trace")
    assert cz.load_timeline(path).stages_ms() == {"tail_msm": 100, "gpu_total": 1600}


def test_samples_do_not_fit_a_log(tmp_path):
    samples = Timeline([], [Sample("cpu", 0, 1)], ["CPU"])
    assert_refused(tmp_path, "has none", cz.save_timeline, samples, tmp_path / "live.log")


@pytest.mark.parametrize("name", ["a.png", "a.SVG", "a.pdf", "a.csv", "a.csv.gz", "a.ipynb"])
def test_a_suffix_of_another_format_needs_an_explicit_one(measured, tmp_path, name):
    assert_refused(tmp_path, "cannot be saved as", cz.save_timeline, measured, tmp_path / name)
    cz.save_timeline(measured, tmp_path / name, format="trace")
    assert len(cz.load_timeline(tmp_path / name).spans) == len(measured.timeline.spans)


@pytest.mark.parametrize("name", ["a", "a.json", "a.trace", "a.gz", ".gz", "a.v2", "a.before"])
def test_any_other_name_gets_a_trace(measured, tmp_path, name):
    cz.save_timeline(measured, tmp_path / name)
    assert len(cz.load_timeline(tmp_path / name).spans) == len(measured.timeline.spans)


@pytest.fixture
def project(tmp_path):
    """A user's folder, in which the commands run."""
    shutil.copytree(CASE, tmp_path, dirs_exist_ok=True)
    for i in (1, 2, 3):
        shutil.copy(WITNESS, tmp_path / f"in_{i}.wtns")
        shutil.copy(INPUTS, tmp_path / f"in_{i}.json")
        (tmp_path / f"list_{i}.json").write_bytes(VALUABLE["wtns as JSON"][1])
    (tmp_path / "pot.ptau").write_bytes(VALUABLE["ptau"][1])
    (tmp_path / "timings.log").write_text(TIMINGS)
    shutil.copy(TRACE, tmp_path / "trace")
    (tmp_path / "hard").hardlink_to(tmp_path / "trace")
    (tmp_path / "soft").symlink_to("trace")
    (tmp_path / "demo").mkdir()
    shutil.copy(KEY, tmp_path / "demo" / "timeline.html")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prove circuit.zkey in_1.wtns in_2.wtns in_3.wtns", "in_2.wtns: it holds a .wtns"),
        ("prove circuit.zkey in_1.wtns new in_3.wtns", "in_3.wtns: it holds a .wtns"),
        ("prove circuit.zkey list_1.json list_2.json list_3.json", "list_2.json: it holds a JSON"),
        ("prove circuit.zkey list_1.json new list_1.json", "as an input and as an output"),
        (
            "prove circuit.zkey in_1.json in_2.json in_3.json --wasm circuit.wasm",
            "in_2.json: it holds a circuit's inputs",
        ),
        ("prove circuit.zkey in_1.wtns verification_key.json new", "holds a verification key"),
        ("setup circuit.r1cs pot.ptau", "pot.ptau: it holds a .ptau"),
        ("setup circuit.r1cs pot.ptau --vk new", "pot.ptau: it holds a .ptau"),
        ("setup circuit.r1cs new --vk circuit.zkey", "circuit.zkey: it holds a .zkey"),
        ("timeline trace --html new --chrome hard", "hard: named as an input"),
        ("timeline trace --html new --chrome soft", "soft: named as an input"),
        ("timeline trace --trace timings.log", "it holds a cuzk daemon's log"),
        ("timeline timings.log --trace new --chrome newer", "newer: the chrome format holds only"),
        ("demo --output .", "this is not the demo's verification key"),
        ("demo --output demo", "timeline.html: it holds a .zkey"),
    ],
)
def test_a_command_refuses_before_it_works(run, project, monkeypatch, command, message):
    for name in ("setup", "Prover"):
        monkeypatch.setattr(cz, name, lambda *_, **__: pytest.fail("it began to work"))
    before = contents(project)
    status, out, err = run(*command.split())
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1
    assert contents(project) == before


@pytest.mark.parametrize(
    "command",
    [
        "prove circuit.zkey in_1.wtns proof.json public.json --backend=cpu",
        "setup circuit.r1cs circuit.zkey --vk verification_key.json --backend=cpu",
        "timeline trace --html a --trace b --chrome c",
        "demo --backend=cpu",
    ],
)
def test_a_command_can_be_run_again(run, project, command):
    assert [run(*command.split())[0] for _ in range(2)] == [0, 0]
