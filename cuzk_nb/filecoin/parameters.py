"""The network's proving keys: their names in a parameter folder, and their digests."""

import hashlib
from itertools import product
from pathlib import Path

from cuzk_nb import progress
from cuzk_nb.errors import InputError
from cuzk_nb.filecoin.circuits import post
from cuzk_nb.filecoin.sectors import DRG_PARENTS, EXPANDER_PARENTS, SIZES, SectorSize
from cuzk_nb.files import opened
from cuzk_nb.formats.key_files import load_vk
from cuzk_nb.storage import StrPath, as_path
from cuzk_nb.timeline.words import size_text

_DIGESTS = {
    "porep": (
        "434fb1338ecfaf0f59256f30dde4968f",
        "09e612e4eeb7a0eb95679a88404f960c",
        "6c77597eb91ab936c1cef4cf19eba1b3",
        "6a388072a518cf46ebd661f5cc46900a",
        "1801f8a6e1b00bceb00cc27314bb5ce3",
    ),
    "window": (
        "7610b9f82bfc88405b7a832b651ce2f6",
        "c49499bb76a0762884896f9683403f55",
        "1a7d4a9c8a502a497ed92a54366af33f",
        "2cf49eb26f1fee94c85781a390ddb4c8",
        "3810b7780ac0e299b22ae70f1f94c9bc",
    ),
    "winning": (
        "82c88066be968bb550a05e30ff6c2413",
        "700171ecf7334e3199437c930676af82",
        "827359440349fe8f5a016e7598993b79",
        "d84f79a16fe40e9e25a36e2107bb1ba0",
        "2170a91ad5bae22ea61f2ea766630322",
    ),
    "snap": (
        "311f92a3e75036ced01b1c0025f1fa0c",
        "5aedd2cf3e5c0a15623d56a1b43110ad",
        "c3ad7bb549470b82ad52ed070aebb4f4",
        "1b3cfd761a961543f9eb273e435a06a2",
        "1a392e7b759fb18e036c7559b5ece816",
    ),
}
"""The first 16 bytes of each file's BLAKE2b-512, from the smallest size up.

They are from `parameters.json` in Protocol Labs' rust-fil-proofs (MIT or Apache-2.0).
"""


def file_name(kind: str, size: SectorSize) -> str:
    """The name holds a hash of the circuit's settings, and says nothing of the file's contents."""
    arities = "-".join(map(str, (8, *size.upper_arities, 0, 0)[:3]))
    tree = f"merkletree-poseidon_hasher-{arities}"
    if kind == "porep":
        title = f"stacked-proof-of-replication-{tree}-sha256_hasher"
        base = f"size: {size.nodes}; degree: {DRG_PARENTS}; hasher: poseidon_hasher"
        graph = f"expansion_degree: {EXPANDER_PARENTS} base_graph: drgraph::BucketGraph{{{base}}}"
        layers = f"layers: {size.layers}, max_count: {size.porep_challenges}"
        settings = (
            f"layered_drgporep::PublicParams{{ graph: stacked_graph::StackedGraph{{{graph} }}, "
            f"challenges: LayerChallenges {{ {layers} }}, tree: {tree} }}"
        )
    elif kind == "snap":
        title = f"empty-sector-update-{tree}"
        settings = f"empty_sector_update::PublicParams{{ sector_nodes: {size.nodes} }}"
    else:
        title, (sectors, challenges) = (
            f"proof-of-spacetime-fallback-{tree}",
            post.counts(kind, size),
        )
        settings = (
            f"FallbackPoSt::PublicParams{{sector_size: {size.nbytes}, "
            f"challenge_count: {challenges}, sector_count: {sectors}}}"
        )
    return f"v28-{title}-{hashlib.sha256(settings.encode()).hexdigest()}.params"


def named_by(path: Path) -> tuple[str, SectorSize] | None:
    """The kind of proof and the sector size whose key has this file's name on the network."""
    return next((x for x in product(_DIGESTS, SIZES) if file_name(*x) == path.name), None)


def find(kind: str, size: SectorSize, place: StrPath, *, original: bool = False) -> Path:
    """Returns the key's file in a folder, or else `place` itself, whatever its name is.

    A `.cuzk` with the network's name is preferred, unless the `original` is asked for.
    """
    if not (path := as_path(place)).is_dir():
        return path
    file = path / file_name(kind, size)
    if not original and (specialized := file.with_suffix(".cuzk")).exists():
        if file.exists() and load_vk(file).to_json() != load_vk(specialized).to_json():
            raise InputError(
                f"{specialized}: it was not made from the .params beside it; remove it, or "
                "specialise that key again"
            )
        return specialized
    if not file.exists():
        raise InputError(
            f"{path}: this folder lacks the network's key, {file.name}; "
            f"`lotus fetch-params {size}` or Curio downloads it"
        )
    return file


def expected_digest(kind: str, size: SectorSize) -> str:
    return _DIGESTS[kind][size.place]


def require_digest(path: Path, expected: str) -> None:
    with opened(path) as (_, file):
        if path.suffix == ".cuzk":
            raise InputError("only the network's .params has a published digest")
        progress.report(f"checking the digest of {size_text(path.stat().st_size)} on one core")
        found = hashlib.file_digest(file, "blake2b").hexdigest()[: len(expected)]  # type: ignore[call-overload]
        if found != expected:
            raise InputError(
                f"expected the network's digest {expected}, got {found}: the file is damaged, or "
                "it is a test key under the network's name"
            )
