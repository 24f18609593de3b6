"""Poseidon (Grassi et al., ePrint 2019/458) with x⁵, and Merkle paths over it.

The constants come from the paper's Grain generator, and the round counts are circomlib's. So on
BN254 this is circomlib's `Poseidon`.
"""

import functools
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from cuzk_nb.circuits.gadgets.basic import select, signal_array
from cuzk_nb.circuits.inputs import field_elements
from cuzk_nb.circuits.signal import Signal
from cuzk_nb.circuits.subcircuit import fixed_subcircuit
from cuzk_nb.circuits.tracer import active_tracer
from cuzk_nb.curves import named_curve
from cuzk_nb.errors import CircuitError

_FULL_ROUNDS = 8
_PARTIAL_ROUNDS = (56, 57, 56, 60, 60, 63, 64, 63, 60, 66, 60, 65, 70, 60, 64, 68)
"""The number of partial rounds for 1 to 16 inputs."""


def poseidon(inputs: Iterable[Any], *, curve: str = "bn254") -> Any:
    """The hash of 1 to 16 field elements. Two elements cost 241 constraints.

    Outside a circuit it hashes integers, in the scalar field of `curve`.
    """
    if (tracer := active_tracer()) is not None:
        return _hash(list(signal_array(inputs)), tracer.r)
    r = named_curve(curve).r
    return _hash(list(field_elements(list(inputs), "inputs", r)), r)


def merkle_root(
    leaf: Any, siblings: Iterable[Any], on_right: Iterable[Any], *, curve: str = "bn254"
) -> Any:
    """The root of a binary Poseidon tree, from a leaf and its path, lowest level first.

    `on_right[i]` is 1 where the node on the path is the right child, and must be 0 or 1. Outside a
    circuit it works on integers, as `poseidon` does.
    """
    node, siblings, on_right = leaf, list(siblings), list(on_right)
    if len(siblings) != len(on_right):
        raise CircuitError(f"the path has {len(siblings)} siblings but {len(on_right)} sides")
    for sibling, bit in zip(siblings, on_right, strict=True):
        if active_tracer() is not None:
            left = select(bit, sibling, node)
            node = poseidon([left, node + sibling - left])
        elif bit in (0, 1):
            node = poseidon([sibling, node] if bit else [node, sibling], curve=curve)
        else:
            raise CircuitError("each of on_right must be 0 or 1")
    return node


@fixed_subcircuit
def _hash(inputs: list[Any], r: int) -> Any:
    if not 1 <= len(inputs) <= len(_PARTIAL_ROUNDS):
        raise CircuitError(f"Poseidon takes 1 to {len(_PARTIAL_ROUNDS)} inputs, got {len(inputs)}")

    def fifth_power(x: Any) -> Any:
        return (x**5).settled() if isinstance(x, Signal) else pow(x, 5, r)

    def reduced(x: Any) -> Any:
        return x if isinstance(x, Signal) else x % r

    state = [0, *inputs]
    round_constants, matrix = _constants(r, len(state))
    partial = range(_FULL_ROUNDS // 2, len(round_constants) - _FULL_ROUNDS // 2)
    for index, constants in enumerate(round_constants):
        state = [x + k for x, k in zip(state, constants, strict=True)]
        raised = 1 if index in partial else len(state)
        state[:raised] = map(fifth_power, state[:raised])
        state = [reduced(sum(m * x for m, x in zip(row, state, strict=True))) for row in matrix]
    return state[0]


@functools.cache
def _constants(r: int, width: int) -> tuple[list[list[int]], list[list[int]]]:
    """The round constants, drawn by rejection, and then the Cauchy matrix 1 / (x_i + y_j)."""
    partial_rounds = _PARTIAL_ROUNDS[width - 2]
    numbers = grain(r.bit_length(), width, partial_rounds)
    elements = (number for number in numbers if number < r)
    rounds = [list(islice(elements, width)) for _ in range(_FULL_ROUNDS + partial_rounds)]
    xs, ys = (list(islice(numbers, width)) for _ in range(2))
    return rounds, [[pow(x + y, -1, r) for y in ys] for x in xs]


def grain(bits: int, width: int, partial_rounds: int, s_box_code: int = 0) -> Iterator[int]:
    """Yields numbers of `bits` bits from the Grain LFSR, seeded with the parameters."""
    seed = f"01{s_box_code:04b}{bits:012b}{width:012b}{_FULL_ROUNDS:010b}{partial_rounds:010b}"
    state = int(seed + "1" * 30, 2)

    def sixteen_bits() -> str:  # The nearest tap is 18 bits back, so these are independent.
        nonlocal state
        new = 0
        for tap in (62, 51, 38, 23, 13, 0):
            new ^= state >> 64 - tap & 0xFFFF
        state = (state << 16 | new) % 2**80
        return f"{new:016b}"

    for _ in range(10):
        sixteen_bits()
    kept = ""
    while True:
        while len(kept) < bits:
            raw = sixteen_bits()
            kept += "".join(
                bit for keep, bit in zip(raw[::2], raw[1::2], strict=True) if keep == "1"
            )
        yield int(kept[:bits], 2)
        kept = kept[bits:]
