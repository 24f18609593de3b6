"""Readers of the vanilla proofs that a sealer or Curio hands to a prover."""
