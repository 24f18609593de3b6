"""A small circom circuit, Merkle membership on BN254, with a key for trying things out."""

from pathlib import Path

KEY = Path(__file__).with_name("circuit.zkey")
WITNESS = Path(__file__).with_name("witness.wtns")
PTAU = Path(__file__).with_name("insecure.ptau")
"""Powers of tau for domains of up to 256. One party made them, so they are not for production."""
