"""The kernels of the stages before the MSMs, which take a witness to the scalars of H.

They work in three vectors of the domain's size, which lie end to end, and leave h in the first.
Where memory is short, two are enough. The product of two plain values lacks a factor R, as
`native/math/field.hpp` explains, so a step before or after it supplies that factor.
"""

from collections.abc import Iterator, Sequence

from cuzk_nb.groth16.prove import Stage
from cuzk_nb.groth16.qap import VANISHING_ON_COSET, KeyForm, Qap
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.scalars import RADIX
from cuzk_nb.kernels.sparse import RowSums
from cuzk_nb.kernels.steps import Buffer, Copy, Launch, Scalars, Step

NamedSteps = tuple[str, Sequence[Step]]
"""The name of a stage in a timeline, and kernels that belong to it."""


class VectorStages:
    def __init__(
        self, qap: Qap, domain: Domain, rows: list[Buffer], z: Scalars, scratch: Buffer
    ) -> None:
        """`rows` is the QAP's rows on the device, and `scratch` is for their sums."""
        self._qap, self._domain = qap, domain
        self._rows, self._z, self._scratch = rows, z, scratch

    def in_three_vectors(self, stages: Sequence[Stage], abc: Buffer) -> Iterator[NamedSteps]:
        """Carries out the stages as `prove` lists them."""
        for stage in stages:
            yield stage.name, self._steps(stage, abc)

    def _steps(self, stage: Stage, abc: Buffer) -> Sequence[Step]:
        domain, (a, b, c) = self._domain, abc.split(3)
        match stage.operation:
            case "evaluate":
                return self._evaluate(RowSums(abc.part(0, 2 * a.nbytes)))
            case "product":
                return [self._product(c, a, b)]
            case "to_coset":  # Vectors that lie end to end share each pass.
                return domain.to_coset(abc.part(0, len(stage.inputs) * a.nbytes))
            case "product_minus":
                return [self._product_minus(a, b, c)]
            case "quotient":
                return [self._product(a, a, b), *self._quotient(a, c)]
        assert stage.operation == "product_rule"
        return [
            Copy(c, a),
            *domain.differentiate(c, -1),
            self._product(c, c, b),
            *domain.differentiate(b),
            self._product_minus(a, b, c),
        ]

    def in_two_vectors(self, ab: Buffer) -> Iterator[NamedSteps]:
        """Gives the same h. Instead of keeping a third vector, it evaluates the rows again."""
        domain, (x, y) = self._domain, ab.split(2)
        times_a = RowSums(y, multiplies=True)
        yield "evaluate", self._evaluate(RowSums(ab))
        if self._qap.form is KeyForm.SPECIALIZED:
            yield "ntt", domain.differentiate(ab, RADIX)
            times_b = RowSums(x, domain.size, multiplies=True)
            yield "evaluate", [*self._evaluate(times_b), *self._evaluate(times_a)]
            yield "ntt", [domain.add_multiple(x, 1, y)]
            return

        is_bellmans = self._qap.form is KeyForm.BELLMAN
        to_coset = [*domain.to_coset(x), *domain.to_coset(y, 1 if is_bellmans else RADIX)]
        yield "ntt", [*to_coset, self._product(x, x, y)]
        yield "evaluate", [*self._evaluate(RowSums(y, domain.size)), *self._evaluate(times_a)]
        if is_bellmans:  # Now x is a·b on the coset, and y is c on the domain.
            yield "ntt", self._quotient(x, y)
        else:
            yield "ntt", [*domain.to_coset(y, RADIX), domain.add_multiple(x, -1, y)]

    def _evaluate(self, result: RowSums) -> list[Launch]:
        return self._qap.rows.product(self._rows, result, self._z, self._scratch)

    def _product(self, target: Buffer, x: Buffer, y: Buffer) -> Launch:
        return Launch("scaled_product", self._domain.curve, self._domain.size, target, x, y)

    def _product_minus(self, a: Buffer, b: Buffer, c: Buffer) -> Launch:
        return Launch("product_minus", self._domain.curve, self._domain.size, a, a, b, c)

    def _quotient(self, product: Buffer, c: Buffer) -> list[Step]:
        """Both vectors lack a factor R. The quotient's coefficients replace `product`."""
        domain, r = self._domain, self._domain.curve.r
        scale = RADIX * pow(VANISHING_ON_COSET, -1, r)
        return [
            *domain.from_coset(product, scale),
            *domain.to_reversed(c, inverse=True),
            domain.add_multiple(product, -scale * pow(domain.size, -1, r), c),
        ]
