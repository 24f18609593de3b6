"""Setup from a `.ptau`, contributions and the check of a key, with snarkjs as the judge."""

import hashlib
import io
import re
import shutil
import struct
from dataclasses import replace
from functools import cache

import pytest
from made_up_ptau import write_made_up_ptau
from support import (
    FIXTURES,
    external,
    join_sections,
    snarkjs,
    snarkjs_accepts,
    split_sections,
)
from test_verify import outside_subgroup

import cuzk_nb as cz
from cuzk_nb import example
from cuzk_nb.ceremony.draws import Draws
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.errors import InputError, ProofError
from cuzk_nb.groth16.ceremony_record import Beacon, Contribution, hashed_points
from cuzk_nb.kernels import point_multiples, point_rows
from cuzk_nb.kernels.points import Point
from cuzk_nb.views.card import Card

R1CS = FIXTURES[BN254] / "circuit.r1cs"
BEACON = bytes(range(1, 33))

pytestmark = pytest.mark.filterwarnings("ignore:.*anyone can forge")


def saved(key):
    cz.save_key(key, file := io.BytesIO())
    return file.getvalue()


def succeed(*arguments):
    succeeded, output = snarkjs(*arguments)
    assert succeeded, output
    return output


@pytest.fixture(scope="module")
def ptaus(tmp_path_factory):
    """Powers of tau for domains of up to 256. snarkjs made BN254's, and the other is made up."""
    made_up = tmp_path_factory.mktemp("ptau") / "made_up.ptau"
    write_made_up_ptau(BLS12_381, 8, made_up, "cpu")
    return {BN254: example.PTAU, BLS12_381: made_up}


@pytest.fixture(scope="module")
def final_key(ptaus):
    """Gives the bytes of a curve's key with two contributions."""

    @cache
    def made(curve):
        key = cz.setup(FIXTURES[curve] / "circuit.r1cs", ptau=ptaus[curve], backend="cpu")
        for name in ("first", "second"):
            key = cz.contribute(key, name=name, backend="cpu")
        return saved(key)

    return made


def check(key, circuit=R1CS, ptau=example.PTAU):
    return cz.check_key(key, circuit, ptau=ptau, backend="cpu")


def test_a_ceremony_gives_a_key_that_proves(backend, case, curve, ptaus, monkeypatch):
    r1cs, ptau = case / "circuit.r1cs", ptaus[curve]
    expected = saved(cz.setup(r1cs, ptau=ptau, backend="cpu"))
    for module in (point_multiples, point_rows):
        monkeypatch.setattr(module, "_slice_size", lambda _: 200)
    first = cz.setup(r1cs, ptau=ptau, backend=backend)
    assert saved(first) == expected and first.ceremony.status == "no contribution"

    key = cz.contribute(first, name="Zoë 🎲", backend=backend)
    ceremony = cz.check_key(key, r1cs, ptau=ptau, backend=backend)
    assert ceremony.status == "1 contribution" and ceremony.contributions[0].name == "Zoë 🎲"
    assert cz.load_key(saved(key)).ceremony == ceremony == cz.load_vk(saved(key)).ceremony
    with cz.Prover(key, backend="cpu") as prover:
        proof = prover.prove(case / "witness.wtns")
    assert cz.verify(key.vk, proof) and not cz.verify(first.vk, proof)


def test_contributions_alternate_with_snarkjs(case, curve, ptaus, run, tmp_path):
    r1cs, ptau = case / "circuit.r1cs", ptaus[curve]
    assert run("setup", r1cs, ptau, "0.zkey")[0] == 0
    succeed("groth16", "setup", r1cs, ptau, "theirs.zkey")
    ours, theirs = (split_sections((tmp_path / f"{x}.zkey").read_bytes()) for x in (0, "theirs"))
    assert ours == theirs

    assert run("contribute", "0.zkey", "1.zkey", "--name", "ours")[0] == 0
    succeed("zkey", "contribute", "1.zkey", "2.zkey", "-e=entropy", "-n=theirs")
    succeed("zkey", "beacon", "2.zkey", "3.zkey", BEACON.hex(), "10", "-n=dice")
    assert run("contribute", "3.zkey", "4.zkey")[0] == 0

    verdict = succeed("zkey", "verify", r1cs, ptau, "4.zkey")
    assert "ZKey Ok!" in verdict
    ceremony = check(tmp_path / "4.zkey", r1cs, ptau)
    assert [x.name for x in ceremony.contributions] == ["ours", "theirs", "dice", ""]
    assert [x.beacon for x in ceremony.contributions] == [None, None, Beacon(BEACON, 10), None]
    status, listed, _ = run("check-key", r1cs, ptau, "4.zkey")
    assert status == 0 and listed.startswith("key verified: 4 contributions")
    for digest in (ceremony.circuit_hash.hex(), *(x.hash for x in ceremony.contributions)):
        assert digest in re.sub(r"\s", "", verdict) and digest in listed

    assert run("prove", "4.zkey", case / "witness.wtns", "proof.json", "public.json")[0] == 0
    assert run("export", "vk", "4.zkey", "vk.json")[0] == 0
    assert snarkjs_accepts("vk.json", "public.json", "proof.json")


def test_a_key_that_has_been_through_bellmans_form_passes(final_key, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "2.zkey").write_bytes(final_key(BN254))
    succeed("zkey", "export", "bellman", "2.zkey", "challenge")
    succeed("zkey", "bellman", "contribute", "bn128", "challenge", "response", "-e=entropy")
    succeed("zkey", "import", "bellman", "2.zkey", "response", "3.zkey")
    assert check("3.zkey").status == "3 contributions"


@pytest.mark.parametrize("name", ["bn128", "bls12381"])
def test_keys_from_snarkjs_alone_pass(name, backend_name):
    folder = external(f"circuits/multiplier_{name}")
    ptau = external(f"circuits/ptau/{name}_08.ptau")
    key, r1cs = folder / "circuit.zkey", folder / "circuit.r1cs"
    assert cz.check_key(key, r1cs, ptau=ptau, backend=backend_name).contributions


@pytest.mark.parametrize(("curve", "power"), [(BN254, 15), (BN254, 16), (BLS12_381, 15)], ids=str)
def test_a_large_domains_circuit_hash_is_snarkjss(curve, power, tmp_path):
    """From 2^15 on snarkjs hashes one more point, which a file of the same power does not hold."""
    r1cs, ptau, theirs = (tmp_path / name for name in ("c.r1cs", "pot.ptau", "theirs.zkey"))
    start, sections = split_sections((FIXTURES[curve] / "circuit.r1cs").read_bytes())
    (rows,) = struct.unpack("<I", sections[1][-4:])
    sections[1][-4:] = struct.pack("<I", 1 << 14)
    sections[2] += bytes(12 * ((1 << 14) - rows))  # Each is the constraint 0·0 = 0.
    r1cs.write_bytes(join_sections(start, sections))
    write_made_up_ptau(curve, power, ptau, "cpu")
    succeed("groth16", "setup", r1cs, ptau, theirs)
    ours = saved(cz.setup(r1cs, ptau=ptau, backend="cpu"))
    assert split_sections(ours) == split_sections(theirs.read_bytes())


def places_of_points(curve):
    """Yields a name, a section, an offset and a group, for every kind of point in a key."""
    g1, g2 = curve.g1, curve.g2
    offset = 4 + 8 * curve.base_words + 4 + 32 + 12
    header = {"alpha": g1, "beta in G1": g1, "beta in G2": g2, "gamma": g2}
    for name, group in (*header.items(), ("delta", g1), ("delta", g2)):
        yield name, 2, offset, group
        offset += group.point_bytes
    lists = {3: "IC", 5: "A", 6: "B in G1", 7: "B in G2", 8: "C", 9: "H"}
    for section, name in lists.items():
        group = g2 if section == 7 else g1
        yield f"list {name}", section, 0, group
        yield f"list {name}", section, -group.point_bytes, group
    for index, group in enumerate((g1, g1, g1, g2)):
        yield "contribution 1", 10, 68 + index * g1.point_bytes, group


def altered(data, section, offset, change):
    start, sections = split_sections(data)
    body = sections[section]
    offset %= len(body)
    new = change(bytes(body[offset:]))
    body[offset : offset + len(new)] = new
    return join_sections(start, sections)


def test_every_point_is_checked(case, curve, ptaus, final_key):
    """Each altered point is still in its subgroup, so only the check itself can find it."""
    for name, section, offset, group in places_of_points(curve):

        def moved(data, group=group):
            return (Point(group, data[: group.point_bytes]) + Point.generator(group)).data

        key = altered(final_key(curve), section, offset, moved)
        with pytest.raises(ProofError, match=f"fails the check: .*{name}"):
            check(key, case / "circuit.r1cs", ptaus[curve])


def test_a_flipped_bit_in_any_section_is_refused(final_key, rng):
    data = final_key(BN254)
    sections = split_sections(data)[1]
    names = {sections[10].index(x) + i for x in (b"first", b"second") for i in range(len(x))}
    places = [(n, rng.randrange(len(body))) for n, body in sections.items() for _ in range(4)]
    places += [(10, 0), (10, 64), (10, 68 + 320), (4, 8), (4, 12), (4, 16)]
    for section, offset in places:
        if section != 10 or offset not in names:
            with pytest.raises(cz.CuzkError):
                check(altered(data, section, offset, lambda rest: bytes([rest[0] ^ 1])))


def with_contributions(key, contributions):
    ceremony = replace(key.ceremony, contributions=tuple(contributions))
    return replace(key, vk=replace(key.vk, ceremony=ceremony))


def test_a_record_that_is_not_the_keys_own_is_refused(final_key):
    key = cz.contribute(final_key(BN254), backend="cpu")
    a, b, c = key.ceremony.contributions
    for record, fault in [
        ([], "delta is not the one"),
        ([a, b], "delta is not the one"),
        ([b, c], "contribution 1 does not follow"),
        ([a, c, b], "contribution 2 does not follow"),
        ([a, b, replace(c, beacon=Beacon(BEACON, 4))], "contribution 3 .* its beacon"),
    ]:
        with pytest.raises(ProofError, match=fault):
            check(with_contributions(key, record))
    with pytest.raises(InputError, match=r"contribution 3: its beacon must be hashed 2\^63 times"):
        check(with_contributions(key, [a, b, replace(c, beacon=Beacon(BEACON, 63))]))


def test_a_contribution_must_prove_the_secret_that_it_used():
    key, s = cz.setup(R1CS, ptau=example.PTAU), Point.generator(BN254.g1)
    challenge = hashlib.blake2b(key.ceremony.circuit_hash + hashed_points(s, 6 * s)).digest()
    claimed = Contribution(5 * s, s, 6 * s, 5 * Draws(challenge).point(BN254.g2), challenge)
    with pytest.raises(ProofError, match="does not prove that its secret was known"):
        check(with_contributions(key, [claimed]))


def test_a_key_of_another_circuit_or_ptau_is_refused(final_key, run, tmp_path):
    (tmp_path / "key.zkey").write_bytes(final_key(BN254))
    write_made_up_ptau(BN254, 8, tmp_path / "other.ptau", "cpu")
    for r1cs, ptau, fault in [
        (R1CS, "other.ptau", "its alpha is not this .ptau's"),
        (example.KEY.with_suffix(".r1cs"), example.PTAU, "fails the check"),
        (FIXTURES[BLS12_381] / "circuit.r1cs", example.PTAU, "bls12-381"),
    ]:
        status, output, errors = run("check-key", r1cs, ptau, "key.zkey")
        assert (status, output) == (1, "") and fault in errors


def test_a_python_circuit_takes_a_ceremony():
    @cz.circuit(curve="bn254")
    def cube(x: cz.Private, y: cz.Public):
        cz.assert_equal(x**3 + x + 5, y)

    @cz.circuit(curve="bn254")
    def other(x: cz.Private, y: cz.Public):
        cz.assert_equal(x**3 + x + 6, y)

    key = cz.contribute(cz.setup(cube, ptau=example.PTAU, backend="cpu"), backend="cpu")
    assert check(key, cube).status == "1 contribution"
    with cz.Prover(cz.load_key(saved(key)), backend="cpu") as prover:
        assert prover.prove(cube(x=3, y=35)).public == [35]
    with pytest.raises(ProofError, match="fails the check"):
        check(saved(key), other)


def test_a_circuit_that_differs_only_in_c_is_refused(final_key):
    """A zkey has no matrix C, so only its points can tell."""
    start, sections = split_sections(R1CS.read_bytes())
    rows, position, terms = sections[2], 0, 0
    while not terms:
        for _ in "ABC":
            (terms,) = struct.unpack_from("<I", rows, position)
            position += 4 + 36 * terms
    rows[position - 32 : position] = (5).to_bytes(32, "little")
    with pytest.raises(ProofError, match=r"list IC|circuit hash"):
        check(final_key(BN254), join_sections(start, sections))


def test_no_secret_multiplies_a_point_outside_the_subgroup(final_key):
    g1 = BLS12_381.g1
    stray = Point.from_coordinates(g1, outside_subgroup(g1)).data
    for section, name in ((8, "C"), (9, "H")):
        with pytest.raises(InputError, match=f"a point of {name} is outside the subgroup"):
            cz.contribute(altered(final_key(BLS12_381), section, 0, lambda _: stray))


def test_every_contribution_draws_a_new_secret(final_key):
    one, other = (cz.contribute(final_key(BN254), backend="cpu") for _ in range(2))
    assert one.vk.delta_g2 != other.vk.delta_g2


def test_an_unfit_ptau_is_named(ptaus, run, tmp_path):
    start, sections = split_sections(data := example.PTAU.read_bytes())
    write_made_up_ptau(BN254, 7, tmp_path / "small.ptau", "cpu")
    generator = Point.generator(BN254.g1).data
    for contents, fault in [
        ((tmp_path / "small.ptau").read_bytes(), "too small: .* needs power 8 or more, .* has 7"),
        (ptaus[BLS12_381].read_bytes(), "it is on bls12-381, but .* is on bn254"),
        (join_sections(start, {n: x for n, x in sections.items() if n < 12}), "not prepared"),
        (altered(data, 4, 0, lambda _: generator), "nobody has contributed"),
        (altered(data, 14, -64, lambda _: bytes(64)), "damaged: in section 14 .* point 510"),
        (altered(data, 13, -9, lambda x: bytes([x[0] ^ 1])), "damaged: in section 13"),
        (data[:-1000], "section 15"),
        (R1CS.read_bytes(), r"expected a \.ptau"),
    ]:
        (tmp_path / "pot.ptau").write_bytes(contents)
        status, _, errors = run("setup", R1CS, "pot.ptau", "key.zkey")
        assert status == 2 and re.search(f"pot.ptau: .*{fault}", errors)
        assert not (tmp_path / "key.zkey").exists()


def test_only_the_needed_powers_of_a_huge_ptau_are_read(tmp_path):
    """The file claims power 28 and 288 GiB. All but the first points of each section is a hole."""
    start, sections = split_sections(example.PTAU.read_bytes())
    sections[1][-8:] = struct.pack("<II", 28, 28)
    with (tmp_path / "huge.ptau").open("wb") as file:
        file.write(start + struct.pack("<I", len(sections)))
        for number, body in sections.items():
            size = len(body) << (0 if number in (1, 6, 7) else 20)
            file.write(struct.pack("<IQ", number, size) + body)
            file.seek(size - len(body), io.SEEK_CUR)
        file.truncate()
    from_huge, from_small = (cz.setup(R1CS, ptau=x) for x in (file.name, example.PTAU))
    assert saved(from_huge) == saved(from_small)


def test_a_forgotten_output_does_not_overwrite_the_ptau(run, tmp_path):
    shutil.copy(example.PTAU, "pot.ptau")
    status, _, errors = run("setup", R1CS, "pot.ptau")
    assert status == 2 and "powers-of-tau" in errors
    assert (tmp_path / "pot.ptau").read_bytes() == example.PTAU.read_bytes()
    status, _, errors = run("setup", R1CS, "mistyped.ptau")
    assert status == 2 and "expected OUT.zkey" in errors


@pytest.mark.parametrize("place", range(4))
def test_an_option_may_stand_anywhere_among_setups_paths(place, run):
    paths = [R1CS, example.PTAU, "key.zkey"]
    assert run("setup", *paths[:place], "--vk", "vk.json", *paths[place:])[0] == 0
    assert cz.load_key("key.zkey").ceremony.status == "no contribution"


def test_a_key_with_only_a_beacon_is_forgeable(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cz.save_key(cz.setup(R1CS, ptau=example.PTAU), "0.zkey")
    succeed("zkey", "beacon", "0.zkey", "1.zkey", BEACON.hex(), "10")
    with pytest.warns(UserWarning, match="anyone can forge .* beacons"):
        assert check("1.zkey").status == "only beacons"
    with pytest.raises(InputError, match="anyone can forge"):
        cz.solidity(key := cz.load_key("1.zkey"))
    with cz.Prover(key, "cpu") as prover:
        assert "caution: anyone can forge" in str(
            Card(prover.run([R1CS.with_name("witness.wtns")]))
        )
    assert "verifyProof" in cz.solidity(cz.contribute(key))


def test_a_single_party_key_says_so_and_stays_so(tmp_path):
    cz.save_key(cz.setup(R1CS, backend="cpu"), path := tmp_path / "key.zkey")
    key = cz.load_key(path)
    assert key.ceremony.status == "single-party" and "single-party" in repr(key)
    with pytest.raises(InputError, match="single-party setup, and no contribution can mend"):
        cz.contribute(key)
    with pytest.raises(ProofError, match="single-party"):
        check(key)


def test_a_key_without_a_contribution_passes_with_a_warning():
    with pytest.warns(UserWarning, match="anyone can forge"):
        assert check(cz.setup(R1CS, ptau=example.PTAU)).status == "no contribution"


def test_a_loaded_key_is_completed_from_its_file(final_key, tmp_path):
    (path := tmp_path / "key.zkey").write_bytes(final_key(BN254))
    loaded = cz.load_key(path)
    cz.save_key(cz.contribute(loaded), path)
    assert check(path).status == "3 contributions"
    with pytest.raises(InputError, match="changed since the key was loaded"):
        cz.contribute(loaded)
    with pytest.raises(InputError, match="give the zkey's bytes instead"):
        cz.contribute(cz.load_key(final_key(BN254)))


@pytest.mark.parametrize("name", ["two\nlines", "\x1b[31m", "x" * 65, "🎲" * 33, 7])
def test_a_bad_name_is_refused(name, final_key):
    with pytest.raises(InputError, match="name: expected"):
        cz.contribute(final_key(BN254), name=name)


def test_a_name_in_a_file_is_shown_as_text(final_key):
    ceremony = check(final_key(BN254).replace(b"first", b"\x1b[2J\xff"))
    assert str(ceremony).replace("\n", "").isprintable()
