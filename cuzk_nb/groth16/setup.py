"""The Groth16 setup, by a single party. Whoever knows its secrets can forge proofs."""

import secrets

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.errors import naming
from cuzk_nb.groth16.keys import ProvingKey, UnusedParts, VerifyingKey
from cuzk_nb.groth16.qap import Qap, qap_rows
from cuzk_nb.groth16.setup_memory import SetupMemory
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.scalars import scaled

NOTICE = "single-party setup, for development only: production needs a ceremony"


def generate_key(circuit: Circuit, backend: Backend) -> ProvingKey:
    """τ, α, β and δ come from the operating system and live only in this call. γ is 1."""
    curve, shape = circuit.curve, circuit.shape
    r, n, wires, first_private = curve.r, shape.domain_size, shape.wires, shape.public + 1
    with naming(circuit.name):
        shape.check_domain()
    memory = SetupMemory(circuit, backend)
    memory.check_shape()
    matrices = circuit.matrices()
    memory.check_matrices(matrices)
    rows = qap_rows(circuit, matrices)
    tau, alpha, beta, delta = (2 + secrets.randbelow(r - 2) for _ in range(4))
    g, over_delta = curve.root_of_unity(2 * n), pow(delta, -1, r)

    domain = Domain(backend, curve, n, g)
    lagrange = domain.lagrange_at(tau)
    u, v, w = (
        matrix.transposed_times(lagrange, wires)
        for matrix in (rows.part(0, n), matrices[1], matrices[2])
    )
    del matrices, lagrange
    combined = scaled(curve, beta, u, plus=scaled(curve, alpha, v, plus=w))
    del w

    p1, p2 = Point.generator(curve.g1), Point.generator(curve.g2)
    in_g1, in_g2 = FixedBase(backend, p1, 2 * wires + n), FixedBase(backend, p2, wires // 2)
    ic = in_g1.bases(combined[:first_private]).whole()
    l = in_g1.bases(scaled(curve, over_delta, combined[first_private:]))
    del combined
    # Over all powers of g, the polynomial that is 1 at g·ω^j is (1 - X^n) / 2 · L_j(X / g).
    h = domain.lagrange_at(tau * pow(g, -1, r), (1 - pow(tau, n, r)) * pow(2 * delta, -1, r))
    return ProvingKey(
        name=circuit.name,
        vk=VerifyingKey(alpha * p1, beta * p2, p2, delta * p2, ic),
        qap=Qap(rows, g),
        a_query=in_g1.bases(u),
        b_query=in_g2.bases(v),
        l_query=l,
        h_query=in_g1.bases(h),
        circuit=circuit,
        unused=UnusedParts(beta * p1, delta * p1, in_g1.bases(v)),
    )
