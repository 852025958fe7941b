"""One module per command. Its `main` takes the settings and returns the exit status."""
