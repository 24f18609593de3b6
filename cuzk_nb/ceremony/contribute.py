"""`cz.contribute`: multiplies a key's δ by a fresh secret, and records a proof of that."""

import hashlib
import secrets
from dataclasses import replace

from cuzk_nb import progress
from cuzk_nb.ceremony.draws import Draws
from cuzk_nb.ceremony.given_key import ceremony_of, check_subgroups, whole_key
from cuzk_nb.errors import InputError, naming
from cuzk_nb.formats.sources import BinarySource
from cuzk_nb.groth16.ceremony_record import Contribution, hashed_points
from cuzk_nb.groth16.keys import ProvingKey
from cuzk_nb.kernels.backend import Backend
from cuzk_nb.kernels.choice import choose_backend
from cuzk_nb.kernels.point_multiples import scale_points
from cuzk_nb.kernels.points import Point
from cuzk_nb.kernels.scalars import to_words

_MOST_NAME_UNITS = 64
"""snarkjs cuts a longer name short. It counts in UTF-16, where an emoji is two units."""


def contribute(
    key: ProvingKey | BinarySource, *, name: str = "", backend: str | Backend = "auto"
) -> ProvingKey:
    """Returns a new key with one more contribution. `key` is a key, or a zkey's path or bytes.

    The secret comes from the operating system and lives only in this call. Nobody can forge proofs
    if one contributor's secret is gone, and one of those behind the `.ptau`.
    """
    _check_name(name)
    key, chosen = whole_key(key), choose_backend(backend)
    with naming(key.name):
        ceremony = ceremony_of(key)
        check_subgroups(key)
    assert key.unused is not None
    curve = key.curve
    x, s_factor = (2 + secrets.randbelow(curve.r - 2) for _ in range(2))

    s = s_factor * Point.generator(curve.g1)
    earlier = b"".join(contribution.hashed_bytes() for contribution in ceremony.contributions)
    challenge = hashlib.blake2b(ceremony.circuit_hash + earlier + hashed_points(s, x * s)).digest()
    r = Draws(challenge).point(curve.g2)
    ours = Contribution(x * key.unused.delta_g1, s, x * s, x * r, challenge, name)
    ceremony = replace(ceremony, contributions=(*ceremony.contributions, ours))

    l_query, h_query = (replace(q, points=q.points.copy()) for q in (key.l_query, key.h_query))
    meter = progress.Meter("contributing", len(l_query.points) + len(h_query.points))
    for query in (l_query, h_query):
        scale_points(chosen, curve.g1, query.points, to_words([pow(x, -1, curve.r)]), meter.advance)
    return replace(
        key,
        vk=replace(key.vk, delta_g2=x * key.vk.delta_g2, ceremony=ceremony),
        l_query=l_query,
        h_query=h_query,
        unused=replace(key.unused, delta_g1=ours.delta_after),
        paths=(),
    )


def _check_name(name: object) -> None:
    if not isinstance(name, str) or not name.isprintable():
        raise InputError(f"name: expected one line of printable text, got {name!r:.80}")
    if (units := len(name.encode("utf-16-le")) // 2) > _MOST_NAME_UNITS:
        raise InputError(f"name: expected at most {_MOST_NAME_UNITS} characters, got {units:,}")
