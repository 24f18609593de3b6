"""A circuit's key before any contribution. It follows from a `.ptau`, and γ and δ are 1.

Wire i's polynomial is u_i = Σ A[j, i]·L_j, so the query [u_i(τ)] is the transpose of A times the
Lagrange points. The other queries are made likewise, and nobody needs to know τ.
"""

from dataclasses import replace

import numpy as np

from cuzk_nb import progress
from cuzk_nb.ceremony.circuit_hash import circuit_hash
from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import Group
from cuzk_nb.errors import InputError, naming
from cuzk_nb.formats import ptau
from cuzk_nb.formats.sources import BinarySource, reading_binary
from cuzk_nb.groth16.ceremony_record import Ceremony
from cuzk_nb.groth16.keys import ProvingKey, UnusedParts, VerifyingKey
from cuzk_nb.groth16.qap import Qap, qap_rows
from cuzk_nb.groth16.setup import SetupMemory
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.cpu.backend import CpuBackend
from cuzk_nb.kernels.point_rows import matrix_times_points
from cuzk_nb.kernels.points import Bases, Point
from cuzk_nb.kernels.sparse import SparseMatrix, stacked
from cuzk_nb.kernels.steps import Words


def first_key(circuit: Circuit, source: BinarySource, backend: Backend) -> ProvingKey:
    """Makes the key that `snarkjs groth16 setup` makes."""
    if circuit.follows_bellman:
        raise InputError(f"{circuit.name} takes a key in bellman's form, which no .ptau gives")
    if circuit.shape.domain_size == 1:
        raise InputError(f"{circuit.name} has no constraint and no public signal to prove")
    with naming(circuit.name):
        circuit.shape.check_domain()
    with reading_binary(source, "the .ptau") as (_, data):
        powers = ptau.PowersOfTau(data)
        powers.check_serves(circuit.name, circuit.curve, circuit.shape.domain_size)
        SetupMemory(circuit, CpuBackend()).check_shape()
        key = _queries(circuit, powers, backend)
        ceremony = Ceremony(circuit_hash(key, powers, backend))
    return replace(key, vk=replace(key.vk, ceremony=ceremony))


def _queries(circuit: Circuit, powers: ptau.PowersOfTau, backend: Backend) -> ProvingKey:
    curve, shape = circuit.curve, circuit.shape
    g1, g2, n, first_private = curve.g1, curve.g2, shape.domain_size, shape.public + 1
    matrices = circuit.matrices()
    rows = qap_rows(circuit, matrices)
    a, b, c = rows.part(0, n), rows.part(n, 2 * n), matrices[2]
    in_a, in_b, in_c = (len(matrix.used_terms()) for matrix in (a, b, c))
    meter = progress.Meter("making the key's points", 2 * in_a + 3 * in_b + in_c)

    def query(group: Group, matrix: SparseMatrix, points: Words) -> Bases:
        columns = matrix.transposed(shape.wires)
        return matrix_times_points(backend, group, columns, points, meter.advance)

    lagrange = powers.domain(ptau.LAGRANGE, n)
    times_beta, times_alpha = (
        powers.domain(series, n) for series in (ptau.BETA_LAGRANGE, ptau.ALPHA_LAGRANGE)
    )
    combined = query(g1, stacked(rows, c), np.concatenate([times_beta, times_alpha, lagrange]))
    del times_beta, times_alpha

    p1, p2 = Point.generator(g1), Point.generator(g2)
    alpha, beta_g1, beta_g2 = map(powers.point, (ptau.ALPHA, ptau.BETA, ptau.BETA_G2))
    return ProvingKey(
        name=circuit.name,
        vk=VerifyingKey(alpha, beta_g2, p2, p2, combined.whole(0, first_private).copy()),
        qap=Qap(rows, curve.root_of_unity(2 * n)),
        a_query=query(g1, a, lagrange),
        b_query=query(g2, b, powers.domain(ptau.LAGRANGE_G2, n)),
        l_query=combined.rest(first_private),
        # The coset is the odd half of the domain of twice the size.
        h_query=Bases(g1, powers.domain(ptau.LAGRANGE, 2 * n)[1::2].copy(), None, n),
        circuit=circuit,
        unused=UnusedParts(beta_g1, p1, query(g1, b, lagrange)),
    )
