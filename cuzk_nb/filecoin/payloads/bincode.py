"""The vanilla proofs of a PoSt or of SnapDeals, in Rust's bincode.

bincode writes a structure's fields in order, little-endian, with a u64 count before a list and a
u32 variant before an enum. The kind of proof and the sector's size fix every count. So a vanilla
proof has one right length, and is read as a NumPy record. No count in it decides what is allocated.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cuzk_nb.curves import SCALAR_WORDS
from cuzk_nb.errors import InputError
from cuzk_nb.filecoin.payloads.arguments import VanillaProof
from cuzk_nb.filecoin.payloads.paths import Paths
from cuzk_nb.filecoin.sectors import (
    SIZES,
    TITLES,
    WINDOW_CHALLENGES,
    WINNING_CHALLENGES,
    SectorSize,
    Tree,
)
from cuzk_nb.files import HEAD_BYTES, known_kind, looks_like_json

Records = NDArray[np.void]

_ELEMENT = np.dtype(("<u8", (SCALAR_WORDS,)))
_PARTS = ("base", "sub", "top")


@functools.cache
def layout(kind: str, size: SectorSize) -> np.dtype[np.void]:
    """A PoSt has a vanilla proof for each sector, and SnapDeals one for each partition."""
    if kind == "snap":
        in_r, in_d = _merkle_proof(size.tree_r), _merkle_proof(size.tree_d)
        challenges = _list(_record(old=in_r, data=in_d, new=in_r), size.snap_challenges)
        apex = _list(_ELEMENT, size.apex_leaves)
        return _record(comm_c=_ELEMENT, apex=apex, challenges=challenges)
    count = WINDOW_CHALLENGES if kind == "window" else WINNING_CHALLENGES
    paths = _list(_merkle_proof(size.tree_r), count)
    sector = _record(paths=paths, comm_c=_ELEMENT, comm_r_last=_ELEMENT)
    return _record(number="<u8", comm_r=_ELEMENT, sectors=_list(sector, 1))


def read(proofs: Sequence[VanillaProof], kind: str, size: SectorSize) -> Records:
    """Returns a record for each vanilla proof."""
    dtype = layout(kind, size)
    for source, payload in proofs:
        if len(payload) != dtype.itemsize:
            raise InputError(
                f"{source}: expected {dtype.itemsize:,} bytes, but it has "
                f"{len(payload):,}{_guess(payload, dtype.itemsize)}"
            )
    records = np.frombuffer(b"".join(proof.data for proof in proofs), dtype)
    for name, values, expected in _fixed_fields(records):
        if len(wrong := np.argwhere(values != expected)):
            raise InputError(
                f"{proofs[wrong[0, 0]].name}: expected {name} to be {expected}, but it is "
                f"{values[tuple(wrong[0])]:,}; the payload is damaged or of another kind"
            )
    return records


def blank(kind: str, size: SectorSize, count: int) -> Records:
    """Returns records that have their counts and variants, and zeros for all else."""
    records = np.zeros(count, layout(kind, size))
    for _, values, expected in _fixed_fields(records):
        values[...] = expected
    return records


def paths_in(proofs: Records, tree: Tree) -> Paths:
    parts = _levels(proofs, tree)
    places = np.concatenate([levels["index"] for levels in parts], axis=-1)
    shape = (*proofs.shape, -1, SCALAR_WORDS)
    siblings = [levels["hashes"]["items"].reshape(shape) for levels in parts]
    return Paths(tree, proofs["leaf"], proofs["root"], places, np.concatenate(siblings, axis=-2))


def store(proofs: Records, paths: Paths) -> None:
    """Does the opposite of `paths_in`."""
    proofs["leaf"], proofs["root"] = paths.leaves, paths.roots
    places, siblings = paths.places, paths.siblings
    for levels in _levels(proofs, paths.tree):
        hashes = levels["hashes"]["items"]
        levels["index"], places = np.split(places, [levels.shape[-1]], axis=-1)
        own, siblings = np.split(siblings, [hashes.shape[-3] * hashes.shape[-2]], axis=-2)
        hashes[...] = own.reshape(hashes.shape)


def _levels(proofs: Records, tree: Tree) -> list[Records]:
    return [proofs[name]["items"] for name in _PARTS[: len(tree.parts)]]


def _merkle_proof(tree: Tree) -> np.dtype[np.void]:
    """An enum with a variant for trees of one, two and three parts."""
    parts = {
        name: _list(_record(hashes=_list(_ELEMENT, arities[0] - 1), index="<u8"), len(arities))
        for name, arities in zip(_PARTS, tree.parts, strict=False)
    }
    ends = {"root": _ELEMENT, "leaf": _ELEMENT}
    return _record(variant="<u4", **(ends | parts if len(parts) == 1 else parts | ends))


def _record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()))


def _list(item: Any, count: int) -> np.dtype[np.void]:
    return np.dtype([("count", "<u8"), ("items", item, (count,))])


def _fixed_fields(records: Any, name: str = "") -> Iterator[tuple[str, Any, int]]:
    """Yields each count and variant, with a name for it and the value that it must have."""
    fields = records.dtype.names or ()
    for field in fields:
        if field == "count":
            yield f"the count of {name}", records[field], records.dtype["items"].shape[0]
        elif field == "variant":
            yield "a path's variant", records[field], len(set(fields) & set(_PARTS)) - 1
        else:
            inner = "levels" if field in _PARTS else field
            yield from _fixed_fields(records[field], name if field == "items" else inner)


def _guess(payload: bytes, expected: int) -> str:
    for kind in ("window", "winning", "snap"):
        for size in SIZES:
            if layout(kind, size).itemsize == len(payload):
                return f", as one for a {size} {TITLES[kind]} has"
    head = np.frombuffer(payload[:HEAD_BYTES], np.uint8)
    if what := known_kind(head) or (looks_like_json(head) and payload.isascii() and "JSON"):
        return f"; this is {what}"
    return ", so it is cut short" if len(payload) < expected else ""
