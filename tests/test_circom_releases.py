"""Witness generators from older releases of circom, which differ in what they import and check."""

import shutil
import struct

import pytest
from support import TESTS, external
from test_circom import values
from test_formats import refusal
from test_wasm_limits import module

import cuzk_nb as cz
from cuzk_nb.circuits.circom.machine import _hash_halves

INPUTS = {"rows": list(range(1, 13)), "scale": 2, "secret": 100}


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    """A generator from circom 2.0.3, with no other file beside it."""
    folder = tmp_path_factory.mktemp("alone")
    return cz.load_wasm(shutil.copy(TESTS / "fixtures" / "matrix.wasm", folder))


def constant(value):
    return f"(result i32) i32.const {value}"


@pytest.mark.parametrize(
    ("wasm", "key"),
    [
        ("2.0.3", "old_circom/2.0.3.zkey"),
        ("2.0.6", "old_circom/2.0.6.zkey"),
        ("2.2.0", "grid/circuit.zkey"),
    ],
)
def test_outside_generators_prove_and_log(wasm, key, capsys):
    cases = external("cases")
    statement = cz.load_wasm(cases / f"old_circom/{wasm}.wasm")(cases / "grid/input.json")
    assert cz.Prover(cz.load_key(cases / key), "cpu").prove(statement).public == [1308642, 2]
    assert capsys.readouterr().out == "2\n77\n"


@pytest.mark.parametrize(
    ("wasm", "message"),
    [
        ("old_circom/0.5.46.wasm", r"circom 1's .*`snarkjs wtns calculate`.*\.wtns"),
        ("no_inputs/ni.wasm", r"no inputs, and a generator from circom 2\.1\.2 never runs"),
    ],
)
def test_outside_generators_that_cannot_be_run(wasm, message):
    with pytest.raises(cz.CuzkError, match=message):
        cz.load_wasm(external(f"cases/{wasm}"))


def test_the_oldest_generator_gives_its_witness_and_its_log(oldest, capsys):
    assert values(oldest(INPUTS))[:3] == [1, 2 * 7 + 100, 2]
    assert capsys.readouterr().out == "2\n100\n"


def test_the_oldest_generator_names_a_failed_assert_and_logs_nothing_after_it(oldest, capsys):
    with pytest.raises(cz.CuzkError, match=r"assertion or constraint failed\n.*Matrix_0 line: 11"):
        values(oldest(INPUTS, scale=13))
    assert capsys.readouterr().out == "13\n"


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (INPUTS | {"rows": [1] * 11, "scale": [2, 3]}, "input rows: expected 12 values, got 11"),
        ({"rows": [1] * 13, "scale": 2}, "input rows: expected 12 values, got 13"),
        ({"rows": [1] * 12, "secret": [2, 3]}, "input secret: expected 1 value, got 2"),
        ({"rows": [1] * 12, "scale": 2}, "inputs are missing .* 14 values in all, got 13"),
        ({"rows": [1] * 12, "scale": 2, "secert": 3}, "unknown input secert"),
        (INPUTS | {"rows": [[1] * 5, [1] * 7]}, "its rows have different lengths"),
    ],
)
def test_the_oldest_generator_takes_no_wrong_input_even_if_the_total_is_right(
    oldest, inputs, message
):
    with pytest.raises(cz.CuzkError, match=message):
        oldest(inputs)


def test_an_old_table_of_inputs_that_is_ambiguous_is_refused():
    """An array of no values starts where the next input does, so either could be the empty one."""
    entries = b"".join(struct.pack("<iiI", *_hash_halves(name)[::-1], 2) for name in ("x", "empty"))
    table = "".join(f"\\{byte:02x}" for byte in entries)
    code = module(
        getInputSignalSize=None,
        getSharedRWMemoryStart=constant(1000),
        extra=f'(data (i32.const 1040) "{table}")',
    )
    with pytest.raises(cz.CuzkError, match="too old to tell which of its inputs"):
        cz.load_wasm(code)(x=1)


def test_a_failure_is_reported_even_if_the_module_goes_on_and_traps():
    fail = '(import "runtime" "exceptionHandler" (func $fail (param i32)))'
    code = module(fail, setInputSignal="(param i32 i32 i32) (call $fail (i32.const 4)) unreachable")
    with pytest.raises(cz.CuzkError, match="an assertion or constraint failed"):
        values(cz.load_wasm(code)(x=1))


def test_the_import_that_circom_2_2_0_adds():
    code = module('(import "runtime" "printDebug" (func (param i32)))')
    assert values(cz.load_wasm(code)(x=1)) == [1] * 149


def test_a_generator_from_circom_1(tmp_path):
    code = module(getFrLen=constant(40), getWitnessSize=None)
    assert "circom 1's witness generator" in refusal(cz.load_wasm, tmp_path / "c.wasm", code)


def without_inputs(minor, patch):
    version = {"getMinorVersion": constant(minor), "getPatchVersion": constant(patch)}
    return module(getInputSize=constant(0), **version)


@pytest.mark.parametrize(("minor", "patch"), [(0, 8), (1, 5)])
def test_releases_that_never_run_a_circuit_without_inputs(tmp_path, minor, patch):
    message = refusal(cz.load_wasm, tmp_path / "c.wasm", without_inputs(minor, patch))
    assert f"circom 2.{minor}.{patch} never runs such a circuit" in message


@pytest.mark.parametrize(
    "code",
    [module(getInputSize=constant(0)), without_inputs(1, 6), without_inputs(2, 0)],
    ids=["2.0.6", "2.1.6", "2.2.0"],
)
def test_releases_that_do_run_a_circuit_without_inputs(code):
    assert values(cz.load_wasm(code)()) == [1] * 149
