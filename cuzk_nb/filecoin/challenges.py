"""The nodes that the chain challenges in a PoSt or in SnapDeals. `sealing.py` has PoRep's."""

import hashlib
import struct
from collections.abc import Iterable

from cuzk_nb.filecoin.circuits import snap
from cuzk_nb.filecoin.gadgets.poseidon import RANDOMNESS_TAG, poseidon_of
from cuzk_nb.filecoin.sectors import SectorSize


def post_challenges(
    size: SectorSize, randomness: bytes, sector_number: int, counters: Iterable[int]
) -> list[int]:
    """Gives a sector's challenged node for each counter.

    The chain clears the two highest bits of its randomness, to make it a field element.
    """
    start = randomness[:-1] + struct.pack("<BQ", randomness[-1] & 0x3F, sector_number)
    digests = [hashlib.sha256(start + struct.pack("<Q", n)).digest() for n in counters]
    nodes = size.nodes
    return [int.from_bytes(digest[:8], "little") % nodes for digest in digests]


def snap_challenges(size: SectorSize, comm_r_new: int, k: int) -> list[int]:
    """Gives the challenged nodes of partition k, which its circuit also derives for itself."""
    length, in_digest, digests = snap.digest_layout(size)
    found = []
    for j in range(digests):
        digest = poseidon_of([comm_r_new, k * digests + j], RANDOMNESS_TAG)
        found += [k << length | (digest >> i * length) % (1 << length) for i in range(in_digest)]
    return found[: size.snap_challenges]
