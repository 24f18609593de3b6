"""Groth16, in the notation of "On the size of pairing-based non-interactive arguments" (2016)."""
