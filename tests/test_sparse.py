import numpy as np
import pytest

from cuzk_nb.kernels.scalars import montgomery, to_ints, to_words
from cuzk_nb.kernels.sparse import SparseMatrix


@pytest.mark.parametrize(
    "lengths",
    [[0], [0, 0, 1, 0], [32, 32, 0, 64], [31, 33, 1, 95, 0, 2], [3, 5000, 0, 7], [2] * 700],
    ids=["empty", "sparse", "aligned", "straddling", "long", "many"],
)
def test_rows_times_a_vector(backend, curve, rng, lengths):
    r = curve.r
    dictionary = [1, r - 1, 0, 2, *(rng.randrange(r) for _ in range(5))]
    vector = [rng.choice([0, 1, r - 1, rng.randrange(r)]) for _ in range(50)]
    rows = [[(rng.randrange(50), rng.randrange(9)) for _ in range(n)] for n in lengths]
    matrix = SparseMatrix(
        curve,
        np.cumsum([0, *lengths]).astype(np.uint32),
        np.array([term for row in rows for term in row], np.uint32).reshape(-1, 2),
        montgomery(curve, *dictionary),
    )
    result = backend.empty(32 * len(rows))
    backend.run(matrix.product_on(backend, result, backend.upload(to_words(vector))))
    expected = [sum(vector[wire] * dictionary[k] for wire, k in row) % r for row in rows]
    assert to_ints(backend.download(result)) == expected
