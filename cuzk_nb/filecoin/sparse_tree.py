"""A Merkle tree of any size whose leaves come in few runs of equal values."""

import bisect
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.filecoin.gadgets.poseidon import poseidon_of
from cuzk_nb.filecoin.payloads.paths import Paths
from cuzk_nb.filecoin.sealing import sha256_node
from cuzk_nb.filecoin.sectors import Tree
from cuzk_nb.kernels.scalars import to_words


class SparseTree:
    """Subtrees that are alike are hashed once, so the work goes by the runs and not the leaves."""

    def __init__(self, tree: Tree, runs: Mapping[int, int]) -> None:
        """`runs` has the position at which each run starts, and its value. One starts at 0."""
        self._tree, self._runs, self._starts = tree, runs, sorted(runs)
        self._widths = [1, *np.cumprod(tree.arities).tolist()]
        self._hash = functools.cache(_sha256_of if tree.uses_sha256 else poseidon_of)
        self._nodes: dict[tuple[int, int], int] = {}
        self.root = self.node(len(tree.arities), 0)

    @classmethod
    def with_leaves(cls, tree: Tree, leaves: Mapping[int, int]) -> "SparseTree":
        """A tree that has zeros for all other leaves."""
        return cls(tree, dict.fromkeys([0, *(position + 1 for position in leaves)], 0) | {**leaves})

    def node(self, level: int, index: int) -> int:
        first, end = index * self._widths[level], (index + 1) * self._widths[level]
        run = bisect.bisect(self._starts, first)
        if level == 0:
            return self._runs[self._starts[run - 1]]
        is_uniform = run == bisect.bisect_left(self._starts, end)
        # At one level, all nodes within a run have the same value, so they share a name.
        name = (level, ~run if is_uniform else index)
        if name not in self._nodes:
            self._nodes[name] = self._hash(self._children(level - 1, index))
        return self._nodes[name]

    def paths(self, positions: Sequence[int]) -> Paths:
        places, siblings = [], list[int]()
        for index in positions:
            for level, arity in enumerate(self._tree.arities):
                index, place = divmod(index, arity)
                children = self._children(level, index)
                places.append(place)
                siblings += children[:place] + children[place + 1 :]
        return Paths(
            self._tree,
            to_words(self.node(0, position) for position in positions),
            to_words([self.root] * len(positions)),
            np.array(places, np.uint64).reshape(len(positions), -1),
            to_words(siblings).reshape(len(positions), -1, SCALAR_WORDS),
        )

    def _children(self, level: int, parent: int) -> tuple[int, ...]:
        arity = self._tree.arities[level]
        return tuple(self.node(level, parent * arity + place) for place in range(arity))


def _sha256_of(pair: Sequence[int]) -> int:
    return int.from_bytes(sha256_node(to_words(pair).tobytes()), "little")
