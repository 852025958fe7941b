"""Incidents to explanations."""
