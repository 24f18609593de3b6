"""snarkjs's keys, witnesses and JSON: what is written, and what is said of a damaged file."""

import json
import os
import shutil
import struct
from dataclasses import replace

import pytest
from support import FIXTURES, external, join_sections, snarkjs_accepts, split_sections

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.formats.wtns import load_witness

CASE = FIXTURES[BN254]
KEY, WITNESS = CASE / "circuit.zkey", CASE / "witness.wtns"
READERS = [(KEY, cz.load_key), (WITNESS, load_witness)]


def refusal(read, path, data):
    path.write_bytes(data)
    with pytest.raises(cz.CuzkError) as error:
        read(path)
    assert str(error.value).startswith(f"{path}: ") and "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(("source", "read"), READERS)
def test_a_file_cut_anywhere(tmp_path, rng, source, read):
    data = source.read_bytes()
    for length in [*range(4, 100), *rng.sample(range(100, len(data)), 50), len(data) - 1]:
        message = refusal(read, tmp_path / "cut", data[:length])
        assert "truncated: expected" in message and "are left" in message


def test_a_path_that_is_no_file(tmp_path):
    for path, cause in ((tmp_path / "absent", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(cz.CuzkError, match=f"{path}: cannot read it: {cause}"):
            cz.load_key(path)


def u32(value):
    return struct.pack("<I", value)


@pytest.mark.parametrize(
    ("section", "offset", "data", "message"),
    [
        (1, 0, u32(2), "expected a Groth16 key (protocol 1), but this is a PLONK key (protocol 2)"),
        (2, 0, u32(1 << 30), "expected a field of 32 or 48 bytes"),
        (2, 4, b"\0", "expected the base field of bn254"),
        (2, 40, b"\0", "expected the scalar field of bn254 or bls12-381"),
        (2, 72, u32(1 << 31), "section 5 (A): expected 137,438,953,472 bytes"),
        (2, 76, u32(1 << 31), "public signals, got 2,147,483,648"),
        (2, 80, u32(255), "a power of two up to 2^27, got 255"),
        (2, 80, u32(1 << 27), "section 9 (H): expected 8,589,934,592 bytes"),
        (2, 84, b"\1\2\3", "alpha: point 0 is not on the curve"),
        (4, 0, u32(1 << 31), "section 4 (coefficients): expected"),
        (4, 4 + 44, u32(2), "record 1 has matrix 2"),
        (4, 8, u32(256), "row 256"),
        (4, 12, u32(9999), "wire 9,999"),
        (4, 16, b"\xff" * 32, "a value below r, but record 0"),
        (7, 128 * 3, b"\1\2\3", "section 7 (B in G2): point 3 is not on the curve of bn254 G2"),
        (9, 64 * 5, b"\xff" * 32, "section 9 (H): point 5 is not on the curve"),
    ],
)
def test_a_damaged_key(tmp_path, section, offset, data, message):
    start, sections = split_sections(KEY.read_bytes())
    sections[section][offset : offset + len(data)] = data
    assert message in refusal(cz.load_key, tmp_path / "k.zkey", join_sections(start, sections))


def test_a_key_cut_inside_each_section_or_just_before_it(tmp_path):
    data, end = KEY.read_bytes(), 12
    for number, body in split_sections(data)[1].items():
        assert "truncated" in refusal(cz.load_key, tmp_path / "k", data[:end])
        end += 12 + len(body)
        assert f"bytes for section {number}," in refusal(
            cz.load_key, tmp_path / "k", data[: end - 1]
        )


def test_a_missing_section(tmp_path):
    start, sections = split_sections(KEY.read_bytes())
    del sections[9]
    message = refusal(cz.load_key, tmp_path / "k.zkey", join_sections(start, sections))
    assert "expected one section 9 (H), found 0" in message


@pytest.mark.parametrize(("name", "kind"), [("plonk", "a PLONK key"), ("fflonk", "an FFLONK key")])
def test_real_keys_of_other_protocols(name, kind):
    with pytest.raises(cz.CuzkError, match=kind):
        cz.load_key(external(f"circuits/not_groth16/{name}.zkey"))


def test_sections_in_any_order_past_4_gib(tmp_path):
    paths = []
    for source in (KEY, WITNESS):
        start, sections = split_sections(source.read_bytes())
        body = join_sections(start, dict(reversed(sections.items())))[12:]
        paths.append(tmp_path / source.name)
        with paths[-1].open("wb") as file:  # a sparse file, with every section at an odd address
            file.write(start + struct.pack("<IIQ", len(sections) + 1, 99, (5 << 30) + 1))
            file.seek((5 << 30) + 1, os.SEEK_CUR)
            file.write(body)
    proof = cz.Prover(cz.load_key(paths[0]), "cpu").prove(paths[1])
    assert cz.verify(cz.load_vk(CASE / "verification_key.json"), proof)


def test_a_loaded_key_outlives_its_file(tmp_path):
    path = shutil.copy(KEY, tmp_path / "my clé.zkey")
    key = cz.load_key(path)
    path.write_bytes(b"")
    assert cz.verify(key, cz.Prover(key, "cpu").prove(WITNESS))


def test_our_json_is_snarkjs_json(case, tmp_path):
    vk, public, proof = (tmp_path / f"{n}.json" for n in ("verification_key", "public", "proof"))
    cz.save_proof(cz.load_proof(case / "proof.json", case / "public.json"), proof, public)
    cz.save_vk(cz.load_key(case / "circuit.zkey"), vk)
    for path in (vk, public, proof):
        theirs = json.loads((case / path.name).read_text())
        if path == vk:
            del theirs["vk_alphabeta_12"]
        assert json.loads(path.read_text()) == theirs
    assert snarkjs_accepts(vk, public, proof)


def test_infinity_in_json(tmp_path):
    files = (tmp_path / "proof.json", tmp_path / "public.json")
    proof = cz.Proof("bn254", (0, 0), (0, 0, 0, 0), (1, 2), [])
    cz.save_proof(proof, *files)
    document = json.loads(files[0].read_text())
    assert document["pi_a"] == ["0", "1", "0"]
    assert document["pi_b"] == [["0", "0"], ["1", "0"], ["0", "0"]]
    assert cz.load_proof(*files) == proof


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"protocol": "plonk"}, "expected protocol 'groth16', got 'plonk'"),
        ({"curve": "pallas"}, "expected curve 'bn128' or 'bls12381', got 'pallas'"),
        ({"nPublic": 3}, "nPublic: expected 4 from IC, got 3"),
        ({"IC": []}, "IC: expected a list"),
        ({"vk_beta_2": ["1", "2", "1"]}, "vk_beta_2: expected an affine point"),
        ({"vk_alpha_1": ["1", "2", "5"]}, "vk_alpha_1: expected an affine point"),
        ({"vk_alpha_1": ["1", 2.0, "1"]}, "vk_alpha_1: expected a whole number"),
        ({"vk_alpha_1": ["1", "3", "1"]}, "vk_alpha_1: is not on the curve"),
    ],
)
def test_a_bad_verification_key(tmp_path, change, message):
    document = json.loads((CASE / "verification_key.json").read_text()) | change
    assert message in refusal(cz.load_vk, tmp_path / "vk.json", json.dumps(document).encode())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"a":\n 1', "not valid JSON at line 2"),
        (b"[" * 100_000, "nests deeper than 64"),
        (b"[" + b"1" * 10_000 + b"]", "a number is too long"),
        (b'["\xe9"]', "not Unicode"),
        (b'{"IC": 1, "IC": 2}', "'IC' is given twice"),
        (b"// mine\n{}", "but this is a file of another kind"),
    ],
    ids=["cut", "deep", "long", "latin-1", "twice", "comment"],
)
def test_broken_json(tmp_path, data, message):
    assert message in refusal(cz.load_vk, tmp_path / "vk.json", data)


@pytest.mark.parametrize(
    "change", [{"a": (1 << 400, 2)}, {"c": (-1, 2)}, {"public": [1 << 15_000]}]
)
def test_a_proof_outside_its_fields_is_not_written(case, tmp_path, change):
    proof = replace(cz.load_proof(case / "proof.json", case / "public.json"), **change)
    for write in (cz.calldata, lambda x: cz.save_proof(x, tmp_path / "a", tmp_path / "b")):
        with pytest.raises(cz.CuzkError, match="outside the field"):
            write(proof)


def test_a_witness_of_no_values(tmp_path):
    start, sections = split_sections(WITNESS.read_bytes())
    data = join_sections(start, {1: sections[1][:-4] + u32(0), 2: b""})
    message = refusal(lambda path: cz.save_witness(path, tmp_path / "out"), tmp_path / "w", data)
    assert "wire 0 is not the constant 1" in message


def test_an_empty_list_of_public_signals_is_written_as_one(tmp_path):
    @cz.circuit
    def square(x: cz.Private):
        cz.assert_equal(x * x, 9)

    key, files = cz.setup(square, backend="cpu"), (tmp_path / "proof", tmp_path / "public")
    cz.save_proof(cz.Prover(key, "cpu").prove(square(3)), *files)
    assert files[1].read_text() == "[]\n" and cz.verify(key, cz.load_proof(*files))


def test_a_failed_save_changes_nothing(tmp_path):
    proof = cz.load_proof(CASE / "proof.json", CASE / "public.json")
    kept = tmp_path / "proof.json"
    kept.write_text("the old proof")
    for public in (tmp_path / "absent" / "public.json", tmp_path, kept, "/dev/full"):
        with pytest.raises(cz.CuzkError, match=str(public)):
            cz.save_proof(replace(proof, public=[1]), kept, public)
        assert [path.read_text() for path in tmp_path.iterdir()] == ["the old proof"]
