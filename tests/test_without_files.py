"""Keys, witnesses and proofs go in and out as bytes, dicts and lists."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from support import FIXTURES, TESTS

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381, BN254

CASE, PRODUCT = FIXTURES[BN254], TESTS / "fixtures" / "product"


def documents(case):
    names = ("verification_key", "proof", "public")
    return [json.loads((case / f"{name}.json").read_text()) for name in names]


def saved(save, value):
    save(value, file := io.BytesIO())
    return file.getvalue()


def test_dicts_come_back_as_snarkjs_wrote_them(case):
    vk, proof, public = documents(case)
    loaded = cz.load_proof(proof, public)
    assert loaded == cz.load_proof(case / "proof.json", case / "public.json")
    assert loaded == cz.load_proof({"proof": proof, "publicSignals": public})
    assert loaded == cz.load_proof(json.dumps(proof).encode(), np.array(loaded.public, object))
    assert loaded.to_json() == proof
    del vk["vk_alphabeta_12"]
    assert cz.load_vk(vk).to_json() == vk == json.loads(saved(cz.save_vk, cz.load_vk(vk)))


def test_verify_takes_dicts_and_lists(case):
    vk, proof, public = documents(case)
    wrong, loaded = [int(public[0]) + 1, *public[1:]], cz.load_proof(proof, public)
    assert cz.verify(vk, proof, public)
    assert cz.verify(vk, loaded) and cz.verify(vk, loaded, tuple(public))
    assert cz.verify(vk, {"proof": proof, "publicSignals": public})
    assert not cz.verify(vk, proof, wrong) and not cz.verify(vk, loaded, wrong)
    assert not cz.verify(vk, {"proof": proof, "publicSignals": public}, wrong)
    assert not cz.verify(vk, proof, [])


def test_verify_opens_no_file():
    given = documents(CASE)
    for place, name in enumerate(("verification_key", "proof", "public")):
        arguments = [*given[:place], str(CASE / f"{name}.json"), *given[place + 1 :]]
        with pytest.raises(cz.CuzkError, match="got str"):
            cz.verify(*arguments)


def test_malformed_values_are_named():
    vk, proof, public = documents(CASE)
    endless = []
    endless.append(endless)
    for arguments, cause in [
        ((proof,), "^the proof: it does not hold its public signals"),
        ((list(range(8)),), "does not hold its public signals"),
        ((public, proof), "^the proof: .*swapped"),
        ((vk, public), "but this is a verification key"),
        ((proof, [1.0]), "^the public signals: public signal 0: expected a whole number"),
        ((proof, [{1}]), "it has a set"),
        ((proof, [10**5000]), "too long"),
        ((proof, endless), "nests deeper"),
        ((b"", public), "an empty file"),
    ]:
        with pytest.raises(cz.CuzkError, match=cause):
            cz.load_proof(*arguments)
    for point in ((1.5, 2), (1, 2, 3), (-1, 2)):
        with pytest.raises(cz.CuzkError, match="coordinates"):
            replace(cz.load_proof(proof, public), a=point).to_json()
    with pytest.raises(cz.CuzkError, match=r"^the key: .*a \.wtns witness"):
        cz.load_key((CASE / "witness.wtns").read_bytes())


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_proof_from_bytes_alone(kind):
    def read(name):
        return kind((PRODUCT / name).read_bytes())

    key = cz.load_key(read("circuit.zkey"), r1cs=read("circuit.r1cs"))
    statement = cz.load_wasm(read("circuit.wasm"), key=key)(kind(b'{"a": 3, "b": 11}'))
    public = statement.public
    witness = saved(cz.save_witness, statement)
    assert public[0] == 33 and len(public) == key.public_count
    with cz.Prover(key, "cpu") as prover:
        assert prover.submit(kind(witness)).result().public == public
        run = prover.run([kind(witness), kind(b"[1, 33, 3, 11]")])
        assert [proof.public for proof in run.proofs] == [public, public]
        with pytest.raises(cz.CuzkError, match=r"^the witness: .*truncated"):
            prover.prove(kind(witness[:-1]))
        with pytest.raises(cz.CuzkError, match="constraint 0 is violated"):
            prover.prove(kind(b"[1, 34, 3, 11]"))


def test_a_bytearray_of_small_values_is_still_a_witness():
    with cz.Prover(cz.load_key(PRODUCT / "circuit.zkey"), "cpu") as prover:
        assert prover.prove(bytearray([1, 33, 3, 11])).public[0] == 33


def test_a_module_in_memory_needs_its_own_key_to_tell_the_public_signals():
    code = (PRODUCT / "circuit.wasm").read_bytes()
    with pytest.raises(cz.CuzkError, match="`key=`"):
        _ = cz.load_wasm(code)(a=3, b=11).public
    with pytest.raises(cz.CuzkError, match="4 wires on bn254, but the key has"):
        cz.load_wasm(code, key=cz.load_key(CASE / "circuit.zkey"))


def test_an_open_file_gets_what_a_path_gets(tmp_path):
    r1cs = (PRODUCT / "circuit.r1cs").read_bytes()
    key = cz.setup(r1cs, backend="cpu")
    values = {cz.save_key: key, cz.save_r1cs: r1cs, cz.save_witness: PRODUCT / "witness.wtns"}
    for save, value in values.items():
        save(value, path := tmp_path / save.__name__)
        assert saved(save, value) == path.read_bytes()

    class Narrow(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    cz.save_key(key, narrow := Narrow())
    assert narrow.getvalue() == saved(cz.save_key, key)

    proof = cz.load_proof(*documents(FIXTURES[BLS12_381])[1:])
    cz.save_proof(proof, packed := io.BytesIO(), tmp_path / "public.json", format="bellman")
    assert cz.load_proof(packed.getvalue(), tmp_path / "public.json") == proof


def test_an_unusable_open_file_is_refused_before_anything_is_written(tmp_path):
    proof, good = cz.load_proof(*documents(CASE)[1:]), io.BytesIO()
    (closed := io.BytesIO()).close()
    for bad, cause in [(io.StringIO(), '"wb"'), (closed, "open for writing"), (good, "same open")]:
        with pytest.raises(cz.CuzkError, match=cause):
            cz.save_proof(proof, good, bad)
    with pytest.raises(cz.CuzkError, match="open for writing"):
        cz.save_proof(proof, tmp_path / "proof.json", closed)
    assert not good.getvalue() and not list(tmp_path.iterdir())
