"""Makes a job from the vanilla proofs of SnapDeals."""

from typing import Any

import numpy as np

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError, naming
from cuzk_nb.filecoin.challenges import snap_challenges
from cuzk_nb.filecoin.circuits.snap import levels_below_apex, partition_bits
from cuzk_nb.filecoin.gadgets.poseidon import poseidon_of
from cuzk_nb.filecoin.payloads import bincode
from cuzk_nb.filecoin.payloads.arguments import commitment, vanilla_proofs_in
from cuzk_nb.filecoin.payloads.paths import Paths, check_elements
from cuzk_nb.filecoin.sectors import TITLES, SectorSize, size_named
from cuzk_nb.filecoin.statement import FilecoinJob, FilecoinStatement, circuit_of
from cuzk_nb.kernels.scalars import to_ints, to_words
from cuzk_nb.kernels.steps import Words
from cuzk_nb.timeline.words import counted


def snap(
    vanilla_proofs: Any,
    *,
    comm_r_old: bytes | str,
    comm_r_new: bytes | str,
    comm_d_new: bytes | str,
    sector_size: str | int | SectorSize,
) -> FilecoinJob:
    """A SnapDeals proof, from a vanilla proof for each partition in order, as bytes or as files."""
    with naming("sector_size"):
        size = size_named(sector_size)
    name = f"{size} {TITLES['snap']}"
    with naming(name):
        given = {"comm_r_old": comm_r_old, "comm_d_new": comm_d_new, "comm_r_new": comm_r_new}
        commitments = [commitment(*item) for item in given.items()]
        records = bincode.read(vanilla_proofs_in(vanilla_proofs), "snap", size)
        if len(records) != size.snap_partitions:
            raise InputError(
                f"expected {counted(size.snap_partitions, 'vanilla proof')}, one for each "
                f"partition, got {len(records):,}"
            )
    names = [f"{name}, partition {k}" for k in range(len(records))]
    values = [_values(names[k], record, k, size, commitments) for k, record in enumerate(records)]
    selector = 1 << size.high_bit_counts.index(size.high_bits)
    circuit, above_k = circuit_of("snap", size), selector << partition_bits(size)
    statements = [
        FilecoinStatement(circuit, names[k], [above_k + k, *commitments], values[k])
        for k in range(len(records))
    ]
    return FilecoinJob(circuit, statements, name)


def _values(name: str, record: Any, k: int, size: SectorSize, commitments: list[int]) -> Words:
    """Checks one partition, and returns the values that its circuit is given."""
    comm_r_old, comm_d_new, comm_r_new = commitments
    challenges = record["challenges"]["items"]
    old, new = (bincode.paths_in(challenges[which], size.tree_r) for which in ("old", "new"))
    data = bincode.paths_in(challenges["data"], size.tree_d)

    above_partition = data.siblings[0, size.node_bits - partition_bits(size) :]
    roots = np.stack([record["comm_c"], old.roots[0], new.roots[0]])
    top = np.concatenate([roots, record["apex"]["items"], above_partition])
    check_elements(top, lambda _: f"{name}, its roots and apex leaves")
    # The challenges come from comm_r_new, so a wrong one would otherwise pass for wrong paths.
    comm_c, old_root, new_root = to_ints(roots)
    for which, root, comm_r in (("old", old_root, comm_r_old), ("new", new_root, comm_r_new)):
        if poseidon_of([comm_c, root]) != comm_r:
            raise InputError(
                f"{name}: comm_r_{which} is not the hash of the vanilla proof's comm_c and its "
                f"{which} root of tree R"
            )

    def check(paths: Paths, root: Words, part: str, remark: str = "") -> None:
        paths.check(positions, root, lambda n: f"{name}, challenge {n}, the node's {part}", remark)

    positions = snap_challenges(size, comm_r_new, k)
    check(old, roots[1], "old replica in tree R", "; the vanilla proofs may be out of order")
    check(new, roots[2], "new replica in tree R")
    check(data, to_words([comm_d_new]), "new data in tree D, whose root is comm_d_new")
    leaves = np.stack([old.leaves, data.leaves], axis=1)
    siblings = (old.siblings, new.siblings, data.siblings[:, : levels_below_apex(size)])
    return np.concatenate([top, np.concatenate([leaves, *siblings], 1).reshape(-1, SCALAR_WORDS)])
