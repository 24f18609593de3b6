"""`prove` is Groth16: run on Python's integers, with the setup's secrets known, it verifies."""

from operator import add

import pytest

import cuzk_nb as cz
from cuzk_nb.groth16.prove import prove, stages
from cuzk_nb.groth16.qap import VANISHING_ON_COSET, KeyForm, Qap, qap_rows
from cuzk_nb.kernels.scalars import to_ints


class InTheClear:
    """The operations of `prove` by their definitions, with each point [x] as the number x."""

    def __init__(self, circuit, qap, z, rng):
        r, n, g = circuit.curve.r, qap.domain_size, qap.g
        self.r, self.z, self.public = r, z, circuit.shape.public + 1
        self.domain = [pow(g, 2 * j, r) for j in range(n)]
        self.coset = [g * x % r for x in self.domain]
        tau, self.alpha, self.beta, self.delta = (rng.randrange(2, r) for _ in range(4))

        def columns(matrix, first, count):
            rows = [matrix.row(first + j) if j < count else [] for j in range(n)]
            return [[sum(k for at, k in row if at == i) for row in rows] for i in range(len(z))]

        c = circuit.matrices()[2]
        self.columns = columns(qap.rows, 0, n), columns(qap.rows, n, n), columns(c, 0, c.rows)
        u, v, w = ([self.at(self.domain, x, tau) for x in matrix] for matrix in self.columns)
        self.mixed = [self.beta * x + self.alpha * y + t for x, y, t in zip(u, v, w, strict=True)]
        in_l, t_at_tau = self.mixed[self.public :], pow(tau, n, r) - 1
        if qap.form is KeyForm.BELLMAN:
            h = [pow(tau, j, r) * t_at_tau for j in range(n)]
        elif qap.form is KeyForm.SPECIALIZED:
            ones = ([i == j for i in range(n)] for j in range(n))
            h = [self.at(self.domain, values, tau) * t_at_tau * pow(n, -1, r) for values in ones]
            linear = (dot(self.derivative(column), h) for column in self.columns[2])
            in_l = [x - y for x, y in zip([0] * self.public + in_l, linear, strict=True)]
        else:
            ones = ([0] * n + [i == j for i in range(n)] for j in range(n))
            h = [self.at(self.domain + self.coset, values, tau) for values in ones]
        over_delta = pow(self.delta, -1, r)
        l, h = ([x * over_delta for x in query] for query in (in_l, h))
        self.queries = {"a": u, "b": v, "l": l, "h": h}

    def at(self, points, values, x):
        """Lagrange's formula."""
        total = 0
        for point, value in zip(points, values, strict=True):
            for other in set(points) - {point}:
                value = value * (x - other) * pow(point - other, -1, self.r) % self.r
            total += value
        return total

    def synthesize(self):
        return self.z

    def evaluate(self, z):
        return ([dot(row, z) for row in zip(*x, strict=True)] for x in self.columns[:2])

    def product(self, a, b):
        return [x * y for x, y in zip(a, b, strict=True)]

    def coefficients(self, points, values):
        scale, powers = pow(len(points), -1, self.r), range(len(points))
        return [scale * dot(values, [pow(x, -j, self.r) for x in points]) for j in powers]

    def derivative(self, values):
        """X times the derivative, on the domain."""
        terms = list(enumerate(self.coefficients(self.domain, values)))
        return [sum(j * k * pow(x, j, self.r) for j, k in terms) for x in self.domain]

    def product_rule(self, a, b):
        return list(
            map(add, self.product(self.derivative(a), b), self.product(a, self.derivative(b)))
        )

    def to_coset(self, *vectors):
        return [[self.at(self.domain, vector, x) for x in self.coset] for vector in vectors]

    def product_minus(self, a, b, c):
        return [x * y - t for x, y, t in zip(a, b, c, strict=True)]

    def quotient(self, a, b, c):
        h, over_t = self.product_minus(a, b, *self.to_coset(c)), pow(VANISHING_ON_COSET, -1, self.r)
        return [over_t * k for k in self.coefficients(self.coset, h)]

    def msm(self, query, scalars):
        return dot(self.queries[query], scalars[-len(self.queries[query]) :])

    def blind(self, sum_a, sum_b, sum_l, sum_h):
        """Returns whether the verifier's equation holds."""
        a, b, c = self.alpha + sum_a, self.beta + sum_b, sum_l + sum_h
        inputs = dot(self.mixed[: self.public], self.z[: self.public])
        return (a * b - self.alpha * self.beta - inputs - c * self.delta) % self.r == 0


def dot(xs, ys):
    return sum(x * y for x, y in zip(xs, ys, strict=True))


def cubic(curve):
    @cz.circuit(curve=curve.name)
    def cubic(x: cz.Private, y: cz.Public):
        cz.assert_equal(x * x * (x + 2) + 5, y)

    return cubic


def qap_of(circuit, form):
    g = circuit.curve.root_of_unity(2 * circuit.shape.domain_size)
    return Qap(qap_rows(circuit), g, form)


@pytest.mark.parametrize("form", KeyForm)
def test_a_true_witness_verifies_and_a_false_one_does_not(curve, rng, form):
    circuit = cubic(curve)
    qap, z = qap_of(circuit, form), to_ints(circuit(3, 50).values(curve))
    assert prove(qap, InTheClear(circuit, qap, z, rng))
    for wire in range(1, len(z)):
        false = [value + (i == wire) for i, value in enumerate(z)]
        assert not prove(qap, InTheClear(circuit, qap, false, rng))


@pytest.mark.parametrize("form", KeyForm)
def test_each_stage_reads_only_what_an_earlier_one_made(curve, form):
    made, listed = set(), stages(qap_of(cubic(curve), form), on_host=["msm_b"])
    for stage in listed:
        assert made.issuperset(stage.inputs) and made.isdisjoint(stage.outputs)
        made.update(stage.outputs)
    assert made - {name for stage in listed for name in stage.inputs} == {"proof"}
    assert [x.name for x in listed if x.resource == "host"] == ["synthesize", "msm_b", "blind"]
