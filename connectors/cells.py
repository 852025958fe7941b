"""A column of cells as people type them, turned into values."""

import logging
import math
import re

from connectors.errors import InputError
from connectors.record import Value, as_number

log = logging.getLogger(__name__)

UNKNOWN = re.compile(r"|n/?a|nan|null|[+-]?inf|#n/a|#[a-z/0]+[!?]", re.IGNORECASE)
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
# Digits in groups of three: thousands, unless the one mark is the column's decimal mark.
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([\s.,']\d{3})+([.,]\d+)?")
# A code such as 007 is a name, however much it looks like a number.
CODE = re.compile(r"0\d+")
# Fewer words than this share of a column are more likely slips than values.
STRAYS = 0.5


def typed(cells: list[str], column: str) -> list[Value | None]:
    """Return numbers if every known cell is a number or a yes/no, and else text.

    >>> typed(["yes", "N/A", "2,5"], "a"), typed(["NO", "", "SE"], "b")
    ([1, None, 2.5], ['NO', None, 'SE'])
    """
    texts = [None if UNKNOWN.fullmatch(cell) else cell for cell in cells]
    numbers = {text: _number(text) for text in texts if text is not None}
    known = [text for text in texts if text is not None]
    if words := [t for t in known if math.isnan(numbers[t]) and not GROUPED.fullmatch(t)]:
        if len(words) < STRAYS * len(known):
            log.warning("%s is read as text, not as numbers, because of %r", column, words[0])
        return list(texts)
    if unclear := _unclear(list(numbers)):
        raise InputError(
            f"{column} has {unclear!r}, whose mark may part thousands or decimals; "
            "write numbers as 1200.5"
        )
    values = {text: int(n) if n.is_integer() else n for text, n in numbers.items()}
    return [None if text is None else values[text] for text in texts]


def _number(text: str) -> float:
    if CODE.fullmatch(text):
        return math.nan
    text = text.replace("−", "-")  # as spreadsheets write it in the Nordic countries
    return as_number(text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text)


def _unclear(numbers: list[str]) -> str | None:
    """Return a number in groups of three that its column does not show to be decimal."""
    grouped = [text for text in numbers if GROUPED.fullmatch(text)]
    has_comma = any(DECIMAL_COMMA.fullmatch(t) and not GROUPED.fullmatch(t) for t in numbers)
    decimal = DECIMAL_COMMA if has_comma else re.compile(r"[+-]?\d+\.\d+")
    return next((text for text in grouped if not decimal.fullmatch(text)), None)
