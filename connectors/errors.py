"""The error that is the user's to fix."""


class InputError(Exception):
    """Bad input or settings. The message names the cause and is shown without a traceback."""
