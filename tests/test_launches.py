"""A launch is checked against the C++ struct of its kernel before anything runs."""

import numpy as np
import pytest

import cuzk_nb as cz
from cuzk_nb.curves import BN254
from cuzk_nb.kernels import library
from cuzk_nb.kernels.scalars import montgomery, to_ints, to_words
from cuzk_nb.kernels.steps import Buffer, Launch

MEMORY = Buffer.of(np.zeros(64, np.uint64))
GOOD = [MEMORY, MEMORY, MEMORY, MEMORY, 1, 0, None, 0, MEMORY, None, np.uint32(1), None]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (GOOD[:-1], "it takes 12 arguments, but got 11"),
        ([*GOOD, 1], "it takes 12 arguments, but got 13"),
        ([MEMORY.address, *GOOD[1:]], "argument 1 must be a Buffer or None, not int"),
        ([*GOOD[:9], 0, *GOOD[10:]], "argument 10 must be a Buffer or None, not int"),
        ([*GOOD[:10], MEMORY, None], "argument 11 must be an integer, not Buffer"),
        ([*GOOD[:10], None, None], "argument 11 must be an integer, not NoneType"),
        ([*GOOD[:10], 1.0, None], "argument 11 must be an integer, not float"),
    ],
)
def test_a_wrong_launch_is_refused_before_the_first_one_runs(backend, arguments, problem):
    """`sum_chunks` has pointers and numbers in a struct, and some in a struct within that."""
    values = backend.upload(to_words([5]))
    factor = backend.upload(montgomery(BN254, 2))
    double = Launch("scaled_product", BN254, 1, values, values, factor)
    with pytest.raises(cz.CuzkError, match=f"kernel sum_chunks over bn254: {problem}$"):
        backend.run([double, Launch("sum_chunks", BN254, 0, *arguments)])
    assert to_ints(backend.download(values)) == [5]
    backend.run([double, Launch("sum_chunks", BN254, 0, *GOOD)])
    assert to_ints(backend.download(values)) == [10]


def test_a_kernel_that_does_not_exist_is_named(backend):
    with pytest.raises(cz.CuzkError, match="no kernel sum_columns"):
        backend.run([Launch("sum_columns", BN254, 0, MEMORY)])


def test_each_element_of_an_array_in_the_struct_is_an_argument():
    """Arguments 4 to 9 of `read_constraints` are two arrays of three pointers."""
    arguments = [MEMORY, 0, 0, *[MEMORY] * 9]
    library.run([Launch("read_constraints", BN254, 0, *arguments)])
    arguments[7] = 0
    with pytest.raises(cz.CuzkError, match="argument 8 must be a Buffer"):
        library.run([Launch("read_constraints", BN254, 0, *arguments)])


def test_a_control_kernel_takes_raw_addresses_but_counts_them():
    source, target = np.array([7], np.uint64), np.zeros(1, np.uint64)
    with pytest.raises(cz.CuzkError, match="kernel copy_bytes: it takes 2 arguments, but got 1"):
        library.run([Launch("copy_bytes", None, 8, target.ctypes.data)])
    library.run([Launch("copy_bytes", None, 8, target.ctypes.data, source.ctypes.data)])
    assert target[0] == 7
