"""Why a connection failed. kafka-python only logs that, retries, and raises a time-out."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

LOGGERS = [f"kafka.net.{name}" for name in ("connection", "inet", "manager", "transport")]
# A mark in a logged error that no retry will mend, and what it means.
REFUSALS = {
    "SaslAuthenticationFailed": "authentication failed; check --sasl-username and the password",
    "UnsupportedSaslMechanism": "it does not offer this --sasl-mechanism",
    "IllegalSaslState": "it does not use SASL on this port; leave out --sasl-mechanism",
    "CERTIFICATE_VERIFY_FAILED": "its TLS certificate is not trusted; check --tls-ca and the host",
    "_ALERT_": "it refused the TLS handshake; check --tls-cert and --tls-key",
}


class ConnectionFailures(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._errors: list[str] = []

    @contextmanager
    def collected(self) -> Iterator[None]:
        """Keep the client's errors out of the log, for one message to sum them up."""
        for name in LOGGERS:
            logging.getLogger(name).addFilter(self)
        try:
            yield
        finally:
            for name in LOGGERS:
                logging.getLogger(name).removeFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            self._errors += [str(a) for a in record.args or () if isinstance(a, Exception)]
        return False

    @property
    def last(self) -> str | None:
        return next((error for error in reversed(self._errors) if "Timeout" not in error), None)

    @property
    def refused(self) -> str | None:
        meanings = (f"{REFUSALS[m]} ({e})" for e in self._errors for m in REFUSALS if m in e)
        return next(meanings, None)

    def explain(self, options: Mapping[str, Any]) -> str:
        protocol = options.get("security_protocol", "PLAINTEXT")
        return self.refused or (
            f"check the address, and that the port speaks {protocol}, which --tls and "
            f"--sasl-mechanism decide ({self.last or 'no answer'})"
        )
