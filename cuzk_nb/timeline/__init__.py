"""What a device and its host did, and when. Knows nothing of proofs."""
