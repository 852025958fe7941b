"""Points in time as people write them."""

import math
from datetime import UTC, datetime

from connectors.record import as_number

# As seconds, the first is in 1973 and the second in 5138; as milliseconds, the second is in 1973.
EARLIEST = 1e8
MILLISECONDS_FROM = 1e11


def parse_time(text: str) -> float:
    """Return Unix seconds for ISO 8601 (UTC unless it has an offset) or a Unix time in s or ms.

    >>> {parse_time(t) for t in ("2026-01-01", "2026-01-01 01:00+01:00", "1767225600000")}
    {1767225600.0}
    """
    number = as_number(text)
    if not math.isnan(number) and EARLIEST <= number < 1000 * MILLISECONDS_FROM:
        return number / 1000 if number >= MILLISECONDS_FROM else number
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time; write it as 2026-01-31T14:00:00Z or as a Unix time"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
