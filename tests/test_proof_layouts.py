"""Proofs and verification keys in the layouts that snarkjs, Semaphore and rapidsnark give."""

import json

import pytest
from support import FIXTURES, external
from test_formats import refusal

import cuzk_nb as cz
from cuzk_nb.curves import BN254

CASE = FIXTURES[BN254]


def layouts(case):
    """The case's proof as the text of each layout."""
    proof, public = (json.loads((case / f"{x}.json").read_text()) for x in ("proof", "public"))
    a, b, c = proof["pi_a"][:2], [pair[::-1] for pair in proof["pi_b"][:2]], proof["pi_c"][:2]
    packed = [*a, *b[0], *b[1], *c]
    documents = {
        "prove": {"proof": proof, "publicSignals": public},
        "calldata in brackets": [a, b, c, public],
        "three points": [a, b, c],
        "packed": packed,
        "semaphore 3": {"merkleTreeRoot": "1", "nullifierHash": "2", "proof": packed},
        "semaphore 4": {"merkleTreeRoot": "1", "nullifier": "2", "points": packed},
    }
    texts = {name: json.dumps(document, indent=1) for name, document in documents.items()}
    texts["calldata"] = cz.calldata(cz.load_proof(case / "proof.json", case / "public.json"))
    texts["padded"] = json.dumps(proof) + "\0" * 100
    return texts


def test_each_layout_is_the_same_proof(case, tmp_path):
    expected, path = cz.load_proof(case / "proof.json", case / "public.json"), tmp_path / "proof"
    for name, text in layouts(case).items():
        path.write_text(text)
        assert cz.load_proof(path, case / "public.json") == expected, name


@pytest.mark.parametrize("name", ["prove", "calldata", "calldata in brackets"])
def test_the_signals_always_come_from_the_second_file(tmp_path, name):
    vk, both = cz.load_vk(CASE / "verification_key.json"), tmp_path / "both"
    both.write_text(layouts(CASE)[name])
    assert cz.verify(vk, cz.load_proof(both, both))
    (tmp_path / "public").write_text("[1, 2, 3, 4]")
    assert cz.load_proof(both, tmp_path / "public").public == [1, 2, 3, 4]


def test_a_layout_without_signals_is_refused_as_signals(tmp_path):
    def refused(name):
        data = layouts(CASE)[name].encode()
        return refusal(lambda path: cz.load_proof(path, path), tmp_path / "proof", data)

    assert "keccak256(message) >> 8" in refused("semaphore 4")
    assert "but this is a proof" in refused("three points")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"[1, 2, 3, 4, 5, 6, 7]", "but this is a list of public signals"),
        (b"[1, 2, 3, 4, 5, 6, 7, 8.0]", "pi_c: expected a whole number"),
        (b'{"proof": {"pi_a": [], "protocol": "plonk"}}', "expected protocol 'groth16'"),
        (b'{"proof": null}', "but this JSON is something else"),
        (b'{"pi_a": []}\0left over', "column 13: it has a NUL byte"),
    ],
)
def test_what_is_no_layout(tmp_path, data, message):
    assert message in refusal(lambda p: cz.load_proof(p, p), tmp_path / "proof", data)


@pytest.mark.parametrize(("text", "public"), [('["7"]', [7]), ("[]", []), ("null", [])])
def test_signals_padded_with_nul_bytes(tmp_path, text, public):
    (tmp_path / "public").write_text(text + "\0" * 9)
    assert cz.load_proof(CASE / "proof.json", tmp_path / "public").public == public


def test_a_verification_key_without_a_curve(case, tmp_path):
    document = json.loads((case / "verification_key.json").read_text())
    del document["curve"]
    (tmp_path / "vk").write_text(json.dumps(document))
    proof = cz.load_proof(case / "proof.json", case / "public.json")
    assert cz.verify(cz.load_vk(tmp_path / "vk"), proof)


def test_swapped_halves_in_g2_are_named(run, case, tmp_path):
    def swapped(file, point):
        document = json.loads((case / file).read_text())
        document[point][:2] = [pair[::-1] for pair in document[point][:2]]
        return json.dumps(document).encode()

    (tmp_path / "proof").write_bytes(swapped("proof.json", "pi_b"))
    status, _, err = run("verify", case / "verification_key.json", case / "public.json", "proof")
    assert status == 1 and "point B is not on the curve" in err and "are swapped" in err
    message = refusal(cz.load_vk, tmp_path / "vk", swapped("verification_key.json", "vk_delta_2"))
    assert "vk_delta_2: is not on the curve" in message and "are swapped" in message


def test_the_outside_layouts(run):
    folder = external("cases/layouts")

    def verify(vk, proof):
        return run("verify", folder / vk, folder / "public.json", folder / proof)

    assert verify("vk.json", "packed.json")[0] == 0
    assert verify("vk.json", "proof-nul.json")[0] == 0
    assert verify("vk-no-curve.json", "proof.json")[0] == 0
    status, _, err = verify("vk.json", "g2-swapped.json")
    assert status == 1 and "are swapped" in err
