"""`cuzk-nb info` describes each kind of file, with the figures that snarkjs gives."""

import re

from support import FIXTURES, snarkjs

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.curves import BN254

CASE = FIXTURES[BN254]


def facts(run, path):
    status, output, _ = run("info", path)
    assert status == 0
    return {line[:15].strip(): line[15:] for line in output.splitlines()}


def test_a_circuit_and_its_files_agree_with_snarkjs(run):
    theirs = dict(re.findall(r"# of ([\w ]+): (\d+)", snarkjs("ri", CASE / "circuit.r1cs")[1]))
    ours = facts(run, CASE / "circuit.r1cs")
    for name in ("Wires", "Constraints", "Private Inputs", "Public Inputs", "Outputs"):
        assert ours[name.lower()] == theirs[name]
    assert ours[".ptau"] == "needs power 8 or more"
    for name in ("circuit.zkey", "circuit.wasm", "witness.wtns"):
        described = facts(run, CASE / name)
        assert (described["wires"], described["curve"]) == (theirs["Wires"], "bn254")


def test_a_key_says_where_it_stands(run):
    cz.save_key(cz.setup(CASE / "circuit.r1cs"), "single.zkey")
    assert facts(run, "single.zkey")["ceremony"].startswith("single-party")
    assert facts(run, CASE / "circuit.zkey")["ceremony"].startswith("1 contribution, ")
    described = facts(run, CASE / "verification_key.json")
    assert described["public"] == "4" and described["ceremony"] == "the file has no record of one"


def test_a_ptau_says_what_it_serves(run):
    described = facts(run, example.PTAU)
    assert (described["largest domain"], described["prepared"]) == ("256", "yes")


def test_another_kind_of_file_is_named(run, tmp_path):
    (tmp_path / "empty").touch()
    for path in ("empty", "missing", CASE / "proof.json", CASE / "circuit.sym", tmp_path):
        status, output, errors = run("info", path)
        assert (status, output) == (2, "") and str(path) in errors
