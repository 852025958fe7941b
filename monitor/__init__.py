"""The daemon and its command line. Its Python names are internal; the commands are the API."""

__version__ = "0.1.0"
