"""Vectors of the scalar field on the host: shape (n, 4), little-endian 64-bit words."""

from collections.abc import Iterable

import numpy as np

from cuzk_nb.curves import SCALAR_WORDS, Curve
from cuzk_nb.kernels import library
from cuzk_nb.kernels.steps import Words


def to_words(values: Iterable[int], words: int = SCALAR_WORDS) -> Words:
    data = b"".join(value.to_bytes(8 * words, "little") for value in values)
    return np.frombuffer(data, "<u8").reshape(-1, words).copy()


def joined_words(parts: Iterable[bytes]) -> Words:
    """Returns the bytes end to end, as one flat array."""
    return np.frombuffer(bytearray().join(parts), np.uint64)


def to_ints(array: Words, words: int = SCALAR_WORDS) -> list[int]:
    data, size = array.tobytes(), 8 * words
    return [int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size)]


RADIX = 1 << 64 * SCALAR_WORDS
"""The factor R of Montgomery form, which stores x as x·R mod r."""


def montgomery(curve: Curve, *values: int) -> Words:
    """Returns the values times R. A kernel's product of such a value and a plain one is plain."""
    return to_words(value * RADIX % curve.r for value in values)


def random_scalars(curve: Curve, count: int, rng: "np.random.Generator") -> Words:
    """Draws scalars that are uniform to within 2^-60, for benchmarks and tests, never secrets."""
    values = rng.integers(0, 2**64, (count, SCALAR_WORDS), np.uint64)
    values[:, -1] = rng.integers(0, curve.r >> 64 * (SCALAR_WORDS - 1), count, np.uint64)
    return values


def scaled(curve: Curve, k: int, x: Words, plus: Words | None = None) -> Words:
    """Returns k·x[i] + plus[i] for every i."""
    assert plus is None or plus.shape == x.shape
    result = np.empty_like(x)
    library.call("scale_add", curve, len(x), result, montgomery(curve, k), x, plus)
    return result


def elementwise_product(curve: Curve, a: Words, b: Words) -> Words:
    """Returns a[i]·b[i] for every i."""
    assert a.shape == b.shape
    result = np.empty_like(a)
    library.call("scaled_product", curve, len(a), result, a, b)
    return scaled(curve, RADIX, result)


def inner_product(curve: Curve, a: Words, b: Words) -> int:
    assert a.shape == b.shape
    result = to_words([0])
    library.call("inner_product", curve, len(a), result, a, b)
    return to_ints(result)[0]


def evaluate_polynomial(curve: Curve, coefficients: Words, x: int) -> int:
    result = to_words([0])
    library.call(
        "evaluate_polynomial", curve, len(coefficients), result, coefficients, to_words([x])
    )
    return to_ints(result)[0]
