"""Observations to incidents."""
