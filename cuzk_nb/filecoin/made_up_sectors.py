"""Payloads of made-up sectors, which satisfy the circuits though nothing was sealed.

A proof opens only a few nodes, and the circuit checks only what it opens. So a made-up sector has
right values at those nodes and whatever is cheap elsewhere. That works because we choose the
challenges' randomness before the commitments. The chain chooses a PoRep's after them, so no such
sector can get onto the chain.
"""

import functools
import random
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import msgspec

from cuzk_nb.curves import BLS12_381
from cuzk_nb.filecoin.challenges import post_challenges, snap_challenges
from cuzk_nb.filecoin.circuits.snap import levels_below_apex
from cuzk_nb.filecoin.gadgets.bits import CAPACITY
from cuzk_nb.filecoin.gadgets.poseidon import RANDOMNESS_TAG, poseidon_of
from cuzk_nb.filecoin.payloads import bincode
from cuzk_nb.filecoin.payloads.commit_phase_1 import VARIANTS
from cuzk_nb.filecoin.payloads.paths import Paths
from cuzk_nb.filecoin.payloads.porep import porep
from cuzk_nb.filecoin.payloads.post import window_post, winning_post
from cuzk_nb.filecoin.payloads.snap import snap
from cuzk_nb.filecoin.sealing import Seal, hashed_labels, label
from cuzk_nb.filecoin.sectors import DRG_PARENTS, NODE_BYTES, SectorSize
from cuzk_nb.filecoin.sparse_tree import SparseTree
from cuzk_nb.filecoin.statement import FilecoinJob
from cuzk_nb.kernels.scalars import to_words

NOTICE = "the sectors are made up, and nothing was sealed"

MINER = 1000
FIRST_SECTOR = 1

Request = functools.partial[FilecoinJob]
"""A reader with its payload and its other arguments. Calling it reads the payload."""


def request(kind: str, size: SectorSize, seed: int) -> Request:
    draw = functools.partial(random.Random(seed).getrandbits, CAPACITY)
    if kind == "porep":
        return functools.partial(porep, _commit_phase_1(size, draw), miner=MINER)
    return _snap(size, draw) if kind == "snap" else _post(kind, size, draw)


def _as_bytes(value: int) -> bytes:
    return value.to_bytes(NODE_BYTES, "little")


def _as_number(node: bytes) -> int:
    return int.from_bytes(node, "little")


def _post(kind: str, size: SectorSize, draw: Callable[[], int]) -> Request:
    """A full partition, in which all nodes of a sector have the same value."""
    randomness = _as_bytes(draw())
    records = bincode.blank(kind, size, size.window_sectors if kind == "window" else 1)
    for number, record in enumerate(records, FIRST_SECTOR):
        [sector] = record["sectors"]["items"]
        tree, comm_c = SparseTree(size.tree_r, {0: draw()}), draw()
        proofs = sector["paths"]["items"]
        commitments = to_words([poseidon_of([comm_c, tree.root]), comm_c, tree.root])
        record["number"] = number
        record["comm_r"], sector["comm_c"], sector["comm_r_last"] = commitments
        positions = post_challenges(size, randomness, number, range(len(proofs)))
        bincode.store(proofs, tree.paths(positions))
    return functools.partial(
        window_post if kind == "window" else winning_post,
        [record.tobytes() for record in records],
        randomness=randomness,
        miner=MINER,
        sector_size=size,
    )


def _snap(size: SectorSize, draw: Callable[[], int]) -> Request:
    """All old nodes are equal, and so are all nodes of the data. Every node can be opened."""
    old_value, data_value, comm_c = draw(), draw(), draw()
    old, data = SparseTree(size.tree_r, {0: old_value}), SparseTree(size.tree_d, {0: data_value})
    comm_r_old = poseidon_of([comm_c, old.root])
    phi = poseidon_of([data.root, comm_r_old], RANDOMNESS_TAG)
    high_bits, runs = size.high_bits, {}
    for high in range(1 << high_bits):
        rho = poseidon_of([phi, high], RANDOMNESS_TAG)
        runs[high << size.node_bits - high_bits] = (old_value + data_value * rho) % BLS12_381.r
    new = SparseTree(size.tree_r, runs)
    comm_r_new = poseidon_of([comm_c, new.root])

    records = bincode.blank("snap", size, size.snap_partitions)
    records["comm_c"] = to_words([comm_c])
    records["apex"]["items"] = to_words([data.node(levels_below_apex(size), 0)])
    for k, challenges in enumerate(records["challenges"]["items"]):
        positions = snap_challenges(size, comm_r_new, k)
        for name, tree in (("old", old), ("data", data), ("new", new)):
            bincode.store(challenges[name], tree.paths(positions))
    return functools.partial(
        snap,
        [record.tobytes() for record in records],
        comm_r_old=_as_bytes(comm_r_old),
        comm_r_new=_as_bytes(comm_r_new),
        comm_d_new=_as_bytes(data.root),
        sector_size=size,
    )


def _commit_phase_1(size: SectorSize, draw: Callable[[], int]) -> bytes:
    """The challenged nodes are labelled rightly, from parents whose labels are random."""
    seal, ticket, seed, data = Seal(size, "V1_1"), _as_bytes(draw()), _as_bytes(draw()), draw()
    tree_d = SparseTree(size.tree_d, {0: data})
    replica_id = seal.replica_id(MINER, FIRST_SECTOR, ticket, _as_bytes(tree_d.root))
    partitions = [seal.challenges(replica_id, b"", seed, k) for k in range(size.porep_partitions)]
    parents = {node: seal.parents(node) for nodes in partitions for node in nodes}

    opened = sorted({*parents, *(parent for some in parents.values() for parent in some)})
    columns = {node: [_as_bytes(draw()) for _ in range(size.layers)] for node in opened}
    for layer in range(size.layers):
        for node in sorted(parents):  # One challenged node may be another's parent.
            of_parents = [columns[parent] for parent in parents[node]]
            columns[node][layer] = label(replica_id, layer, node, of_parents)
    hashes = {node: poseidon_of([*map(_as_number, column)]) for node, column in columns.items()}
    replica = {node: (_as_number(columns[node][-1]) + data) % BLS12_381.r for node in parents}
    tree_c, tree_r = (SparseTree.with_leaves(size.tree_r, x) for x in (hashes, replica))

    def column_proof(node: int) -> dict[str, Any]:
        column = {"index": node, "rows": _lists(columns[node]), "_h": None}
        return {"column": column, "inclusion_proof": _merkle_proof(tree_c.paths([node])[0])}

    def labelling_proof(node: int, layer: int) -> dict[str, Any]:
        repeated = hashed_labels(layer, [columns[parent] for parent in parents[node]])
        return {"parents": _lists(repeated), "layer_index": layer + 1, "node": node}

    def challenge(node: int) -> msgspec.Raw:
        proof = {
            "comm_d_proofs": _merkle_proof(tree_d.paths([node])[0]),
            "comm_r_last_proof": _merkle_proof(tree_r.paths([node])[0]),
            "replica_column_proofs": {
                "c_x": column_proof(node),
                "drg_parents": [*map(column_proof, parents[node][:DRG_PARENTS])],
                "exp_parents": [*map(column_proof, parents[node][DRG_PARENTS:])],
            },
            "labeling_proofs": [labelling_proof(node, layer) for layer in range(size.layers)],
            "encoding_proof": labelling_proof(node, size.layers - 1),
        }
        return msgspec.Raw(msgspec.json.encode(proof))

    output = {
        "registered_proof": seal.name,
        "vanilla_proofs": {Seal(size, "V1").name: [[*map(challenge, x)] for x in partitions]},
        "comm_r": list(_as_bytes(poseidon_of([tree_c.root, tree_r.root]))),
        "comm_d": list(_as_bytes(tree_d.root)),
        "replica_id": list(replica_id),
        "seed": list(seed),
        "ticket": list(ticket),
    }
    wrapped = msgspec.json.encode(output)
    return msgspec.json.encode(
        {"SectorNum": FIRST_SECTOR, "Phase1Out": wrapped, "SectorSize": size.nbytes}
    )


def _merkle_proof(path: Paths) -> dict[str, Any]:
    """One path, as the output of commit phase 1 has it."""
    parts, places, siblings = path.tree.parts, iter(path.places.tolist()), iter(path.siblings)
    root, leaf = _lists([path.roots, path.leaves])
    variant: dict[str, Any] = {"root": root, "leaf": leaf}
    names = ["path"] if len(parts) == 1 else ["base_proof", "sub_proof", "top_proof"]
    for name, arities in zip(names, parts, strict=False):
        levels = [
            {"hashes": _lists([*islice(siblings, arity - 1)]), "index": next(places)}
            for arity in arities
        ]
        variant[name] = {"path": levels}
    return {"data": {VARIANTS[len(parts) - 1]: variant}}


def _lists(nodes: Sequence[Any]) -> list[list[int]]:
    """JSON has a node as a list of its bytes."""
    return [list(bytes(node)) for node in nodes]
