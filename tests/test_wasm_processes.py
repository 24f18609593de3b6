"""Witness generators in forked processes, and under a limit on address space."""

import shutil
import subprocess
import sys

import pytest
from support import TESTS
from test_compiled import without_names
from test_wasm_limits import module

PRODUCT = TESTS / "fixtures" / "product" / "circuit.wasm"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and `ulimit -v`")


def output_of(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("change", [bytes, without_names], ids=["compiled", "in wasmtime"])
def test_a_pool_works_after_its_parent_has_loaded_a_generator(change, tmp_path):
    shutil.copy(PRODUCT.with_suffix(".r1cs"), tmp_path)
    (wasm := tmp_path / PRODUCT.name).write_bytes(change(PRODUCT.read_bytes()))
    program = """
import multiprocessing, sys
import cuzk_nb as cz

parents = cz.load_wasm(sys.argv[1])
parents(a=1, b=1).public

def with_the_parents(a):
    return parents(a=a, b=2).public

def with_its_own(a):
    return cz.load_wasm(sys.argv[1])(a=a, b=3).public

def with_a_statement(statement):
    return statement.public

with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(with_the_parents, [1, 2]).get(30))
    print(pool.map_async(with_its_own, [1, 2]).get(30))
    statements = pool.map_async(parents, [{"a": 1, "b": 5}, {"a": 2, "b": 5}]).get(30)
    print(pool.map_async(with_a_statement, statements).get(30))
"""
    assert output_of(program, wasm) == "[[2], [4]]\n[[3], [6]]\n[[5], [10]]\n"


def test_several_machines_run_and_grow_under_a_limit_on_address_space(tmp_path):
    """Each machine grows by 64 MiB, and then waits in its log until all eight are running."""
    grow = "(if (i32.lt_s (memory.grow (i32.const 1024)) (i32.const 0)) (then unreachable))"
    (tmp_path / "c.wasm").write_bytes(module(init=f"(param i32) {grow} (call $log_value)"))
    program = """
import resource, sys, threading
from concurrent.futures import ThreadPoolExecutor
import cuzk_nb as cz
from cuzk_nb.circuits.circom import log

with open("/proc/self/statm") as sizes:
    limit = int(sizes.read().split()[0]) * resource.getpagesize() + (3 << 30)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(cz.load_wasm(sys.argv[1])(a=3, b=11).public)

all_running = threading.Barrier(8, timeout=30)
log.print = lambda _: all_running.wait()
statement = cz.load_wasm(sys.argv[2])(x=1)
with ThreadPoolExecutor(8) as pool:
    print(sum(pool.map(lambda _: int(statement.values(statement.curve).sum()), range(8))))
"""
    assert output_of(program, PRODUCT, tmp_path / "c.wasm") == f"[33]\n{8 * 149}\n"
