"""A circom module's witness program, checked against wasmtime running the module."""

import hashlib
import json
import os
import signal
import threading

import numpy as np
import pytest
from support import FIXTURES, TESTS, external, snarkjs, split_sections, unpacked
from test_prove import CIRCUITS

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.circuits.circom import compiled, machine, program_cache
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.witness.values import Witness

ROUNDS = int(os.environ.get("CUZK_NB_FUZZ_ROUNDS", "1"))
WASM, INPUT = (example.KEY.with_name(name) for name in ("circuit.wasm", "input.json"))
OPERATORS = {BN254: "operators_bn128.wasm", BLS12_381: "operators_bls12381.wasm"}
CONTROL_FLOW = TESTS / "fixtures" / "control_flow_bn128.wasm"
CONSTANTS = TESTS / "fixtures" / "constants_bn128.wasm"
CALM = {"mode": 0, "x": 5, "place": 1, "pick": 2, "values": [12, 18, 3, 4]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "programs-1"


def edges(r):
    """Values beside each point where circom's form of a number, or ours, changes."""
    points = [0, 254, r // 2, *(1 << n for n in (5, 6, 12, 31, 32, 62, 63, 64, 128, 192, 253))]
    return sorted({sign * (x + d) % r for x in points for d in (-1, 0, 1) for sign in (1, -1)})


def draw(rng, r):
    bits = rng.choice([1, 4, 8, 31, 62, 64, 121, 128, 190, 256])
    limbs = sum(rng.choice([0, 1, 2**63, 2**64 - 1]) << 64 * i for i in range(rng.randrange(5)))
    return (
        rng.choice([rng.getrandbits(bits), -rng.getrandbits(bits), limbs, *rng.sample(edges(r), 1)])
        % r
    )


def by_program(circuit, inputs):
    """The witness, or None if the program gives the run up."""
    room = np.full_like(Witness.new_room(circuit.wires), 7)
    if (witness := circuit.generator.compiled.run(circuit(inputs)._inputs, room)) is None:
        return None
    values = witness.values()
    assert witness.wide_count == (values[:, 1:].any(axis=1) | (values[:, 0] > 1)).sum()
    return values.tobytes()


def by_wasmtime(circuit, inputs):
    """The witness, or None if the module fails."""
    job = (circuit(inputs)._inputs, circuit.curve, circuit.wires, Witness.new_room(circuit.wires))
    try:
        return circuit.generator.reference().run(lambda x: x.run(*job)).values().tobytes()
    except cz.CuzkError:
        return None


def agrees(circuit, inputs):
    """Requires the same outcome of both, and returns whether that is a witness."""
    ours = by_program(circuit, inputs)
    is_same = ours == by_wasmtime(circuit, inputs)  # pytest would be slow to show a difference.
    assert is_same, inputs
    return ours is not None


def changed(rng, value, r, share):
    if isinstance(value, dict):
        return {name: changed(rng, item, r, share) for name, item in value.items()}
    if isinstance(value, list):
        return [changed(rng, item, r, share) for item in value]
    return rng.choice([draw(rng, r), int(value) ^ 1]) if rng.random() < share else value


def test_every_operator_on_edge_and_random_values(curve, rng):
    circuit = cz.load_wasm(TESTS / "fixtures" / OPERATORS[curve])
    [interpreted] = circuit.generator.compiled.interpreted()
    assert interpreted.startswith("all_after_a_branch")
    pairs = [(x, rng.choice(edges(curve.r))) for x in edges(curve.r)]
    pairs += [(y, x) for x, y in pairs] + [(x, x) for x, _ in pairs[::4]]
    pairs += [(draw(rng, curve.r), draw(rng, curve.r)) for _ in range(100 * ROUNDS)]
    assert all(agrees(circuit, {"a": a, "b": b}) for a, b in pairs)


def test_branches_loops_recursion_and_indices_that_depend_on_inputs(rng):
    circuit = cz.load_wasm(CONTROL_FLOW)
    interpreted = {name.split("_")[0] for name in circuit.generator.compiled.interpreted()}
    assert {"gcd", "rotated", "Choice", "Magnitude", "Quotient"} <= interpreted
    assert not interpreted & {"around", "Powers", "Long", "Merged", "ControlFlow"}
    for _ in range(40 * ROUNDS):
        values = [draw(rng, BN254.r) for _ in range(5)]
        places = {"place": rng.randrange(3), "pick": rng.randrange(3)}
        assert agrees(circuit, CALM | places | {"x": values[0], "values": values[1:]})


@pytest.mark.parametrize(
    ("change", "has_witness"),
    [
        ({"x": 0}, True),
        ({"mode": 1, "x": 99}, True),
        ({"mode": 1, "x": 100}, False),
        ({"mode": 2, "x": 7}, True),
        ({"mode": 2, "x": 0}, False),
        ({"mode": 3, "x": 3}, True),  # It reads the variable that follows the array.
        ({"mode": 3, "x": -1}, True),
        ({"mode": 4, "x": 900}, True),
    ],
)
def test_assertions_and_traps_count_only_on_the_side_that_is_taken(change, has_witness):
    assert agrees(cz.load_wasm(CONTROL_FLOW), CALM | change) == has_witness


@pytest.mark.parametrize(
    "change",
    [
        {"mode": 3, "x": 50},
        {"mode": 3, "x": -50},
        {"mode": 3, "x": 2**32 + 1},
        {"mode": 4, "x": 1500},
        {"place": -1},
        {"place": -9},
        {"place": 3},
    ],
)
def test_what_the_program_cannot_tell_is_left_to_wasmtime(change):
    circuit, inputs = cz.load_wasm(CONTROL_FLOW), CALM | change
    assert by_program(circuit, inputs) is None
    witness = circuit(inputs).witness(BN254)
    assert witness.values().tobytes() == by_wasmtime(cz.load_wasm(CONTROL_FLOW), inputs)
    assert "ran in wasmtime" in witness.notes[0]


@pytest.mark.parametrize(("mode", "name"), [(3, "x"), (0, "place"), (0, "pick")])
def test_no_index_outside_its_array_gives_another_witness(mode, name):
    circuit = cz.load_wasm(CONTROL_FLOW)
    for index in range(-40, 40):
        inputs = CALM | {"mode": mode, name: index}
        is_right = by_program(circuit, inputs) in (None, by_wasmtime(circuit, inputs))
        assert is_right, index


def test_a_signal_that_these_inputs_leave_unassigned_is_zero_as_in_snarkjs(tmp_path):
    circuit = cz.load_wasm(CONTROL_FLOW)
    circuit(CALM | {"x": 4, "place": 0}).values(BN254)
    (tmp_path / "in.json").write_text(json.dumps(CALM))
    assert snarkjs("wtns", "calculate", CONTROL_FLOW, tmp_path / "in.json", tmp_path / "w")[0]
    by_wasmtime(circuit, CALM | {"x": 4, "place": 0})
    theirs = split_sections((tmp_path / "w").read_bytes())[1][2]
    assert by_program(circuit, CALM) == by_wasmtime(circuit, CALM) == theirs


def test_whole_arrays_are_compiled_even_with_unassigned_signals_in_them():
    circuit = cz.load_wasm(TESTS / "fixtures" / "whole_arrays.wasm")
    assert circuit.generator.compiled.interpreted() == []
    expected = [16, 81, 0, 0]
    assert agrees(circuit, {"x": [2, -3], "expected": expected})
    for place in range(4):
        wrong = [value + (i == place) for i, value in enumerate(expected)]
        assert not agrees(circuit, {"x": [2, -3], "expected": wrong})


@pytest.mark.parametrize("has_room", [True, False])
def test_what_components_compute_from_constants_is_folded_if_there_is_room(
    has_room, rng, monkeypatch
):
    if not has_room:
        monkeypatch.setattr(compiled, "MOST_NODES_OF_TEMPLATE", 200)
    circuit, r, base = cz.load_wasm(CONSTANTS), BN254.r, 1 << 100
    for _ in range(3):
        base = (base + 1) * pow(base, -1, r) % r
    routines = circuit.generator.compiled._program.routines().tobytes()
    assert (base.to_bytes(32, "little") in routines) == has_room
    inputs = {"start": 0, "overrun_from": 5}
    assert all(agrees(circuit, inputs | {"x": rng.randrange(r)}) for _ in range(5 * ROUNDS))
    # Each of these makes one of the components divide by zero.
    assert not any(agrees(circuit, inputs | {"x": x}) for x in (0, -1, -2, -5))


def test_loops_that_fill_an_array_from_any_place():
    circuit = cz.load_wasm(CONSTANTS)
    for start in range(8):
        assert agrees(circuit, {"x": 1, "start": start, "overrun_from": 5})
    # These loops start below the array, or overwrite their own counter.
    for start, overrun_from in [(-1, 5), (0, 0), (0, 3)]:
        assert by_program(circuit, {"x": 1, "start": start, "overrun_from": overrun_from}) is None
    assert agrees(circuit, {"x": 1, "start": 0, "overrun_from": 4})


def test_wasmtime_hands_over_a_witness_in_pieces(case, monkeypatch):
    monkeypatch.setattr(machine, "_VALUES_AT_ONCE", 32)
    ours = by_wasmtime(cz.load_wasm(case / "circuit.wasm"), TESTS / "fixtures" / "mixed.input.json")
    assert ours == split_sections((case / "witness.wtns").read_bytes())[1][2]


def test_an_early_module_raises_a_value_to_itself_in_its_own_way():
    circuit = cz.load_wasm(TESTS / "fixtures" / "own_power.wasm")
    is_same = circuit(x=3).values(BN254).tobytes() == by_wasmtime(circuit, {"x": 3})
    assert is_same


def test_a_failed_assertion_comes_before_a_later_endless_loop():
    zero = -long_of(0) * pow(5, -9000, 1 << 16) % (1 << 16)
    assert long_of(zero) == 0
    statement = cz.load_wasm(CONTROL_FLOW)(CALM | {"mode": 5, "values": [1, 2, 3, zero]})
    with pytest.raises(cz.CuzkError, match=r"assertion or constraint failed\n.*ControlFlow"):
        statement.values(BN254)


def long_of(x):
    for i in range(9000):
        x = (x * 5 + i) % 65536
    return x


def test_ctrl_c_stops_an_endless_loop_in_the_program():
    circuit = cz.load_wasm(CONTROL_FLOW)
    statement, main = circuit(CALM | {"mode": 5}), threading.main_thread().ident
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
        statement.values(BN254)
    assert circuit.generator._reference is None and agrees(circuit, CALM)


@pytest.mark.parametrize("name", [*CIRCUITS.split(), "sha256_bn128", "custom_gates_bn128"])
def test_outside_circuits_on_changed_inputs(name, rng, tmp_path):
    circuit = cz.load_wasm(unpacked(f"circuits/{name}/circuit.wasm", tmp_path))
    inputs = json.loads(external(f"circuits/{name}/input.json").read_text())
    assert agrees(circuit, inputs)
    for share in [0.002, 0.1, 0.5, 1] * 2 * ROUNDS:
        agrees(circuit, changed(rng, inputs, circuit.curve.r, share))


@pytest.mark.parametrize("name", ["rsa2048", "sha256_512", "zkemail"])
def test_large_outside_circuits(name, rng, tmp_path):
    circuit = cz.load_wasm(unpacked(f"large/{name}/circuit.wasm", tmp_path))
    inputs = json.loads(external(f"large/{name}/input.json").read_text())
    cz.save_witness(circuit(inputs), tmp_path / "w.wtns")
    digest = hashlib.sha256((tmp_path / "w.wtns").read_bytes()).hexdigest()
    assert digest == external(f"large/{name}/witness.sha256").read_text().split()[0]
    assert circuit.generator._reference is None
    for share in [0.002, 0.01] * ROUNDS:
        agrees(circuit, changed(rng, inputs, BN254.r, share))


@pytest.mark.parametrize("limit", ["MOST_STEPS", "MOST_NODES", "MOST_NODES_OF_TEMPLATE"])
def test_a_template_past_a_limit_is_interpreted(limit, monkeypatch):
    monkeypatch.setattr(compiled, limit, 5000)
    circuit = cz.load_wasm(CONTROL_FLOW)
    assert any(name.startswith("Long") for name in circuit.generator.compiled.interpreted())
    assert agrees(circuit, CALM)


def test_a_log_past_its_limit_is_printed_once_and_whole(monkeypatch, capsys):
    circuit = cz.load_wasm(TESTS / "fixtures" / "matrix.wasm")
    monkeypatch.setattr(compiled, "MOST_LOG_BYTES", 40)
    circuit(rows=range(12), scale=2, secret=100).values(BN254)
    assert capsys.readouterr().out == "2\n100\n" and circuit.generator._reference is not None


def without_names(code):
    """circom writes the section of names last."""
    name = code.rindex(b"\4name")
    return code[: code.rindex(b"\0", 0, name)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (without_names, "it lacks the names that circom gives to its functions"),
        (lambda x: x.replace(b"Fr_bxor", b"Fr_bxer"), "field routines"),
    ],
)
def test_a_module_that_cannot_be_compiled_runs_in_wasmtime_and_says_why(change, reason, tmp_path):
    (tmp_path / "c.wasm").write_bytes(change(WASM.read_bytes()))
    with cz.Prover(cz.load_key(example.KEY), "cpu") as prover:
        slow, fast = (prover.run([cz.load_wasm(x)(INPUT)]) for x in (tmp_path / "c.wasm", WASM))
    assert slow.proofs[0].public == fast.proofs[0].public and not fast.notes
    [note] = slow.notes
    assert "ran in wasmtime" in note and reason in note


@pytest.fixture
def traced(monkeypatch):
    """Lists each module that is traced. Every program is cached, however quick."""
    calls, trace = [], compiled.CompiledGenerator._trace
    monkeypatch.setattr(program_cache, "LEAST_SECONDS", 0)
    monkeypatch.setattr(compiled.CompiledGenerator, "_trace", lambda x: calls.append(trace(x)))
    return calls


def test_a_cached_program_gives_the_same_witness_and_is_the_same_for_everyone(traced, cache):
    first = cz.load_wasm(CONTROL_FLOW)
    [entry] = cache.iterdir()
    stored = entry.read_bytes()
    assert stored.startswith(b"cuzk-nb witness program 1\n") and agrees(first, CALM)
    assert stored.endswith(first.generator.compiled._program.routines().tobytes())
    again = cz.load_wasm(CONTROL_FLOW)
    assert agrees(again, CALM | {"x": -3}) and len(traced) == 1
    assert again.generator.compiled.interpreted() == first.generator.compiled.interpreted()


@pytest.mark.parametrize(
    "damage", [lambda x: x[:-1], lambda x: x[:99] + b"\xff" * 9 + x[108:], lambda x: b""]
)
def test_a_damaged_entry_is_compiled_again(traced, cache, damage):
    cz.load_wasm(CONTROL_FLOW)
    [entry] = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert agrees(cz.load_wasm(CONTROL_FLOW), CALM) and len(traced) == 2
    cz.load_wasm(CONTROL_FLOW)
    assert len(traced) == 2


def test_the_cache_keeps_within_its_bound(traced, cache, monkeypatch):
    monkeypatch.setenv("CUZK_NB_PROGRAM_CACHE_MIB", "0")
    cz.load_wasm(CONTROL_FLOW)
    assert not cache.exists()
    cache.mkdir(parents=True)
    (cache / "old.program").write_bytes(bytes(1 << 20))
    monkeypatch.setenv("CUZK_NB_PROGRAM_CACHE_MIB", "1")
    cz.load_wasm(FIXTURES[BN254] / "circuit.wasm")
    assert [len(entry.stem) for entry in cache.iterdir()] == [64]
