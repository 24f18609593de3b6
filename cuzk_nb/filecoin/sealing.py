"""What the chain derives for a PoRep: the replica's id, the challenged nodes and their parents."""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from cuzk_nb.chacha import key_stream
from cuzk_nb.filecoin.sectors import (
    DRG_PARENTS,
    EXPANDER_PARENTS,
    NODE_BYTES,
    PARENTS_IN_LABEL,
    SectorSize,
)

VERSIONS = ("V1", "V1_1", "V1_1_Feat_SyntheticPoRep")
"""The ends of the names of the network's PoReps, in the order of their numbers."""

_MOST_SYNTHETIC_CHALLENGES = 1 << 18


def sha256_node(message: bytes) -> bytes:
    """A digest without its two highest bits, so that it is a little-endian field element."""
    digest = hashlib.sha256(message).digest()
    return digest[:-1] + bytes([digest[-1] & 0x3F])


def label(replica_id: bytes, layer: int, node: int, columns: Sequence[Sequence[bytes]]) -> bytes:
    """A node's label in a layer, which counts from 0, from its 14 parents' columns."""
    head = replica_id + struct.pack(">IQ20x", layer + 1, node)
    return sha256_node(head + b"".join(hashed_labels(layer, columns)))


def hashed_labels(layer: int, columns: Sequence[Sequence[bytes]]) -> list[bytes]:
    """The parents' labels that go into that label, with their repeats."""
    parents = [column[layer] for column in columns[:DRG_PARENTS]]
    if layer > 0:
        parents += [column[layer - 1] for column in columns[DRG_PARENTS:]]
    return list(islice(cycle(parents), PARENTS_IN_LABEL))


@dataclass(frozen=True)
class Seal:
    """One of the network's registered PoReps."""

    size: SectorSize
    version: str

    @property
    def name(self) -> str:
        return f"StackedDrg{self.size}{self.version}"

    @property
    def porep_id(self) -> bytes:
        """The proof's number, which seeds the graphs."""
        number = 5 * VERSIONS.index(self.version) + self.size.place
        return number.to_bytes(NODE_BYTES, "little")

    def replica_id(self, miner: int, sector_number: int, ticket: bytes, comm_d: bytes) -> bytes:
        sector = struct.pack(">Q", sector_number)
        return sha256_node(_prover_id(miner) + sector + ticket + comm_d + self.porep_id)

    def challenges(self, replica_id: bytes, comm_r: bytes, seed: bytes, k: int) -> list[int]:
        """The nodes that partition k must open. Node 0 has no parents, so it is never one."""
        count = self.size.porep_challenges
        numbers = range(k * count, (k + 1) * count)
        if "Synthetic" in self.version:
            drawn = [self._synthetic(replica_id, comm_r, seed, j) for j in numbers]
        else:
            messages = (replica_id + seed + struct.pack("<I", j) for j in numbers)
            drawn = [hashlib.sha256(message).digest() for message in messages]
        return [1 + int.from_bytes(x, "little") % (self.size.nodes - 1) for x in drawn]

    def parents(self, node: int) -> list[int]:
        return self._drg_parents(node) + self._expander_parents(node)

    def _synthetic(self, replica_id: bytes, comm_r: bytes, seed: bytes, j: int) -> bytes:
        """comm_r fixes a list of candidates when the sector is sealed. The seed picks from it."""

        def item(purpose: bytes, entropy: bytes, index: int, size: int) -> bytes:
            tag = b"filecoin.io|PoRep|1|Synthetic|1|" + purpose
            key = hashlib.blake2b(replica_id + entropy, key=tag, digest_size=32).digest()
            return key_stream(key, b"synth-porep\0", 20, index * size, size)

        picked = int.from_bytes(item(b"Selection", seed, j, 4), "little")
        candidates = min(self.size.nodes, _MOST_SYNTHETIC_CHALLENGES)
        return item(b"Generation", comm_r, picked % candidates, 32)

    def _drg_parents(self, node: int) -> list[int]:
        """The node before, and five by bucket sampling (Alwen, Blocki and Harsha, ePrint 2018/944).

        The sampling is in a graph with five nodes for each of ours. It picks a power of two, and
        then a distance between half of that and that.
        """
        if node < 2:
            return [0] * DRG_PARENTS
        count = DRG_PARENTS - 1
        key = self._graph_seed(b"Filecoin_DRSample")[:28] + struct.pack("<I", node)
        random = key_stream(key, bytes(12), 8, 0, 16 * count)
        fine_node, sampled = node * count, []
        for for_bucket, for_distance in struct.iter_unpack("<QQ", random):
            farthest = min(fine_node, 2 << for_bucket % (fine_node - 1).bit_length())
            nearest = max(2, farthest // 2)
            distance = nearest + for_distance % (farthest - nearest + 1)
            sampled.append((fine_node - distance) // count)
        return [*sampled, node - 1] if self.version == "V1" else [node - 1, *sampled]

    def _expander_parents(self, node: int) -> list[int]:
        """A three-round Feistel network permutes the edges, of which each node has eight."""
        keys = struct.unpack_from("<3Q", self._graph_seed(b"Filecoin_Feistel"))
        edges = self.size.nodes * EXPANDER_PARENTS
        half = 1 << edges.bit_length() // 2

        def permuted(edge: int) -> int:
            while True:  # The network works on a power of four, so it may need another turn.
                left, right = divmod(edge, half)
                for key in keys:
                    digest = hashlib.blake2b(struct.pack(">QQ", right, key)).digest()
                    left, right = right, left ^ int.from_bytes(digest[:8]) % half
                if (edge := left * half + right) < edges:
                    return edge

        found = [permuted(node * EXPANDER_PARENTS + i) for i in range(EXPANDER_PARENTS)]
        if self.version == "V1":  # It loses the high bits in large sectors.
            found = [edge % 2**32 for edge in found]
        return [edge // EXPANDER_PARENTS for edge in found]

    def _graph_seed(self, tag: bytes) -> bytes:
        return hashlib.sha256(tag + self.porep_id).digest()


def _prover_id(miner: int) -> bytes:
    """The miner's number as a varint (LEB128), padded with zeros."""
    places = range(0, miner.bit_length(), 7)
    varint = bytes(miner >> place & 0x7F | bool(miner >> place + 7) << 7 for place in places)
    return varint.ljust(NODE_BYTES, b"\0")
