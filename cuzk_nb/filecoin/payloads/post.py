"""Makes a job from the vanilla proofs of a WindowPoSt or a WinningPoSt."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError, naming
from cuzk_nb.filecoin.challenges import post_challenges
from cuzk_nb.filecoin.payloads import bincode
from cuzk_nb.filecoin.payloads.arguments import node_bytes, vanilla_proofs_in, whole_number
from cuzk_nb.filecoin.payloads.paths import check_elements
from cuzk_nb.filecoin.sectors import (
    TITLES,
    WINDOW_CHALLENGES,
    WINNING_CHALLENGES,
    SectorSize,
    size_named,
)
from cuzk_nb.filecoin.statement import FilecoinJob, FilecoinStatement, circuit_of
from cuzk_nb.kernels.pages import pages
from cuzk_nb.kernels.scalars import to_ints
from cuzk_nb.kernels.steps import Words

_FIRST_OLD_WINDOW, _FIRST_WINDOW = 5, 10
"""The network's numbers for the two versions of WindowPoSt at the smallest size."""


def window_post(
    vanilla_proofs: Any,
    *,
    randomness: bytes | str,
    miner: int,
    sector_size: str | int | SectorSize,
    partition_index: int = 0,
    registered_proof: int | None = None,
) -> FilecoinJob:
    """A WindowPoSt, from a vanilla proof for each sector, as bytes or as files.

    As on the chain, the sectors are sorted by number and a repeated one counts once. More than fit
    in a partition give several, of which the first is `partition_index`. `registered_proof` is by
    default today's version of WindowPoSt, 10 to 14; the older one is 5 to 9.
    """
    sectors = _Sectors("window", vanilla_proofs, randomness, miner, sector_size)
    size, statements = sectors.size, []
    with naming(sectors.name):
        first = whole_number("partition_index", partition_index, 32)
        old, new = _FIRST_OLD_WINDOW + size.place, _FIRST_WINDOW + size.place
        version = whole_number(
            "registered_proof", new if registered_proof is None else registered_proof
        )
        if version not in (old, new):
            raise InputError(f"registered_proof: expected {new} or {old}, got {version}")
    for k, start in enumerate(range(0, len(sectors.numbers), size.window_sectors), first):
        name, own = f"{sectors.name}, partition {k}", slice(start, start + size.window_sectors)
        numbers, counters = sectors.numbers[own], []
        for i in range(len(numbers)):
            # The old version numbers the challenges through all sectors of all partitions.
            before = k * size.window_sectors + i if version == old else 0
            counters.append(range(before * WINDOW_CHALLENGES, (before + 1) * WINDOW_CHALLENGES))
        public, given = sectors.checked(name, own, counters)
        if missing := size.window_sectors - len(numbers):  # The last sector fills their places.
            public += public[-1:] * missing
            given = np.concatenate([given, given[-1:].repeat(missing, axis=0)])
        statement = FilecoinStatement(
            sectors.circuit,
            name,
            [value for of_sector in public for value in of_sector],
            given.reshape(-1, SCALAR_WORDS),
            part_names={f"sector {i}": f"sector {number}" for i, number in enumerate(numbers)},
        )
        statements.append(statement)
    return FilecoinJob(sectors.circuit, statements, sectors.name)


def winning_post(
    vanilla_proofs: Any, *, randomness: bytes | str, miner: int, sector_size: str | int | SectorSize
) -> FilecoinJob:
    """A WinningPoSt, from the vanilla proof of the one challenged sector, as bytes or as a file."""
    sectors = _Sectors("winning", vanilla_proofs, randomness, miner, sector_size)
    if len(sectors.numbers) != 1:
        raise InputError(f"{sectors.name}: expected one sector, got {len(sectors.numbers):,}")
    name, counters = f"{sectors.name}, partition 0", range(WINNING_CHALLENGES)
    [[comm_r, *positions]], values = sectors.checked(name, slice(1), [counters])
    # The circuit takes each challenge as a sector of its own, so the two roots are repeated.
    openings = values[0, 2:].reshape(WINNING_CHALLENGES, -1, SCALAR_WORDS)
    given = np.concatenate([values[:, :2].repeat(WINNING_CHALLENGES, axis=0), openings], axis=1)
    names = {f"sector {n}": f"sector {sectors.numbers[0]}, challenge {n}" for n in counters}
    statement = FilecoinStatement(
        sectors.circuit,
        name,
        [value for position in positions for value in (comm_r, position)],
        given.reshape(-1, SCALAR_WORDS),
        part_names=names | {"challenge 0": ""},
    )
    return FilecoinJob(sectors.circuit, [statement], sectors.name)


class _Sectors:
    """A request's sectors, in the order of their numbers."""

    def __init__(self, kind: str, given: Any, randomness: Any, miner: Any, size: Any) -> None:
        with naming("sector_size"):
            self.size = size_named(size)
        self.name = f"{self.size} {TITLES[kind]}"
        with naming(self.name):
            whole_number("miner", miner)  # It chose the sectors, but no public input depends on it.
            self._randomness = node_bytes("randomness", randomness)
            proofs = vanilla_proofs_in(given)
            records = bincode.read(proofs, kind, self.size)
            first_with_number: dict[int, int] = {}
            for index, number in enumerate(records["number"].tolist()):
                first, this = proofs[first_with_number.setdefault(number, index)], proofs[index]
                if first.data != this.data:
                    raise InputError(
                        f"sector {number} has two different vanilla proofs: "
                        f"{first.name} and {this.name}"
                    )
        self.numbers = sorted(first_with_number)
        order = [first_with_number[number] for number in self.numbers]
        in_order = order == list(range(len(records)))
        self._records = records if in_order else records[order]
        self.circuit = circuit_of(kind, self.size)

    def checked(
        self, name: str, own: slice, counters: Sequence[range]
    ) -> tuple[list[list[int]], Words]:
        """Returns each sector's public inputs, and its two roots followed by its paths."""
        records, numbers = self._records[own], self.numbers[own]
        sectors = records["sectors"]["items"][:, 0]
        roots = np.stack([sectors["comm_r_last"], sectors["comm_c"]], axis=1)
        for values in (roots, records["comm_r"]):
            check_elements(values, lambda i, *_: f"{name}, sector {numbers[i]}, its commitments")
        positions = [
            post_challenges(self.size, self._randomness, number, own_counters)
            for number, own_counters in zip(numbers, counters, strict=True)
        ]
        paths = bincode.paths_in(sectors["paths"]["items"], self.size.tree_r)
        paths.check(
            positions,
            roots[:, :1],
            lambda i, n: f"{name}, sector {numbers[i]}, challenge {n}",
            "; the vanilla proof may be for other randomness or another version of the proof",
        )
        comm_rs = to_ints(records["comm_r"])
        public = [[comm_r, *some] for comm_r, some in zip(comm_rs, positions, strict=True)]
        given = pages(
            (len(records), 2 + len(counters[0]) * (1 + paths.given_count), SCALAR_WORDS), np.uint64
        )
        openings = given[:, 2:].reshape(*paths.leaves.shape[:2], -1, SCALAR_WORDS)
        given[:, :2], openings[:, :, 0] = roots, paths.leaves
        paths.with_places(openings[:, :, 1:])
        return public, given
