"""The Groth16 setup, by a single party. Whoever knows its secrets can forge proofs."""

import secrets
from collections.abc import Sequence

from cuzk_nb.circuits.circuit import Circuit
from cuzk_nb.curves import SCALAR_BYTES, SNARKJS_GENERATOR
from cuzk_nb.errors import BackendError, naming
from cuzk_nb.groth16.ceremony_record import Ceremony
from cuzk_nb.groth16.keys import ProvingKey, UnusedParts, VerifyingKey
from cuzk_nb.groth16.qap import BELLMAN_GENERATOR, KeyForm, Qap, qap_rows, repeated_qap_rows
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.scalars import scaled
from cuzk_nb.kernels.sparse import Matrix, RepeatedMatrix
from cuzk_nb.machine import obtainable_memory
from cuzk_nb.timeline.words import size_text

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
    rows, matrices = _rows_and_matrices(circuit, memory)
    tau, alpha, beta, delta = (2 + secrets.randbelow(r - 2) for _ in range(4))
    generator = BELLMAN_GENERATOR if circuit.follows_bellman else SNARKJS_GENERATOR
    g, over_delta = curve.root_of_unity(2 * n, generator), pow(delta, -1, r)

    domain = Domain(backend, curve, n, g)
    lagrange = domain.lagrange_at(tau)
    u, v, w = (matrix.transposed_times(lagrange, wires) for matrix in matrices)
    of_input_rows = lagrange[shape.constraints :][:first_private]  # See `qap_rows`.
    u[:first_private] = scaled(curve, 1, of_input_rows, plus=u[:first_private])
    del matrices, lagrange, of_input_rows
    combined = scaled(curve, beta, u, plus=scaled(curve, alpha, v, plus=w))
    del w

    p1, p2 = Point.generator(curve.g1), Point.generator(curve.g2)
    in_g1, in_g2 = FixedBase(backend, p1, 2 * wires + n), FixedBase(backend, p2, wires // 2)
    ic = in_g1.bases(combined[:first_private]).whole()
    l = in_g1.bases(scaled(curve, over_delta, combined[first_private:]))
    del combined
    t_over_delta = (pow(tau, n, r) - 1) * over_delta
    if circuit.follows_bellman:  # The quotient's degree is n - 2, so the last power is left out.
        h = domain.powers(tau, t_over_delta, bit_reversed=True)[:-1]
    else:  # Over all powers of g, the polynomial that is 1 at g·ω^j is (1 - X^n) / 2 · L_j(X / g).
        h = domain.lagrange_at(tau * pow(g, -1, r), t_over_delta * pow(-2, -1, r))
    return ProvingKey(
        name=circuit.name,
        vk=VerifyingKey(alpha * p1, beta * p2, p2, delta * p2, ic, Ceremony()),
        qap=Qap(rows, g, KeyForm.BELLMAN if circuit.follows_bellman else KeyForm.SNARKJS),
        a_query=in_g1.bases(u),
        b_query=in_g2.bases(v),
        l_query=l,
        h_query=in_g1.bases(h),
        circuit=circuit,
        unused=UnusedParts(beta * p1, delta * p1, in_g1.bases(v)),
    )


def _rows_and_matrices(circuit: Circuit, memory: "SetupMemory") -> tuple[Matrix, Sequence[Matrix]]:
    """The key's rows, and then A, B and C. A circuit that repeats itself is not flattened."""
    if (rows := repeated_qap_rows(circuit)) is not None:
        memory.check_rows(rows.nbytes, 0)
        blocks = (circuit.blocks({matrix: 0}) or [] for matrix in range(3))
        return rows, [RepeatedMatrix(circuit.curve, some) for some in blocks]
    # Only a Python circuit has `terms`, since a file's matrices are in memory already.
    flattened_bytes = getattr(circuit, "terms", 0) * _TERM_BYTES
    starts_bytes = 2 * circuit.shape.domain_size * _ROW_BYTES
    memory.check_shape(starts_bytes, flattened_bytes)
    a, b, _ = matrices = circuit.matrices()
    memory.check_rows(starts_bytes + (a.term_count + b.term_count) * _TERM_BYTES, flattened_bytes)
    return qap_rows(circuit, matrices), matrices


class SetupMemory:
    """Refuses a setup that cannot fit in memory, before it has allocated any.

    Every figure is a lower bound, so a setup that fits is never refused.
    """

    def __init__(self, circuit: Circuit, backend: Backend) -> None:
        self._circuit, self._backend = circuit, backend
        self._on_host = obtainable_memory()
        self._vector_bytes = circuit.shape.domain_size * SCALAR_BYTES

    def check_shape(self, row_bytes: int = 0, matrix_bytes: int = 0) -> None:
        """Goes by the circuit's sizes alone, so it takes no time and no memory."""
        self._require(self.host_bytes(row_bytes, matrix_bytes, 0, 0), "the host", self._on_host)
        if self._backend.has_own_memory:  # It holds the twiddles, and an NTT's input and output.
            needed = self._vector_bytes // 2 + 2 * self._vector_bytes
            self._require(needed, self._backend.device, self._backend.free_bytes())

    def check_rows(self, row_bytes: int, matrix_bytes: int) -> None:
        """Adds the points of A and B, which only the rows can tell."""
        wires = self._circuit.wires
        if self.host_bytes(row_bytes, matrix_bytes, wires, wires) <= self._on_host:
            return  # Counting can take seconds, and no count would be too many.
        in_a, in_b = (int(self._circuit.used_wires(matrix).sum()) for matrix in (0, 1))
        needed = self.host_bytes(row_bytes, matrix_bytes, in_a, in_b)
        self._require(needed, "the host", self._on_host)

    def host_bytes(self, row_bytes: int, matrix_bytes: int, in_a: int, in_b: int) -> int:
        """The peak, given the bytes of the key's rows and of the matrices that they are made from,
        and the number of wires in A and in B."""
        shape, curve = self._circuit.shape, self._circuit.curve
        wire_vector = shape.wires * SCALAR_BYTES
        twiddles = 0 if self._backend.has_own_memory else self._vector_bytes // 2

        # First come the matrices, the Lagrange values, and u, v and w.
        at_first = matrix_bytes + self._vector_bytes + 3 * wire_vector

        # Last come all the points, beside the scalars u, v and h. An unused wire has no point.
        used_wires = max(in_a, in_b, min(shape.wires, shape.constraints))
        in_g1 = in_a + in_b + used_wires + shape.domain_size
        points = in_g1 * curve.g1.point_bytes + in_b * curve.g2.point_bytes
        at_last = points + 2 * wire_vector + self._vector_bytes
        return twiddles + row_bytes + max(at_first, at_last)

    def _require(self, needed: int, place: str, free: int) -> None:
        if needed > free:
            raise BackendError(
                f"the setup of {self._circuit.name} needs at least {size_text(needed)} of memory, "
                f"but {place} has {size_text(free)} free"
            )
