"""Measurements on real data, which is not in this repository."""
