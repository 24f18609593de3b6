import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from emulator import EmulatedGpu
from support import external, join_sections, snarkjs, snarkjs_accepts, split_sections, unpacked
from test_frontend import cube

import cuzk_nb as cz
from cuzk_nb.circuits.frontend import PythonCircuit
from cuzk_nb.formats import zkey
from cuzk_nb.groth16 import setup
from cuzk_nb.kernels import fixed_base


def assert_snarkjs_proves_with(key, witness, folder):
    zkey_file, vk, proof, public = (folder / n for n in ("k.zkey", "vk", "proof", "public"))
    cz.save_key(key, zkey_file)
    assert snarkjs("groth16", "prove", zkey_file, witness, proof, public)[0]
    assert snarkjs("zkey", "export", "verificationkey", zkey_file, vk)[0]
    assert snarkjs_accepts(vk, public, proof)
    assert cz.verify(key, cz.load_proof(proof, public))


def test_our_key_proves_and_is_sound_for_its_signals(backend, case, monkeypatch):
    monkeypatch.setattr(fixed_base, "_SLICE", 100)
    key = cz.setup(case / "circuit.r1cs", backend=backend)
    proof = cz.Prover(key, "cpu").prove(case / "witness.wtns")
    assert not cz.verify(cz.load_key(case / "circuit.zkey"), proof)
    for i in range(len(proof.public)):
        public = [value + (i == j) for j, value in enumerate(proof.public)]
        assert not cz.verify(key, cz.Proof(proof.curve, proof.a, proof.b, proof.c, public))


def test_snarkjs_proves_with_our_key(backend_name, case, tmp_path, monkeypatch):
    monkeypatch.setattr(zkey, "_ROWS_AT_ONCE", 100)
    key = cz.setup(case / "circuit.r1cs", backend=backend_name)
    assert_snarkjs_proves_with(key, case / "witness.wtns", tmp_path)


@pytest.mark.parametrize(
    "name", ["sha256_bn128", "all_public_bn128", "linear_only_bn128", "unused_inputs_bls12381"]
)
def test_snarkjs_proves_outside_circuits_with_our_key(backend_name, name, tmp_path):
    r1cs, witness = (
        unpacked(f"circuits/{name}/{n}", tmp_path) for n in ("circuit.r1cs", "witness.wtns")
    )
    assert_snarkjs_proves_with(cz.setup(r1cs, backend=backend_name), witness, tmp_path)


def test_every_setup_draws_new_secrets_and_says_what_it_is(capsys):
    vks = [cz.setup(cube, backend="cpu").vk for _ in range(2)]
    assert len({p for vk in vks for p in (vk.beta_g2, vk.delta_g2)} | {vks[0].gamma_g2}) == 5
    assert vks[0].alpha_g1 != vks[1].alpha_g1
    assert "production needs a ceremony" in capsys.readouterr().err


def test_a_circuit_with_no_constraint(backend_name):
    nothing = cz.circuit(lambda: None)
    assert cz.Prover(cz.setup(nothing, backend=backend_name), backend_name).run(nothing()).verified


def test_a_key_for_other_constraints_is_refused():
    @cz.circuit(curve="bls12-381")
    def other(x: cz.Private, y: cz.Public):
        cz.assert_equal(x**3, y)

    with pytest.raises(cz.CuzkError, match="set up for other constraints"):
        cz.Prover(cz.setup(cube, backend="cpu"), "cpu").prove(other(2, 8))


@pytest.fixture
def never_flattened(monkeypatch):
    monkeypatch.setattr(PythonCircuit, "matrices", lambda _: pytest.fail("it was flattened"))


def test_a_setup_that_cannot_fit_is_refused_at_once(never_flattened, monkeypatch, emulated_gpu):
    monkeypatch.setattr(setup, "obtainable_memory", lambda: 2 << 30)
    with pytest.raises(
        cz.CuzkError, match=r"dense_24 needs at least 3\.\d+ GiB.*host has 2\.00 GiB"
    ):
        cz.setup(cz.dense(24), backend="cpu")
    small = EmulatedGpu(emulated_gpu.build_folder, memory=1 << 20)
    with pytest.raises(cz.CuzkError, match=r"at least 5\.00 MiB.*emulated GPU has 1\.00 MiB"):
        cz.setup(cz.dense(16), backend=small)


def test_a_domain_over_the_limit_is_refused_at_once(never_flattened, monkeypatch):
    too_large = replace(cube.shape, constraints=1 << 28)
    monkeypatch.setattr(PythonCircuit, "shape", property(lambda _: too_large))
    with pytest.raises(cz.CuzkError, match=r"cube: expected at most 2\^27 constraints"):
        cz.setup(cube, backend="cpu")


def test_the_estimate_is_below_the_measured_peak_and_above_the_key(monkeypatch):
    workload = cz.dense(11)
    assert workload.circuit.wires > 2000  # This traces it, before the measurement.
    # Pages that are mapped directly would escape the measurement.
    monkeypatch.setattr(fixed_base, "pages", np.zeros)
    tracemalloc.start()
    try:
        key = cz.setup(workload, backend="cpu")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(setup, "obtainable_memory", lambda: peak)
    assert cz.setup(workload, backend="cpu").wires == key.wires
    monkeypatch.setattr(setup, "obtainable_memory", lambda: key.nbytes)
    with pytest.raises(cz.CuzkError, match="needs at least"):
        cz.setup(workload, backend="cpu")


def test_running_out_of_memory_all_the_same_is_our_error(monkeypatch):
    monkeypatch.setattr(fixed_base, "pages", lambda *_: np.empty(1 << 60, np.uint8))
    with pytest.raises(cz.CuzkError, match="ran out of memory during the setup") as error:
        cz.setup(cube, backend="cpu")
    assert error.value.__context__ is None


def test_delta_equal_to_gamma_warns(case, curve, tmp_path):
    start, sections = split_sections((case / "circuit.zkey").read_bytes())
    g1, g2 = curve.g1.point_bytes, curve.g2.point_bytes
    sections[2][-g2:] = sections[2][-2 * g2 - g1 : -g2 - g1]
    (tmp_path / "k.zkey").write_bytes(join_sections(start, sections))
    for load in (cz.load_key, cz.load_vk):
        with pytest.warns(UserWarning, match=r"k\.zkey: anyone can forge proofs"):
            load(tmp_path / "k.zkey")


def test_a_real_key_without_a_contribution_warns():
    with pytest.warns(UserWarning, match="forge"):
        cz.load_vk(external("public/circom-compat/verification_key.json"))
