"""EdDSA on Baby Jubjub with Poseidon as its hash, as circomlibjs's `signPoseidon` signs.

With the base point B, a signature (R, S) of the message M under the key A is valid if

    S·B = R + h·8A,  where h = Poseidon(R.x, R.y, A.x, A.y, M).
"""

from typing import Any

from cuzk_nb.circuits.gadgets import babyjub
from cuzk_nb.circuits.gadgets.babyjub import Point, added, doubled, multiple, on_curve, point_of
from cuzk_nb.circuits.gadgets.basic import bits_below, split_bits
from cuzk_nb.circuits.gadgets.poseidon import poseidon
from cuzk_nb.circuits.inputs import as_list
from cuzk_nb.circuits.signal import Signal, as_signal
from cuzk_nb.circuits.subcircuit import fixed_subcircuit
from cuzk_nb.errors import CircuitError


def eddsa_verify(key: Any, message: Any, signature: Any) -> None:
    """Requires a valid signature of one field element, as circomlib's EdDSAPoseidonVerifier does.

    `key` is (Ax, Ay) and `signature` is (R8x, R8y, S), by circomlib's names.
    """
    if (parts := as_list(signature)) is None or len(parts) != 3:
        raise CircuitError("expected a signature as the three values (R8x, R8y, S)")
    _verify(point_of(key), as_signal(message), point_of(parts[:2]), as_signal(parts[2]))


@fixed_subcircuit
def _verify(key: Point, message: Signal, nonce: Point, s: Signal) -> None:
    for signal in (message, *nonce, s):
        signal.asserted()

    # S plus the order would be a second valid signature.
    s_bits = bits_below(s, babyjub.ORDER, "the signature's S must be below the subgroup's order")

    # 8A is in the subgroup, where only zero has x = 0. Anyone could sign for such a key.
    cleared = doubled(doubled(doubled(on_curve(key, "the key must be on Baby Jubjub"))))
    (cleared[0] * cleared[0].inverse_hint() - 1).require_zero("the key must not have a small order")

    # R is compared with S·B - h·8A, which also shows that it is on the curve.
    h_bits = split_bits(poseidon([*nonce, *key, message]), None)
    x, y = multiple(list(h_bits), cleared)
    expected = added(multiple(list(s_bits), point_of(babyjub.BASE)), (-x, y))
    for right, given in zip(expected, nonce, strict=True):
        (right - given).require_zero("the signature must be the key's, for this message")
