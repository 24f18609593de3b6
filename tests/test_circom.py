"""circom's .wasm, .r1cs and .sym."""

import json
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    FIXTURES,
    TESTS,
    external,
    join_sections,
    snarkjs_accepts,
    split_sections,
    unpacked,
    witness_values,
)
from test_formats import refusal
from test_prove import CIRCUITS

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.formats.r1cs import load_r1cs
from cuzk_nb.kernels.scalars import to_ints

CASE = FIXTURES[BN254]
INPUTS = TESTS / "fixtures" / "mixed.input.json"


def segment(first):
    points = [{"x": first + i, "y": first + i + 1} for i in (0, 2)]
    return {"ends": points, "weights": [first + 4, first + 5]}


BUSES = {"s": [segment(100), segment(106)], "grid": [[1, 2, 3], [4, 5, 6]], "k": 2}


@pytest.fixture(scope="module")
def buses():
    return cz.load_wasm(TESTS / "fixtures" / "buses.wasm")


def values(statement):
    return to_ints(statement.values(statement.curve))


def test_our_circuits_witness_is_snarkjs_witness(case, tmp_path):
    cz.save_witness(cz.load_wasm(case / "circuit.wasm")(INPUTS), tmp_path / "w.wtns")
    assert (tmp_path / "w.wtns").read_bytes() == (case / "witness.wtns").read_bytes()


@pytest.mark.parametrize("name", [*CIRCUITS.split(), "sha256_bn128", "custom_gates_bn128"])
def test_outside_circuits_from_their_inputs(name, backend_name, tmp_path):
    folder = external(f"circuits/{name}")
    generator = cz.load_wasm(unpacked(f"circuits/{name}/circuit.wasm", tmp_path))
    statement = generator(folder / "input.json")
    cz.save_witness(statement, tmp_path / "ours.wtns")
    theirs = unpacked(f"circuits/{name}/witness.wtns", tmp_path)
    assert (tmp_path / "ours.wtns").read_bytes() == theirs.read_bytes()
    if (folder / "circuit.zkey").exists():
        key = cz.load_key(folder / "circuit.zkey", r1cs=folder / "circuit.r1cs")
        proof = cz.Prover(key, backend_name).prove(statement)
        assert proof.public == list(map(int, json.loads((folder / "public.json").read_text())))


@pytest.mark.parametrize("name", ["input_cancel.json", "input_zero.json"])
def test_inputs_that_cancel_or_zero_the_sums(name, backend_name, tmp_path):
    folder = external("circuits/repeated_points_bn128")
    statement = cz.load_wasm(folder / "circuit.wasm")(folder / name)
    proof = cz.Prover(cz.load_key(folder / "circuit.zkey"), backend_name).prove(statement)
    cz.save_proof(proof, tmp_path / "proof", tmp_path / "public")
    assert snarkjs_accepts(
        folder / "verification_key.json", tmp_path / "public", tmp_path / "proof"
    )


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("0x1F", 31),
        ("0o17", 15),
        ("0b101", 5),
        (" 010 ", 10),
        (True, 1),
        ("-1", BN254.r - 1),
        ("-0x2", BN254.r - 2),
        (9007199254740993, 9007199254740993),
        (BN254.r + 5, 5),
        ([[7]], 7),
        (2.0, 2),
        (-3.0, BN254.r - 3),
        (2.0**53 - 1, 2**53 - 1),
        (np.array([2**24 - 1], np.float32), 2**24 - 1),
    ],
)
def test_every_way_to_write_a_number(buses, given, expected):
    assert values(buses(BUSES, k=given))[1] == (expected * 106 + 6) % BN254.r


def test_buses_and_arrays_nested_or_flat(buses):
    flat = buses(s=range(100, 112), grid=[1, 2, 3, 4, 5, 6], k=2)
    assert values(buses(BUSES)) == values(flat) == [1, 218, *range(100, 112), *range(1, 7), 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": None}, "missing input k: expected 19 values in all, got 18"),
        ({"k": None, "s": None}, "missing inputs s, k"),
        ({"s": [segment(0), {"ends": segment(0)["ends"]}]}, r"missing input s\[1\]\.weights:"),
        ({"gird": 1}, r"unknown input gird \(grid\?\)"),
        ({"grid": [1, 2, 3]}, "input grid: expected 6 values, got 3"),
        ({"grid": [[1, 2, 3], [4, 5.5, 6]]}, r"grid\[1\]\[1\] is a float that is no whole number"),
        ({"k": float("nan")}, "input k is a float that is no whole number"),
        ({"k": float("inf")}, "input k is a float that is no whole number"),
        ({"k": 2.0**53}, "input k is a float so large that it may have lost digits"),
        ({"k": np.array([2**24 + 1], np.float32)}, "may have lost digits"),
        ({"k": [None]}, r"input k\[0\]: expected a whole number, got null"),
        (
            {"note": "first try"},
            "note is no input of this circuit, which has the inputs s, grid, k",
        ),
        ({"k": None, "main.k": 2}, "unknown input main.k: drop `main.`"),
        ({"grid": [[1, 4], [2, 5], [3, 6]]}, r"grid: expected the shape \[2\]\[3\] .* \[3\]\[2\]"),
        ({"grid": np.ones((3, 2), int)}, r"grid: expected the shape \[2\]\[3\]"),
        ({"s": np.ones((6, 2), int)}, r"input s: expected the shape \[2\]\[6\]"),
        ({"grid": [[1, 2], [3, 4, 5, 6]]}, "input grid: its rows have different lengths"),
        ({"grid": [[1, 2, 3], 4, 5, 6]}, "input grid: its rows have different lengths"),
        ({"k": "secret"}, "input k: expected a whole number, got text that is no whole number$"),
        ({"k": "1e3"}, "no whole number"),
        ({"s": [0] * 12, "s[0].weights": [1, 2]}, "given twice"),
    ],
)
def test_a_wrong_input_is_named(buses, change, message):
    with pytest.raises(cz.CuzkError, match=f"^buses.wasm: .*{message}"):
        buses({name: value for name, value in (BUSES | change).items() if value is not None})


def test_with_no_names_at_hand_a_missing_input_is_still_refused(tmp_path):
    (tmp_path / "alone").mkdir()
    alone = cz.load_wasm(shutil.copy(TESTS / "fixtures" / "buses.wasm", tmp_path / "alone"))
    with pytest.raises(cz.CuzkError, match=r"\.sym beside.*expected 19 values in all, got 1$"):
        alone(k=1)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("transposed", r"input m: expected the shape \[2\]\[3\] .* got \[3\]\[2\]"),
        ("js-large", "input k is a float so large that it may have lost digits"),
        ("main-prefix", "unknown inputs main.m, main.k: drop `main.`"),
        ("extra-text", "comment is no input"),
        ("null", "input k: expected a whole number, got null"),
    ],
)
def test_outside_inputs_that_are_wrong(name, message):
    folder = external("cases/grid")
    with pytest.raises(cz.CuzkError, match=message):
        cz.load_wasm(folder / "grid.wasm")(folder / f"{name}.json")


@pytest.mark.parametrize("name", ["input", "point-zero"])
def test_outside_inputs_that_are_right(name):
    folder = external("cases/grid")
    assert cz.load_wasm(folder / "grid.wasm")(folder / f"{name}.json").public == [1308642, 2]


def test_logs_and_a_failed_assert_are_shown(buses, capsys):
    with pytest.raises(cz.CuzkError, match=r"assertion or constraint failed\n.*Buses_0 line: 21"):
        values(buses(BUSES, k=13))
    assert values(buses(BUSES))[1] == 218
    assert capsys.readouterr().out == "k is 13\nk is 2\n"


def test_an_outside_circuits_logs_and_failures(capsys):
    folder = external("circuits/log_assert_bn128")
    generator = cz.load_wasm(folder / "circuit.wasm")
    values(generator(folder / "input.json"))
    assert (
        capsys.readouterr().out == f"balance 1000 amount 250\n750\n\nminus one is {BN254.r - 1}\n"
    )
    with pytest.raises(cz.CuzkError, match=r"(?s)Num2Bits_0 line: 38.*Withdraw_1 line: 11"):
        values(generator(folder / "input_fail_constraint.json"))


def test_threads_share_a_generator(buses):
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda k: values(buses(BUSES, k=k))[1], range(20, 60)))
    assert outputs == [106 * k + 6 for k in range(20, 60)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\0asm\1\0\0\0", "expected a witness generator from circom 2"),
        ((CASE / "circuit.wasm").read_bytes()[:5000], "not a valid WebAssembly module"),
        ((CASE / "circuit.zkey").read_bytes(), "but this is a .zkey"),
    ],
    ids=["empty", "cut", "zkey"],
)
def test_a_file_that_is_no_generator(tmp_path, data, message):
    assert message in refusal(cz.load_wasm, tmp_path / "c.wasm", data)


def test_a_violation_has_the_signals_names():
    witness = witness_values(CASE / "witness.wtns")
    witness[1] = 0  # main.parity, of a value that ends in the bits 0 and 1
    prover = cz.Prover(cz.load_key(CASE / "circuit.zkey", r1cs=CASE / "circuit.r1cs"), "cpu")
    with pytest.raises(cz.CuzkError, match=r"(?s)constraint 102 is violated.*main\.parity = 0"):
        prover.prove(witness)


def test_an_r1cs_of_another_circuit_is_refused(tmp_path):
    start, sections = split_sections((CASE / "circuit.r1cs").read_bytes())
    sections[2][16] ^= 0x10  # the first coefficient
    (tmp_path / "other.r1cs").write_bytes(join_sections(start, sections))
    with pytest.raises(cz.CuzkError, match=r"other\.r1cs, but its constraints are different"):
        cz.load_key(CASE / "circuit.zkey", r1cs=tmp_path / "other.r1cs")


@pytest.mark.parametrize(
    ("section", "offset", "value", "message"),
    [
        (1, 40, 1 << 20, "public signals"),
        (1, 36, 1 << 31, "section 3 (labels): expected"),
        (1, 60, 1 << 26, "for 67,108,864 constraints"),
        (1, 60, 1 << 27, "expected at most 2^27 constraints and public signals"),
        (1, 60, 146, "constraint 145 is cut short"),
        (1, 60, 144, "goes on after the 144 expected"),
        (2, 0, 1 << 30, "constraint 0 is cut short"),
        (2, 4, 149, "a wire that is not below 149"),
        (2, 36, 2**32 - 1, "a coefficient that is not below r"),
    ],
)
def test_a_damaged_r1cs(tmp_path, section, offset, value, message):
    start, sections = split_sections((CASE / "circuit.r1cs").read_bytes())
    sections[section][offset : offset + 4] = struct.pack("<I", value)
    assert message in refusal(load_r1cs, tmp_path / "c.r1cs", join_sections(start, sections))


def test_without_labels_the_files_size_bounds_the_wires(tmp_path):
    start, sections = split_sections((CASE / "circuit.r1cs").read_bytes())
    del sections[3]
    (tmp_path / "c.r1cs").write_bytes(join_sections(start, sections))
    assert load_r1cs(tmp_path / "c.r1cs").wires == 149
    sections[1][36:40] = struct.pack("<I", 1 << 31)
    message = refusal(load_r1cs, tmp_path / "c.r1cs", join_sections(start, sections))
    assert "without section 3 (labels), got 2,147,483,648" in message


def test_an_r1cs_written_again_has_the_same_constraints(case, tmp_path):
    cz.save_r1cs(case / "circuit.r1cs", tmp_path / "again.r1cs")
    ours, theirs = (
        split_sections(p.read_bytes())[1] for p in (tmp_path / "again.r1cs", case / "circuit.r1cs")
    )
    assert ours[2] == theirs[2] and ours[1][:52] == theirs[1][:52]
