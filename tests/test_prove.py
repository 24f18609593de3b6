import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from support import FIXTURES, external, snarkjs_accepts, witness_values

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.kernels import library
from cuzk_nb.kernels.scalars import to_words
from cuzk_nb.pipeline import memory
from cuzk_nb.timeline.spans import WORK

CIRCUITS = """all_public_bn128 bits_bls12381 linear_only_bn128 log_assert_bn128 many_public_bn128
merkle_poseidon_bn128 multiplier_bls12381 multiplier_bn128 no_public_bn128 params_export_bls12381
pow2_full_bn128 pow2_spill_bn128 repeated_points_bn128 unused_inputs_bls12381 unused_inputs_bn128"""

EXTERNAL = [(f"circuits/{name}", "circuit.zkey", "witness.wtns") for name in CIRCUITS.split()] + [
    ("public/rapidsnark", "circuit_final.zkey", "witness.wtns"),
    ("public/circom-compat", "test.zkey", "mycircuit-witness.json"),
]


def prove_to_files(backend, key, witness, folder):
    with cz.Prover(cz.load_key(key), backend) as prover:
        cz.save_proof(prover.prove(witness), folder / "proof.json", folder / "public.json")
    return folder / "public.json", folder / "proof.json"


@pytest.fixture
def prover(backend_name, case):
    with cz.Prover(cz.load_key(case / "circuit.zkey"), backend_name) as prover:
        yield prover


def test_our_circuit_gives_the_signals_that_snarkjs_does(backend, case):
    key = cz.load_key(case / "circuit.zkey")
    proof = cz.Prover(key, backend).prove(case / "witness.wtns")
    assert key.domain_size > 32  # Up to there, the wrong root of unity would do as well.
    assert proof.public == [int(x) for x in json.loads((case / "public.json").read_text())]
    assert cz.verify(cz.load_vk(case / "verification_key.json"), proof)


def test_snarkjs_accepts_our_circuits_proof(backend_name, case, tmp_path):
    files = prove_to_files(backend_name, case / "circuit.zkey", case / "witness.wtns", tmp_path)
    assert snarkjs_accepts(case / "verification_key.json", *files)
    files[0].write_text(json.dumps(["2", *json.loads(files[0].read_text())[1:]]))
    assert not snarkjs_accepts(case / "verification_key.json", *files)


@pytest.mark.parametrize(("folder", "key", "witness"), EXTERNAL, ids=[e[0] for e in EXTERNAL])
@pytest.mark.filterwarnings("ignore:.*test.zkey. anyone can forge")
def test_snarkjs_accepts_proofs_from_outside_keys(backend_name, tmp_path, folder, key, witness):
    folder = external(folder)
    files = prove_to_files(backend_name, folder / key, folder / witness, tmp_path)
    assert snarkjs_accepts(folder / "verification_key.json", *files)


@pytest.mark.parametrize("name", ["all_public_bn128", "linear_only_bn128", "repeated_points_bn128"])
def test_empty_and_degenerate_queries(backend, name):
    folder = external(f"circuits/{name}")
    proof = cz.Prover(cz.load_key(folder / "circuit.zkey"), backend).prove(folder / "witness.wtns")
    assert cz.verify(cz.load_vk(folder / "verification_key.json"), proof)


def test_every_proof_is_blinded_afresh(prover, case):
    proofs = prover.run([case / "witness.wtns"] * 3).proofs
    assert len({point for proof in proofs for point in (proof.a, proof.b, proof.c)}) == 9


def test_a_witness_in_any_form(prover, case):
    values = witness_values(case / "witness.wtns")
    forms = [str(case / "witness.wtns"), values, tuple(map(str, values)), to_words(values)]
    forms += [np.array(values, object), np.asfortranarray(to_words(values))]
    expected = values[1 : 1 + prover.key.public_count]
    assert [proof.public for proof in prover.run(forms).proofs] == [expected] * len(forms)
    for form in forms:
        assert [proof.public for proof in prover.run(form).proofs] == [expected]


def test_an_unsatisfied_witness_gives_no_proof_and_shows_no_value(prover, case):
    values = witness_values(case / "witness.wtns")
    values[-1] += 1
    with pytest.raises(cz.CuzkError, match=r"may not satisfy the circuit.*wrong key") as error:
        prover.prove(values)
    assert str(values[-1]) not in str(error.value)
    unchecked = prover.run([values], verify=False)
    assert not unchecked.verified and "verified" not in repr(unchecked)
    assert not cz.verify(prover.key, unchecked.proofs[0])
    assert cz.verify(prover.key, prover.prove(case / "witness.wtns"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w[:-1], r"expected 1\d\d values, one for each wire of circuit.zkey, but it has"),
        (lambda w: [0, *w[1:]], "wire 0 is not the constant 1"),
        (lambda w: [*w[:9], BN254.r, *w[10:]], "wire 9 is outside the field of bn254"),
        (lambda w: [*w[:9], -1, *w[10:]], "wire 9 is outside the field"),
        (lambda w: [*w[:9], 0.5, *w[10:]], r"wire 9 is not a whole number \(it is a float\)"),
        (lambda w: FIXTURES[BLS12_381] / "witness.wtns", "on bn254.*but it is on bls12-381"),
        (lambda w: None, "expected a witness .*got NoneType"),
    ],
)
def test_a_witness_that_does_not_fit(change, message):
    prover = cz.Prover(cz.load_key(FIXTURES[BN254] / "circuit.zkey"), "cpu")
    with pytest.raises(cz.CuzkError, match=message):
        prover.prove(change(witness_values(FIXTURES[BN254] / "witness.wtns")))


def test_a_closed_prover_says_so(prover, case):
    prover.close()
    with pytest.raises(cz.CuzkError, match="closed"):
        prover.prove(case / "witness.wtns")


def test_threads_share_provers_and_the_device(backend_name):
    jobs = [(folder / "circuit.zkey", folder / "witness.wtns") for folder in FIXTURES.values()]
    jobs.append((example.KEY, example.WITNESS))
    jobs = [(cz.Prover(cz.load_key(key), backend_name), witness) for key, witness in jobs] * 4
    with ThreadPoolExecutor(4) as pool:
        proofs = list(pool.map(lambda job: job[0].prove(job[1], verify=False), jobs))
    assert all(cz.verify(job[0].key, proof) for job, proof in zip(jobs, proofs, strict=True))


def test_the_timeline_has_every_stage_in_order(prover, case, monkeypatch):
    monkeypatch.setattr(memory, "_OVERLAPPING_FILLS", 0)  # as for a key that fills the device
    with cz.Prover(prover.key, prover.backend) as alone:
        alone.prove(case / "witness.wtns")
        spans = alone.run(case / "witness.wtns").timeline.spans
    on_device = ["upload", "evaluate", "ntt", "msm_h", "msm_a", "msm_b", "msm_l", "download"]
    work = [span for span in spans if span.kind in WORK]
    assert [span.name for span in work] == ["synthesize", *on_device, "blind", "verify"]
    assert all(span.seconds >= 0 for span in spans)
    assert all(a.end <= b.start + 1e-4 for a, b in pairwise(work))
    assert work[1].nbytes == 32 * (3 + sum(x > 1 for x in witness_values(case / "witness.wtns")))


@pytest.mark.gpu
def test_one_native_call_locks_submits_and_unlocks(monkeypatch):
    prover = cz.Prover(cz.load_key(example.KEY), "cuda")
    prover.prove(example.WITNESS)
    scripts, run = [], library.run

    def spy(launches, *arguments, **keywords):
        scripts.append(launches)
        return run(launches, *arguments, **keywords)

    monkeypatch.setattr(library, "run", spy)
    monkeypatch.setattr(sys.modules["cuzk_nb.kernels.cuda.backend"].CudaBackend, "_enqueue", None)
    prover.prove(example.WITNESS)
    graph_launch = sys.modules["cuzk_nb.kernels.cuda.script"]._driver("cuGraphLaunch")
    steps = [
        ["graph" if graph_launch in x.words() else x.kernel for x in script] for script in scripts
    ]
    [submission] = [names for names in steps if "graph" in names]
    assert [x for x in submission if x in ("enter", "graph", "leave")] == [
        "enter",
        *["graph"] * 6,
        "leave",
    ]


@pytest.mark.gpu
def test_closing_frees_the_device_without_the_garbage_collector():
    def allocations():
        return sum(type(x).__name__ == "_Allocation" for x in gc.get_objects())

    gc.collect()
    before = allocations()
    gc.disable()
    try:
        with cz.Prover(cz.load_key(example.KEY), "cuda") as prover:
            prover.prove(example.WITNESS)
            assert allocations() > before
        assert allocations() == before
    finally:
        gc.enable()
