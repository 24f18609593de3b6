"""The knobs, and the rules that say what may start. Nothing here knows of proofs or threads."""
