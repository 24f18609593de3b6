"""The Groth16 setup, by a single party. Whoever knows its secrets can forge proofs."""

import secrets

from cuzk_nb.circuits.circuit import Circuit, Matrices
from cuzk_nb.curves import SCALAR_BYTES
from cuzk_nb.errors import BackendError, naming
from cuzk_nb.groth16.keys import ProvingKey, UnusedParts, VerifyingKey
from cuzk_nb.groth16.qap import Qap, qap_rows, repeated_qap_rows
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.scalars import scaled
from cuzk_nb.machine import obtainable_memory
from cuzk_nb.timeline.words import size_text

NOTICE = "single-party setup, for development only: production needs a ceremony"

_TERM_BYTES = 8
_ROW_BYTES = 4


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
    qap = Qap(repeated_qap_rows(circuit) or rows, g)
    del rows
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
        qap=qap,
        a_query=in_g1.bases(u),
        b_query=in_g2.bases(v),
        l_query=l,
        h_query=in_g1.bases(h),
        circuit=circuit,
        unused=UnusedParts(beta * p1, delta * p1, in_g1.bases(v)),
    )


class SetupMemory:
    """Refuses a setup that cannot fit in memory, before it has allocated any.

    Every figure is a lower bound, so a setup that fits is never refused.
    """

    def __init__(self, circuit: Circuit, backend: Backend) -> None:
        self._circuit, self._backend = circuit, backend
        self._on_host = obtainable_memory()
        self._vector_bytes = circuit.shape.domain_size * SCALAR_BYTES

    def check_shape(self) -> None:
        """Goes by the circuit's sizes alone, so it takes no time and no memory."""
        self._require(self.host_bytes(0, 0, 0), "the host", self._on_host)
        if self._backend.has_own_memory:  # It holds the twiddles, and an NTT's input and output.
            needed = self._vector_bytes // 2 + 2 * self._vector_bytes
            self._require(needed, self._backend.device, self._backend.free_bytes())

    def check_matrices(self, matrices: Matrices) -> None:
        """Adds the points of A and B, which only the matrices can tell."""
        a, b, _ = matrices
        terms, wires = len(a.terms) + len(b.terms), self._circuit.wires
        if self.host_bytes(terms, wires, wires) <= self._on_host:
            return  # Counting can take seconds, and no count would be too many.
        needed = self.host_bytes(terms, len(a.used_columns(wires)), len(b.used_columns(wires)))
        self._require(needed, "the host", self._on_host)

    def host_bytes(self, key_terms: int, wires_in_a: int, wires_in_b: int) -> int:
        """The peak, if A and B have so many terms between them and use so many wires each."""
        shape, curve = self._circuit.shape, self._circuit.curve
        wire_vector = shape.wires * SCALAR_BYTES
        twiddles = 0 if self._backend.has_own_memory else self._vector_bytes // 2
        rows = key_terms * _TERM_BYTES + 2 * shape.domain_size * _ROW_BYTES

        # First come the matrices, the Lagrange values, and u, v and w. Only a Python circuit has
        # `terms`, since a file's matrices are in memory already.
        matrices = getattr(self._circuit, "terms", 0) * _TERM_BYTES
        at_first = matrices + rows + self._vector_bytes + 3 * wire_vector

        # Last come all the points, beside the scalars u, v and h. An unused wire has no point.
        used_wires = max(wires_in_a, wires_in_b, min(shape.wires, shape.constraints))
        in_g1 = wires_in_a + wires_in_b + used_wires + shape.domain_size
        points = in_g1 * curve.g1.point_bytes + wires_in_b * curve.g2.point_bytes
        at_last = points + 2 * wire_vector + self._vector_bytes
        if not matrices:  # The key of a Python circuit may keep its rows in far less.
            at_last += rows
        return twiddles + max(at_first, at_last)

    def _require(self, needed: int, place: str, free: int) -> None:
        if needed > free:
            raise BackendError(
                f"the setup of {self._circuit.name} needs at least {size_text(needed)} of memory, "
                f"but {place} has {size_text(free)} free"
            )
