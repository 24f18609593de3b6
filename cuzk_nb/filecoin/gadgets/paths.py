"""Merkle paths: from a leaf, through its siblings at each level, to a root."""

from collections.abc import Sequence

from cuzk_nb.circuits.literal import Bit, Rows, Wire, template
from cuzk_nb.filecoin.gadgets.bits import both, require_packed
from cuzk_nb.filecoin.gadgets.poseidon import poseidon
from cuzk_nb.filecoin.gadgets.sha256 import hash_pair
from cuzk_nb.filecoin.sectors import Tree

WRONG_ROOT = "the path does not lead to the tree's root"


@template
def require_leaf(rows: Rows, leaf: Wire, position: Wire, root: Wire, *, tree: Tree) -> None:
    """Requires a tree to have this leaf at a position, which is a public input.

    Given, for each level from the leaf up: the bits of the node's place among its siblings, and
    then those siblings.
    """
    node, bits = leaf, list[Bit]()
    for arity in tree.arities:
        place = [rows.given_bit() for _ in range(arity.bit_length() - 1)]
        siblings = [rows.given() for _ in range(arity - 1)]
        node = parent(rows, tree, node, place, siblings)
        bits += place
    require_packed(rows, bits, position)
    rows.require_equal(node, root, WRONG_ROOT)


def root_above(
    rows: Rows, tree: Tree, node: Wire, position: Sequence[Bit], siblings: Sequence[Wire]
) -> Wire:
    """Climbs as many of the tree's levels as the position has bits for."""
    for arity in tree.arities:
        if not position:
            break
        count = arity.bit_length() - 1
        node = parent(rows, tree, node, position[:count], siblings[: arity - 1])
        position, siblings = position[count:], siblings[arity - 1 :]
    return node


def parent(
    rows: Rows, tree: Tree, node: Wire, place: Sequence[Bit], siblings: Sequence[Wire]
) -> Wire:
    insert = _insert_among_two if len(place) == 1 else _insert_among_eight
    children = insert(rows, node, place, siblings)
    return hash_pair(rows, children) if tree.uses_sha256 else poseidon(rows, children)


def pick(rows: Rows, condition: Bit, if_set: Wire, if_clear: Wire) -> Wire:
    """(if_clear - if_set)·condition = if_clear - result."""
    result, minus = rows.unknown(), rows.r - 1
    difference = {if_clear: 1, if_set: minus}
    return rows.determine(result, difference, {condition: 1}, {if_clear: 1, result: minus})


def select(rows: Rows, values: Sequence[Wire], position: Sequence[Bit]) -> Wire:
    """The value at a position. The highest bit halves the list first."""
    for bit in reversed(position):
        half = len(values) // 2
        values = [pick(rows, bit, values[half + i], values[i]) for i in range(half)]
    return values[0]


def _insert_among_two(
    rows: Rows, node: Wire, place: Sequence[Bit], siblings: Sequence[Wire]
) -> list[Wire]:
    [bit], [sibling] = place, siblings
    return [pick(rows, bit, sibling, node), pick(rows, bit, node, sibling)]


def _insert_among_eight(
    rows: Rows, node: Wire, place: Sequence[Bit], siblings: Sequence[Wire]
) -> list[Wire]:
    """Child i is sibling i before the node's place, the node at it, and sibling i - 1 after it."""
    (low, middle, high), s = place, siblings
    is_first, is_last = both(rows, ~low, ~middle), both(rows, low, middle)  # within its half

    def p(condition: Bit, if_set: Wire, if_clear: Wire) -> Wire:
        return pick(rows, condition, if_set, if_clear)

    return [
        p(high, s[0], p(is_first, node, s[0])),
        p(high, s[1], p(middle, s[1], p(low, node, s[0]))),
        p(high, s[2], p(middle, p(low, s[2], node), s[1])),
        p(high, s[3], p(is_last, node, s[2])),
        p(high, p(is_first, node, s[4]), s[3]),
        p(high, p(middle, s[5], p(low, node, s[4])), s[4]),
        p(high, p(middle, p(low, s[6], node), s[5]), s[5]),
        p(high, p(is_last, node, s[6]), s[6]),
    ]
