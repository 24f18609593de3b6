"""Predicts a timeline by replaying a recorded one through the policy, with other settings."""
