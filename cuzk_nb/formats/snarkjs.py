"""snarkjs's `proof.json`, `public.json` and `verification_key.json`.

Numbers are plain decimal text. A point is [x, y, z] with z = 1, or [0, 1, 0] at infinity; in G2
each of those is a pair [c0, c1].
"""

import json
from collections.abc import Sequence
from typing import Any

from cuzk_nb.circuits.inputs import as_integer
from cuzk_nb.curves import BLS12_381, BN254, Curve, Group, find_curve
from cuzk_nb.errors import InputError, naming
from cuzk_nb.files import SWAP_HINT, Bytes, json_text, opening_text
from cuzk_nb.formats import proof_layouts
from cuzk_nb.groth16.keys import Proof, VerifyingKey
from cuzk_nb.groth16.proof_values import point_at
from cuzk_nb.kernels.points import Point, stack

_PROOF = (
    "a proof (snarkjs's proof.json, {proof, publicSignals} or Solidity calldata, Semaphore's proof "
    "object or eight packed numbers, or bellman's 192 bytes)"
)
_PUBLIC = "public signals (a JSON list, snarkjs's {proof, publicSignals}, or Solidity calldata)"
NO_PUBLIC_SIGNALS = "it does not hold its public signals, so give them as the next argument"
_VK = "a verification key (snarkjs's verification_key.json or .zkey, or bellman's .vk or .params)"


def read_proof(data: Bytes) -> Proof:
    """Reads a proof in any JSON layout, and leaves its public signals empty."""
    document = _document(data, _PROOF)
    if (proof := proof_layouts.find_proof(document)) is None:
        raise _wrong_document(_PROOF, document)
    _expect_groth16(proof)
    a, b, c = (_coordinates(proof, *point) for point in (("pi_a", 1), ("pi_b", 2), ("pi_c", 1)))
    return Proof(_curve(proof, (*a, *b, *c)).name, a, b, c, [])


def read_public(data: Bytes) -> list[int]:
    if opening_text(data).rstrip("\0").rstrip() == "null":  # rapidsnark wrote this for [].
        return []
    document = _document(data, _PUBLIC)
    if (signals := proof_layouts.find_public(document)) is not None:
        return [_number(x, f"public signal {i}") for i, x in enumerate(signals)]
    if proof_layouts.is_semaphores(document):
        raise InputError(
            "Semaphore's proof object lacks two of its public signals. Give a JSON list of the "
            "root, the nullifier, keccak256(message) >> 8 and keccak256(scope) >> 8"
        )
    raise _wrong_document(_PUBLIC, document)


def read_public_beside_proof(data: Bytes) -> list[int]:
    """Reads the public signals from JSON that also holds their proof."""
    document = _document(data, _PROOF)
    # Eight packed numbers would otherwise be read a second time, as eight signals.
    is_missing = proof_layouts.find_public(document) in (None, document)
    if is_missing and not proof_layouts.is_semaphores(document):
        raise InputError(NO_PUBLIC_SIGNALS)
    return read_public(data)


def read_verifying_key(data: Bytes) -> VerifyingKey:
    document = _document(data, _VK)
    if not isinstance(document, dict) or "vk_alpha_1" not in document:
        raise _wrong_document(_VK, document)
    curve = _curve(document, _coordinates(document, "vk_beta_2", 2))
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
    return _text(proof.to_json())


def public_json(proof: Proof) -> bytes:
    return _text(list(map(str, proof.public)))


def vk_json(vk: VerifyingKey) -> bytes:
    return _text(vk.to_json())


def _document(data: Bytes, expected: str) -> Any:
    document = proof_layouts.parse(json_text(data, expected), expected)
    if isinstance(document, dict):
        _expect_groth16(document)
    return document


def _expect_groth16(document: dict[str, Any]) -> None:
    if (protocol := document.get("protocol", "groth16")) not in ("groth16", "groth"):
        raise InputError(f"expected protocol 'groth16', got {protocol!r:.40}")


def _wrong_document(expected: str, document: Any) -> InputError:
    if proof_layouts.find_public(document) == document:
        actual = "a list of public signals"
    elif proof_layouts.find_proof(document) is not None:
        actual = "a proof"
    elif "vk_alpha_1" in document:
        actual = "a verification key"
    else:
        return InputError(f"expected {expected}, but this JSON is something else")
    return InputError(f"expected {expected}, but this is {actual}{SWAP_HINT}")


def _curve(document: dict[str, Any], coordinates: Sequence[int]) -> Curve:
    """The curve that the document names, or else the one that the size of `coordinates` shows."""
    if "curve" not in document:  # Four BLS12-381 coordinates never all fit in 256 bits.
        return BN254 if max(coordinates) < 1 << 256 else BLS12_381
    if (curve := find_curve(document["curve"])) is None:
        raise InputError(f"expected curve 'bn128' or 'bls12381', got {document['curve']!r:.40}")
    return curve


def _number(value: object, name: str) -> int:
    # The parser has already rounded a float, so even one that looks whole may not be.
    if isinstance(value, bool | float) or (number := as_integer(value)) is None:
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
        return point_at(group, coordinates)


def _text(document: object) -> bytes:
    return (json.dumps(document, indent=1) + "\n").encode()
