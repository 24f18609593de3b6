"""Writes a made-up `.ptau`, for tests and measurements. No key from it is safe.

    python benchmarks/made_up_ptau.py CURVE POWER OUT.ptau

Its secrets are constants in this file, and it lists no contribution. Otherwise it is laid out as a
prepared file of snarkjs's, so it costs a setup as much as a real one.
"""

import struct
import sys
from itertools import accumulate, repeat

from cuzk_nb.curves import named_curve
from cuzk_nb.formats.container import container_bytes, field_header
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.fixed_base import FixedBase
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.scalars import scaled, to_words
from cuzk_nb.storage import write_pieces

TAU, ALPHA, BETA = 3**150, 5**100, 7**80


def write_made_up_ptau(curve, power, path, backend="auto", tau=TAU):
    device, n, r = choose_backend(backend), 1 << power, curve.r
    g1, g2 = (FixedBase(device, Point.generator(group), 4 * n) for group in (curve.g1, curve.g2))
    powers = to_words(accumulate(repeat(tau, 2 * n - 2), lambda a, b: a * b % r, initial=1))
    sizes = [1 << k for k in range(power + 2)]
    domains = [Domain(device, curve, m, curve.root_of_unity(2 * m)).lagrange_at(tau) for m in sizes]

    def section(group, factor, vectors):
        base = g1 if group.degree == 1 else g2
        pieces = (base.bases(scaled(curve, factor, vector)).whole() for vector in vectors)
        return sum(map(len, vectors)) * group.point_bytes, pieces

    sections = {
        1: field_header(curve.q) + struct.pack("<II", power, power),
        2: section(curve.g1, 1, [powers]),
        3: section(curve.g2, 1, [powers[:n]]),
        4: section(curve.g1, ALPHA, [powers[:n]]),
        5: section(curve.g1, BETA, [powers[:n]]),
        6: section(curve.g2, BETA, [powers[:1]]),
        7: struct.pack("<I", 0),
        12: section(curve.g1, 1, domains),
        13: section(curve.g2, 1, domains[:-1]),
        14: section(curve.g1, ALPHA, domains[:-1]),
        15: section(curve.g1, BETA, domains[:-1]),
    }
    write_pieces(path, container_bytes(b"ptau", 1, sections))


if __name__ == "__main__":
    write_made_up_ptau(named_curve(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    print(f"wrote {sys.argv[3]}, which is made up: no key from it is safe")
