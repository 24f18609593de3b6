"""`%%circom`, with the real circom2 and with scripts that stand in for a compiler."""

import gc
import io
import os
import pickle
import re
import shlex
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from IPython.core.error import UsageError
from IPython.utils.capture import capture_output
from support import ROOT, TESTS, unavailable
from test_magics import loaded_extension

import cuzk_nb as cz
from cuzk_nb.circuits.circom.compiler import R1CS, STEM, SYM, WASM

CIRCOM2 = TESTS / "node_modules" / ".bin" / "circom2"
PRODUCT = TESTS / "fixtures" / "product"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """IPython in an empty folder, with no compiler on the PATH but those in `bin`."""
    for name in ("bin", "work", "temporary"):
        (tmp_path / name).mkdir()
    for tool in filter(None, map(shutil.which, ("node", "cp", "mkdir", "sleep"))):
        (tmp_path / "bin" / Path(tool).name).symlink_to(tool)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("CUZK_NB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.chdir(tmp_path / "work")
    with loaded_extension() as shell:
        yield shell


@pytest.fixture
def real(shell, tmp_path):
    if not shutil.which("node") or not CIRCOM2.exists():
        unavailable("needs Node and circom2, which `make test` installs where npm is present")
    (tmp_path / "bin" / "circom2").symlink_to(CIRCOM2)


@pytest.fixture
def script(tmp_path):
    """Installs a compiler that runs shell commands, and then outputs the product's circuit."""

    def install(commands="", version="circom compiler 2.1.9", name="circom"):
        source = shlex.quote(str(PRODUCT))
        (path := tmp_path / "bin" / name).write_text(
            f"""#!/bin/sh
            if [ "$1" = --version ]; then echo {version}; exit; fi
            cd {shlex.quote(str(tmp_path))}; echo >> runs
            {commands}
            while [ "$1" != -o ]; do shift; done
            cd "$2"; mkdir {STEM}_js
            cp {source}/circuit.r1cs {R1CS}; cp {source}/circuit.sym {SYM}
            cp {source}/circuit.wasm {WASM}"""
        )
        path.chmod(0o755)

    return install


def circom(shell, body, line="-o circuit"):
    with capture_output() as captured:
        shell.run_cell_magic("circom", line, body)
    return captured


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_the_documented_cell_is_proved_without_flags(shell, real, tmp_path):
    [cell] = re.findall(r"```circom\n(.*?)```", (ROOT / "docs/notebooks.md").read_text(), re.S)
    with capture_output() as captured:
        shell.run_cell(cell).raise_error()
    [(kind, text)] = captured.outputs[-1].data.items()
    assert kind == "text/plain" and "circuit on bn254: 1 constraint, 4 wires, 1 public" in text
    assert "main.c" in text
    shutil.rmtree(tmp_path / "cache")
    shell.run_cell("%%prove -o run\ncircuit(a=3, b=11)").raise_error()
    circuit, run = shell.user_ns["circuit"], shell.user_ns["run"]
    assert run.verified and run.proofs[0].public == circuit({"a": 3, "b": 11}).public == [33]
    with pytest.raises(cz.CuzkError, match="missing input b"):
        circuit(a=3)

    cz.save_r1cs(circuit, r1cs := io.BytesIO())
    cz.save_key(cz.setup(circuit), key := io.BytesIO())
    sent = pickle.loads(pickle.dumps(circuit(a=2, b=5)))
    assert sent.circuit is None
    with cz.Prover(cz.load_key(key.getvalue(), r1cs=r1cs.getvalue())) as prover:
        run = prover.run([sent, cz.load_wasm(circuit.wasm)(a=4, b=5)])
    assert [proof.public for proof in run.proofs] == [[10], [20]]


def test_includes_the_curve_and_the_level_reach_the_compiler(shell, real, tmp_path):
    library = tmp_path / "a <b>; touch x"
    write(library / "gates/scale.circom", 'pragma circom 2.0.0; include "../factor.circom";')
    write(library / "factor.circom", "pragma circom 2.0.0; function factor() { return 5; }")
    write("../above.circom", "pragma circom 2.0.0; function offset() { return 1; }")
    write(tmp_path / "temporary/above.circom", "a stranger's file")
    body = """include "gates/scale.circom"; include "../above.circom";
        template T() { signal input a; signal s <== a + offset(); signal output b;
            b <== factor() * s * s; }
        component main = T();"""
    line = f"-o circuit -l {shlex.quote(str(library))} --curve bls12-381"
    warnings = circom(shell, body, f"{line} --O0").stderr
    assert "the cell does not include pragma" in warnings and STEM not in warnings
    first = shell.user_ns["circuit"]
    assert (str(first.curve), first.constraints, first(a=2).public) == ("bls12-381", 2, [45])
    cached = circom(shell, body, f"{line} --O0").stderr
    assert warnings == "cuzk-nb: compiling with circom2\n" + cached

    write(library / "factor.circom", "pragma circom 2.0.0; function factor() { return 7; }")
    circom(shell, body, f"{line} --O2")
    second = shell.user_ns["circuit"]
    assert (second.constraints, second(a=2).public, first(a=2).public) == (1, [63], [45])


def test_errors_name_the_line_of_the_cell_or_of_the_included_file(shell, real, tmp_path):
    cube = "template T() {\nsignal input a;\nsignal output b <== a * a * a;\n}\n"
    write("cube.circom", f"pragma circom 2.0.0;\n{cube}")
    for body, message in [
        (cube, r"(?s)Non quadratic.*line 5 of the cell, column \d+.*5 │ signal output b"),
        ('include "cube.circom";\n', re.escape(f'"{Path.cwd()}/cube.circom":4:')),
        ('\ninclude "absent.circom";\n', r"absent.circom .*not been found\n.*line 4 of the cell"),
    ]:
        with pytest.raises(UsageError, match=message) as error:
            circom(shell, f"pragma circom 2.0.0;\n{body}component main = T();")
        assert "\x1b" not in str(error.value) and STEM not in str(error.value)
    assert "circuit" not in shell.user_ns and not list(tmp_path.glob("temporary/cuzk*"))


def test_the_cache_misses_exactly_when_the_result_could_differ(shell, script, tmp_path):
    def compiles(line="", body='include /* why */ "a.circom"; // include "unused.circom";'):
        write(runs := tmp_path / "runs", "")
        circom(shell, body, f"-l lib {line}")
        return bool(runs.read_text())

    script()
    write("lib/a.circom", 'include "deep/b.circom";')
    write("lib/deep/b.circom", 'include "../a.circom"; include "c.circom";')
    write("lib/deep/c.circom", "one")
    assert compiles() and not compiles() and not compiles("-o other")
    write("unused.circom", "anything")
    assert not compiles()
    write("lib/deep/c.circom", "two")
    assert compiles() and not compiles()
    write("a.circom", "this one is found first")
    assert compiles() and compiles("--O2") and compiles("--curve bls12-381") and compiles(body="x")
    script(version="circom compiler 2.2.0")
    assert compiles() and not compiles()
    for entry in tmp_path.glob("cache/circom-1/*"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert compiles() and not compiles()

    script("echo edited > work/a.circom")
    write("a.circom", "original")
    assert compiles()
    write("a.circom", "original")
    assert compiles()


def test_the_cache_is_bounded_and_temporary_files_go(shell, script, tmp_path, monkeypatch):
    script()
    write(old := tmp_path / "cache/circom-1/old.build", "x" * (1 << 20))
    monkeypatch.setenv("CUZK_NB_CIRCOM_CACHE_MIB", "1")
    circom(shell, "x")
    assert not old.exists() and len(list(old.parent.glob("*.build"))) == 1
    assert list(tmp_path.glob("temporary/cuzk*"))
    del shell.user_ns["circuit"]
    gc.collect()
    assert not list(tmp_path.glob("temporary/cuzk*"))


def test_an_interrupt_stops_the_compiler(shell, script, tmp_path):
    script("echo $$ > pid; sleep 0.1; kill -INT $PPID; exec sleep 20")
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        circom(shell, "x")
    with suppress(ChildProcessError):  # It may have been collected already.
        os.waitpid(int((tmp_path / "pid").read_text()), 0)
    assert time.monotonic() - start < 15
    assert not [*tmp_path.glob("temporary/cuzk*"), *tmp_path.glob("cache/circom-1/*")]


def test_a_missing_or_broken_compiler_and_bad_flags_are_explained(shell, script):
    def refused(message, line=""):
        with pytest.raises(UsageError, match=message):
            circom(shell, "x", line)

    refused("no `circom` or `circom2` .*npm install -g circom2")
    refused("-l: there is no folder absent", "-l absent")
    refused("unknown curve 'pallas'", "--curve pallas")
    script(version="0.5.46")
    refused("not a working circom 2.*0.5.46.*npm install")
    script("kill -KILL $$", name="circom2")
    refused("circom2 was killed by signal 9")
    script("exit 0")
    refused("did not write the circuit")
