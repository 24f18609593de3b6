"""Writes the Solidity contract that verifies one key's proofs, from `verifier.sol.template`."""

import warnings
from pathlib import Path
from string import Template

from cuzk_nb.curves import BN254
from cuzk_nb.errors import InputError
from cuzk_nb.groth16.keys import ProvingKey, VerifyingKey, verifying_part
from cuzk_nb.kernels.points import Point

MOST_SIGNALS = 360
"""Up to this many public signals, solc's default settings give a contract that Ethereum takes."""

_TEMPLATE = Path(__file__).with_name("verifier.sol.template")


def solidity(key: ProvingKey | VerifyingKey) -> str:
    """Returns the source of a contract, `Groth16Verifier`, that verifies the key's proofs.

    Its `verifyProof` has the signature of snarkjs's, and takes what `calldata` returns. The key
    must be on BN254. One under which anyone could forge proofs is an error.
    """
    vk = verifying_part(key)
    _check_usable(vk)
    if vk.is_single_party:
        warnings.warn(
            "this key is from a single-party setup, and whoever ran that could forge proofs. "
            "Use its contract for development only: production needs a ceremony.",
            stacklevel=2,
        )
    if vk.public_count > MOST_SIGNALS:
        warnings.warn(
            f"with {vk.public_count:,} public signals, the contract may exceed Ethereum's limit of "
            f"24,576 bytes, which has room for {MOST_SIGNALS}. Make their hash public instead.",
            stacklevel=2,
        )

    first, *others = (Point(BN254.g1, row.tobytes()) for row in vk.ic)
    named_points = {
        "MINUS_ALPHA": -vk.alpha_g1,
        "BETA": vk.beta_g2,
        "MINUS_GAMMA": -vk.gamma_g2,
        "MINUS_DELTA": -vk.delta_g2,
        "IC0": first,
    }
    return Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        r=BN254.r,
        q=BN254.q,
        points="\n".join(_constants(name, point) for name, point in named_points.items()),
        **_signal_fields(others),
    )


def _check_usable(vk: VerifyingKey) -> None:
    if vk.curve != BN254:
        raise InputError(
            f"a Solidity verifier needs a key on {BN254}, but this one is on {vk.curve}"
        )
    if vk.forgery_notice:
        raise InputError(vk.forgery_notice)


def _constants(name: str, point: Point) -> str:
    """Declares one Solidity constant for each of the point's coordinates."""
    parts = ["X", "Y"]
    if point.group.degree == 2:
        parts = ["X_REAL", "X_IMAGINARY", "Y_REAL", "Y_IMAGINARY"]
    return "\n".join(
        f"    uint256 private constant {name}_{part} = {value};"
        for part, value in zip(parts, point.coordinates(), strict=True)
    )


def _signal_fields(points: list[Point]) -> dict[str, str]:
    """Returns the template's fields that depend on the public signals, given a point for each."""
    if not points:  # Solidity has no array of length 0, so this takes a dynamic one.
        return {
            "signal_points": '        hex""',
            "array_length": "",
            "length_check": "        if (_pubSignals.length != 0) return false;\n",
            "signals_offset": "_pubSignals.offset",
        }
    coordinates = (point.coordinates() for point in points)
    return {
        "signal_points": "\n".join(f'        hex"{x:064x}_{y:064x}"' for x, y in coordinates),
        "array_length": str(len(points)),
        "length_check": "",
        "signals_offset": "_pubSignals",
    }
