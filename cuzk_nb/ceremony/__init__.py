"""A ceremony's second phase, as snarkjs holds it: a first key, contributions, and the check."""
