import random

import numpy as np
import pytest

import cuzk_nb as cz
from cuzk_nb.circuits.repeated_rows import blocks_of
from cuzk_nb.curves import BN254
from cuzk_nb.groth16.qap import qap_rows, repeated_qap_rows
from cuzk_nb.kernels.scalars import montgomery, random_scalars, to_ints, to_words
from cuzk_nb.kernels.sparse import RepeatedMatrix, RowSums, SparseMatrix
from cuzk_nb.kernels.steps import Scalars
from cuzk_nb.witness.values import Packer, Witness


@pytest.mark.parametrize("is_packed", [False, True], ids=["plain", "packed"])
@pytest.mark.parametrize(
    "lengths",
    [[0], [0, 0, 1, 0], [32, 32, 0, 64], [31, 33, 1, 95, 0, 2], [3, 5000, 0, 7], [1, 2] * 350],
    ids=["empty", "sparse", "aligned", "straddling", "long", "many"],
)
def test_rows_times_a_vector(backend, curve, rng, lengths, is_packed):
    r = curve.r
    dictionary = [1, r - 1, 0, 2, *(rng.randrange(r) for _ in range(5))]
    vector = [1, *(rng.choice([0, 1, r - 1, rng.randrange(r)]) for _ in range(49))]
    rows = [[(rng.randrange(50), rng.randrange(9)) for _ in range(n)] for n in lengths]
    matrix = SparseMatrix(
        curve,
        np.cumsum([0, *lengths]).astype(np.uint32),
        np.array([term for row in rows for term in row], np.uint32).reshape(-1, 2),
        montgomery(curve, *dictionary),
    )
    scalars = Scalars(backend.upload(to_words(vector)))
    if is_packed:
        packer = Packer(curve, 50, Witness.new_room(50))
        packer.add(0, to_words(vector).reshape(-1).view(np.uint8))
        scalars = Witness.scalars_in(backend.upload(packer.witness().room), 50)
    result, scratch = backend.empty(32 * len(rows)), backend.empty(matrix.scratch_bytes)
    backend.run(matrix.product(matrix.upload(backend), RowSums(result), scalars, scratch))
    expected = [sum(vector[wire] * dictionary[k] for wire, k in row) % r for row in rows]
    assert to_ints(backend.download(result)) == expected


def test_a_matrix_knows_the_memory_that_its_upload_takes(backend):
    rows = repeated_qap_rows(random_circuit(random.Random(0), BN254))
    assert sum(buffer.nbytes for buffer in rows.upload(backend)) == rows.uploaded_bytes


def random_circuit(rng, curve):
    """Sub-circuits in three levels, with long rows, between constraints of their callers."""

    def level(callees):
        plan = [(rng.choice([None, *callees]), rng.sample(range(3), 3)) for _ in range(6)]
        factors = [rng.choice([1, -1, rng.randrange(curve.r)]) for _ in range(40)]

        def body(x):
            for callee, order in plan:
                x = [x[i] for i in order]
                x = callee(x) if callee else [x[0] * (x[1] + 3), *x[1:]]
            bits = cz.to_bits(cz.is_zero(x[0]) + 5, 40)
            return [x[0], sum(k * b for k, b in zip(factors, bits, strict=True)) * x[2], x[1]]

        return body

    leaves = [cz.subcircuit(level([])) for _ in range(2)]
    middle = [cz.subcircuit(level(leaves)) for _ in range(2)]
    top = level([*middle, *middle, leaves[0]])

    @cz.circuit(curve=curve.name)
    def circuit(x: cz.Private[2], y: cz.Public):
        return [middle[0]([y * k, x[0], x[1] * y]) for k in range(2, 6)], top([*x, y])

    return circuit


@pytest.mark.parametrize("seed", range(3))
def test_repeated_rows_give_what_the_flattened_rows_give(backend, curve, seed):
    circuit = random_circuit(random.Random(seed), curve)
    flat, repeated = qap_rows(circuit), repeated_qap_rows(circuit)
    assert (repeated.rows, repeated.term_count) == (flat.rows, flat.term_count)
    vector = random_scalars(curve, circuit.wires, np.random.default_rng(seed))
    result = backend.upload(np.ones((flat.rows, 4), np.uint64))
    backend.run(repeated.product_on(backend, result, backend.upload(vector)))
    assert to_ints(backend.download(result)) == to_ints(flat.times(vector))


@pytest.mark.parametrize("seed", range(3))
def test_repeated_matrices_transpose_as_flattened_ones_do(curve, seed):
    circuit = random_circuit(random.Random(seed), curve)
    vector = random_scalars(curve, circuit.constraints, np.random.default_rng(seed))
    for number, flat in enumerate(circuit.matrices()):
        repeated = RepeatedMatrix(curve, circuit.blocks({number: 0}))
        ours, expected = (x.transposed_times(vector, circuit.wires) for x in (repeated, flat))
        assert to_ints(ours) == to_ints(expected)
        assert circuit.used_wires(number).tolist() == flat.used_columns(circuit.wires).tolist()


def test_copies_that_feed_each_other_lose_no_sum_to_another_thread():
    @cz.subcircuit
    def step(xs):
        for _ in range(8):
            xs = [x * x for x in xs]
        return xs

    @cz.circuit
    def chain(xs: cz.Private[4000]):
        for _ in range(4):
            xs = step(xs)
        return xs[0]

    vector = random_scalars(BN254, chain.constraints, np.random.default_rng(0))
    expected = chain.matrices()[2].transposed_times(vector, chain.wires)
    repeated = RepeatedMatrix(BN254, blocks_of(chain.template, {2: 0}))
    for _ in range(600):
        assert np.array_equal(repeated.transposed_times(vector, chain.wires), expected)


def test_a_key_with_repeated_rows_proves_and_is_saved_whole(backend, tmp_path):
    circuit = random_circuit(random.Random(5), BN254)
    key = cz.setup(circuit, backend="cpu")
    assert 2 * key.qap.rows.nbytes < qap_rows(circuit).nbytes
    cz.save_key(key, tmp_path / "c.zkey")
    saved = cz.load_key(tmp_path / "c.zkey")
    for tuning in (cz.Tuning(), cz.Tuning(host_stages="all")):
        [proof] = cz.Prover(key, backend).run([circuit([3, 4], 5)], tuning).proofs
        assert cz.verify(saved, proof)
    assert cz.verify(key, cz.Prover(saved, "cpu").prove(circuit([3, 4], 5)))
