"""The steps of the NTTs over one evaluation domain. The kernels are in `native/ops/ntt.hpp`."""

from collections.abc import Callable

from cuzk_nb.curves import SCALAR_BYTES, Curve
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.constants import MAX_LOG_TILE
from cuzk_nb.kernels.scalars import RADIX, montgomery, to_words
from cuzk_nb.kernels.steps import Buffer, Launch, Step, Words

_FEWEST_TILES = 4096
"""With fewer tiles than this a GPU ends up partly idle, so tiles of half the size are used."""


class Domain:
    """The powers of ω = g², for a root of unity g of order 2·size; g·ω^i is its odd coset.

    A transform works in place on any number of vectors laid end to end.
    """

    def __init__(self, backend: Backend, curve: Curve, size: int, g: int) -> None:
        self.backend, self.curve, self.size = backend, curve, size
        self.log_size = size.bit_length() - 1
        self._g = g
        roots = [pow(g, size >> i + 1, curve.r) for i in range(self.log_size - 1)]
        count = max(1, size // 2)
        self._twiddles = backend.empty(count * SCALAR_BYTES)
        factors = (self._constants(1), self._constants(*roots))
        backend.run([Launch("fill_products", curve, count, self._twiddles, *factors)])

    def to_reversed(self, values: Buffer, *, inverse: bool = False) -> list[Step]:
        """Transforms from natural to bit-reversed order. The inverse omits the factor 1/size."""
        return self._passes("ntt_to_reversed", values, inverse)[::-1]

    def to_natural(self, values: Buffer, *, inverse: bool = False) -> list[Step]:
        """Transforms from bit-reversed to natural order. The inverse omits the factor 1/size."""
        return self._passes("ntt_to_natural", values, inverse)

    def to_coset(self, values: Buffer, scale: int = 1) -> list[Step]:
        """Turns a polynomial's values on the domain into `scale` times those on the odd coset."""
        shift = self._shift(values, scale, inverse=False)
        return [*self.to_reversed(values, inverse=True), shift, *self.to_natural(values)]

    def differentiate(self, values: Buffer, scale: int = 1) -> list[Step]:
        """Turns a polynomial p's values on the domain into those of scale·X·p′(X)."""
        factor = self._constants(scale * pow(self.size, -1, self.curve.r) * RADIX)
        count = values.nbytes // SCALAR_BYTES
        by_degree = Launch("scale_by_degree", self.curve, count, values, factor, self.log_size)
        return [*self.to_reversed(values, inverse=True), by_degree, *self.to_natural(values)]

    def add_multiple(self, target: Buffer, k: int, source: Buffer) -> Launch:
        """Adds k·source to `target`."""
        operands = (target, self._constants(k), source, target)
        return Launch("scale_add", self.curve, self.size, *operands)

    def from_coset(self, values: Buffer, scale: int) -> list[Step]:
        """Turns values on the odd coset into `scale` times the coefficients, bit-reversed."""
        return [*self.to_reversed(values, inverse=True), self._shift(values, scale, inverse=True)]

    def applied(self, steps: Callable[[Buffer], list[Step]], values: Words) -> Words:
        """Returns what a transform makes of a copy of `values`, which are on the host."""
        buffer = self.backend.empty(values.nbytes)
        self.backend.copy(buffer, Buffer.of(values))
        self.backend.run(steps(buffer))
        return self.backend.download(buffer).reshape(values.shape)

    def lagrange_at(self, x: int, scale: int = 1) -> Words:
        """Returns scale·L_j(x) for every j, where the Lagrange polynomial L_j is 1 at ω^j.

        Those values are the inverse NTT of the powers of x.
        """
        powers, result = (self.backend.empty(self.size * SCALAR_BYTES) for _ in range(2))
        fill = self._fill_powers(powers, x, scale, range(self.log_size))
        self.backend.run([fill, *self.transform(result, powers, inverse=True)])
        return self.backend.download(result).reshape(self.size, -1)

    def powers(self, x: int, scale: int = 1, *, bit_reversed: bool = False) -> Words:
        """Returns scale·x^j for every j below the size."""
        powers, bits = self.backend.empty(self.size * SCALAR_BYTES), range(self.log_size)
        self.backend.run([self._fill_powers(powers, x, scale, bits[:: -1 if bit_reversed else 1])])
        return self.backend.download(powers).reshape(self.size, -1)

    def transform(self, target: Buffer, source: Buffer, *, inverse: bool = False) -> list[Step]:
        """Writes the NTT or inverse NTT of `source` to `target`. Both are in natural order."""
        factor = self._constants(pow(self.size, -1, self.curve.r) if inverse else 1)
        reverse = Launch(
            "bit_reverse", self.curve, self.size, target, source, factor, self.log_size
        )
        return [reverse, *self.to_natural(target, inverse=inverse)]

    def _fill_powers(self, target: Buffer, x: int, scale: int, bits: range) -> Launch:
        """Writes scale·x^j at each index, where bit k of the index is bit `bits[k]` of j."""
        start = self.backend.upload(to_words([scale % self.curve.r]))
        squares = self._constants(*(pow(x, 1 << bit, self.curve.r) for bit in bits))
        return Launch("fill_products", self.curve, self.size, target, start, squares)

    def _shift(self, values: Buffer, scale: int, *, inverse: bool) -> Launch:
        """Multiplies coefficient j by scale·g^j / size, or with `inverse` by scale·g^-j / size."""
        r = self.curve.r
        scale *= pow(self.size, -1, r)
        factors = self._constants(scale, scale * pow(self._g, -1 if inverse else 1, r))
        arguments = (values, self._twiddles, factors, self.log_size, int(inverse))
        return Launch("shift_to_coset", self.curve, values.nbytes // SCALAR_BYTES, *arguments)

    def _passes(self, kernel: str, values: Buffer, inverse: bool) -> list[Step]:
        """Spreads the NTT's stages evenly over the fewest passes, from the lowest index bit up."""
        elements = values.nbytes // SCALAR_BYTES
        are_few = self.backend.has_own_memory and elements >> MAX_LOG_TILE < _FEWEST_TILES
        log_tile = min(self.log_size, MAX_LOG_TILE - 1 if are_few else MAX_LOG_TILE)
        items = (elements >> log_tile) * self.backend.tile_lanes
        count = -(-self.log_size // (log_tile or 1))
        steps: list[Step] = []
        low = 0
        for index in range(count):
            stages = -(-(self.log_size - low) // (count - index))
            # The kernel does two stages at a time, so an odd count is rounded up if the tile then
            # still has room for two adjacent columns.
            if stages % 2 and stages < min(log_tile - 1, self.log_size - low):
                stages += 1
            shape = (self.log_size, log_tile, low, stages, log_tile - stages if low else 0)
            arguments = (values, self._twiddles, *shape, int(inverse))
            steps.append(Launch(kernel, self.curve, items, *arguments))
            low += stages
        return steps

    def _constants(self, *values: int) -> Buffer:
        return self.backend.upload(montgomery(self.curve, *values))
