"""The log, which goes to standard error."""

import logging
import math
import re
import time
from typing import Any

REPEAT_AFTER_S = 60
# The characters that end a line or steer a terminal.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class _Formatter(logging.Formatter):
    """Keeps each message on one line, so that text from a record cannot pass for a message.

    The lines of a traceback are indented for the same reason.
    """

    def formatMessage(self, record: logging.LogRecord) -> str:
        return _escape(super().formatMessage(record))

    def formatException(self, ei: Any) -> str:
        lines = super().formatException(ei).split("\n")
        return "\n".join(f"  {_escape(line)}" for line in lines)


def _escape(text: str) -> str:
    return CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class _KafkaRateLimit(logging.Filter):
    """Lets each message of the Kafka client through once a minute. An outage causes hundreds."""

    def __init__(self) -> None:
        super().__init__()
        self._last_shown: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("kafka."):
            return True
        call_site = (record.name, record.lineno)
        now = time.monotonic()
        if now < self._last_shown.get(call_site, -math.inf) + REPEAT_AFTER_S:
            return False
        self._last_shown[call_site] = now
        return True


def set_up() -> None:
    """Log driftwhy's own messages from INFO up, and those of libraries from WARNING up."""
    handler = logging.StreamHandler()
    handler.addFilter(_KafkaRateLimit())
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s", datefmt="%FT%T%z"))
    logging.basicConfig(handlers=[handler])
    for package in ("connectors", "monitor"):
        logging.getLogger(package).setLevel(logging.INFO)
    # This logger reports a missing topic as an error, even while the broker is creating it.
    logging.getLogger("kafka.cluster").setLevel(logging.CRITICAL)
    # This logger warns of the client's own code whenever a busy machine holds its thread up.
    logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)
