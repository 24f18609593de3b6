"""An .r1cs has custom gates only if its sections 4 and 5 list some."""

import struct

import pytest
from support import FIXTURES, external, join_sections, split_sections

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.formats.r1cs import load_r1cs

R1CS = FIXTURES[BN254] / "circuit.r1cs"
NONE, ONE = struct.pack("<I", 0), struct.pack("<I", 1)


def with_sections(folder, added):
    start, sections = split_sections(R1CS.read_bytes())
    (folder / "c.r1cs").write_bytes(join_sections(start, sections | added))
    return folder / "c.r1cs"


@pytest.mark.parametrize("added", [{4: NONE, 5: NONE}, {4: NONE}, {5: NONE}])
def test_empty_lists_are_no_custom_gates(tmp_path, added):
    assert load_r1cs(with_sections(tmp_path, added)).digest == load_r1cs(R1CS).digest


@pytest.mark.parametrize(
    "added", [{4: ONE}, {4: ONE, 5: NONE}, {4: NONE, 5: ONE}, {5: NONE + ONE}, {4: b""}]
)
def test_anything_else_in_those_sections_is_refused(tmp_path, added):
    with pytest.raises(cz.CuzkError, match="custom gates"):
        load_r1cs(with_sections(tmp_path, added))


def test_a_file_that_counts_those_sections_but_ends_before_them(tmp_path):
    data = R1CS.read_bytes()
    (tmp_path / "c.r1cs").write_bytes(data[:8] + struct.pack("<I", 5) + data[12:])
    assert load_r1cs(tmp_path / "c.r1cs").digest == load_r1cs(R1CS).digest


def test_real_custom_gates_are_refused():
    with pytest.raises(cz.CuzkError, match="custom gates"):
        cz.setup(external("circuits/custom_gates_bn128/circuit.r1cs"))


def test_the_output_of_circom_2_0_6_is_set_up_and_proves():
    key = cz.setup(external("cases/old_circom/2.0.6.r1cs"), backend="cpu")
    generator = cz.load_wasm(external("cases/old_circom/2.0.6.wasm"))
    proof = cz.Prover(key, "cpu").prove(generator(external("cases/grid/input.json")))
    assert proof.public == [1308642, 2]
