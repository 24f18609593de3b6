"""Modules that circom would never write: too large, of the wrong shape, or without an end."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import wasmtime
from support import FIXTURES
from test_formats import refusal

import cuzk_nb as cz
from cuzk_nb.circuits.circom import machine, messages
from cuzk_nb.curves import BN254
from cuzk_nb.kernels import library

PRIME = "".join(f"\\{byte:02x}" for byte in BN254.r.to_bytes(32, "little"))
GOOD = {
    "memory": '(memory (export "memory") 1)',
    "extra": "",
    "start": "",
    "init": "(param i32)",
    "getFieldNumLen32": "(result i32) i32.const 8",
    "getRawPrime": "(memory.copy (i32.const 0) (i32.const 32) (i32.const 32))",
    "getWitnessSize": "(result i32) i32.const 149",
    "getInputSize": "(result i32) i32.const 1",
    "getInputSignalSize": "(param i32 i32) (result i32) i32.const 1",
    "getMessageChar": "(result i32) i32.const 0",
    "readSharedRWMemory": "(param i32) (result i32) (i32.load (i32.mul (local.get 0) (i32.const 4)))",  # noqa: E501
    "writeSharedRWMemory": "(param i32 i32)",
    "setInputSignal": "(param i32 i32 i32)",
    "getWitness": "(param i32) (memory.copy (i32.const 0) (i32.const 64) (i32.const 32))",
}
LOG_AND_SPIN = "(call $log_value) (loop $again (br $again))"


def module(imports="", **changes):
    """A generator of one input, whose wires are all 1. A change to None leaves a function out."""
    parts = {name: text for name, text in (GOOD | changes).items() if text is not None}
    memory, extra, start = (parts.pop(name) for name in ("memory", "extra", "start"))
    functions = "".join(f'(func (export "{name}") {body})' for name, body in parts.items())
    text = f"""(module
        (import "runtime" "printErrorMessage" (func $error))
        (import "runtime" "showSharedRWMemory" (func $log_value)) {imports}
        {memory} {extra} (data (i32.const 32) "{PRIME}\\01")
        (func $start {start}) (start $start) {functions})"""
    return bytes(wasmtime.wat2wasm(text))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "c.wasm"


def witness(path):
    return cz.load_wasm(path)(x=1).values(BN254)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"getWitnessSize": "(result i32) i32.const -1"}, "at most 2,048 wires and inputs"),
        ({"getWitnessSize": "(result i32) i32.const 2049"}, "got 2,049 and 1"),
        ({"getInputSize": "(result i32) i32.const -1"}, "got 149 and -1"),
        ({"getWitnessSize": "(result f32) f32.const 1"}, "no getWitnessSize of the usual type"),
        ({"init": ""}, "no init of the usual type"),
        ({"getInputSignalSize": "(result i32) i32.const 1"}, "no getInputSignalSize of the usual"),
        ({"getInputSignalSize": None}, "no getSharedRWMemoryStart"),
        ({"memory": "(memory 1)"}, "has no memory"),
        ({"extra": "(memory 1)"}, "memory count too high"),
        ({"extra": "(table 2000000 funcref)"}, "exceeds table limits"),
        ({"extra": "(memory 1 1 shared)"}, "not a valid WebAssembly module"),
        ({"start": "(call $start)"}, "call stack exhausted"),
        (
            {"start": "(call $error)", "getMessageChar": "(result i32) (call $error) i32.const 0"},
            "a message within a message",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_module_that_cannot_be_used(path, change, message):
    assert message in refusal(cz.load_wasm, path, module(**change))


def test_memory_is_bounded_at_the_start_and_as_it_grows(path, monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 100 << 16)
    large = module(memory='(memory (export "memory") 101)')
    assert "of memory, but the host has" in refusal(cz.load_wasm, path, large)
    grow = (
        "(param i32) (if (i32.lt_s (memory.grow (i32.const {})) (i32.const 0)) (then unreachable))"
    )
    path.write_bytes(module(init=grow.format(99)))
    assert witness(path)[:, 0].all()
    path.write_bytes(module(init=grow.format(100)))
    with pytest.raises(cz.CuzkError, match=r"c\.wasm: the witness generator stopped"):
        witness(path)


@pytest.fixture
def on_log(monkeypatch):
    """Sets what happens when a module logs a value."""
    return lambda act: monkeypatch.setattr(messages.Messages, "on_log_value", lambda *_: act())


@pytest.mark.parametrize("function", ["start", "getRawPrime", "init", "setInputSignal"])
@pytest.mark.parametrize("in_a_run", [False, True])
def test_ctrl_c_stops_a_module_that_never_returns(path, on_log, function, in_a_run):
    on_log(lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
    path.write_bytes(module(**{function: f"{GOOD[function]} {LOG_AND_SPIN}"}))
    prover = cz.Prover(cz.load_key(FIXTURES[BN254] / "circuit.zkey"), "cpu")
    with pytest.raises(KeyboardInterrupt):
        prover.prove(cz.load_wasm(path)(x=1)) if in_a_run else witness(path)
    assert cz.verify(prover.key, prover.prove(FIXTURES[BN254] / "witness.wtns"))


def test_a_run_that_was_cancelled_just_before_does_not_begin(path, on_log):
    on_log(sys.exit)
    path.write_bytes(module(init="(param i32) (call $log_value)"))
    statement, cancellation = cz.load_wasm(path)(x=1), library.Cancellation()
    cancellation.cancel()
    statement.interrupt()

    def synthesize():
        with cancellation.watching():
            statement.values(BN254)

    with ThreadPoolExecutor(1) as pool, pytest.raises(library.Stopped):
        pool.submit(synthesize).result()


def test_another_runs_interrupt_does_not_fail_this_one(path, on_log):
    path.write_bytes(module(init="(param i32) (call $log_value)"))
    acts = [lambda: statement.interrupt(), lambda: None]
    on_log(lambda: acts.pop(0)())
    statement = cz.load_wasm(path)(x=1)
    assert statement.values(BN254)[:, 0].all() and not acts
