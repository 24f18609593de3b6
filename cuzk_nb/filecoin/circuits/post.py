"""Proof of spacetime: sealed sectors are still stored.

For each sector the prover opens some challenged nodes of tree R. WindowPoSt does so for many
sectors. WinningPoSt has one sector, and its circuit repeats that for each challenge.
"""

from collections.abc import Sequence
from itertools import count, islice

from cuzk_nb.circuits.literal import Rows, Wire, template
from cuzk_nb.filecoin.gadgets.bits import private_copy
from cuzk_nb.filecoin.gadgets.paths import require_leaf
from cuzk_nb.filecoin.gadgets.poseidon import poseidon
from cuzk_nb.filecoin.sectors import WINDOW_CHALLENGES, WINNING_CHALLENGES, SectorSize, Tree


def counts(kind: str, size: SectorSize) -> tuple[int, int]:
    """The sectors in the circuit, and the challenges for each."""
    return (size.window_sectors, WINDOW_CHALLENGES) if kind == "window" else (WINNING_CHALLENGES, 1)


def public_count(kind: str, size: SectorSize) -> int:
    sectors, challenges = counts(kind, size)
    return sectors * (1 + challenges)


def partition(rows: Rows, kind: str, size: SectorSize) -> None:
    (sectors, challenges), public = counts(kind, size), count(1)
    for index in range(sectors):
        with rows.part(f"sector {index}"):
            _sector(rows, next(public), list(islice(public, challenges)), tree=size.tree_r)


@template
def _sector(rows: Rows, public_comm_r: Wire, positions: Sequence[Wire], *, tree: Tree) -> None:
    """Public: comm_r, and the position of each challenged node.

    Given: comm_r_last and comm_c, and then each challenged leaf with its path.
    """
    comm_r_last, comm_c = rows.given(), rows.given()
    comm_r = private_copy(rows, public_comm_r)
    joined = poseidon(rows, [comm_c, comm_r_last])
    rows.require_equal(comm_r, joined, "comm_r is not the hash of comm_c and comm_r_last")
    for number, position in enumerate(positions):
        with rows.part(f"challenge {number}"):
            require_leaf(rows, rows.given(), position, comm_r_last, tree=tree)
