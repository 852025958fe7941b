"""Features to concepts."""
