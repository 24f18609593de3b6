"""snarkjs's `proof.json`, `public.json` and `verification_key.json`.

Numbers are plain decimal text. A point is [x, y, z] with z = 1, or [0, 1, 0] at infinity; in G2
each of those is a pair [c0, c1].
"""

import json
from collections.abc import Sequence
from typing import Any

from cuzk_nb.circuits.inputs import as_integer
from cuzk_nb.curves import BLS12_381, BN254, Curve, Group, find_curve, named_curve
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import Bytes, opening_text, parse_json
from cuzk_nb.groth16.keys import Proof, VerifyingKey
from cuzk_nb.kernels.points import Point, stack

_PROOF, _PUBLIC, _VK = "a proof", "a list of public signals", "a verification key"


def read_proof(data: Bytes) -> Proof:
    """Without its public signals."""
    document = _document(data, _PROOF)
    a, b, c = (_coordinates(document, f"pi_{x}", 1 + (x == "b")) for x in "abc")
    # rapidsnark names no curve. Eight BLS12-381 coordinates never all fit BN254's field.
    guess = BN254 if max(*a, *b, *c) < 1 << 256 else BLS12_381
    return Proof((_curve(document) if "curve" in document else guess).name, a, b, c, [])


def read_public(data: Bytes) -> list[int]:
    if opening_text(data).rstrip() == "null":  # how rapidsnark wrote an empty list
        return []
    return [_number(x, f"public signal {i}") for i, x in enumerate(_document(data, _PUBLIC))]


def read_verifying_key(data: Bytes) -> VerifyingKey:
    document = _document(data, _VK)
    curve = _curve(document)
    listed = document.get("IC")
    if not isinstance(listed, list) or not listed:
        raise InputError("IC: expected a list of at least one point")
    if as_integer(public := document.get("nPublic", len(listed) - 1)) != len(listed) - 1:
        raise InputError(f"nPublic: expected {len(listed) - 1} from IC, got {public!r:.40}")
    ic = {f"IC[{i}]": point for i, point in enumerate(listed)}
    return VerifyingKey(
        alpha_g1=_point(document, "vk_alpha_1", curve.g1),
        beta_g2=_point(document, "vk_beta_2", curve.g2),
        gamma_g2=_point(document, "vk_gamma_2", curve.g2),
        delta_g2=_point(document, "vk_delta_2", curve.g2),
        ic=stack([_point(ic, name, curve.g1) for name in ic]),
    )


def proof_json(proof: Proof) -> bytes:
    points = {f"pi_{name}": _point_json(getattr(proof, name)) for name in "abc"}
    return _text(points | {"protocol": "groth16", "curve": named_curve(proof.curve).snarkjs_name})


def public_json(proof: Proof) -> bytes:
    return _text(list(map(str, proof.public)))


def vk_json(vk: VerifyingKey) -> bytes:
    ic = (Point(vk.curve.g1, row.tobytes()) for row in vk.ic)
    return _text(
        {
            "protocol": "groth16",
            "curve": vk.curve.snarkjs_name,
            "nPublic": vk.public_count,
            "vk_alpha_1": _point_json(vk.alpha_g1.coordinates()),
            "vk_beta_2": _point_json(vk.beta_g2.coordinates()),
            "vk_gamma_2": _point_json(vk.gamma_g2.coordinates()),
            "vk_delta_2": _point_json(vk.delta_g2.coordinates()),
            "IC": [_point_json(point.coordinates()) for point in ic],
        }
    )


def _document(data: Bytes, expected: str) -> Any:
    document = parse_json(data, expected)
    if isinstance(document, list):
        actual = _PUBLIC
    elif (protocol := document.get("protocol", "groth16")) not in ("groth16", "groth"):
        raise InputError(f"expected protocol 'groth16', got {protocol!r:.40}")
    else:
        actual = _PROOF if "pi_a" in document else _VK if "vk_alpha_1" in document else ""
    if not actual:
        raise InputError(f"expected {expected}, but this JSON object is something else")
    if actual != expected:
        raise InputError(f"expected {expected}, but this is {actual} (are the arguments swapped?)")
    return document


def _curve(document: dict[str, Any]) -> Curve:
    if (curve := find_curve(document.get("curve"))) is None:
        raise InputError(f"expected curve 'bn128' or 'bls12381', got {document.get('curve')!r:.40}")
    return curve


def _number(value: object, name: str) -> int:
    if isinstance(value, bool) or (number := as_integer(value)) is None:
        raise InputError(f"{name}: expected a whole number, got {value!r:.40}")
    return number


def _coordinates(document: dict[str, Any], name: str, degree: int) -> tuple[int, ...]:
    listed = document.get(name)
    shape = "[x, y, 1]" if degree == 1 else "[[x0, x1], [y0, y1], [1, 0]]"
    malformed = InputError(f"{name}: expected an affine point {shape}, got {listed!r:.40}")
    if not isinstance(listed, list) or len(listed) not in (2, 3):
        raise malformed
    parts = [[part] for part in listed] if degree == 1 else listed
    if not all(isinstance(part, list) and len(part) == degree for part in parts):
        raise malformed
    values = [_number(value, name) for part in parts for value in part]
    z = values[2 * degree :]
    if z not in ([], [1, 0][:degree], [0] * degree):
        raise malformed
    return (0,) * 2 * degree if z == [0] * degree else tuple(values[: 2 * degree])


def _point(document: dict[str, Any], name: str, group: Group) -> Point:
    coordinates = _coordinates(document, name, group.degree)
    with naming(name):
        return Point.from_coordinates(group, coordinates)


def _point_json(coordinates: Sequence[int]) -> list[Any]:
    degree = len(coordinates) // 2
    zero, one = [0] * degree, [1, 0][:degree]
    parts = (coordinates[:degree], coordinates[degree:], one)
    texts = [list(map(str, part)) for part in (parts if any(coordinates) else (zero, one, zero))]
    return texts if degree == 2 else [text for (text,) in texts]


def _text(document: object) -> bytes:
    return (json.dumps(document, indent=1) + "\n").encode()
