"""A program written against c8bc55c keeps working, and the files that it stored still open.

This uses only the public interface and no other test's code, so that it passes untouched however
the package is rearranged. If it fails, mend the package. `released/store.py` made the files.
"""

import gzip
import hashlib
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from jupyter_client.manager import start_new_kernel
from released import circuits
from released.circuits import cube

import cuzk_nb as cz

RELEASED = Path(__file__).parent / "released"
STORED = RELEASED / "stored"
PINS = json.loads((STORED / "pins.json").read_text())
SUMMARY = json.loads((STORED / "trace.summary.json").read_text())

NAMES = """
    CuzkError Job Private Proof Prover Public Tuning assert_equal assert_range batch_add
    best_backend calldata circuit compare dense from_bits is_zero less_than load_key load_proof
    load_timeline load_vk load_wasm merkle_root msm ntt porep poseidon save_key save_proof save_r1cs
    save_timeline save_vk save_witness select setup sha256 subcircuit to_bits tune verify
"""

KNOBS = {
    "preset": ["fast", "phase7", "phase8", "phase9", "phase10", "phase12"],
    "concurrency": [2],
    "gpu_workers": [3],
    "threads": [1],
    "prestage": ["off", "pinned", "async"],
    "lock": ["coarse", "narrow", "two-lock", "none"],
    "residency": ["resident", "streamed", "auto"],
    "tables": ["auto", "always", "never"],
    "msm_sync": ["per-batch", "deferred"],
    "host_stages": ["evaluate", "prep,g2", "all", "none"],
    "finalizer": ["inline", "background"],
    "queue_depth": [1],
    "host_memory": ["1GiB", 1 << 30],
    "device_memory": ["1GiB", 1 << 30],
}

PRESET_KNOBS = ["gpu_workers", "lock", "prestage", "msm_sync", "finalizer", "residency"]
PRESETS = {
    "fast": [2, "narrow", "async", "deferred", "background", "auto"],
    "phase7": [1, "coarse", "off", "per-batch", "inline", "streamed"],
    "phase8": [2, "narrow", "off", "per-batch", "inline", "streamed"],
    "phase9": [2, "narrow", "pinned", "deferred", "inline", "streamed"],
    "phase10": [3, "two-lock", "pinned", "deferred", "inline", "streamed"],
    "phase12": [2, "narrow", "pinned", "deferred", "background", "streamed"],
}
RECORDED = [*PRESETS, "starved", "pageable", "per-batch"]

CLIENT = {"processes": False, "n_workers": 1, "threads_per_worker": 1}
CLIENT |= {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def copy_users_files(folder):
    """The circom circuit and the stored files, as copies that a test cannot damage."""
    shutil.copytree(RELEASED / "circom", folder, dirs_exist_ok=True)
    shutil.copytree(STORED, folder, dirs_exist_ok=True)
    shutil.copy(RELEASED / "circuits.py", folder)
    (folder / "input.json").write_text('{"a": 3, "b": "11"}')
    (folder / "daemon.log").write_bytes(gzip.decompress((STORED / "daemon.log.gz").read_bytes()))


@pytest.fixture(autouse=True)
def in_users_folder(tmp_path, monkeypatch):
    copy_users_files(tmp_path)
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text())


def sha256_of(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def assert_is_the_stored_summary(summary):
    assert summary.keys() >= SUMMARY.keys()
    for name in ("version", "devices", "estimated", "partitions", "gaps", "workers"):
        assert summary[name] == SUMMARY[name]
    for name in ("span_s", "held", "busy", "mean_gap_ms", "max_gap_ms", "stages_ms"):
        assert summary[name] == pytest.approx(SUMMARY[name])


# Stored files


@pytest.mark.parametrize("name", PINS)
def test_a_circuit_keeps_its_constraints_and_its_witness(name):
    make, inputs = circuits.PINNED[name]
    circuit = make()
    cz.save_r1cs(circuit, "saved.r1cs")
    assert sha256_of("saved.r1cs") == PINS[name]["r1cs_sha256"]
    if inputs is not None:
        cz.save_witness(circuit(**inputs), "saved.wtns")
        assert sha256_of("saved.wtns") == PINS[name]["witness_sha256"]


def test_the_stored_key_proves_its_circuit_and_verifies_the_stored_proof():
    stored = cz.load_proof("gadgets.proof.json", "gadgets.public.json")
    assert cz.verify(cz.load_vk("gadgets.zkey"), stored)
    key = cz.load_key("gadgets.zkey", r1cs=circuits.gadgets)
    with cz.Prover(key) as prover:
        proof = prover.prove(circuits.gadgets(**circuits.GADGETS_INPUTS))
    assert proof.public == stored.public and cz.verify(key, proof)


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_stored_trace_opens(name):
    assert_is_the_stored_summary(cz.load_timeline(name).summary())


# Python


def test_every_name_is_there():
    assert set(cz.__all__) >= set(NAMES.split())
    assert all(getattr(cz, name) is not None for name in NAMES.split())
    assert isinstance(cz.__version__, str) and cz.best_backend() in ("cuda", "cpu")


def test_proving_verifying_and_saving():
    key = cz.load_key(path="circuit.zkey", r1cs="circuit.r1cs")
    assert (key.wires, key.public_count, key.domain_size, str(key.curve)) == (4, 1, 4, "bn254")
    with cz.Prover(key=key, backend="cpu") as prover:
        assert prover.backend == "cpu" and prover.device and prover.last_run is None
        proof = prover.prove(statement="witness.wtns", tuning=cz.Tuning(), verify=False)
        words = np.array([[value, 0, 0, 0] for value in (1, 33, 3, 11)], np.uint64)
        for witness in (Path("witness.wtns"), [1, 33, 3, 11], ["1", "33", "3", "11"], words):
            assert prover.prove(witness).public == [33]
    assert isinstance(proof, cz.Proof) and str(proof.curve) == "bn254"
    assert proof == cz.Proof(curve=proof.curve, a=proof.a, b=proof.b, c=proof.c, public=[33])
    assert cz.verify(key=key, proof=proof) is True
    assert cz.verify(key, replace(proof, public=[34])) is False

    cz.save_proof(proof=proof, proof_path="proof.json", public_path="public.json", format="snarkjs")
    cz.save_vk(key=key, path="vk.json")
    assert cz.load_proof(proof_path="proof.json", public_path="public.json") == proof
    assert cz.verify(cz.load_vk(path="vk.json"), proof) and read_json("public.json") == ["33"]
    a, _, _, public = json.loads(f"[{cz.calldata(proof=proof)}]")
    assert [int(value, 16) for value in a + public] == [*proof.a, 33]


def test_a_python_circuit_and_its_files():
    statement = cube(3, y=35)
    assert (cube.constraints, cube.wires, statement.public) == (2, 4, [35])
    cz.save_r1cs(circuit=cube, path="cube.r1cs")
    cz.save_witness(statement=statement, path="cube.wtns")
    cz.save_key(key=cz.setup(circuit="cube.r1cs", backend="cpu"), path="cube.zkey")
    prover = cz.Prover(key := cz.load_key("cube.zkey"), "cpu")
    proof = prover.prove("cube.wtns")
    prover.close()
    assert str(key.curve) == "bls12-381"
    cz.save_proof(proof, "proof.bin", "public.json", format="bellman")
    assert cz.load_proof("proof.bin", "public.json", index=0) == proof


def test_a_circom_generator():
    generator = cz.load_wasm(path="circuit.wasm")
    statements = [generator({"a": "0x3", "b": 11}), generator(a=3, b="11"), generator("input.json")]
    with cz.Prover(cz.load_key("circuit.zkey"), "cpu") as prover:
        assert [proof.public for proof in prover.run(statements).proofs] == [[33]] * 3


def test_gadgets_by_keyword_and_on_integers():
    @cz.circuit(curve="bls12-381")
    def by_keyword(x: cz.Private):
        cz.assert_equal(a=cz.from_bits(bits=cz.to_bits(x=x, bits=3)), b=x)
        cz.assert_range(x=x, bits=3)
        root = cz.merkle_root(leaf=cz.poseidon(inputs=[x]), siblings=[2], on_right=[1])
        return cz.is_zero(x=x), cz.less_than(a=x, b=6, bits=3), root, cz.sha256(bits=[])[:8]

    leaf = cz.poseidon([5], curve="bls12-381")
    root = cz.merkle_root(leaf, [2], [1], curve="bls12-381")
    assert by_keyword(5).public == [0, 1, root, *np.unpackbits(bytearray(b"\xe3"))]
    assert cz.poseidon([1, 2]) == 0x115CC0F5E7D690413DF64C6B9662E9CF2A3617F2743245519E19607A4417189A


def test_jobs_workloads_and_a_runs_attributes():
    workload, tuning = cz.dense(log_size=4, partitions=3), cz.Tuning(preset="phase7")
    key = cz.setup(workload, backend="cpu")
    with cz.Prover(key, backend="cpu") as prover:
        jobs = [workload, cz.Job(what=workload, name="urgent", priority=1)]
        run = prover.run(jobs=jobs, tuning=tuning, verify=True, record=True)
        assert prover.last_run is run
        assert not prover.run(workload, verify=False, record=False).verified
        tuned = cz.tune(prover=prover, jobs=[workload], start=cz.Tuning(), seconds=0.1)
    assert run.verified and len(run.proofs) == 6 and run.seconds > 0
    assert (run.backend, run.key, run.tuning) == ("cpu", key, tuning) and run.notes
    urgent = run.jobs[1]
    assert (urgent.name, urgent.proofs, urgent.error) == ("urgent", run.proofs[3:], None)
    assert run.timeline.summary()["partitions"] == 6
    assert isinstance(tuned.best, cz.Tuning) and len(tuned.table) >= 1
    with pytest.raises(cz.CuzkError):
        cz.porep(log_size=15, partitions=2)


def test_a_failed_job_leaves_the_others():
    with cz.Prover(cz.setup(cube, backend="cpu"), "cpu") as prover:
        with pytest.raises(cz.CuzkError) as caught:
            prover.run([cube(3, 35), cube(3, 36)])
        good, bad = caught.value.run.jobs
        assert prover.last_run.proofs == good.proofs and len(good.proofs) == 1
        assert isinstance(bad.error, cz.CuzkError) and bad.proofs == []


def test_every_knob_and_preset():
    with cz.Prover(cz.load_key("circuit.zkey"), "cpu") as prover:
        for name, values in KNOBS.items():
            for value in values:
                assert prover.run(["witness.wtns"] * 2, cz.Tuning(**{name: value})).verified
    for preset, values in PRESETS.items():
        assert [getattr(cz.Tuning(preset=preset), name) for name in PRESET_KNOBS] == values
    assert cz.Tuning(host_stages=["evaluate", "prep", "g2"]) == cz.Tuning(host_stages="all")
    assert cz.Tuning(host_memory="1GiB").host_memory == 1 << 30


def test_a_cluster():
    key = cz.load_key("circuit.zkey")
    with Client(**CLIENT) as client, cz.Prover(key, "cpu", cluster=client) as prover:
        run = prover.run(["witness.wtns"] * 2)
    [part] = run.timeline.by_worker.values()
    assert run.verified and part.summary()["partitions"] == 2 and str(part.diagnosis)
    assert run.timeline.summary()["workers"].keys() == run.timeline.by_worker.keys()


def test_kernels():
    options = {"curve": "bn254", "backend": "cpu"}
    values = cz.ntt(values=[1, 2, 3, 4], **options)
    assert values[0] == 10 and cz.ntt(values, inverse=True) == [1, 2, 3, 4]
    assert cz.ntt([1, 2], curve="bls12-381")[0] == 3
    total = cz.msm(points=[[1, 2]], scalars=[2], **options)
    assert total == cz.batch_add(points=[[1, 2]] * 3, where=[True, False, True], **options)
    points = np.array([[[1, 0, 0, 0], [2, 0, 0, 0]]], np.uint64)
    assert np.array_equal(cz.msm(points, np.array([[1, 0, 0, 0]], np.uint64)), points[0])


def test_timelines():
    recorded = {name: cz.load_timeline(f"recorded:{name}") for name in RECORDED}
    log = cz.load_timeline(path="daemon.log", workers_per_device=2)
    assert log.summary()["estimated"] and log.summary()["bottleneck"] == "synthesis"
    assert log.summary()["findings"][0].keys() >= {"name", "evidence", "advice"}
    assert str(log.diagnosis) and "phase7" in str(cz.compare(log, **recorded))

    timeline = recorded["fast"]
    columns = {"name", "kind", "start", "end", "job", "partition", "device", "worker"}
    assert set(timeline.to_dataframe().columns) >= columns
    cz.save_timeline(run=timeline, path="perfetto.json", format="chrome")
    assert read_json("perfetto.json")["traceEvents"]
    cz.save_timeline(timeline, "page.html")
    assert "<script" in Path("page.html").read_text(encoding="utf-8")
    for path, kind in [("a.json", None), ("b.json.gz", "trace"), ("c.log", None), ("d.log", "log")]:
        cz.save_timeline(timeline, path, format=kind)
        assert cz.load_timeline(path).summary()["partitions"] == timeline.summary()["partitions"]
    assert read_json("a.json").keys() >= {"format", "version", "spans", "samples"}


# The command


def command(line, status=0):
    """Runs the installed command, and returns what it printed."""
    program = Path(sys.executable).with_name("cuzk-nb")
    done = subprocess.run([program, *line.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def test_the_prove_and_verify_commands():
    command("prove circuit.zkey witness.wtns proof.json public.json")
    command("verify circuit.zkey public.json proof.json")
    Path("false.json").write_text('["34"]')
    command("verify circuit.zkey false.json proof.json", status=1)
    command("verify circuit.zkey absent.json proof.json", status=2)
    flags = "--wasm circuit.wasm --r1cs circuit.r1cs --format snarkjs --backend cpu --no-verify"
    command(f"prove circuit.zkey input.json proof2.json public2.json {flags}")
    assert read_json("public.json") == read_json("public2.json") == ["33"]


def test_the_setup_command_and_bellman_proofs():
    cz.save_r1cs(cube, "cube.r1cs")
    cz.save_witness(cube(3, 35), "cube.wtns")
    command("setup cube.r1cs cube.zkey --vk vk.json --backend cpu")
    command("prove cube.zkey cube.wtns proof.bin public.json --format bellman --backend auto")
    assert Path("proof.bin").stat().st_size == 192
    command("verify vk.json public.json proof.bin --index 0")


def test_the_timeline_command():
    assert_is_the_stored_summary(json.loads(command("timeline trace.json --json")))
    outputs = "--html page.html --trace saved.json --chrome perfetto.json"
    assert command(f"timeline daemon.log {outputs} --workers-per-device 2")
    assert cz.load_timeline("saved.json").summary()["bottleneck"] == "synthesis"
    assert read_json("perfetto.json")["traceEvents"] and Path("page.html").stat().st_size


def test_the_bench_command():
    rows = ["ntt/bls12-381/4", "msm-g2/bn254/4", "dense/bn254/4"]
    rows += [f"msm-g1/bn254/4{scalars}" for scalars in ("", "/equal", "/small", "/sparse")]
    flags = "--repeats 1 --no-tables --json --backend cpu"
    report = json.loads(command(f"bench {' '.join(rows)} {flags}"))
    assert report["version"] == 1 and list(report["results"]) == list(report["details"]) == rows
    assert report["hardware"].keys() >= {"backend", "device", "cpus", "limb_products_per_second"}
    times = {"median_ms", "least_ms", "most_ms", "table_seconds"}
    for row, details in report["details"].items():
        assert details.keys() >= times | {"peak_bytes", "multiplication_share", "table_bytes"}
        assert report["results"][row] == details["median_ms"]


def test_the_demo_doctor_and_version_commands():
    command("demo --output shown --backend cpu")
    proof = cz.load_proof("shown/proof.json", "shown/public.json")
    assert cz.verify(cz.load_vk("shown/verification_key.json"), proof)
    assert Path("shown/timeline.html").exists() and command("doctor")
    version = subprocess.check_output([sys.executable, "-m", "cuzk_nb", "--version"], text=True)
    assert version.split() == ["cuzk-nb", cz.__version__]


# The magics


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs a cell in a real kernel, whose key cache is the stored one. The cell must succeed."""
    folder = tmp_path_factory.mktemp("notebook")
    copy_users_files(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUZK_NB_CACHE", str(folder / "cache"))
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        manager, client = start_new_kernel(cwd=folder)

    def cell(code):
        reply = client.execute_interactive(code, timeout=120, output_hook=lambda _: None)["content"]
        assert reply["status"] == "ok", f"{reply['ename']}: {reply['evalue']}"

    try:
        cell("%load_ext cuzk_nb\nimport cuzk_nb as cz\nimport circuits\nfrom pathlib import Path")
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_stored_cache_entry_is_used(cell):
    """A setup draws new secrets, so only the stored key gives a proof that the stored vk takes."""
    cell("%%prove --backend cpu -o run\ncircuits.cached([3, 4], 7)")
    cell("assert cz.verify(cz.load_vk('cached.vk.json'), run.proofs[0])")


STOP_AT_THE_CACHE = """
import sys

class OpenedTheEntry(BaseException):
    pass

def stop_at_the_entry(event, arguments):
    if event == "open" and awaited and str(arguments[0]).endswith(awaited[0]):
        awaited.clear()
        raise OpenedTheEntry

def opens_entry(name, entry):
    global work
    make, inputs = circuits.PINNED[name]
    work = make() if inputs is None else make()(**inputs)
    Path("cache/keys-1", entry).write_bytes(Path("circuit.zkey").read_bytes())
    awaited[:] = [entry]
    try:
        get_ipython().run_cell_magic("prove", "--backend cpu", "work")
    except OpenedTheEntry:
        return True
    return False

awaited = []
sys.addaudithook(stop_at_the_entry)
"""


def test_a_circuit_keeps_the_name_of_its_cache_entry(cell):
    """These keys are too large to store and slow to make, so each cell stops at the entry."""
    cell(STOP_AT_THE_CACHE)
    for name, pins in PINS.items():
        cell(f"assert opens_entry({name!r}, {pins['cache_entry']!r}), {name!r}")


@pytest.mark.parametrize(
    ("line", "body", "proofs"),
    [
        ("--key circuit.zkey", '"witness.wtns"', 1),
        ('--key "$path" --r1cs circuit.r1cs', '["1", "33", "3", "11"]', 1),
        ("--key key --jobs 2 --backend cpu", "name = 'witness.wtns'\n[name, cz.Job(name)]", 4),
        ("--key circuit.zkey --wasm circuit.wasm", '{"a": 3, "b": "11"}', 1),
        ("--key circuit.zkey --wasm circuit.wasm", '"input.json"', 1),
        ("--r1cs circuit.r1cs --wasm circuit.wasm", '[{"a": 3, "b": 11}, {"a": 1, "b": 33}]', 2),
        ("", "@cz.circuit\ndef triple(x: cz.Private):\n    return 3 * x\n\ntriple(x=11)", 1),
    ],
)
def test_the_forms_of_prove(cell, line, body, proofs):
    cell("run, path, key = None, 'circuit.zkey', cz.load_key('circuit.zkey')")
    cell(f"%%prove {line} -o run\n{body}")
    cell(f"assert run.verified and [proof.public for proof in run.proofs] == [[33]] * {proofs}")


def test_prove_unchecked_tuned_and_on_a_cluster(cell):
    cell("%%prove --no-verify -o run\ncz.dense(log_size=4, partitions=2)")
    cell("assert len(run.proofs) == 2 and not run.verified")
    cell("%%prove --key circuit.zkey --tune 0.1 -o tuned\n'witness.wtns'")
    cell("assert isinstance(tuned.best, cz.Tuning) and tuned.table")
    cell(f"from distributed import Client\nclient = Client(**{CLIENT})")
    cell("%%prove --key circuit.zkey --cluster client --backend cpu -o run\n'witness.wtns'")
    cell("client.close()\nassert run.verified and len(run.timeline.by_worker) == 1")


def test_knobs_as_flags_and_as_defaults(cell):
    knobs = {name: values[0] for name, values in KNOBS.items()} | {"preset": "phase10"}
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in knobs.items())
    cell(f"%%prove --key circuit.zkey --backend cpu {flags} -o run\n'witness.wtns'")
    cell(f"assert run.tuning == cz.Tuning(**{knobs})")
    cell("\n".join(f"%config ProverMagics.{name} = {value!r}" for name, value in knobs.items()))
    cell("%%prove --key circuit.zkey --backend cpu --lock none -o run\n'witness.wtns'")
    cell("\n".join(f"%config ProverMagics.{name} = None" for name in knobs))
    cell(f"assert run.tuning == cz.Tuning(**{knobs | {'lock': 'none'}})")


def test_prove_with_widgets(cell):
    cell("%%prove --key circuit.zkey --widgets -o later\n'witness.wtns'")
    cell("import time\nwhile 'later' not in globals():\n    time.sleep(0.01)")
    cell("assert later.verified")


def test_the_forms_of_gpu_timeline(cell):
    cell("%%prove --key circuit.zkey --lock coarse -o before\n'witness.wtns'")
    cell("%%prove --key circuit.zkey -o after\n'witness.wtns'")
    cell("%gpu_timeline")
    cell("%gpu_timeline -o shown\nassert shown is after.timeline")
    cell("%gpu_timeline before after -o shown\nassert shown is before.timeline")
    cell("%gpu_timeline trace.json --save page.html\nassert Path('page.html').exists()")
    cell("%gpu_timeline daemon.log --workers-per-device 2 -o shown")
    cell("assert shown.summary()['estimated']")
    cell("%gpu_timeline recorded:phase7 --save saved.json\nassert cz.load_timeline('saved.json')")
    cell("%gpu_timeline --live")
    cell("%gpu_timeline --live --seconds 0.25 -o watched\nassert watched.summary()")


def test_help_and_unloading(cell):
    cell("%%prove?")
    cell("%gpu_timeline?")
    cell("%unload_ext cuzk_nb\n%load_ext cuzk_nb")
    cell("%%prove --key circuit.zkey -o run\n'witness.wtns'")
    cell("assert run.verified")
