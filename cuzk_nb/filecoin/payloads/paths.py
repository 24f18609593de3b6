"""Many Merkle paths of one shape of tree, as arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cuzk_nb.curves import BLS12_381, SCALAR_WORDS
from cuzk_nb.errors import InputError
from cuzk_nb.filecoin.sectors import Tree
from cuzk_nb.kernels import library
from cuzk_nb.kernels.steps import Words

Where = Callable[..., str]
"""It takes an item's indices in an array, and names the item for an error message."""


@dataclass(frozen=True)
class Paths:
    """The arrays have the same leading axes, which say whose path an item is."""

    tree: Tree
    leaves: Words
    roots: Words
    places: NDArray[np.uint64]
    """For each level from the leaf up, the node's place among its siblings."""
    siblings: Words
    """The siblings at all levels, end to end."""

    def __getitem__(self, index: Any) -> "Paths":
        arrays = (self.leaves, self.roots, self.places, self.siblings)
        return Paths(self.tree, *(array[index] for array in arrays))

    def check(self, positions: ArrayLike, roots: Words, where: Where, remark: str = "") -> None:
        """Checks everything but the hashes, which the circuit checks.

        `remark` ends the message about a path that starts at the wrong position.
        """
        arities = np.array(self.tree.arities, np.uint64)
        _refuse((self.places >= arities).any(-1), where, "the path has an index that is too large")
        found = (self.places * (np.cumprod(arities) // arities)).sum(-1)
        expected = np.asarray(positions, np.uint64)
        if (index := _first(found != expected)) is not None:
            raise InputError(
                f"{where(*index)}: expected a path from node {expected[index]:,}, "
                f"but it starts at node {found[index]:,}{remark}"
            )
        check_elements(self.leaves, where)
        check_elements(self.siblings, lambda *index: where(*index[:-1]))
        _refuse((self.roots != roots).any(-1), where, "the path names another root than its tree's")

    def with_places(self, target: Words | None = None) -> Words:
        """The values that `require_leaf` is given: each level's bits, and then its siblings.

        They are written into `target`, if there is one. It must hold zeros.
        """
        if target is None:
            target = np.zeros((*self.leaves.shape[:-1], self.given_count, SCALAR_WORDS), np.uint64)
        rest, siblings = target, self.siblings
        for level, arity in enumerate(self.tree.arities):
            bits = np.arange(arity.bit_length() - 1, dtype=np.uint64)
            end = len(bits) + arity - 1
            rest[..., : len(bits), 0] = self.places[..., level, None] >> bits & np.uint64(1)
            rest[..., len(bits) : end, :] = siblings[..., : arity - 1, :]
            rest, siblings = rest[..., end:, :], siblings[..., arity - 1 :, :]
        return target

    @property
    def given_count(self) -> int:
        return self.tree.sibling_count + sum(x.bit_length() - 1 for x in self.tree.arities)


def check_elements(values: Words, where: Where) -> None:
    """Refuses a value that is outside the scalar field."""
    flat = np.require(values, requirements=["C", "ALIGNED"]).reshape(-1, SCALAR_WORDS)
    if (bad := library.first_invalid("find_unreduced", BLS12_381, len(flat), flat)) is not None:
        index = map(int, np.unravel_index(bad, values.shape[:-1]))
        raise InputError(f"{where(*index)}: a value is outside the field of bls12-381")


def _refuse(is_wrong: Any, where: Where, problem: str) -> None:
    if (index := _first(is_wrong)) is not None:
        raise InputError(f"{where(*index)}: {problem}")


def _first(flags: Any) -> tuple[int, ...] | None:
    if not flags.any():
        return None
    return tuple(map(int, np.unravel_index(np.argmax(flags), flags.shape)))
