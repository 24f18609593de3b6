"""A small circom circuit, Merkle membership on BN254, with a key for trying things out."""

from pathlib import Path

KEY = Path(__file__).with_name("circuit.zkey")
WITNESS = Path(__file__).with_name("witness.wtns")
