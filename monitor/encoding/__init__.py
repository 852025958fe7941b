"""Images to observations."""
