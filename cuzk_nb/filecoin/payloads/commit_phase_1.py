"""The JSON of a seal's commit phase 1 (C1), and Curio's wrapper around it.

Only the members that we read are listed. The proofs of labelling and encoding repeat what the
columns hold, and the circuit does not use them.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Annotated

import numpy as np
from msgspec import Meta, Raw, Struct

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError
from cuzk_nb.filecoin.payloads.paths import Paths, Where
from cuzk_nb.filecoin.sectors import DRG_PARENTS, EXPANDER_PARENTS, NODE_BYTES, Tree
from cuzk_nb.kernels.steps import Words

Byte = Annotated[int, Meta(ge=0, le=255)]
Node = Annotated[tuple[Byte, ...], Meta(min_length=NODE_BYTES, max_length=NODE_BYTES)]
Index = Annotated[int, Meta(ge=0, le=2**63 - 1)]

VARIANTS = ("Single", "Sub", "Top")
"""The names for a path in a tree of one, two and three parts."""


class Level(Struct, gc=False):
    hashes: list[Node]
    index: Index


class Levels(Struct):
    path: list[Level]


class Variant(Struct, omit_defaults=True):
    root: Node
    leaf: Node
    path: Levels | None = None
    base_proof: Levels | None = None
    sub_proof: Levels | None = None
    top_proof: Levels | None = None


class MerkleProof(Struct):
    data: Annotated[dict[str, Variant], Meta(min_length=1, max_length=1)]


class Column(Struct):
    rows: list[Node]


class ColumnProof(Struct):
    column: Column
    inclusion_proof: MerkleProof


class ColumnProofs(Struct):
    c_x: ColumnProof
    """The challenged node's own column."""
    drg_parents: Annotated[list[ColumnProof], Meta(min_length=DRG_PARENTS, max_length=DRG_PARENTS)]
    exp_parents: Annotated[
        list[ColumnProof], Meta(min_length=EXPANDER_PARENTS, max_length=EXPANDER_PARENTS)
    ]


class Challenge(Struct):
    comm_d_proofs: MerkleProof
    comm_r_last_proof: MerkleProof
    replica_column_proofs: ColumnProofs


class Output(Struct):
    registered_proof: str
    vanilla_proofs: Annotated[dict[str, list[list[Raw]]], Meta(min_length=1, max_length=1)]
    """A `Challenge` for each challenge of each partition, under the name of the sector's size."""
    comm_r: Node
    comm_d: Node
    replica_id: Node
    seed: Node
    ticket: Node


class Wrapper(Struct):
    """Any JSON object reads as one. It is a bare `Output` if it has no `Phase1Out`."""

    Phase1Out: bytes | None = None
    SectorNum: int | None = None


def elements(nodes: Sequence[Node]) -> Words:
    data = b"".join(map(bytes, nodes))
    return np.frombuffer(data, np.uint64).reshape(-1, SCALAR_WORDS)


def paths_in(proofs: Sequence[MerkleProof], tree: Tree, where: Where) -> Paths:
    variants, places, siblings = [], [], list[Node]()
    for index, proof in enumerate(proofs):
        [variant] = proof.data.values()
        parts = (variant.path, variant.base_proof, variant.sub_proof, variant.top_proof)
        levels = [level for part in parts if part for level in part.path]
        if (arities := tuple(1 + len(level.hashes) for level in levels)) != tree.arities:
            raise InputError(
                f"{where(index)}: expected a path with {tree.sibling_count} siblings in "
                f"{len(tree.arities)} levels, but it has {sum(arities) - len(arities):,} in "
                f"{len(arities):,}"
            )
        variants.append(variant)
        places.append([level.index for level in levels])
        siblings += chain.from_iterable(level.hashes for level in levels)
    return Paths(
        tree,
        elements([variant.leaf for variant in variants]),
        elements([variant.root for variant in variants]),
        np.array(places, np.uint64),
        elements(siblings).reshape(len(proofs), -1, SCALAR_WORDS),
    )
