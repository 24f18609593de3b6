"""Circuits and their witnesses."""
