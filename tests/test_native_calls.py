"""What every call into the CPU library promises: it hears Ctrl-C, and needs little stack."""

import ctypes
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.kernels import library
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.script import Script
from cuzk_nb.kernels.steps import Buffer, Launch


def signalled_script(threads, items, products):
    """A script that gets SIGINT in its first step, and the elements that its second changes."""
    elements = np.tile(Point.generator(BN254.g1).words[4:], (items, 1))
    script = Script(threads, timed=False)
    script.call(ctypes.cast(ctypes.CDLL(None)["raise"], ctypes.c_void_p).value, signal.SIGINT)
    script.on_host("work", [Launch("repeat_products", BN254, items, Buffer.of(elements), products)])
    untouched = elements.copy()
    return script, lambda: int((elements != untouched).any(axis=1).sum())


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_long_call_and_all_its_threads(threads):
    items = 1 << 14
    script, count_done = signalled_script(threads, items, 1 << 16)  # half a minute of work
    with pytest.raises(KeyboardInterrupt):
        script.run()
    done = count_done()
    assert cz.ntt([1] * 4096)[:2] == [4096, 0]
    assert count_done() == done < items // 2


def test_a_call_goes_on_after_a_handler_that_does_not_raise():
    items, heard = 1 << 8, []
    script, count_done = signalled_script(2, items, 1 << 16)
    previous = signal.signal(signal.SIGINT, lambda *_: heard.append(cz.ntt([1, 0])))
    try:
        script.run()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert heard == [[1, 1]] and count_done() == items


def test_kernels_that_loop_on_one_thread_keep_checking_for_signals(monkeypatch, tmp_path):
    @cz.circuit
    def flat(x: cz.Private):
        for _ in range(3 << 13):
            x = x * x
        return x

    checks, fewest, run = Counter(), {}, library.run

    @ctypes.CFUNCTYPE(ctypes.c_int)
    def count_check():
        checks["in this call"] += 1
        return 0

    def counting_run(launches, *arguments, **keywords):
        checks.clear()
        run(launches, *arguments, **keywords)
        for name in {launch.kernel for launch in launches}:
            fewest[name] = min(checks.total(), fewest.get(name, checks.total()))

    always = (ctypes.c_void_p * 4)(
        *library._interpreter()[:2], ctypes.cast(count_check, ctypes.c_void_p), 0
    )
    monkeypatch.setattr(library, "_interpreter", lambda: always)
    monkeypatch.setattr(library, "run", counting_run)
    cz.save_r1cs(flat, tmp_path / "flat.r1cs")
    cz.save_key(cz.setup(tmp_path / "flat.r1cs", backend="cpu"), tmp_path / "flat.zkey")
    cz.load_key(tmp_path / "flat.zkey")
    assert flat(1).public == [1]
    for kernel in (
        "read_constraints",
        "add_transposed",
        "compress_rows",
        "add_trace",
        "run_program",
    ):
        assert fewest[kernel] >= 4, kernel


@pytest.mark.skipif(sys.platform != "linux", reason="sets the default attributes of threads")
def test_setup_proving_and_verification_fit_the_stacks_of_musl():
    code = """
import ctypes
from concurrent.futures import ThreadPoolExecutor
import cuzk_nb as cz

def nested(depth):
    inner = nested(depth - 1) if depth > 1 else lambda x: x
    return cz.subcircuit(lambda x: inner(x * x + 1))

def statement(curve):
    deepest = nested(200)

    @cz.circuit(curve=curve)
    def chain(x: cz.Private):
        for _ in range(20):
            x = deepest(x)
        return x

    assert chain.wires  # Tracing happens here, on the main thread.
    return chain, chain(3)

def prove(circuit, statement):
    key = cz.setup(circuit, backend="cpu")
    proof = cz.Prover(key, "cpu").prove(statement, cz.Tuning(threads=3))
    return cz.verify(key, proof)

cases = [statement(curve) for curve in ("bn254", "bls12-381")]

# This holds for Python's threads and the library's. The guard is too wide for a frame to jump.
libc, attributes = ctypes.CDLL(None), (ctypes.c_uint64 * 16)()
assert libc.pthread_attr_init(attributes) == 0
assert libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(128 << 10)) == 0
assert libc.pthread_attr_setguardsize(attributes, ctypes.c_size_t(1 << 20)) == 0
assert libc.pthread_setattr_default_np(attributes) == 0
with ThreadPoolExecutor(1) as pool:
    print([pool.submit(prove, *case).result() for case in cases])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[True, True]\n"
