"""HTTP, and the incident page."""
