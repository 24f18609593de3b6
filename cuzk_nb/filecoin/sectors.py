"""The network's sector sizes, and what each of them means for the four proofs."""

import re
from dataclasses import dataclass
from functools import cached_property

from cuzk_nb.errors import InputError

NODE_BYTES = 32

DRG_PARENTS = 6
"""A node's parents in its own layer, which a depth-robust graph chooses."""

EXPANDER_PARENTS = 8
"""A node's parents in the layer before."""

PARENTS_IN_LABEL = 37
"""A label hashes this many parents' labels, so it goes through them several times."""

WINDOW_CHALLENGES = 10
WINNING_CHALLENGES = 66

TITLES = {"porep": "PoRep", "window": "WindowPoSt", "winning": "WinningPoSt", "snap": "SnapDeals"}
"""The kinds of proof, each with the name that people know it by."""


@dataclass(frozen=True)
class Tree:
    """The shape of a Merkle tree over a sector's nodes."""

    parts: tuple[tuple[int, ...], ...]
    """The arity of each level from the leaves up. A large tree is stored in two or three parts."""
    uses_sha256: bool = False
    """Whether its hash is SHA-256. Otherwise it is Poseidon."""

    @cached_property
    def arities(self) -> tuple[int, ...]:
        return sum(self.parts, ())

    @property
    def sibling_count(self) -> int:
        return sum(self.arities) - len(self.arities)


@dataclass(frozen=True)
class SectorSize:
    name: str
    node_bits: int
    """The sector has 2^node_bits nodes."""
    upper_arities: tuple[int, ...] = ()
    """The levels of trees C and R that join several stored trees."""
    layers: int = 2
    porep_partitions: int = 1
    porep_challenges: int = 2
    """The challenges in one partition of a PoRep."""
    window_sectors: int = 2
    """The sectors in one partition of a WindowPoSt."""
    snap_partitions: int = 1
    snap_challenges: int = 10
    """The challenges in one partition of SnapDeals."""
    apex_leaves: int = 128
    """A partition of SnapDeals hashes this many nodes of tree D once, and its paths end at them."""
    high_bit_counts: tuple[int, ...] = (7, 8, 9, 10, 11, 12)
    """In SnapDeals, nodes share a random factor if this many of their highest bits agree."""

    def __str__(self) -> str:
        return self.name

    @property
    def nodes(self) -> int:
        return 1 << self.node_bits

    @property
    def nbytes(self) -> int:
        return self.nodes * NODE_BYTES

    @property
    def high_bits(self) -> int:
        """The one of `high_bit_counts` that the network uses."""
        return self.high_bit_counts[3]

    @property
    def place(self) -> int:
        """The network numbers its proofs in groups of five. This is the size's place in a group.

        The crates' small sizes for tests take the place of the large size whose trees they mimic.
        """
        by_tree = {(8,): 3, (8, 2): 4}.get(self.upper_arities)
        return by_tree or [size.node_bits for size in SIZES].index(self.node_bits)

    @cached_property
    def tree_d(self) -> Tree:
        """The tree over the sector's data."""
        return Tree(((2,) * self.node_bits,), uses_sha256=True)

    @cached_property
    def tree_r(self) -> Tree:
        """The tree over the replica. Tree C, over the columns of labels, has the same shape."""
        upper_bits = sum(arity.bit_length() - 1 for arity in self.upper_arities)
        base = (8,) * ((self.node_bits - upper_bits) // 3)
        return Tree((base, *((arity,) for arity in self.upper_arities)))


_LARGE = {
    "layers": 11,
    "porep_partitions": 10,
    "porep_challenges": 18,
    "snap_partitions": 16,
    "snap_challenges": 86,
}

SIZES = (
    SectorSize("2KiB", 6, apex_leaves=8, high_bit_counts=(1,) * 6),
    SectorSize("8MiB", 18, snap_partitions=4),
    SectorSize("512MiB", 24, snap_partitions=16, snap_challenges=86),
    SectorSize("32GiB", 30, (8,), window_sectors=2349, **_LARGE),  # type: ignore[arg-type]
    SectorSize("64GiB", 31, (8, 2), window_sectors=2300, **_LARGE),  # type: ignore[arg-type]
)


def size_named(given: object) -> SectorSize:
    """Takes a name such as "32GiB", or a number of bytes."""
    if isinstance(given, SectorSize):
        return given
    text = "a huge number" if isinstance(given, int) and given.bit_length() > 64 else str(given)
    for size in SIZES:
        if re.sub(r"\s", "", text).lower() in (size.name.lower(), str(size.nbytes)):
            return size
    names = ", ".join(size.name for size in SIZES)
    raise InputError(f"expected a sector size of {names} or its bytes, got {text:.40}")


def check_kind(kind: object) -> str:
    if not isinstance(kind, str) or kind not in TITLES:
        raise InputError(f"expected a kind of proof of {', '.join(TITLES)}, got {kind!r:.40}")
    return kind
