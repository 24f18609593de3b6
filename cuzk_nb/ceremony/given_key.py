"""The key that a contribution or a check is given, with all of its parts."""

import os
from dataclasses import replace

from cuzk_nb.errors import InputError
from cuzk_nb.files import wrong_kind
from cuzk_nb.formats import bellman_key, zkey
from cuzk_nb.formats.sources import BinarySource, Contents, reading_binary
from cuzk_nb.groth16.ceremony_record import Ceremony
from cuzk_nb.groth16.keys import ProvingKey, header_of
from cuzk_nb.groth16.qap import KeyForm
from cuzk_nb.kernels.points import first_outside_subgroup


def whole_key(given: ProvingKey | BinarySource) -> ProvingKey:
    """`load_key` leaves a part in the file, since no proof needs it. This reads that part too."""
    if not isinstance(given, ProvingKey):
        if not isinstance(given, str | os.PathLike | Contents):
            raise InputError(
                f"expected a key, or a zkey's path or bytes, got {type(given).__name__}"
            )
        with reading_binary(given, "the key") as (path, data):
            if bellman_key.curve_of(data) is not None:
                raise InputError("expected a .zkey, but this is a bellman key")
            if data[:4].tobytes() != b"zkey":
                raise wrong_kind("a .zkey", data)
            return zkey.read_key(data, path.name if path else "key", whole=True)
    if given.qap.form is not KeyForm.SNARKJS:
        kind = "specialised" if given.is_specialized else "bellman"
        raise InputError(f"{given.name}: expected a .zkey, but this is a {kind} key")
    if given.unused is not None:
        return given
    if not given.paths:
        raise InputError("a loaded key lacks a part of its file: give the zkey's bytes instead")
    stored = whole_key(given.paths[0])
    key = replace(given, unused=stored.unused)
    if header_of(key) != header_of(stored) or key.wires != stored.wires:
        raise InputError(f"{given.paths[0]}: it has changed since the key was loaded")
    return key


def ceremony_of(key: ProvingKey) -> Ceremony:
    if key.ceremony is None:
        raise InputError("it has no record of a ceremony")
    if key.ceremony.is_single_party:
        raise InputError(
            "it is from a single-party setup, and no contribution can mend that. A ceremony "
            "starts with a setup from a .ptau"
        )
    return key.ceremony


def check_subgroups(key: ProvingKey) -> None:
    """Checks the points that δ divides. Multiplying others would show a part of the secret."""
    assert key.unused is not None
    delta = key.unused.delta_g1
    if delta.is_infinity or not delta.in_subgroup():
        raise InputError(f"delta is infinity, or outside the subgroup of {delta.group}")
    for name, query in (("C", key.l_query), ("H", key.h_query)):
        if first_outside_subgroup(query.group, query.points) is not None:
            raise InputError(f"a point of {name} is outside the subgroup of {query.group}")
