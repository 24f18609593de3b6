"""Files and paths as people save and type them, through every reader and every front end."""

import json
import shutil

import pytest
from support import FIXTURES, TESTS, witness_values
from test_cuzk_log import LOG
from test_formats import refusal
from test_magics import shell  # noqa: F401

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.formats.r1cs import load_r1cs
from cuzk_nb.formats.wtns import load_witness

CASE = FIXTURES[BN254]
INPUTS, TRACE = (TESTS / "fixtures" / x for x in ("mixed.input.json", "made_up_trace_v1.json"))
PUBLIC = list(map(int, json.loads((CASE / "public.json").read_text())))
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]


def each_number(value, change):
    if isinstance(value, dict):
        return {name: each_number(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [each_number(item, change) for item in value]
    return change(int(value)) if str(value).isdigit() else value


def save(path, document, encoding, number):
    text = json.dumps(each_number(document, number), indent=2, sort_keys=True)
    path.write_text("\n" * 40 + text, encoding, newline="\r\n")
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("number", [str, int, hex])
def test_a_vk_and_a_proof_without_a_curve(case, tmp_path, encoding, number):
    names = ("verification_key.json", "proof.json", "public.json")
    documents = [json.loads((case / name).read_text()) for name in names]
    del documents[1]["curve"]
    vk, *files = (
        save(tmp_path / name, document, encoding, number)
        for name, document in zip(names, documents, strict=True)
    )
    assert cz.load_proof(*files) == cz.load_proof(*(case / name for name in names[1:]))
    assert cz.verify(cz.load_vk(vk), cz.load_proof(*files))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_other_text_file(tmp_path, encoding):
    generator = cz.load_wasm(shutil.copy(CASE / "circuit.wasm", tmp_path))
    values = witness_values(CASE / "witness.wtns")
    expected = load_witness(CASE / "witness.wtns").values(BN254)
    for number in (str, int, hex):
        inputs = save(tmp_path / "in", json.loads(INPUTS.read_text()), encoding, number)
        listed = save(tmp_path / "listed", values, encoding, number)
        for statement in (generator(inputs), load_witness(listed)):
            assert (statement.values(BN254) == expected).all()
    for number in (str, int):
        trace = save(tmp_path / "trace", json.loads(TRACE.read_text()), encoding, number)
        assert cz.load_timeline(trace).summary() == cz.load_timeline(TRACE).summary()

    rapidsnarks_empty_list = save(tmp_path / "public", None, encoding, str)
    assert cz.load_proof(CASE / "proof.json", rapidsnarks_empty_list).public == []

    names = (CASE / "circuit.sym").read_text()
    (tmp_path / "circuit.sym").write_text(names, encoding, newline="\r\n")
    circuit = load_r1cs(shutil.copy(CASE / "circuit.r1cs", tmp_path))
    assert circuit.wire_names([1]) == {1: "main.parity"}
    with pytest.raises(cz.CuzkError, match=r"missing inputs .*value"):
        generator(seed=1)


def test_a_trace_with_a_name_that_is_not_unicode_still_prints(run, tmp_path):
    (tmp_path / "t").write_text(TRACE.read_text().replace("msm_h", r"msm_\udce9"))
    status, out, _ = run("timeline", "t")
    assert status == 0 and "msm_?" in out


READERS = {
    "key": cz.load_key,
    "vk": cz.load_vk,
    "witness": load_witness,
    "r1cs": load_r1cs,
    "wasm": cz.load_wasm,
    "inputs": lambda path: cz.load_wasm(CASE / "circuit.wasm")(path),
    "proof": lambda path: cz.load_proof(path, CASE / "public.json"),
    "public": lambda path: cz.load_proof(CASE / "proof.json", path),
    "timeline": cz.load_timeline,
}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\n"
OTHER_KINDS = [
    (b"", "an empty file"),
    ("\r\n".encode("utf-16"), "an empty file"),
    (POINTER.encode(), "a Git LFS pointer"),
    (POINTER.encode("utf-16"), "a Git LFS pointer"),
    (b"\n" * 300 + b"<!DOCTYPE html><html>", "a saved web page"),
    ("<!-- saved from url -->\n<html>".encode("utf-8-sig"), "a saved web page"),
    ((CASE / "witness.wtns").read_bytes()[76:], "a bare list of witness values"),
    (b"ptau\1\0\0\0", "a .ptau"),
    (b"PK\x03\x04", "a compressed file"),
]


@pytest.mark.parametrize("reader", READERS)
def test_a_file_of_another_kind_is_named(tmp_path, reader):
    for data, kind in OTHER_KINDS:
        assert f"but this is {kind}" in refusal(READERS[reader], tmp_path / "file", data)


KINDS_TAKEN = {
    "key": [".zkey", ".params"],
    "vk": ["verification_key.json", ".zkey", ".vk", ".params"],
    "witness": [".wtns", "JSON list"],
    "r1cs": [".r1cs"],
    "wasm": [".wasm"],
    "inputs": ["JSON object"],
    "proof": ["proof.json", "publicSignals", "calldata", "Semaphore", "192 bytes"],
    "public": ["JSON list", "publicSignals", "calldata"],
    "timeline": ["trace", "cuzk log"],
}


@pytest.mark.parametrize("reader", READERS)
def test_an_unknown_file_gets_the_list_of_kinds_that_are_read(tmp_path, reader):
    for data in (rb"{\rtf1\ansi", b"```json\n[]\n```", b"// mine\n[]", b"\x07\xf3" * 500):
        message = refusal(READERS[reader], tmp_path / "file", data)
        assert all(kind in message for kind in KINDS_TAKEN[reader])
        assert "rich text" not in message and "Markdown" not in message


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The circuit's files under an awkward name in the home folder, as a user would type it."""
    folder = shutil.copytree(CASE, tmp_path / "home" / "mes clés 证明")
    save(folder / "input.json", json.loads(INPUTS.read_text()), "utf-16", hex)
    (folder / "a.log").write_text(LOG, "utf-16")
    monkeypatch.setenv("HOME", str(folder.parent))
    return f"~/{folder.name}/{{}}".format


def test_paths_on_the_command_line(run, home, tmp_path):
    key, vk, proof, public = home("new key"), home("new vk"), "[1] é proof.json", home("new public")
    sources = ("--wasm", home("circuit.wasm"), "--r1cs", home("circuit.r1cs"))
    for command in (
        ["setup", home("circuit.r1cs"), key, "--vk", vk, "--backend=cpu"],
        ["prove", key, home("input.json"), proof, public, *sources, "--backend=cpu"],
        ["verify", vk, public, proof],
        ["timeline", home("a.log"), "--trace", home("a trace")],
        ["timeline", home("a trace")],
    ):
        assert run(*command)[0] == 0
    assert cz.load_proof(proof, public).public == PUBLIC
    assert {path.name for path in tmp_path.iterdir()} == {"home", proof}


def test_paths_and_a_pasted_byte_order_mark_in_the_magics(shell, home):  # noqa: F811
    key = f"--backend cpu -o run --key '{home('circuit.zkey')}'"
    sources = f"""{key} --wasm "{home("circuit.wasm")}" --r1cs='{home("circuit.r1cs")}'"""
    for line, body in (
        (key, repr(home("witness.wtns"))),
        (sources, repr(home("input.json"))),
        (sources, "\ufeff" + INPUTS.read_text().replace("\n", "\r\n")),
    ):
        shell.run_cell_magic("prove", line, body)
        assert shell.user_ns.pop("run").proofs[0].public == PUBLIC
    shell.run_line_magic("gpu_timeline", f"'{home('a.log')}' --save '{home('a trace')}'")
    assert cz.load_timeline(home("a trace")).summary()["held"] == pytest.approx(0.8)


@pytest.mark.parametrize("use", [cz.load_vk, lambda path: cz.save_r1cs(cz.dense(3), path)])
def test_what_cannot_be_a_path(use):
    for given, cause in (("a\0b", "null character"), ('{"secret": 1.5', "JSON text"), (7, "int")):
        with pytest.raises(cz.CuzkError, match=f"^expected the path of a file.*{cause}$"):
            use(given)
