"""The Solidity verifier, compiled by solc and run on an EVM, and `cuzk-nb export`."""

import functools
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from py_ecc import optimized_bn128
from support import FIXTURES, TESTS, snarkjs, unavailable

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381, BN254
from cuzk_nb.errors import InputError
from cuzk_nb.formats.solidity import MOST_SIGNALS
from cuzk_nb.groth16.keys import VerifyingKey
from cuzk_nb.kernels.points import Point, stack

CASE = FIXTURES[BN254]
Q, R = BN254.q, BN254.r
G1, G2 = Point.generator(BN254.g1), Point.generator(BN254.g2)
ALPHA, BETA, GAMMA, DELTA = 3, 5, 7, 11
SETTINGS = {
    "default": {},
    "optimized": {"optimizer": {"enabled": True}},
    "via-ir": {"optimizer": {"enabled": True}, "viaIR": True},
}


@pytest.fixture(scope="module")
def evm():
    """Gives a function that compiles and deploys a contract, and makes the given calls to it."""
    packages = [TESTS / "node_modules" / name for name in ("solc", "@ethereumjs/evm")]
    if not shutil.which("node") or not all(package.exists() for package in packages):
        unavailable("needs Node, solc and an EVM, which `make test` installs where npm is present")
    command = ["node", TESTS / "evm" / "run.mjs"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def deploy_and_call(source, calls, settings="default"):
            encoded = ["".join(f"{word:064x}" for word in words) for words in calls]
            request = {"source": source, "settings": SETTINGS[settings], "calls": encoded}
            print(json.dumps(request), file=node.stdin, flush=True)
            reply = json.loads(node.stdout.readline())
            assert reply.get("deployed") and not reply["warnings"], reply
            return reply

        yield deploy_and_call


def verdicts(reply):
    """Returns each call's answer. A call that reverts or returns anything else fails the test."""
    assert not any(call["error"] for call in reply["calls"])
    return [{"0" * 64: False, "0" * 63 + "1": True}[call["returned"]] for call in reply["calls"]]


def words_of(proof):
    """Encodes what `cz.calldata` gives as the ABI does. The signals start at word 8."""
    a, (b_x, b_y), c, signals = json.loads(f"[{cz.calldata(proof)}]")
    words = [int(text, 16) for text in (*a, *b_x, *b_y, *c, *signals)]
    return words if signals else [*words, 9 * 32, 0]  # An empty array is an offset and a length.


def plus(words, index, amount):
    return [word + amount if i == index else word for i, word in enumerate(words)]


@functools.cache
def key_and_proof(signals):
    @cz.circuit
    def powers(x: cz.Private):
        cz.assert_range(x, 100)
        return [x**5 + i for i in range(signals)] or None

    key = cz.setup(powers, backend="cpu")
    with cz.Prover(key, "cpu") as prover:
        proof = prover.prove(powers(x=3**60))
    assert len(proof.public) == signals
    return key, proof


def known_key(ic):
    """Makes a verifying key from known secrets, where `ic` lists multiples of the generator."""
    points = stack([k * G1 for k in ic])
    return VerifyingKey(ALPHA * G1, BETA * G2, GAMMA * G2, DELTA * G2, points)


def known_proof(ic, public, a, b):
    """Makes the valid proof under `known_key(ic)` in which A and B are the given multiples."""
    total = sum(k * value for k, value in zip(ic, [1, *public], strict=True))
    c = (a * b - ALPHA * BETA - total * GAMMA) * pow(DELTA, -1, R)
    return cz.Proof("bn254", *(x.coordinates() for x in (a * G1, b * G2, c * G1)), public)


@pytest.mark.parametrize("signals", [0, 1, 240])
def test_the_contract_accepts_our_proof_and_rejects_altered_ones(evm, signals):
    key, proof = key_and_proof(signals)
    words = words_of(proof)
    altered = [words_of(replace(proof, a=proof.c, c=proof.a))]
    if signals:
        altered += [plus(words, 7 + signals, 1), plus(words, 7 + signals, R)]
    else:
        altered += [[*plus(words, 9, 1), 0]]  # This passes one signal where none is expected.
    reply = evm(cz.solidity(key.vk), [words, *altered])
    assert verdicts(reply) == [True] + [False] * len(altered)


@pytest.mark.parametrize("settings", SETTINGS)
def test_every_value_of_a_snarkjs_proof_is_checked_for_its_range(evm, settings):
    words = words_of(cz.load_proof(CASE / "proof.json", CASE / "public.json"))
    beyond = [plus(words, i, Q if i < 8 else R) for i in range(len(words))]
    assert beyond[-1][-1] == R  # The last signal is 0, so the bound itself is tried.
    at_q = [plus(words, i, Q - words[i]) for i in range(8)]
    source = cz.solidity(cz.load_key(CASE / "circuit.zkey"))
    reply = evm(source, [words, *beyond, *at_q], settings)
    assert verdicts(reply) == [True] + [False] * 20
    # None of them reaches the pairing, which would cost at least 181,000.
    assert max(call["gas"] for call in reply["calls"][1:]) < 30_000


def test_a_point_off_its_curve_or_outside_its_subgroup_is_rejected(evm):
    # The signals' sum is the generator. A failed pairing leaves its x, 1, where the answer belongs.
    vk, proof = known_key([1, 1]), known_proof([1, 1], [0], a=13, b=17)
    # This y is a square root of x³ + b, by the rule for q ≡ 3 mod 4.
    x = optimized_bn128.FQ2([1, 0])
    square = x**3 + optimized_bn128.b2
    half = square ** ((Q - 3) // 4)
    y = (half * half * square + x.one()) ** ((Q - 1) // 2) * half * square
    outside = Point.from_coordinates(BN254.g2, [int(c) for c in (*x.coeffs, *y.coeffs)])
    assert not outside.in_subgroup()
    calls = [plus(words_of(proof), index, 1) for index in (1, 5, 7)]
    calls.append(words_of(replace(proof, b=outside.coordinates())))
    assert verdicts(evm(cz.solidity(vk), [words_of(proof), *calls])) == [True] + [False] * 4


def test_points_at_infinity_are_judged_as_by_our_verifier(evm):
    ic = [2, 0, 1]  # The first signal's point is at infinity.
    valid = [
        known_proof(ic, [R - 1, 4], a=0, b=13),
        known_proof(ic, [9, 4], a=13, b=0),
        known_proof(ic, [9, 4], a=1, b=ALPHA * BETA + 6 * GAMMA),  # C is at infinity.
        known_proof(ic, [9, R - 2], a=13, b=17),  # The signals' sum is at infinity.
        known_proof(ic, [0, 2], a=13, b=17),  # A point is added to itself.
    ]
    assert not any((*valid[0].a, *valid[1].b, *valid[2].c))
    zeros = {"a": (0, 0), "b": (0, 0, 0, 0), "c": (0, 0)}
    invalid = [replace(valid[3], **{name: point}) for name, point in zeros.items()]
    invalid.append(replace(valid[3], **zeros))
    vk, proofs, expected = known_key(ic), valid + invalid, [True] * 5 + [False] * 4
    assert [cz.verify(vk, proof) for proof in proofs] == expected
    assert verdicts(evm(cz.solidity(vk), map(words_of, proofs))) == expected


@pytest.mark.parametrize(
    ("signals", "all_settings"), [(1, ["default", "optimized"]), (240, ["optimized"])]
)
def test_the_abi_is_snarkjs_and_the_gas_is_no_more(evm, signals, all_settings, tmp_path):
    key, proof = key_and_proof(signals)
    zkey, contract = tmp_path / "key.zkey", tmp_path / "theirs.sol"
    cz.save_key(key, zkey)
    assert snarkjs("zkey", "export", "solidityverifier", zkey, contract)[0]
    for settings in all_settings:
        ours = evm(cz.solidity(key.vk), [words_of(proof)], settings)
        theirs = evm(contract.read_text(), [words_of(proof)], settings)
        assert verdicts(ours) == verdicts(theirs) == [True]
        assert ours["abi"] == theirs["abi"]
        gas, their_gas = (reply["calls"][0]["gas"] for reply in (ours, theirs))
        print(f"{signals} signals, {settings}: {gas:,} gas, and {their_gas:,} for snarkjs's")
        assert 181_000 + 6_150 * signals < gas <= their_gas


@pytest.mark.filterwarnings("error")
def test_the_largest_contract_that_gets_no_warning_can_be_deployed(evm):
    ic = range(1, MOST_SIGNALS + 2)
    assert 24_000 < evm(cz.solidity(known_key(ic)), [])["bytes"] <= 24_576
    with pytest.warns(UserWarning, match="361 public signals.*limit of 24,576 bytes"):
        cz.solidity(known_key([*ic, 1]))


def test_a_single_party_key_gets_a_warning_and_the_contract_of_its_verifying_key():
    key, _ = key_and_proof(1)
    with pytest.warns(UserWarning, match="single-party setup"):
        source = cz.solidity(key)
    assert source == cz.solidity(key.vk)


def test_a_key_that_cannot_have_a_contract_is_refused():
    vk = known_key([1, 2])
    for delta in (vk.gamma_g2, -vk.gamma_g2):
        with pytest.raises(InputError, match="anyone can forge proofs"):
            cz.solidity(replace(vk, delta_g2=delta))
    with pytest.raises(InputError, match=f"on {BN254}, but this one is on {BLS12_381}"):
        cz.solidity(cz.load_vk(FIXTURES[BLS12_381] / "verification_key.json"))
    with pytest.raises(InputError, match="expected a key"):
        cz.solidity("circuit.zkey")


def test_export_vk_writes_what_snarkjs_wrote(run, case):
    assert run("export", "vk", case / "circuit.zkey", "vk.json")[0] == 0
    expected = json.loads((case / "verification_key.json").read_text())
    del expected["vk_alphabeta_12"]
    assert json.loads(Path("vk.json").read_text()) == expected


def test_export_solidity_takes_either_key_and_replaces_an_earlier_contract(run):
    expected = cz.solidity(cz.load_vk(CASE / "circuit.zkey"))
    for name in ("circuit.zkey", "verification_key.json"):
        Path("out.sol").write_text(cz.solidity(known_key([1])))
        status, out, _ = run("export", "solidity", CASE / name, "out.sol")
        assert (status, out) == (0, "wrote out.sol: contract Groth16Verifier, 4 public\n")
        assert Path("out.sol").read_text() == expected


def test_export_calldata_prints_the_arguments(run):
    public, proof = CASE / "public.json", CASE / "proof.json"
    expected = cz.calldata(cz.load_proof(proof, public))
    assert run("export", "calldata", public, proof) == (0, f"{expected}\n", "")
    status, out, error = run("export", "calldata", proof, public)
    assert (status, out) == (2, "") and "swapped" in error


@pytest.mark.parametrize("kind", ["vk", "solidity"])
def test_export_replaces_neither_its_input_nor_a_valuable_file(run, kind):
    for name, message in [
        ("verification_key.json", "named as an input and as an output"),
        ("circuit.zkey", "it holds a .zkey"),
        ("witness.wtns", "it holds a .wtns"),
    ]:
        shutil.copy(CASE / name, name)
        status, _, error = run("export", kind, "verification_key.json", name)
        assert status == 2 and message in error
        assert Path(name).read_bytes() == (CASE / name).read_bytes()


def test_export_solidity_writes_nothing_for_a_key_that_is_refused(run):
    vk = known_key([1, 2])
    cz.save_vk(replace(vk, delta_g2=vk.gamma_g2), "forgeable.json")
    other_curve = FIXTURES[BLS12_381] / "circuit.zkey"
    for key, reason in (("forgeable.json", "anyone can forge"), (other_curve, "a Solidity")):
        status, _, error = run("export", "solidity", key, "out.sol")
        assert status == 2 and error.splitlines()[-1].startswith(f"cuzk-nb: {key}: {reason}")
    assert list(Path().iterdir()) == [Path("forgeable.json")]
