"""Section 10 of a zkey, which records its ceremony.

It has the circuit's hash and a u32 count of contributions. Each has four points, its challenge, a
u32 kind, and a u32 size of its parameters. A parameter is a byte that numbers it, and its value.
"""

import struct

from cuzk_nb.curves import Curve
from cuzk_nb.errors import InputError
from cuzk_nb.formats.container import Cursor
from cuzk_nb.groth16.ceremony_record import HASH_BYTES, Beacon, Ceremony, Contribution

_FROM_SECRET, _FROM_BEACON = 0, 1
_NAME, _EXPONENT, _BEACON_VALUE = 1, 2, 3


def read_ceremony(section: Cursor, curve: Curve) -> Ceremony:
    circuit_hash = section.take(HASH_BYTES, "the circuit's hash").tobytes()
    numbers = range(1, 1 + section.integer(4, "the count"))
    contributions = [_contribution(section, curve, f"contribution {n}") for n in numbers]
    if section.left:
        raise InputError(f"section 10 (ceremony): it goes on after the {len(numbers):,} expected")
    return Ceremony(circuit_hash, tuple(contributions))


def _contribution(section: Cursor, curve: Curve, what: str) -> Contribution:
    delta_after, s, s_times_x = (section.point(what, curve.g1) for _ in range(3))
    r_times_x, challenge = section.point(what, curve.g2), section.take(HASH_BYTES, what).tobytes()
    kind = section.integer(4, what)
    parameters = Cursor(section.take(section.integer(4, what), what), what)
    numbers, values = [], {}
    while parameters.left:
        numbers.append(number := parameters.integer(1, "a parameter"))
        size = 1 if number == _EXPONENT else parameters.integer(1, "a parameter")
        values[number] = parameters.take(size, "a parameter").tobytes()
    needed = {_FROM_SECRET: [], _FROM_BEACON: [_EXPONENT, _BEACON_VALUE]}.get(kind)
    if needed is None or numbers not in (needed, [_NAME, *needed]):
        raise InputError(f"{what} is of an unknown kind: {kind}, with parameters {numbers[:8]}")
    name = values.get(_NAME, b"").decode(errors="surrogateescape")
    beacon = Beacon(values[_BEACON_VALUE], values[_EXPONENT][0]) if needed else None
    return Contribution(delta_after, s, s_times_x, r_times_x, challenge, name, beacon)


def ceremony_bytes(ceremony: Ceremony) -> bytes:
    count = struct.pack("<I", len(ceremony.contributions))
    return b"".join([ceremony.circuit_hash, count, *map(_bytes_of, ceremony.contributions)])


def _bytes_of(contribution: Contribution) -> bytes:
    parameters = b""
    if name := contribution.name.encode(errors="surrogateescape"):
        parameters += bytes([_NAME, len(name)]) + name
    if beacon := contribution.beacon:
        parameters += bytes([_EXPONENT, beacon.exponent, _BEACON_VALUE, len(beacon.value)])
        parameters += beacon.value
    points = b"".join(point.data for point in contribution.points)
    sizes = struct.pack("<II", _FROM_BEACON if beacon else _FROM_SECRET, len(parameters))
    return points + contribution.challenge + sizes + parameters
