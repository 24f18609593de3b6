"""`cz.porep` and `cz.dense` have the sizes and the mix of values that they promise."""

import hashlib

import pytest

import cuzk_nb as cz
from cuzk_nb.curves import BLS12_381
from cuzk_nb.kernels.scalars import to_ints


def full_width_share(workload):
    witness = workload.draw()[0].values(workload.circuit.curve)
    wide = witness[:, 2:].any(axis=1)
    small = ~wide & (witness[:, 0] > 1)
    assert small.sum() <= workload.circuit.shape.public  # Only the challenges lie between.
    return wide.mean()


def test_porep_proves_each_partition_with_inputs_of_its_own(backend_name):
    workload = cz.porep(log_size=16, partitions=2)
    run = cz.Prover(cz.setup(workload, backend=backend_name), backend_name).run([workload] * 2)
    roots, replicas, _ = zip(*(proof.public for proof in run.proofs), strict=True)
    assert run.verified and len(set(roots)) == 4
    assert replicas[0] == replicas[1] != replicas[2] == replicas[3]


def test_poreps_root_is_that_of_a_sha256_label():
    [statement] = cz.porep(log_size=16).draw()
    _, root, replica, challenge, parent, *siblings = to_ints(statement.values(BLS12_381)[:7])
    digest = hashlib.sha256(b"".join(x.to_bytes(32) for x in (replica, challenge, parent))).digest()
    sides = [challenge & 1, challenge >> 1]
    assert root == cz.merkle_root(
        int.from_bytes(digest) % 2**254, siblings, sides, curve="bls12-381"
    )


@pytest.mark.parametrize("log_size", range(16, 28))
def test_porep_fills_its_domain(log_size):
    shape = cz.porep(log_size).circuit.shape
    assert shape.domain_size == 1 << log_size
    assert shape.constraints >= (0.95 if log_size >= 20 else 0.75) * shape.domain_size
    assert 0.99 < shape.wires / shape.constraints < 1.01


@pytest.mark.parametrize("log_size", [20, 21])
def test_porep_is_no_easier_than_filecoins(log_size):
    workload = cz.porep(log_size)
    circuit = workload.circuit
    a, b, c = circuit.matrices()
    assert a.used_columns(circuit.wires).sum() >= 0.99 * circuit.wires
    assert b.used_columns(circuit.wires).sum() >= 0.25 * circuit.wires
    assert len(a.terms) + len(b.terms) + len(c.terms) >= 5 * circuit.constraints
    assert 0.01 <= full_width_share(workload) < 0.012


@pytest.mark.parametrize("log_size", [6, 11, 16])
def test_dense_has_every_wire_full_width_and_in_a_and_b(log_size):
    workload = cz.dense(log_size)
    circuit = workload.circuit
    assert circuit.shape.domain_size == 1 << log_size <= circuit.constraints / 0.95
    for matrix in circuit.matrices()[:2]:
        assert matrix.used_columns(circuit.wires).sum() == circuit.wires
    assert full_width_share(workload) == 1 - 1 / circuit.wires


@pytest.mark.parametrize("arguments", [(15, 1), (28, 1), (16.0, 1), (16, 0)])
def test_sizes_out_of_range(arguments):
    with pytest.raises(cz.CuzkError, match="expected an integer from"):
        cz.porep(*arguments)
