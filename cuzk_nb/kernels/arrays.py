"""`cz.ntt`, `cz.msm` and `cz.batch_add`: the prover's kernels on a user's own arrays.

A field element is its plain value in little-endian uint64 words, and a point is its affine
coordinates; `docs/kernels.md` has the shapes. Python integers may stand for the words.
"""

import operator
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from cuzk_nb.curves import (
    MAX_LOG_DOMAIN,
    SCALAR_BYTES,
    SCALAR_WORDS,
    Curve,
    Group,
    named_curve,
)
from cuzk_nb.errors import InputError
from cuzk_nb.kernels.backend import Backend, Msm
from cuzk_nb.kernels.choice import choose_backend, cuda_backend
from cuzk_nb.kernels.domain import Domain
from cuzk_nb.kernels.library import NOT_FOUND
from cuzk_nb.kernels.msm import ReadyMsm
from cuzk_nb.kernels.scalars import to_ints, to_words
from cuzk_nb.kernels.steps import Buffer, Launch, Words


def ntt(values: Any, *, curve: str = "bn254", inverse: bool = False, backend: str = "auto") -> Any:
    """The transform out[k] = Σ values[j]·ω^(jk), with ω = 5^((r-1)/n) as in snarkjs.

    Input and output are in natural order, and `inverse=True` undoes the transform, 1/n included.

    `values` has shape (n, 4), or is n Python integers, each below r; n is 0 or a power of two up
    to 2^27. The result is new and of the same kind. With `backend="auto"` a CuPy array is
    transformed on its GPU and anything else on the CPU.
    """
    field = named_curve(curve)
    array = _Array.of(values, "values", SCALAR_WORDS)
    array.expect_shape((SCALAR_WORDS,))
    n = len(array.words)
    if n & (n - 1) or n > 1 << MAX_LOG_DOMAIN:
        raise InputError(f"values: expected a power of two up to 2^{MAX_LOG_DOMAIN}, got {n}")
    device = array.choose(backend)
    source, result = array.scalars_on(device, field), device.empty(n * SCALAR_BYTES)
    if n:
        domain = Domain(device, field, n, field.root_of_unity(2 * n))
        device.run(domain.transform(result, source, inverse=inverse))
    return array.like_buffer(device, result)


def msm(points: Any, scalars: Any, *, curve: str = "bn254", backend: str = "auto") -> Any:
    """The point Σ scalars[i]·points[i].

    `points` has shape (n, 2, L) in G1 or (n, 2, 2, L) in G2, where L is 4 on BN254 and 6 on
    BLS12-381; `scalars` has shape (n, 4). With Python integers the last axis is left out. All zeros
    is infinity. Points are checked to be on the curve, and must be in the subgroup of order r.
    The result is one point, of the same kind as `points`.
    """
    group, bases = _points(points, curve)
    factors = _Array.of(scalars, "scalars", SCALAR_WORDS)
    factors.expect_shape((SCALAR_WORDS,))
    return _sum(group, bases, factors, len(factors.words), backend)


def batch_add(
    points: Any, *, where: Any = None, curve: str = "bn254", backend: str = "auto"
) -> Any:
    """The sum of `points`, or of those at which the booleans `where` are true.

    Layouts are those of `msm`, which sums in this way the points whose scalar is one.
    """
    group, bases = _points(points, curve)
    mask = np.ones(len(bases.words), np.bool_) if where is None else np.asarray(_on_host(where))
    if mask.ndim != 1 or (mask.size and mask.dtype != np.bool_):
        raise InputError(f"where: expected booleans in a row, got {mask.dtype} {mask.shape}")
    ones = np.zeros((len(mask), SCALAR_WORDS), np.uint64)
    ones[:, 0] = mask
    return _sum(group, bases, _Array("where", ones, from_ints=False), 0, backend)


def _points(points: Any, curve_name: str) -> tuple[Group, "_Array"]:
    curve = named_curve(curve_name)
    array = _Array.of(points, "points", curve.base_words)
    if array.from_ints and not array.words.size and array.words.ndim == 2:  # [] is in G1
        array = _Array("points", array.words.reshape(0, 2, curve.base_words), from_ints=True)
    array.expect_shape((2, curve.base_words), (2, 2, curve.base_words))
    return (curve.g1 if array.words.ndim == 3 else curve.g2), array


def _sum(group: Group, bases: "_Array", factors: "_Array", wide_count: int, backend: str) -> Any:
    count = len(bases.words)
    if len(factors.words) != count:
        raise InputError(f"{factors.name}: expected {count}, one a point, got {len(factors.words)}")
    device = bases.choose(backend)
    stored = device.empty(count * group.point_bytes)
    bad = _first_invalid(device, "import_points", group, count, stored, bases.on(device))
    if bad is not None:
        raise InputError(f"points[{bad}] is not on the curve of {group}")
    scalars = factors.scalars_on(device, group.curve)
    result = ReadyMsm(device, Msm(group, count, wide_count, wide_count), stored, scalars)()
    words = to_words(result.coordinates(), group.curve.base_words)
    return bases.like(words.reshape(bases.words.shape[1:]))


def _first_invalid(
    device: Backend, kernel: str, over: Curve | Group, items: int, *arguments: Buffer
) -> int | None:
    first = device.mirror(1, 1)
    first.host[:] = NOT_FOUND
    launch = Launch(kernel, over, items, *arguments, first.device)
    device.run([first.upload, launch, first.download])
    return None if first.host.item() == NOT_FOUND else int(first.host.item())


def _is_cupy(array: Any) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def _on_host(array: Any) -> Any:
    return array.get() if _is_cupy(array) else array


@dataclass(frozen=True)
class _Array:
    """A user's argument as uint64 words, in NumPy or CuPy. It remembers which kind it came as."""

    name: str
    words: Any
    from_ints: bool

    @classmethod
    def of(cls, given: Any, name: str, width: int) -> "_Array":
        if _is_cupy(given) or (isinstance(given, np.ndarray) and given.dtype != object):
            if given.dtype != np.uint64:
                raise InputError(f"{name}: expected uint64 words, got {given.dtype}")
            return cls(name, given, from_ints=False)
        try:
            ints = np.array(given, object)
            words = to_words(map(operator.index, ints.flat), width)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{name}: expected a uint64 array, or integers from 0 to below the modulus "
                "in evenly nested lists"
            ) from None
        return cls(name, words.reshape(*ints.shape, width), from_ints=True)

    def expect_shape(self, *rows: tuple[int, ...]) -> None:
        if self.words.shape[1:] not in rows:
            end = -1 if self.from_ints else None
            wanted = " or ".join(str(("n", *row)[:end]).replace("'", "") for row in rows)
            raise InputError(f"{self.name}: expected shape {wanted}, got {self.words.shape[:end]}")

    def choose(self, backend: str) -> Backend:
        if _is_cupy(self.words) and backend in ("auto", "cuda"):
            return cuda_backend(self.words.device.id)
        return choose_backend("cpu" if backend == "auto" else backend)

    def on(self, device: Backend) -> Buffer:
        """Returns the words as a buffer that the device's kernels can read."""
        if not self._lives_on(device):
            return device.upload(_on_host(self.words))
        with self.words.device:
            usable = self.words.flags.c_contiguous and self.words.data.ptr % 16 == 0
            array = self.words if usable else self.words.copy(order="C")
            sys.modules["cupy"].cuda.get_current_stream().synchronize()
        return Buffer(array.data.ptr, array.nbytes, array)

    def scalars_on(self, device: Backend, curve: Curve) -> Buffer:
        buffer = self.on(device)
        bad = _first_invalid(device, "find_unreduced", curve, len(self.words), buffer)
        if bad is not None:
            raise InputError(f"{self.name}[{bad}] is not below the order r of {curve}")
        return buffer

    def like(self, words: Words) -> Any:
        """Converts a result to this argument's kind: integers, NumPy or CuPy."""
        if self.from_ints:
            ints = to_ints(words, words.shape[-1])
            return np.array(ints, object).reshape(words.shape[:-1]).tolist()
        if _is_cupy(self.words):
            with self.words.device:
                return sys.modules["cupy"].asarray(words)
        return words

    def like_buffer(self, device: Backend, buffer: Buffer) -> Any:
        """Returns `buffer` in this argument's shape and kind. A CuPy result stays on the GPU."""
        if not self._lives_on(device):
            return self.like(device.download(buffer).reshape(self.words.shape))
        cupy = sys.modules["cupy"]
        with self.words.device as gpu:
            memory = cupy.cuda.UnownedMemory(buffer.address, buffer.nbytes, buffer.owner, gpu.id)
            return cupy.ndarray(self.words.shape, np.uint64, cupy.cuda.MemoryPointer(memory, 0))

    def _lives_on(self, device: Backend) -> bool:
        return _is_cupy(self.words) and device.name == "cuda"  # `choose` took the array's GPU.
