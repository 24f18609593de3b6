"""Proof of replication: a sector was sealed as the protocol says.

Sealing gives every node a label in each of several layers. A label is the hash of the labels of
the node's parents, so the layers can only be computed slowly and in order. A node's labels are its
column. The replica is the data plus the last layer's labels.

Tree D is over the data, and its root is comm_d. Tree C is over the columns, with the root comm_c.
Tree R is over the replica, with the root comm_r_last. The chain knows comm_r, the hash of the last
two roots.
"""

from collections.abc import Sequence
from itertools import count, cycle, islice

from cuzk_nb.circuits.literal import FALSE, Bit, Rows, Wire, template
from cuzk_nb.filecoin.gadgets.bits import constant_bits, private_copy, require_packed
from cuzk_nb.filecoin.gadgets.paths import require_leaf
from cuzk_nb.filecoin.gadgets.poseidon import poseidon
from cuzk_nb.filecoin.gadgets.sha256 import as_bytes, hash_to_number
from cuzk_nb.filecoin.sectors import DRG_PARENTS, EXPANDER_PARENTS, PARENTS_IN_LABEL, SectorSize

PARENT_NAMES = [
    *(f"DRG parent {i}" for i in range(DRG_PARENTS)),
    *(f"expander parent {i}" for i in range(EXPANDER_PARENTS)),
]

_INPUTS_OF_CHALLENGE = len(PARENT_NAMES) + 4


def public_count(size: SectorSize) -> int:
    return 3 + size.porep_challenges * _INPUTS_OF_CHALLENGE


def partition(rows: Rows, size: SectorSize) -> None:
    """Public: replica_id, comm_d and comm_r, and then the inputs of each challenge.

    Given: comm_r_last and comm_c, and then the values of each challenge.
    """
    public = count(1)
    replica_id = as_bytes(rows, private_copy(rows, next(public)))
    comm_d = private_copy(rows, next(public))
    comm_r = private_copy(rows, next(public))
    comm_r_last, comm_c = rows.given(), rows.given()
    joined = poseidon(rows, [comm_c, comm_r_last])
    rows.require_equal(comm_r, joined, "comm_r is not the hash of the roots of trees C and R")
    for number in range(size.porep_challenges):
        positions = list(islice(public, _INPUTS_OF_CHALLENGE))
        with rows.part(f"challenge {number}"):
            _challenge(rows, positions, replica_id, comm_d, comm_c, comm_r_last, size=size)


@template
def _challenge(
    rows: Rows,
    positions: Sequence[Wire],
    replica_id: Sequence[Bit],
    comm_d: Wire,
    comm_c: Wire,
    comm_r_last: Wire,
    *,
    size: SectorSize,
) -> None:
    """The challenged node was labelled from its parents, and its data was encoded with that.

    Public: the node's position, those of its 14 parents, and then its own three more times.

    Given: the node's data and its path in tree D; each parent's column and its path in tree C; the
    64 bits of the node's position; and the node's paths in trees R and C.
    """
    in_tree_d, *of_parents, in_labels, in_tree_r, in_tree_c = positions

    data = rows.given()
    with rows.part("the node's data in tree D"):
        require_leaf(rows, data, in_tree_d, comm_d, tree=size.tree_d)

    columns = []
    for name, position in zip(PARENT_NAMES, of_parents, strict=True):
        columns.append([rows.given() for _ in range(size.layers)])
        with rows.part(f"the column of {name} in tree C"):
            require_leaf(rows, poseidon(rows, columns[-1]), position, comm_c, tree=size.tree_r)

    node = [rows.given_bit() for _ in range(64)]
    require_packed(rows, node, in_labels)

    labels = []
    for layer in range(size.layers):
        parents = [column[layer] for column in columns[:DRG_PARENTS]]
        if layer > 0:
            parents += [column[layer - 1] for column in columns[DRG_PARENTS:]]
        labels.append(_label(rows, replica_id, node, parents, layer=layer + 1))

    with rows.part("the node's replica in tree R"):
        replica = rows.value({labels[-1]: 1, data: 1})
        require_leaf(rows, replica, in_tree_r, comm_r_last, tree=size.tree_r)
    with rows.part("the node's column in tree C"):
        require_leaf(rows, poseidon(rows, labels), in_tree_c, comm_c, tree=size.tree_r)


@template
def _label(
    rows: Rows,
    replica_id: Sequence[Bit],
    node: Sequence[Bit],
    parents: Sequence[Wire],
    *,
    layer: int,
) -> Wire:
    """SHA-256 of the replica's id, the layer, the node, 20 zero bytes, and 37 parents' labels."""
    labels = [as_bytes(rows, parent) for parent in parents]
    message = [*replica_id, *constant_bits(layer, 32)[::-1], *node[::-1], *[FALSE] * 160]
    for label in islice(cycle(labels), PARENTS_IN_LABEL):
        message += label
    return hash_to_number(rows, message)
