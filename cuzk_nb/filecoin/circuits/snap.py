"""SnapDeals: new data was put into a sector that had been sealed empty.

Each node of the new replica is the old one plus the new data times a random factor, rho. The
circuit derives its own challenges from the new commitment, and partition k has those in the k-th
part of the sector. So it hashes that part's top in tree D only once, from the *apex leaves* up.
"""

from collections.abc import Sequence

from cuzk_nb.circuits.literal import Bit, Rows, Wire, template
from cuzk_nb.circuits.sums import ONE
from cuzk_nb.filecoin.gadgets.bits import CAPACITY, FIELD_BITS, private_copy
from cuzk_nb.filecoin.gadgets.paths import WRONG_ROOT, root_above, select
from cuzk_nb.filecoin.gadgets.poseidon import RANDOMNESS_TAG, poseidon
from cuzk_nb.filecoin.gadgets.sha256 import hash_pair
from cuzk_nb.filecoin.sectors import SectorSize, Tree

PUBLIC_COUNT = 4


def partition_bits(size: SectorSize) -> int:
    """How many of a challenge's highest bits are the partition's number."""
    return size.snap_partitions.bit_length() - 1


def levels_below_apex(size: SectorSize) -> int:
    return size.node_bits - partition_bits(size) - (size.apex_leaves.bit_length() - 1)


def digest_layout(size: SectorSize) -> tuple[int, int, int]:
    """The random bits in a challenge, the challenges in a digest, and a partition's digests."""
    bits = size.node_bits - partition_bits(size)
    return bits, CAPACITY // bits, -(-size.snap_challenges // (CAPACITY // bits))


def partition(rows: Rows, size: SectorSize) -> None:
    """Public: k with a selector of `high_bit_counts` above it; comm_r_old, comm_d_new, comm_r_new.

    Given: comm_c; the old and the new root of tree R; the apex leaves; the siblings in tree D above
    the partition; and then the values of each challenge.
    """
    k_and_selector = private_copy(rows, 1)
    bits = _bits(rows, k_and_selector, partition_bits(size) + len(size.high_bit_counts))
    bits_of_k, selector = bits[: partition_bits(size)], bits[partition_bits(size) :]
    k = rows.value(rows.binary(bits_of_k))
    comm_r_old, comm_d_new, comm_r_new = (private_copy(rows, public) for public in (2, 3, 4))
    phi = poseidon(rows, [comm_d_new, comm_r_old], tag=RANDOMNESS_TAG)

    comm_c, old_root, new_root = rows.given(), rows.given(), rows.given()
    apex = [rows.given() for _ in range(size.apex_leaves)]
    siblings = [rows.given() for _ in bits_of_k]
    for name, root, comm_r in (("old", old_root, comm_r_old), ("new", new_root, comm_r_new)):
        otherwise = f"comm_r_{name} is not the hash of comm_c and the {name} root of tree R"
        rows.require_equal(poseidon(rows, [comm_c, root]), comm_r, otherwise)

    level = apex
    while len(level) > 1:
        level = [hash_pair(rows, level[i : i + 2]) for i in range(0, len(level), 2)]
    root = root_above(rows, size.tree_d, level[0], bits_of_k, siblings)
    rows.require_equal(root, comm_d_new, "the apex leaves do not lead to comm_d_new")

    for number, low_bits in enumerate(_challenges(rows, comm_r_new, k, size)):
        position = [*low_bits, *bits_of_k]
        with rows.part(f"challenge {number}"):
            _challenge(rows, position, selector, phi, old_root, new_root, apex, size=size)


def _bits(rows: Rows, number: Wire, count: int) -> list[Bit]:
    bits = rows.bits_of({number: 1}, count)
    rows.constrain(rows.binary(bits), ONE, {number: 1})
    return bits


def _challenges(rows: Rows, comm_r_new: Wire, k: Wire, size: SectorSize) -> list[list[Bit]]:
    """The low bits of each challenged position, cut from hashes of comm_r_new and a counter."""
    length, in_digest, digests = digest_layout(size)
    found = []
    for j in range(digests):
        counter = rows.value(rows.sum([(digests, k), (j, 0)]))
        digest = poseidon(rows, [comm_r_new, counter], tag=RANDOMNESS_TAG)
        bits = _bits(rows, digest, FIELD_BITS)
        found += [bits[i * length : (i + 1) * length] for i in range(in_digest)]
    return found[: size.snap_challenges]


@template
def _challenge(
    rows: Rows,
    position: Sequence[Bit],
    selector: Sequence[Bit],
    phi: Wire,
    old_root: Wire,
    new_root: Wire,
    apex: Sequence[Wire],
    *,
    size: SectorSize,
) -> None:
    """Given: the node's old replica and its new data; its siblings in the old and in the new
    tree R; and its siblings in tree D, up to its apex leaf.
    """
    candidates = []
    for count, is_chosen in zip(size.high_bit_counts, selector, strict=True):
        high_bits = rows.value(rows.binary(position[-count:]))
        candidates.append(rows.product({high_bits: 1}, {is_chosen: 1}))
    chosen = rows.value(dict.fromkeys(candidates, 1))
    rho = poseidon(rows, [phi, chosen], tag=RANDOMNESS_TAG)

    old, data = rows.given(), rows.given()
    new = rows.value({old: 1, rows.product({data: 1}, {rho: 1}): 1})
    with rows.part("the node's old replica in tree R"):
        _require_leaf(rows, old, position, old_root, tree=size.tree_r)
    with rows.part("the node's new replica in tree R"):
        _require_leaf(rows, new, position, new_root, tree=size.tree_r)

    levels = levels_below_apex(size)
    apex_leaf = select(rows, apex, position[levels : size.node_bits - partition_bits(size)])
    with rows.part("the node's new data in tree D"):
        lower_tree = Tree(((2,) * levels,), uses_sha256=True)
        _require_leaf(rows, data, position[:levels], apex_leaf, tree=lower_tree)


@template
def _require_leaf(
    rows: Rows, leaf: Wire, position: Sequence[Bit], root: Wire, *, tree: Tree
) -> None:
    siblings = [rows.given() for _ in range(tree.sibling_count)]
    rows.require_equal(root_above(rows, tree, leaf, position, siblings), root, WRONG_ROOT)
