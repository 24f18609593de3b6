"""Each gadget computes the right value, and its constraints allow no other."""

import hashlib
import json

import numpy as np
import pytest
from support import external

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.kernels.constants import Operation
from cuzk_nb.kernels.scalars import elementwise_product, to_ints, to_words

R = BN254.r

# Poseidon of 1, 2, …, n with circomlib's constants, as npm's poseidon-lite computes it.
CIRCOMLIB = [
    18586133768512220936620570745912940619677854269274689475585506675881198879027,
    7853200120776062878684798364095072458815029376092732009249414926327459813530,
    6542985608222806190361240322586112750744169038454362455181422643027100751666,
    18821383157269793795438455681495246036402687001665670618754263018637548127333,
    6183221330272524995739186171720101788151706631170188140075976616310159254464,
    20400040500897583745843009878988256314335038853985262692600694741116813247201,
    12748163991115452309045839028154629052133952896122405799815156419278439301912,
    18604317144381847857886385684060986177838410221561136253933256952257712543953,
    13589767895268936107593642967621470491511464502761040466226072462545218539640,
    3657500514307717306974218405144578736633140001277925127187636780142269815841,
    3572015662710076994097916907865950486270383304442561406230608893458731714472,
    2501997477381648492950318384533644783248002172679259592360114615426357826485,
    7041832639553862712666971417715061873827921493498355005117622707743491651590,
    8354478399926161176778659061636406690034081872658507739535256090879947077494,
    4203130618016961831408770638653325366880478848856764494148034853759773445968,
    9989051620750914585850546081941653841776809718687451684622678807385399211877,
]


def circuit_of(gadget, count, curve=BN254):
    def body(x: cz.Private[count]):
        return gadget(*x)

    return cz.circuit(curve=curve.name)(body)


def bits_of(data):
    return np.unpackbits(np.frombuffer(data, np.uint8)).tolist()


def satisfied(matrices, witness):
    a, b, c = (matrix.times(witness) for matrix in matrices)
    return np.array_equal(elementwise_product(matrices[0].curve, a, b), c)


def witness_with_hints(circuit, inputs, hints):
    """What a cheat would compute: the program in Python integers, on hints of their choosing."""
    template, r = circuit.template, circuit.curve.r
    w = [1, *[0] * circuit.shape.outputs, *inputs]
    w += [0] * (circuit.wires - len(w))
    matrices, hints = circuit.matrices(), iter(hints)
    for operation, row, wire, count in template.code.tolist():
        if operation == Operation.SOLVE:
            a, b, c = (sum(w[i] * k for i, k in matrix.row(row)) for matrix in matrices)
            w[wire] = (a * b - c) % r
        elif operation == Operation.BITS:
            value = next(hints)
            w[wire : wire + count] = [value >> i & 1 for i in range(count)]
        elif operation == Operation.INVERSE:
            w[wire] = next(hints)
    return to_words(w)


GADGETS = {
    "to_bits": (lambda x: cz.to_bits(x, 5), [19], [1, 1, 0, 0, 1]),
    "all bits": (lambda x: cz.to_bits(x)[:3], [-1], [0, 0, 0]),
    "from_bits": (lambda *x: cz.from_bits(x), [1, 0, 1, 1], [13]),
    "range": (lambda x: cz.assert_range(x, 8), [255], []),
    "less": (lambda a, b: cz.less_than(a, b, 16), [7, 65535], [1]),
    "not less": (lambda a, b: cz.less_than([a, b], [b, b], 252), [2**252 - 1, 9], [0, 0]),
    "select": (lambda c, a, b: cz.select(c, [a, b], [b, a]), [1, 5, 6], [5, 6]),
    "select other": (lambda c, a, b: cz.select(c, a, b * b), [0, 5, 6], [36]),
    "nonzero": (cz.is_zero, [5], [0]),
    "zero": (cz.is_zero, [0], [1]),
    "equal": (lambda a, b: [a == b, a != b], [4, 5], [0, 1]),
    "divide": (lambda a, b: [a / b, 84 / b, a / 2, b**-1 * 7], [42, 7], [6, 12, 21, 1]),
    "divide zero": (lambda a, b: a / b, [0, 7], [0]),
    "logic": (lambda a, b: [a & b, a | b, a ^ b, ~a, a ^ 1, 1 & b], [1, 0], [0, 1, 1, 0, 0, 0]),
    "chosen bit": (lambda c, a: cz.select(c, a & 1, 0) ^ 1, [1, 1], [0]),
}


@pytest.mark.parametrize("name", GADGETS)
def test_the_value_and_no_freedom_in_any_wire(name, curve, rng):
    gadget, inputs, outputs = GADGETS[name]
    circuit = circuit_of(gadget, len(inputs), curve)
    statement = circuit(inputs)
    assert statement.public == outputs
    free = {3} if name == "zero" else set()  # The inverse of 0 is a hint that nothing depends on.
    assert_every_change_fails(statement, set(range(1, circuit.wires)) - free, rng)


def assert_every_change_fails(statement, wires, rng):
    circuit, r = statement.circuit, statement.curve.r
    witness, matrices = statement.values(statement.curve), circuit.matrices()
    assert satisfied(matrices, witness)
    inputs = range(1 + circuit.shape.outputs, 1 + circuit.template.inputs)
    for wire in sorted(set(wires) - set(inputs)):
        [honest] = to_ints(witness[wire])
        for forged in (honest ^ 1, rng.randrange(r)):
            witness[wire] = to_words([forged % r])
            assert not satisfied(matrices, witness), f"wire {wire} is free"
        witness[wire] = to_words([honest])


def test_no_freedom_in_the_hashes(rng):
    path = circuit_of(lambda leaf, a, b, i, j: cz.merkle_root(leaf, [a, b], [i, j]), 5)
    assert_every_change_fails(path([5, 6, 7, 1, 0]), range(1, path.wires), rng)
    digest = circuit_of(lambda *bits: cz.sha256(bits), 24)
    assert_every_change_fails(digest(bits_of(b"abc")), rng.sample(range(1, digest.wires), 150), rng)


def test_the_bits_of_x_plus_r_are_refused(curve):
    circuit = circuit_of(cz.to_bits, 1, curve)
    for x in (0, 5, 2 ** curve.r.bit_length() - 1 - curve.r):
        assert satisfied(circuit.matrices(), witness_with_hints(circuit, [x], [x]))
        assert not satisfied(circuit.matrices(), witness_with_hints(circuit, [x], [x + curve.r]))
    assert circuit([-1]).public == [curve.r - 1 >> i & 1 for i in range(curve.r.bit_length())]


def test_zero_over_zero_is_refused():
    circuit = circuit_of(lambda a, b: a / b, 2)
    assert satisfied(circuit.matrices(), witness_with_hints(circuit, [0, 1], [1]))
    for hint in (0, 1, 7):
        assert not satisfied(circuit.matrices(), witness_with_hints(circuit, [0, 0], [hint]))


def test_a_comparand_out_of_range_is_refused():
    """Without the range checks, -1 < 3 would hold: -1 - 3 + 256 fits in nine bits."""
    circuit = circuit_of(lambda a, b: cz.less_than(a, b, 8), 2)
    assert satisfied(circuit.matrices(), witness_with_hints(circuit, [1, 3], [1, 3, 254]))
    for low_bits in (0, 255):
        forged = witness_with_hints(circuit, [R - 1, 3], [low_bits, 3, 252])
        assert not satisfied(circuit.matrices(), forged)


def test_a_nonzero_value_cannot_pass_for_zero():
    circuit = circuit_of(cz.is_zero, 1)
    assert not satisfied(circuit.matrices(), witness_with_hints(circuit, [5], [0]))


@pytest.mark.parametrize(
    ("gadget", "inputs", "meaning"),
    [
        (lambda x: cz.to_bits(x, 8), [256], "must fit in 8 bits"),
        (lambda a, b: cz.less_than(a, b, 8), [3, -1], "must fit in 8 bits"),
        (lambda c: cz.select(c, 1, 2), [2], "must be 0 or 1"),
        (lambda a, b: a ^ b, [1, 2], "must be 0 or 1"),
        (lambda a, b: cz.from_bits([a, b]), [2, 0], "must be 0 or 1"),
        (lambda a, b: a / b, [0, 0], "divisor must not be 0"),
        (lambda x, side: cz.merkle_root(x, [x], [side]), [1, 2], "must be 0 or 1"),
        (lambda x: cz.sha256([x]), [2], "must be 0 or 1"),
    ],
)
def test_an_input_outside_a_gadgets_domain(gadget, inputs, meaning):
    with pytest.raises(cz.CuzkError, match=f"(?s)is violated.*{meaning}"):
        circuit_of(gadget, len(inputs))(inputs).values(BN254)


@pytest.mark.parametrize("length", [0, 3, 55, 56, 64, 130])
def test_sha256_is_hashlibs(length, rng):
    circuit = circuit_of(lambda *bits: cz.sha256(bits), 8 * length)
    for message in (rng.randbytes(length), b"\xff" * length):
        assert circuit(bits_of(message)).public == bits_of(hashlib.sha256(message).digest())


@pytest.mark.parametrize("count", range(1, 17))
def test_poseidon_is_circomlibs(count):
    assert cz.poseidon(range(1, count + 1)) == CIRCOMLIB[count - 1]
    if count in (1, 2, 5):
        circuit = circuit_of(lambda *x: cz.poseidon(x), count)
        assert circuit(range(1, count + 1)).public == [CIRCOMLIB[count - 1]]


def test_poseidon_in_and_out_of_a_circuit(curve):
    circuit = circuit_of(lambda a, b: [cz.poseidon([a, b]), cz.poseidon([a, a])], 2, curve)
    expected = [cz.poseidon(pair, curve=curve.name) for pair in ([1, -2], [1, 1])]
    assert circuit([1, -2]).public == expected


def test_a_merkle_path_gives_the_root_that_circom_did():
    given = json.loads(external("circuits/merkle_poseidon_bn128/input.json").read_text())
    leaf = cz.poseidon([given["secret"], given["salt"]])
    assert cz.merkle_root(leaf, given["siblings"], given["isRight"]) == int(given["root"])
    circuit = circuit_of(lambda leaf, *path: cz.merkle_root(leaf, path[:6], path[6:]), 13)
    assert circuit([leaf, *given["siblings"], *given["isRight"]]).public == [int(given["root"])]
