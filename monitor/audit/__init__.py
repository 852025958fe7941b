"""The audit: its measurements, and its text and HTML."""
