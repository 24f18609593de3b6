import json
from dataclasses import replace

import pytest
from py_ecc.optimized_bls12_381 import G1, G2, multiply
from support import FIXTURES, external, reference_point, snarkjs, snarkjs_accepts, unpacked
from test_formats import refusal

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.formats import bellman
from cuzk_nb.kernels.points import Point


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Our BN254 circuit's key in bellman's layout, from snarkjs."""
    path = tmp_path_factory.mktemp("bellman") / "circuit.params"
    assert snarkjs("zkey", "export", "bellman", FIXTURES[BN254] / "circuit.zkey", path)[0]
    return path


def test_a_monomial_h_from_snarkjs_export(backend, exported):
    case = FIXTURES[BN254]
    key = cz.load_key(exported, r1cs=case / "circuit.r1cs")
    proof = cz.Prover(key, backend).prove(case / "witness.wtns")
    assert cz.verify(cz.load_vk(case / "verification_key.json"), proof)
    assert cz.verify(cz.load_vk(exported), proof)


def test_a_and_b_without_their_absent_wires(backend, tmp_path):
    @cz.circuit
    def small(x: cz.Private[4], unused: cz.Private, y: cz.Public):
        cz.assert_equal(x[0] * x[1] * x[2] + x[3], y)

    # Up to a domain of 32, snarkjs's roots of unity on BN254 are bellman's.
    cz.save_key(own := cz.setup(small, backend="cpu"), tmp_path / "zkey")
    assert snarkjs("zkey", "export", "bellman", tmp_path / "zkey", tmp_path / "params")[0]
    with (tmp_path / "params").open("rb") as file:
        filtered = file.read(576)
        for size in (64, 64, 64, 64, 64, 128):  # IC, H, L, A, and B in each group
            points = [file.read(size) for _ in range(int.from_bytes(file.read(4)))]
            if len(points) == small.wires:
                points = [point for point in points if any(point[1:])]
            filtered += len(points).to_bytes(4) + b"".join(points)
    assert len(points) < small.wires
    (tmp_path / "params").write_bytes(filtered)
    key = cz.load_key(tmp_path / "params", r1cs=small)
    assert cz.verify(own, cz.Prover(key, backend).prove(small([2, 3, 4, 5], 6, 29)))


def test_a_params_that_cannot_be_used(exported, tmp_path):
    data, r1cs, path = exported.read_bytes(), FIXTURES[BN254] / "circuit.r1cs", tmp_path / "p"

    def with_r1cs(r1cs):
        return lambda path: cz.load_key(path, r1cs=r1cs)

    assert "give the circuit's .r1cs" in refusal(cz.load_key, path, data)
    assert "truncated: expected" in refusal(with_r1cs(r1cs), path, data[:20_000])
    assert "only its .vk part" in refusal(with_r1cs(r1cs), path, data[: 576 + 4 + 5 * 64])
    assert "H: point 1 is not on the curve" in refusal(
        with_r1cs(r1cs), path, data[:1000] + b"??" + data[1002:]
    )
    flagged = data[:968] + b"\x40" + data[969:]  # as infinity, but with the rest of a point
    assert "H: point 1 is not on the curve" in refusal(with_r1cs(r1cs), path, flagged)
    path.write_bytes(data[:968] + b"\x40" + bytes(63) + data[1032:])
    h = with_r1cs(r1cs)(path).h_query.points
    assert not h[(len(h) + 1) // 2].any()  # Its points are kept in bit-reversed order.
    assert "IC: expected 2 points for dense_8, got 5" in refusal(with_r1cs(cz.dense(8)), path, data)
    other_curve = FIXTURES[BLS12_381] / "circuit.r1cs"
    assert "expected a key on bls12-381" in refusal(with_r1cs(other_curve), path, data)


@pytest.mark.parametrize(
    ("name", "params"),
    [("bellman_ce_bn128", "circuit.params"), ("params_export_bls12381", "snarkjs_export.params")],
)
def test_outside_params(backend_name, name, params, tmp_path):
    folder = external(f"circuits/{name}")
    key = cz.load_key(folder / params, r1cs=folder / "circuit.r1cs")
    proof = cz.Prover(key, backend_name).prove(folder / "witness.wtns")
    cz.save_proof(proof, tmp_path / "proof", tmp_path / "public")
    assert snarkjs_accepts(
        folder / "verification_key.json", tmp_path / "public", tmp_path / "proof"
    )


@pytest.mark.parametrize(
    ("folder", "vk", "name", "signals"),
    [
        ("zcash-sapling", "sapling-output.vk", "output0.proof", "output0.public.json"),
        ("zcash-sapling", "sapling-output.vk", "output1.proof", "output1.public.json"),
        ("filecoin-post-2k", "post.vk", "post.proof", "public.json"),
        ("filecoin-post-2k", "vk.compressed", "post.proof", "public.json"),
        ("filecoin-porep-2k", "vk.compressed", "proof.bin", "public.json"),
    ],
)
def test_proofs_from_the_wild(folder, vk, name, signals, tmp_path):
    folder = external(f"public/{folder}")
    vk, proof = cz.load_vk(folder / vk), cz.load_proof(folder / name, folder / signals)
    assert cz.verify(vk, proof)
    for i in range(len(proof.public)):
        public = [value ^ (i == j) for j, value in enumerate(proof.public)]
        assert not cz.verify(vk, replace(proof, public=public))
    cz.save_proof(proof, tmp_path / "proof", tmp_path / "public", format="bellman")
    assert (tmp_path / "proof").read_bytes() == (folder / name).read_bytes()


def compressed_vk(vk):
    """Alpha stands in for beta and delta in G1, which a verifier does not use."""

    def compressed(points):
        return b"".join(bellman._compress(point.coordinates()) for point in points)

    header = (vk.alpha_g1, vk.alpha_g1, vk.beta_g2, vk.gamma_g2, vk.alpha_g1, vk.delta_g2)
    ic = [Point(BLS12_381.g1, row.tobytes()) for row in vk.ic]
    return compressed(header) + len(ic).to_bytes(4) + compressed(ic)


def test_a_key_with_compressed_points(tmp_path):
    case, path = FIXTURES[BLS12_381], tmp_path / "vk"
    proof = cz.load_proof(case / "proof.json", case / "public.json")
    path.write_bytes(data := compressed_vk(cz.load_vk(case / "verification_key.json")))
    assert cz.verify(cz.load_vk(path), proof)
    assert "truncated: expected 240 bytes for IC" in refusal(cz.load_vk, path, data[:-1])
    no_point = b"\x80" + bytes(46) + b"\1"
    assert "IC: point 4: is not on the curve" in refusal(cz.load_vk, path, data[:-48] + no_point)
    assert "expected a verification key" in refusal(cz.load_vk, path, bellman.proof_bytes(proof))


def test_a_point_off_the_curve_is_not_compressed_into_another(tmp_path):
    case = FIXTURES[BLS12_381]
    proof = cz.load_proof(case / "proof.json", case / "public.json")
    bad = replace(proof, a=(proof.a[0], proof.a[1] + 1))
    with pytest.raises(cz.CuzkError, match="point A: is not on the curve"):
        cz.save_proof(bad, tmp_path / "proof", tmp_path / "public", format="bellman")
    assert not list(tmp_path.iterdir())


def test_ceremony_files(tmp_path):
    vk = cz.load_vk(unpacked("public/zcash-sapling/sapling-output.params", tmp_path))
    assert vk.delta_g2 == cz.load_vk(external("public/zcash-sapling/sapling-output.vk")).delta_g2
    assert cz.load_vk(external("public/zcash-sprout/sprout-groth16.vk")).public_count == 9


def test_compression_is_py_eccs(rng, tmp_path):
    from py_ecc.bls import point_compression  # slow to import

    proofs, data = [], b""
    for a, b, c in [(0, 0, 1), *([rng.getrandbits(64) for _ in range(3)] for _ in range(8))]:
        x, y = reference_point(BLS12_381.g2, b)
        in_g1 = [tuple(reference_point(BLS12_381.g1, k)) for k in (a, c)]
        proofs.append(cz.Proof("bls12-381", in_g1[0], (*x, *y), in_g1[1], []))
        ends = [point_compression.compress_G1(multiply(G1, k)) for k in (a, c)]
        words = [ends[0], *point_compression.compress_G2(multiply(G2, b)), ends[1]]
        data += b"".join(word.to_bytes(48) for word in words)
    assert b"".join(map(bellman.proof_bytes, proofs)) == data
    files = (tmp_path / "proofs", tmp_path / "public")
    files[0].write_bytes(data)
    files[1].write_text("[]")
    assert [cz.load_proof(*files, index=i) for i in range(9)] == proofs
    with pytest.raises(cz.CuzkError, match="holds 9 proofs"):
        cz.load_proof(*files)


@pytest.mark.parametrize(
    ("first", "message"),
    [
        (b"\x80" + bytes(46) + b"\1", "point A: is not on the curve"),
        (b"\xe0" + bytes(47), "not a compressed point"),
        (b"\xc0" + bytes(46) + b"\1", "not a compressed point"),
        (b"\x9f" + b"\xff" * 47, "not a compressed point"),
    ],
)
def test_a_damaged_compressed_point(tmp_path, first, message):
    assert message in refusal(lambda p: cz.load_proof(p, p), tmp_path / "p", first + bytes(144))


def test_calldata_is_snarkjs_calldata(case):
    files = (case / "proof.json", case / "public.json")
    _, printed = snarkjs("zkey", "export", "soliditycalldata", *reversed(files))
    assert cz.calldata(cz.load_proof(*files)) == printed.strip()
    assert len(json.loads(f"[{printed}]")) == 4
