"""Gives a key a form that proves faster, and checks that form against the original."""
