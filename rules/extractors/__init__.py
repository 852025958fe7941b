"""Concepts to rules."""
