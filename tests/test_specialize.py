"""A specialised key makes the very proofs that its original does, and its file keeps it whole."""

import io
import re
import struct
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import FIXTURES, external, snarkjs_accepts, split_sections
from test_fuzz import damaged_bytes
from test_verify import outside_subgroup

import cuzk_nb as cz
from cuzk_nb import example, progress
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.formats import sealed_sections
from cuzk_nb.formats.container import container_bytes
from cuzk_nb.groth16 import prove
from cuzk_nb.groth16.qap import KeyForm
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.sparse import RepeatedMatrix
from cuzk_nb.specialization import transform

CASE = FIXTURES[BN254]


@pytest.fixture
def same_blinding(monkeypatch):
    """With this, two proofs are equal exactly if their sums are."""
    monkeypatch.setattr(prove.secrets, "token_bytes", lambda count: b"\7" * count)


def saved(key):
    cz.save_key(key, file := io.BytesIO())
    return file.getvalue()


def proof_of(key, statement, backend="cpu", **knobs):
    with cz.Prover(key, backend) as prover:
        return prover.prove(statement, cz.Tuning(**knobs))


@cache
def small_keys(curve_name, kind, follows_bellman=False, calls=4):
    """Returns a key, its specialised form and a statement. `kind` says where the constants are."""

    @cz.subcircuit
    def step(x, bit):
        if kind != "none":
            cz.assert_equal((1 - bit) * bit if kind == "in A" else bit * (bit - 1), 0)
        for _ in range(3):
            x = x * (x + 3 * bit)
        return x

    @cz.circuit(curve=curve_name)
    def small(x: cz.Public, bits: cz.Private[calls], unused: cz.Private):
        for bit in bits:
            x = step(x + 2, bit)
        return x

    small.follows_bellman = follows_bellman
    key = cz.setup(small, backend="cpu")
    return key, cz.specialize(key, backend="cpu"), small(5, [0, 1] * (calls // 2), 9)


@pytest.mark.parametrize("kind", ["none", "in A", "in B"])
@pytest.mark.parametrize("follows_bellman", [False, True])
def test_the_proof_is_the_very_same(curve, kind, follows_bellman, same_blinding):
    key, fast, statement = small_keys(curve.name, kind, follows_bellman)
    assert key.qap.form is (KeyForm.BELLMAN if follows_bellman else KeyForm.SNARKJS)
    assert proof_of(fast, statement) == proof_of(key, statement)
    assert fast.vk is key.vk and "specialised" in repr(fast)

    z = statement.values(curve)
    before, after = (np.split(x.qap.rows.times(z), 2) for x in (key, fast))
    changed = [name for name, x, y in zip("AB", before, after, strict=True) if (x != y).any()]
    assert changed == ([] if kind == "none" else [kind[-1]])
    assert len(fast.h_query.points) <= key.circuit.constraints + 3 < key.domain_size


def test_every_backend_specialises_and_proves_alike(backend, curve, same_blinding, monkeypatch):
    key, fast, statement = small_keys(curve.name, "in A")
    monkeypatch.setattr(transform, "_ROWS_AT_ONCE", 7)
    assert saved(cz.specialize(key, backend=backend)) == saved(fast)
    assert proof_of(fast, statement, backend) == proof_of(key, statement)


@pytest.mark.parametrize(
    "knobs", [{"residency": "streamed"}, {"host_stages": "all"}, {"tables": "always"}], ids=str
)
def test_it_proves_however_it_is_laid_out(gpu, knobs):
    key, fast, statement = small_keys("bn254", "in B")
    assert cz.verify(key.vk, proof_of(fast, statement, gpu, **knobs))


def test_snarkjs_accepts_its_proof_under_the_original_key(case, run, backend_name):
    arguments = (case / "circuit.zkey", "key.cuzk", "--r1cs", case / "circuit.r1cs")
    status, output, errors = run("specialize", *arguments, "--backend", backend_name)
    assert (
        status == 0 and "of 256 rows" in output and re.search(r"pays after [\d,]+ proofs", errors)
    )
    assert run("prove", "key.cuzk", case / "witness.wtns", "proof.json", "public.json")[0] == 0
    assert snarkjs_accepts(case / "verification_key.json", "public.json", "proof.json")
    assert run("verify", "key.cuzk", "public.json", "proof.json")[0] == 0
    described = run("info", "key.cuzk")[1]
    assert "specialised" in described and "1 contribution" in described


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("bellman_ce_bn128", "circuit.params"),
        ("params_export_bls12381", "snarkjs_export.params"),
        ("multiplier_bls12381", "circuit.zkey"),
    ],
)
def test_keys_from_other_tools(name, file, same_blinding):
    folder = external(f"circuits/{name}")
    key = cz.load_key(folder / file, r1cs=folder / "circuit.r1cs")
    witness = folder / "witness.wtns"
    assert proof_of(cz.specialize(key), witness) == proof_of(key, witness)


def test_the_smallest_circuits():
    @cz.circuit
    def empty(x: cz.Private):
        pass

    @cz.circuit
    def linear(x: cz.Private, y: cz.Public):
        cz.assert_equal(x + 1, y)

    for statement in (empty(3), linear(3, 4)):
        key = cz.setup(statement)
        assert cz.verify(key.vk, proof_of(cz.load_key(saved(cz.specialize(key))), statement))


def test_a_false_witness_gives_no_proof():
    _, fast, statement = small_keys("bn254", "in A")
    values = statement.values(BN254).copy()
    values[-1, 0] ^= 1
    with pytest.raises(ProofError, match=r"constraint \d+ is violated"):
        proof_of(fast, values)
    with pytest.raises(ProofError, match="Try its original key"):
        proof_of(cz.load_key(saved(fast)), values)


@pytest.mark.parametrize("step", ["transform", "scale_by_degree", "add_products", "fold"])
def test_the_check_finds_one_wrong_point(step, monkeypatch):
    key = small_keys("bn254", "in A")[0]
    right = getattr(transform._PointAlgebra, step)

    def wrong(self, points, *arguments, **options):
        right(self, points, *arguments, **options)
        points[2] = Point.generator(BN254.g1).words

    monkeypatch.setattr(transform._PointAlgebra, step, wrong)
    with pytest.raises(ProofError, match="the specialised key disagrees"):
        cz.specialize(key)


def test_a_point_outside_the_subgroup_is_found():
    key = small_keys("bls12-381", "none")[0]
    points = key.h_query.points.copy()
    points[3] = Point.from_coordinates(BLS12_381.g1, outside_subgroup(BLS12_381.g1)).words
    with pytest.raises(ProofError, match="outside the subgroup"):
        cz.specialize(replace(key, h_query=replace(key.h_query, points=points)))


def test_what_cannot_be_specialised_is_named(run, monkeypatch):
    key, fast, _ = small_keys("bn254", "none")
    for given, r1cs, fault in [
        (fast, None, "specialised already"),
        (CASE / "circuit.zkey", None, r"no matrix C: give the circuit's \.r1cs"),
        (key, CASE / "circuit.r1cs", "expected a key for circuit.r1cs"),
    ]:
        with pytest.raises(InputError, match=fault):
            cz.specialize(given, r1cs=r1cs)
    with pytest.raises(InputError, match="this is a specialised key"):
        cz.contribute(fast)
    status, _, errors = run("specialize", CASE / "circuit.zkey", "fast.zkey")
    assert status == 2 and "name it .cuzk" in errors
    with pytest.raises(InputError, match="Filecoin's own keys have names like this"):
        cz.save_key(fast, "v28-made-up.cuzk")
    with pytest.warns(UserWarning, match="this key is not specialised"):
        cz.save_key(key, "plain.cuzk")
    monkeypatch.setattr(transform, "obtainable_memory", lambda: 1000)
    with pytest.raises(cz.CuzkError, match=r"needs about .* beside the key"):
        cz.specialize(key)


def test_its_progress_ends_near_the_whole(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)
    for kind, follows_bellman in (("none", True), ("in A", False)):
        key = small_keys("bn254", kind, follows_bellman)[0]
        with progress.reporting_to((messages := []).append):
            cz.specialize(key)
        shares = [int(x) for x in re.findall(r"specialising small: (\d+)%", "\n".join(messages))]
        assert shares == sorted(shares) and 90 <= shares[-1] <= 100


@pytest.fixture(params=[4, 40], ids=["flat rows", "repeated rows"])
def stored(request):
    _, fast, statement = small_keys("bn254", "in A", calls=request.param)
    assert isinstance(fast.qap.rows, RepeatedMatrix) == (request.param == 40)
    return fast, statement


def test_a_saved_key_is_the_same_key(stored, tmp_path, monkeypatch, same_blinding):
    fast, statement = stored
    monkeypatch.setattr(sealed_sections, "_PIECE_BYTES", 128)
    cz.save_key(fast, path := tmp_path / "key.cuzk")
    loaded = cz.load_key(path)
    assert proof_of(loaded, statement) == proof_of(fast, statement)
    assert loaded.ceremony.status == "single-party"
    assert cz.load_vk(path).to_json() == fast.vk.to_json()
    assert saved(cz.load_key(path, r1cs=fast.circuit)) == path.read_bytes()

    cz.save_r1cs(fast.circuit, r1cs := tmp_path / "circuit.r1cs")
    assert cz.load_key(path, r1cs=r1cs).circuit.name == "circuit.r1cs"
    with pytest.raises(InputError, match="expected a key for small"):
        cz.load_key(path, r1cs=small_keys("bn254", "in B")[0].circuit)
    with pytest.raises(InputError, match=r"a specialised \.cuzk key"):
        cz.save_vk(fast, path)


def test_a_file_of_version_1_still_opens():
    key = cz.load_key(CASE.with_name("mixed_bn128_v1.cuzk"), r1cs=CASE / "circuit.r1cs")
    proof = proof_of(key, CASE / "witness.wtns")
    assert cz.verify(cz.load_vk(CASE / "verification_key.json"), proof)


def test_a_damaged_file_is_refused(stored, rng):
    data = saved(stored[0])
    for at in [*range(40), *rng.sample(range(len(data)), 100)]:
        with pytest.raises(InputError):
            cz.load_key(data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :], r1cs=stored[0].circuit)
    with pytest.raises(InputError, match=r"truncated.*Specialise the original key again"):
        cz.load_key(data[:-1])
    with pytest.raises(InputError, match=r"damaged: section \d+ .* fails its checksum"):
        cz.load_key(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(InputError, match=r"expected format version 1, got 2\. Specialise"):
        cz.load_key(b"cuzk" + struct.pack("<I", 2) + data[8:])


def test_wrong_contents_with_right_checksums_do_no_harm(stored, rng):
    fast, statement = stored
    contents = {n: bytes(body[:-32]) for n, body in split_sections(saved(fast))[1].items()}
    outcomes = set()
    for _ in range(80):
        number = rng.choice(list(contents))
        changed = contents | {number: damaged_bytes(rng, contents[number])}
        sections = {n: sealed_sections.sealed(n, body) for n, body in changed.items()}
        try:
            key = cz.load_key(b"".join(container_bytes(b"cuzk", 1, sections)))
            assert cz.verify(key.vk, proof_of(key, statement))
        except cz.CuzkError as error:
            outcomes.add(type(error))
    assert outcomes >= {InputError, ProofError}


def test_a_wrong_c_fails_only_the_proofs_that_use_it_and_check_key_finds_it():
    def with_coefficient(k):
        @cz.circuit
        def square(x: cz.Private, z: cz.Private, y: cz.Public):
            cz.assert_equal(x * x, y + k * z)

        return square

    right, wrong = with_coefficient(1), with_coefficient(5)
    key = cz.contribute(cz.setup(right, ptau=example.PTAU))
    fast = cz.specialize(key, r1cs=wrong)
    assert cz.verify(key, proof_of(fast, right(x=3, z=0, y=9).values(BN254)))
    with pytest.raises(ProofError):
        proof_of(fast, right(x=3, z=1, y=8).values(BN254))
    cz.check_key(key, right, ptau=example.PTAU)
    with pytest.raises(ProofError):
        cz.check_key(key, wrong, ptau=example.PTAU)
