import numpy as np
import pytest

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.scalars import evaluate_polynomial, random_scalars, to_ints, to_words


def reference_ntt(values, omega, r):
    if len(values) < 2:
        return values
    even, odd = (reference_ntt(values[i::2], omega * omega % r, r) for i in (0, 1))
    twisted = [pow(omega, k, r) * value for k, value in enumerate(odd)]
    return [(e + sign * t) % r for sign in (1, -1) for e, t in zip(even, twisted, strict=True)]


def test_the_definition_with_snarkjs_root(backend, curve, rng):
    n, r = 64, curve.r
    values, omega = [rng.randrange(r) for _ in range(n)], pow(5, (r - 1) // n, r)
    expected = [sum(v * pow(omega, j * k, r) for j, v in enumerate(values)) % r for k in range(n)]
    assert cz.ntt(values, curve=curve.name, backend=backend) == expected


@pytest.mark.parametrize("n", [0, 1, 2, 4, 32, 512, 1024, 2048, 8192])
def test_every_shape_of_pass(backend, curve, rng, n):
    r = curve.r
    values = [rng.choice([0, 1, r - 1, rng.randrange(r)]) for _ in range(n)]
    given = to_words(values)
    result = cz.ntt(given, curve=curve.name, backend=backend)
    assert to_ints(result) == reference_ntt(values, pow(5, (r - 1) // max(n, 1), r), r)
    assert to_ints(given) == values
    assert to_ints(cz.ntt(result, curve=curve.name, inverse=True, backend=backend)) == values


@pytest.mark.parametrize("n", [1, 2, 8, 2048])
@pytest.mark.parametrize("generator", [5, 7])
def test_three_vectors_to_the_odd_coset(backend, curve, rng, n, generator):
    r, g = curve.r, curve.root_of_unity(2 * n, generator)
    polynomials = [[rng.randrange(r) for _ in range(n)] for _ in range(3)]
    on_all_powers = [reference_ntt(p + [0] * n, g, r) for p in polynomials]
    values = backend.mirror(3 * n, 4)
    values.host[:] = to_words(v for row in on_all_powers for v in row[0::2])
    steps = Domain(backend, curve, n, g).to_coset(values.device)
    backend.run([values.upload, *steps, values.download])
    assert to_ints(values.host) == [v for row in on_all_powers for v in row[1::2]]


def test_three_passes(backend_name):
    n = 1 << 21
    values = random_scalars(BN254, n, np.random.default_rng(21))
    result = cz.ntt(values, backend=backend_name)
    for k in (0, 1, 1025, n // 2, 1_234_567, n - 1):
        x = pow(BN254.root_of_unity(n), k, BN254.r)
        assert to_ints(result[k]) == [evaluate_polynomial(BN254, values, x)]
    assert np.array_equal(cz.ntt(result, inverse=True, backend=backend_name), values)


@pytest.mark.gpu
def test_a_cupy_array_stays_on_its_gpu():
    import cupy

    values = random_scalars(BN254, 4096, np.random.default_rng(1))
    on_gpu = cupy.asarray(values)
    for given, expected in ((on_gpu, values), (on_gpu[::2], values[::2]), (on_gpu[:0], values[:0])):
        for backend in ("auto", "cpu", choose_backend("cuda")):
            result = cz.ntt(given, backend=backend)
            assert isinstance(result, cupy.ndarray)
            assert np.array_equal(result.get(), cz.ntt(expected))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1, 2, 3], "power of two up to 2.27, got 3"),
        ([1, BN254.r], r"values\[1\] is not below the order r of bn254"),
        ([1, -1], "integers from 0"),
        ([1.0, 2.0], "integers from 0"),
        (np.arange(4), "expected uint64 words, got int64"),
        (np.zeros((4, 3), np.uint64), r"expected shape \(n, 4\), got \(4, 3\)"),
        (7, r"expected shape \(n,\), got \(\)"),
    ],
)
def test_bad_values(backend_name, values, message):
    with pytest.raises(cz.CuzkError, match=message):
        cz.ntt(values, backend=backend_name)


def test_unknown_names():
    with pytest.raises(cz.CuzkError, match="unknown curve 'pallas'"):
        cz.ntt([1], curve="pallas")
    with pytest.raises(cz.CuzkError, match="unknown backend 'tpu'"):
        cz.ntt([1], backend="tpu")
