"""Writes `constants.hpp` from `curves.py`, for the package build and for NVRTC.

CMake runs this file as a script before the package is installed, so it needs no NumPy.
"""

import sys
import types
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuzk_nb.curves import Curve

Fq2 = tuple[int, int]


def header(curves: Iterable["Curve"]) -> str:
    """The text of `constants.hpp`."""
    top = '// Generated from curves.py.\n#pragma once\n#include "math/platform.hpp"\n'
    return top + "".join(_curve(curve) for curve in curves)


def _curve(curve: "Curve") -> str:
    q, xi = curve.q, (curve.xi, 1)
    twist_b = _times((curve.b, 0), xi if curve.twist == "M" else _power(xi, q * q - 2, q), q)
    frobenius = [part for k in range(6) for part in _power(xi, k * (q - 1) // 6, q)]
    elements = {"b1": [curve.b], "b2": list(twist_b), "frobenius": frobenius}
    arrays = {name: [x * _radix(q) % q for x in xs] for name, xs in elements.items()}
    members = [
        f"using Fq = {curve.tag}_Fq;",
        f"using Fr = {curve.tag}_Fr;",
        f"static constexpr u64 ABS_X = {abs(curve.x):#x}ull;",
        f"static constexpr bool X_IS_NEGATIVE = {int(curve.x < 0)};",
        f"static constexpr bool IS_BN = {int(curve.family == 'BN')};",
        f"static constexpr bool M_TWIST = {int(curve.twist == 'M')};",
        f"static constexpr u32 XI = {curve.xi};",
    ]
    fields = _field(f"{curve.tag}_Fq", q) + _field(f"{curve.tag}_Fr", curve.r)
    return fields + _struct(curve.tag, members, arrays, q)


def _field(name: str, p: int) -> str:
    radix = _radix(p)
    arrays = {
        "modulus": [p],
        "complement": [radix - p],
        "one": [radix % p],
        "r_squared": [radix**2 % p],
        "minus_inverse": [-pow(p, -1, radix) % radix],
    }
    members = [
        f"static constexpr int BITS = {p.bit_length()}, BYTES = {8 * _words(p)};",
        f"static constexpr u64 LOW_WORD = {p % 2**64:#x}ull;",
    ]
    return _struct(name, members, arrays, p)


def _struct(name: str, members: list[str], arrays: dict[str, list[int]], p: int) -> str:
    """A struct whose functions return arrays of limbs; device code cannot index static members."""
    lines = [""]
    for array, values in arrays.items():
        words = (x >> 64 * i & 2**64 - 1 for x in values for i in range(_words(p)))
        limbs = ", ".join(f"CUZK_LIMBS({word:#x}ull)" for word in words)
        lines.append(f"CUZK_CONSTANT Limb {name}_{array}[] = {{{limbs}}};")
    getters = [f"static CUZK_FN const Limb* {a}() {{ return {name}_{a}; }}" for a in arrays]
    lines += [f"struct {name} {{", *(f"  {line}" for line in members + getters), "};", ""]
    return "\n".join(lines)


def _words(p: int) -> int:
    return -(-p.bit_length() // 64)


def _radix(p: int) -> int:
    return 1 << 64 * _words(p)


def _times(a: Fq2, b: Fq2, q: int) -> Fq2:
    return (a[0] * b[0] - a[1] * b[1]) % q, (a[0] * b[1] + a[1] * b[0]) % q


def _power(a: Fq2, exponent: int, q: int) -> Fq2:
    result = (1, 0)
    for bit in f"{exponent:b}":
        result = _times(result, result, q)
        if bit == "1":
            result = _times(result, a, q)
    return result


if __name__ == "__main__":
    # Stands in for the package, whose own __init__ needs NumPy.
    sys.modules["cuzk_nb"] = types.ModuleType("cuzk_nb")
    sys.modules["cuzk_nb"].__path__ = [str(Path(__file__).parents[1])]
    from cuzk_nb.curves import CURVES

    Path(sys.argv[1]).write_text(header(CURVES), encoding="utf-8")
