"""The outside world, and the plain types that come from it and go to it."""
