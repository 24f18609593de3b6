import json
import subprocess
import sys
from importlib import metadata

import pytest
from support import FIXTURES, TESTS, join_sections, split_sections

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.cli import bench, input_trials, one_off, trials
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.msm import ReadyMsm
from cuzk_nb.kernels.points import Point
from cuzk_nb.timeline import nvml

INPUTS = TESTS / "fixtures" / "mixed.input.json"

CASE = FIXTURES[BN254]
KEY, WITNESS = CASE / "circuit.zkey", CASE / "witness.wtns"
VK, PUBLIC, PROOF = (CASE / f"{name}.json" for name in ("verification_key", "public", "proof"))


def test_prove_then_verify(run, backend_name, case):
    files = (case / "circuit.zkey", case / "witness.wtns", "proof.json", "public.json")
    status, out, _ = run("prove", *files, "--backend", backend_name)
    assert status == 0 and "1 proof verified" in out and f"backend: {backend_name}" in out
    for key in ("verification_key.json", "circuit.zkey"):
        assert run("verify", case / key, "public.json", "proof.json") == (0, "proof verified\n", "")


def test_an_altered_signal_exits_1(run, tmp_path):
    (tmp_path / "public.json").write_text(json.dumps(["2", *json.loads(PUBLIC.read_text())[1:]]))
    status, out, err = run("verify", VK, "public.json", PROOF)
    assert (status, out) == (1, "") and "does not verify: the pairing equation" in err


def test_an_unsatisfied_witness_exits_1_and_writes_nothing(run, tmp_path):
    start, sections = split_sections(WITNESS.read_bytes())
    sections[2][-32] ^= 1
    (tmp_path / "bad.wtns").write_bytes(join_sections(start, sections))
    status, out, err = run("prove", KEY, "bad.wtns", "proof.json", "public.json", "--backend=cpu")
    assert (status, out) == (1, "") and "bad.wtns: the proof does not verify" in err
    assert [path.name for path in tmp_path.iterdir()] == ["bad.wtns"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prove", WITNESS, KEY, "p", "u"], "but this is a .wtns witness (are the arguments swap"),
        (["prove", KEY, KEY, "p", "u"], "but this is a .zkey proving key"),
        (["prove", KEY, VK, "p", "u"], "but this is a JSON object"),
        (["prove", KEY, example.WITNESS, "p", "u"], "values, one for each wire of circuit.zkey"),
        (["prove", KEY, FIXTURES[BLS12_381] / "witness.wtns", "p", "u"], "it is on bls12-381"),
        (["prove", KEY, "absent.wtns", "p", "u"], "absent.wtns: cannot read it"),
        (["prove", KEY, WITNESS, "p", "no/u"], "no/u: cannot write here"),
        (["setup", CASE / "circuit.r1cs", "k", "--vk", "/proc/vk"], "/proc/vk: cannot write here"),
        (["prove", KEY, WITNESS, "p", "./p"], "two different outputs"),
        (["verify", VK, PROOF, PUBLIC], "but this is a list of public signals"),
        (["verify", PROOF, PUBLIC, VK], "but this is a proof"),
        (["bench", "msm/20"], "expected msm-g1/CURVE/LOG"),
        (["bench", "ntt/bn254/28"], "LOG up to 27"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, tmp_path, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert message in err and err.count("\n") == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("path", "kind"), [(PROOF, "a proof"), (PUBLIC, "public signals")])
def test_info_names_other_json_and_suspects_no_swap(run, path, kind):
    status, out, err = run("info", path)
    assert (status, out) == (2, "") and err.endswith(f"{kind}\n") and err.count(path.name) == 1


def test_demo(run, backend_name, tmp_path):
    status, out, _ = run("demo", "--backend", backend_name, "--output", "my demo")
    assert status == 0 and "1 proof verified" in out
    folder = tmp_path / "my demo"
    assert run("verify", *(folder / path.name for path in (VK, PUBLIC, PROOF)))[0] == 0
    page = (folder / "timeline.html").read_text()
    assert "msm_h" in page and "bottleneck" in page and "<script src=" not in page


def test_doctor(run):
    status, out, _ = run("doctor")
    assert status == 0 and "a test proof verified on CPU" in out


def test_bench(run, backend_name):
    rows = ["msm-g1/bn254/6", "msm-g2/bls12-381/0", "ntt/bls12-381/11", "ntt/bn254/0"]
    rows += [
        "msm-g1/bn254/6/equal",
        "msm-g1/bn254/6/small",
        "msm-g1/bn254/6/sparse",
        "dense/bn254/4",
        "dense-inputs/bn254/4",
    ]
    status, out, _ = run("bench", *rows, "--json", "--repeats=2", "--backend", backend_name)
    report = json.loads(out)
    assert status == 0 and list(report["results"]) == rows
    assert report["hardware"]["backend"] == backend_name
    for figures in report["details"].values():
        assert 0 < figures["least_ms"] <= figures["median_ms"] <= figures["most_ms"]


def test_bench_of_porep_prints_a_table(run, backend_name, monkeypatch):
    small = (lambda _, partitions=1: cz.dense(5, partitions), BLS12_381, 16)
    kinds = ("porep-steady", "porep-inputs", "porep-single", "porep-job")
    for kind in kinds:  # The smallest porep would take half a minute.
        monkeypatch.setitem(bench._WORKLOADS, kind, small)
    rows = [f"{kind}/bls12-381/16" for kind in kinds]
    status, out, err = run("bench", *rows, "--repeats=1", "--backend", backend_name)
    assert status == 0 and [line.split()[0] for line in out.splitlines()[3:]] == rows
    assert err.count("setting up") == 1


def test_bench_keeps_wide_figures_apart():
    figures = bench.Figures(1e6, 2e6, 3e6, 1014 << 20, None, 0, 0)
    assert str(figures).split() == ["1000000.000", "2000000.000", "3000000.000", "1014.00", "MiB"]


@pytest.mark.parametrize("is_specialized", [False, True])
def test_bench_counts_products_only_for_an_ordinary_key(gpu, is_specialized):
    proofs = trials.Proofs(cz.dense(4), False, gpu, is_specialized)
    with proofs.prover:
        trial = next(proofs.trials(steady=False))
    assert trial.is_right and (trial.limb_products is None) == is_specialized


def test_bench_of_a_users_circuit(run, backend_name, monkeypatch):
    monkeypatch.setattr(input_trials, "_STREAM_SECONDS", 0.01)
    files = (KEY, CASE / "circuit.wasm", INPUTS)
    status, out, _ = run(
        "bench", "--circuit", *files, "--json", "--repeats=1", "--backend", backend_name
    )
    kinds = [row.removeprefix("circuit/") for row in json.loads(out)["results"]]
    assert status == 0 and kinds == ["witness", "single", "stream", "wtns"]
    status, out, err = run("bench", "--circuit", example.KEY, *files[1:], "--backend=cpu")
    assert (status, out) == (2, "") and "different circuits" in err


def test_witness_writes_what_snarkjs_writes_and_keeps_other_files(run, case, tmp_path):
    status, out, _ = run("witness", case / "circuit.wasm", INPUTS, "w.wtns")
    assert status == 0 and "149 wires" in out
    assert (tmp_path / "w.wtns").read_bytes() == (case / "witness.wtns").read_bytes()
    (tmp_path / "in.json").write_text('{"value": 1}')
    status, _, err = run("witness", case / "circuit.wasm", "in.json", "other.wtns")
    assert status == 2 and "missing" in err and not (tmp_path / "other.wtns").exists()
    status, _, err = run("witness", case / "circuit.wasm", INPUTS, "in.json")
    assert status == 2 and (tmp_path / "in.json").read_text() == '{"value": 1}'


@pytest.mark.parametrize(
    "row", ["circuit/single", "dense/bls12-381/9", "porep-single/bls12-381/4", "ntt/bn254/4/equal"]
)
def test_bench_names_a_row_that_it_has_not(run, row):
    status, out, err = run("bench", row, "--backend=cpu")
    assert (status, out) == (2, "") and f"{row}: expected" in err


@pytest.mark.parametrize(
    ("row", "owner", "name", "broken"),
    [
        ("msm-g1/bn254/4", ReadyMsm, "__call__", lambda _: Point.generator(BN254.g1)),
        ("ntt/bn254/4", Domain, "to_reversed", lambda *_: []),
        ("dense/bn254/4", Domain, "to_coset", lambda _, values: Domain.to_natural(_, values)),
        ("ntt/bn254/4", Domain, "to_natural", lambda *_, **__: []),
    ],
)
def test_bench_reports_no_time_for_a_wrong_result(run, monkeypatch, row, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    status, out, err = run("bench", row, "--json", "--backend=cpu")
    assert (status, out) == (2, "") and "the result is wrong" in err


def test_the_installed_command_knows_its_version():
    command = [sys.executable, "-m", "cuzk_nb", "--version"]
    assert subprocess.check_output(command, text=True).split() == ["cuzk-nb", cz.__version__]
    assert metadata.version("cuzk-nb") == cz.__version__


def test_from_r1cs_and_inputs_to_a_proof(run, backend_name, case):
    backend = f"--backend={backend_name}"
    status, _, err = run("setup", case / "circuit.r1cs", "k.zkey", "--vk", "vk.json", backend)
    assert status == 0 and "production needs a ceremony" in err
    wasm = ("--wasm", case / "circuit.wasm")
    assert run("prove", "k.zkey", INPUTS, "proof", "public.json", *wasm, backend)[0] == 0
    assert run("verify", "vk.json", "public.json", "proof")[0] == 0


def test_a_bellman_proof_out_and_in(run, tmp_path):
    key, witness = (FIXTURES[BLS12_381] / path.name for path in (KEY, WITNESS))
    assert (
        run("prove", key, witness, "p.bin", "u.json", "--format=bellman", "--backend=cpu")[0] == 0
    )
    assert (tmp_path / "p.bin").stat().st_size == 192
    assert run("verify", key, "u.json", "p.bin")[0] == 0


def test_auto_leaves_quick_work_to_the_cpu(run, monkeypatch):
    monkeypatch.setattr(one_off, "usable_cpus", lambda: 16)
    chosen = [one_off.backend_for("auto", "prove", BN254, 1 << log) for log in (18, 21)]
    assert chosen == ["cpu", "auto"] and one_off.backend_for("cuda", "prove", BN254, 4) == "cuda"

    monkeypatch.setattr(nvml, "find_driver", lambda: pytest.fail("it looked for a GPU"))
    assert run("prove", KEY, WITNESS, "a.json", "b.json")[0] == 0
