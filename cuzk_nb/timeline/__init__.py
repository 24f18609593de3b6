"""What a device and its host did, and when. This package knows nothing of proofs."""
