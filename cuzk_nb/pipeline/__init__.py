"""From witnesses to verified proofs and the timeline of how they were made."""
