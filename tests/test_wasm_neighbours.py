"""What the files beside a .wasm add: names, shapes, and which signals are public."""

import json
import shutil
import struct

import numpy as np
import pytest
from support import FIXTURES, TESTS, join_sections, split_sections
from test_circom import INPUTS, values

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.formats import sym

CASE = FIXTURES[BN254]
PUBLIC = list(map(int, json.loads((CASE / "public.json").read_text())))
ROWS = np.arange(1, 13)


@pytest.fixture
def matrix(tmp_path):
    """A generator whose input `rows` is [2][6], laid out with its .sym as circom writes them."""
    (tmp_path / "matrix_js").mkdir()
    shutil.copy(TESTS / "fixtures" / "matrix.sym", tmp_path)
    return cz.load_wasm(shutil.copy(TESTS / "fixtures" / "matrix.wasm", tmp_path / "matrix_js"))


@pytest.fixture
def mixed(tmp_path):
    """A generator with no other file beside it."""
    return cz.load_wasm(shutil.copy(CASE / "circuit.wasm", tmp_path))


@pytest.fixture
def lines_read(monkeypatch):
    read, lines = [], sym.lines
    monkeypatch.setattr(sym, "lines", lambda text: (read.append(x) or x for x in lines(text)))
    return read


def append_signals(path, line):
    with path.open("a") as file:
        file.writelines(line.format(index) for index in range(100, 5000))


@pytest.mark.parametrize("shape", [(12,), (2, 6), (12, 1), (1, 2, 6), (2, 2, 3), (2, 3, 2)])
def test_rows_may_be_joined_or_split_further(matrix, shape):
    assert values(matrix(rows=ROWS.reshape(shape).tolist(), scale=2, secret=100))[1] == 114


@pytest.mark.parametrize("shape", [(6, 2), (3, 4), (4, 3), (3, 2, 2)])
def test_rows_may_not_be_cut_at_other_places(matrix, shape):
    with pytest.raises(cz.CuzkError, match=r"input rows: expected the shape \[2\]\[6\]"):
        matrix(rows=ROWS.reshape(shape).tolist(), scale=2, secret=100)


def test_a_sym_of_another_build_refuses_nothing(matrix, tmp_path):
    names = (tmp_path / "matrix.sym").read_text()
    (tmp_path / "matrix.sym").write_text(names.replace("rows[1][5]", "other"))
    assert values(matrix(rows=ROWS.reshape(6, 2), scale=2, secret=100))[1] == 114
    (tmp_path / "matrix.sym").write_text(names)
    with pytest.raises(cz.CuzkError, match="expected the shape"):
        matrix(rows=ROWS.reshape(6, 2), scale=2, secret=100)


def test_a_sym_is_read_only_for_nested_inputs_and_only_once(matrix, tmp_path, lines_read):
    append_signals(tmp_path / "matrix.sym", "{0},{0},0,main.inner[{0}]\n")
    matrix(rows=ROWS, scale=2, secret=100)
    assert not lines_read
    for scale in range(3):
        matrix(rows=ROWS.reshape(2, 6), scale=scale, secret=100)
    assert len(lines_read) == 16  # one output, 14 inputs, and the line that ends them


def test_naming_a_wrong_input_reads_no_further_than_the_inputs(matrix, tmp_path, lines_read):
    append_signals(tmp_path / "matrix.sym", "{0},{0},0,main.inner[{0}]\n")
    with pytest.raises(cz.CuzkError, match=r"unknown input secert \(secret\?\)"):
        matrix(rows=ROWS, scale=2, secert=100)
    with pytest.raises(cz.CuzkError, match="missing input secret"):
        matrix(rows=ROWS, scale=2)
    assert len(lines_read) == 2 * 16


def test_a_sym_without_the_inputs_is_read_no_further_than_main(matrix, tmp_path, lines_read):
    (tmp_path / "matrix.sym").write_text("1,1,7,main.out\n")
    append_signals(tmp_path / "matrix.sym", "{0},{0},3,main.part.inner[{0}]\n")
    with pytest.raises(cz.CuzkError, match="inputs are missing"):
        matrix(scale=2)
    assert len(lines_read) == 2


def test_wires_are_named_across_blocks_and_the_rest_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "c.sym").write_text("1,1,7,main.a\n2,-1,1,main.gone\n3,1,2,main.alias\n")
    append_signals(tmp_path / "c.sym", "{0},{0},1,main.part.x[{0}]\n")
    monkeypatch.setattr(sym, "_CHARACTERS_AT_ONCE", 100)
    names = sym.wire_names(tmp_path / "c.r1cs", [1, 2, *range(100, 120), 4999])
    assert names == {1: "main.a"} | {w: f"main.part.x[{w}]" for w in (*range(100, 120), 4999)}

    read, blocks = [], sym._blocks_of_lines
    monkeypatch.setattr(sym, "_blocks_of_lines", lambda p: (read.append(x) or x for x in blocks(p)))
    assert sym.wire_names(tmp_path / "c.r1cs", [1]) == {1: "main.a"} and len(read) == 1


@pytest.mark.parametrize(
    "name", ["circuit.r1cs", "circuit.zkey", "circuit_final.zkey", "circuit_0001.zkey"]
)
def test_public_signals_from_a_file_beside_the_generator(mixed, tmp_path, name):
    shutil.copy((CASE / "circuit").with_suffix((tmp_path / name).suffix), tmp_path / name)
    assert mixed(INPUTS).public == PUBLIC


def test_public_signals_from_the_sym_and_the_source(matrix, tmp_path):
    statement = matrix(rows=ROWS, scale=2, secret=100)
    source = (TESTS / "fixtures" / "matrix.circom").read_text()
    commented_out = "// component main = Matrix();\n/* component main = Matrix(); */"
    (tmp_path / "matrix.circom").write_text(source + commented_out)
    assert statement.public == [114, 2]
    (tmp_path / "matrix.circom").write_text(source.replace("[scale]", "[secret]"))
    with pytest.raises(cz.CuzkError, match="does not say which signals are public"):
        _ = statement.public


def test_public_signals_from_the_key_that_proved_them(mixed):
    statement = mixed(INPUTS)
    proof = cz.Prover(cz.load_key(CASE / "circuit.zkey"), "cpu").prove(statement)
    assert statement.public == proof.public == PUBLIC


def test_public_signals_are_never_guessed(mixed, tmp_path):
    shutil.copy(TESTS / "fixtures" / "product" / "circuit.r1cs", tmp_path)
    shutil.copy(TESTS / "fixtures" / "mixed_bls12381" / "circuit.zkey", tmp_path)
    shutil.copy(CASE / "circuit.zkey", tmp_path / "another_circuit.zkey")
    shutil.copy(CASE / "circuit.sym", tmp_path)
    (tmp_path / "circuit_final.zkey").write_bytes(b"zkey")
    with pytest.raises(cz.CuzkError, match=r"Put the \.r1cs or \.zkey .* `proof\.public`"):
        _ = mixed(INPUTS).public


def test_files_that_disagree_on_the_public_signals(mixed, tmp_path):
    start, sections = split_sections((CASE / "circuit.r1cs").read_bytes())
    sections[1][44:48] = struct.pack("<I", 3)  # the number of public inputs
    (tmp_path / "circuit.r1cs").write_bytes(join_sections(start, sections))
    shutil.copy(CASE / "circuit.zkey", tmp_path)
    with pytest.raises(cz.CuzkError, match=r"circuit\.r1cs has 5, .*circuit\.zkey has 4"):
        _ = mixed(INPUTS).public


def test_the_files_of_a_newer_build_do_not_speak_for_a_loaded_generator(mixed, tmp_path):
    shutil.copy(CASE / "circuit.r1cs", tmp_path)
    shutil.copy(TESTS / "fixtures" / "buses.wasm", tmp_path / "circuit.wasm")
    with pytest.raises(cz.CuzkError, match="does not say which signals are public"):
        _ = mixed(INPUTS).public
