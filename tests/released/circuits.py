"""Circuits as a user of c8bc55c wrote them. The files in `stored` were made from these.

Do not edit them: a user's circuit must keep its constraints, or the user's keys stop working.
"""

import numpy as np

import cuzk_nb as cz


@cz.subcircuit
def rounds(x, count):
    for _ in range(count):
        x = x * x + 1
    return x


@cz.subcircuit
def mix(pair, bits):
    cz.assert_range(pair[0], bits)
    return [rounds(pair[0] + pair[1], 2), pair[0] * pair[1] + 3]


@cz.circuit(curve="bls12-381")
def cube(x: cz.Private, y: cz.Public):
    cz.assert_equal(x**3 + x + 5, y)


@cz.circuit(curve="bls12-381")
def cached(x: cz.Private[2], y: cz.Public):
    """Its key is the stored cache entry."""
    cz.assert_equal(sum(x), y)
    return mix(x, 4)


@cz.circuit
def product(a: cz.Private, b: cz.Private):
    return a * b


@cz.circuit
def gadgets(x: cz.Private[4], flags: cz.Private[2], grid: cz.Public[2, 2], limit: cz.Public):
    """Every operator and gadget, except those in `large_gadgets`. Its key is the stored zkey."""
    a, b, c, d = x
    p, q = flags
    cz.assert_equal(a * b + 5, limit)
    cz.assert_equal(grid[0] + 2, grid[1])
    cz.assert_range(x[:2], bits=4)
    cz.assert_range(p, 1)
    cz.assert_equal(cz.less_than(a, limit, bits=6), 1)
    bits = cz.to_bits(c, bits=4)

    horner = 0
    for coefficient in x:
        horner = horner * a + coefficient
    decimal = 0
    for digit in [*x, a * d, *flags]:
        decimal = decimal * 10 + digit
    running = a
    for value in x:
        running += value * value
        cz.assert_range(running, 8)

    return {
        "arithmetic": [a + b, 1 + a, a - b, 9 - a, 2 * a * b, -a + 10, +b, d / a, 6 / a, a**5],
        "inverse": a**-1 * a,
        "logic": [p & q, p | q, p ^ q, ~p, 1 & p, 0 | q, 1 ^ p],
        "comparisons": [a == 3, a != b, x == [3, 0, 7, 0], x[:2] != grid[1]],
        "tests": [cz.is_zero(a - 3), cz.is_zero(flags), cz.less_than(x[:2], [4, 4], 4)],
        "choices": [cz.select(p, a, b), cz.select(condition=q, if_true=x[:2], if_false=x[2:])],
        "bits": [bits, cz.from_bits(bits[1:]), cz.from_bits(flags)],
        "sums": [sum(x), sum(v * v for v in x), x.sum(), np.sum(grid, axis=0), sum(x) - sum(x[1:])],
        "products": [x @ x, grid @ x[:2], x @ np.arange(4), grid @ grid, x * x + 1],
        "loops": [horner, decimal, running],
        "calls": [rounds(a, 2), rounds(b + 1, 2), rounds(a, 1), mix(x[:2], 4), product(c, d)],
        "poseidon": cz.merkle_root(a, siblings=[b], on_right=[p]),
    }


GADGETS_INPUTS = {"x": [3, 5, 7, 9], "flags": [1, 0], "grid": [[1, 2], [3, 4]], "limit": 20}


def large_gadgets():
    """The gadgets whose key would be too large to store. They are traced only when asked for."""

    @cz.circuit
    def large(message: cz.Private[24], x: cz.Private):
        return cz.sha256(message), cz.to_bits(x), cz.poseidon([x] * 5)

    return large


def bls12_381_gadgets():
    """The gadgets whose constants depend on the curve."""

    @cz.circuit(curve="bls12-381")
    def on_bls12_381(x: cz.Private, path: cz.Private[2]):
        bits = cz.to_bits(x)
        return cz.merkle_root(cz.poseidon([x]), path, bits[:2])

    return on_bls12_381


def long_sums():
    """Sums long enough to take whichever path is meant for long ones."""

    @cz.circuit
    def sums(x: cz.Private[300], y: cz.Private[300]):
        horner = weighted = 0
        for value in x:
            horner = horner * y[0] + value
            weighted = weighted * 3 + value
        total = sum(x)
        cancelled = total - sum(x[::2]) + x[0]
        return total * total, x @ y, horner, weighted * cancelled, total + sum(y[::-1])

    return sums


PINNED = {
    "gadgets": (lambda: gadgets, GADGETS_INPUTS),
    "large_gadgets": (large_gadgets, {"message": np.unpackbits(bytearray(b"abc")), "x": -2}),
    "bls12_381_gadgets": (bls12_381_gadgets, {"x": 6, "path": [7, 8]}),
    "long_sums": (long_sums, {"x": list(range(300)), "y": list(range(2, 302))}),
    "porep": (lambda: cz.porep(16), None),
    "dense": (lambda: cz.dense(8), None),
}
"""For each name, what makes the circuit and its inputs. A workload draws its own inputs."""
