"""Times that users send."""

import re
from datetime import UTC, datetime, timedelta

from psitrial.clock import timestamp

# A date without a zone may be a day ahead of UTC.
_AHEAD = timedelta(days=1)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
# The year has four digits and comes first, or the month has its name: 01/02/2025 is two different days.
_DATES = [
    re.compile(date + r"(?:[ T:,]+(?P<hour>\d\d?)(?P<rest>:.*))?", re.ASCII | re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?|[a-z]{3,9})[-/.](?P<day>\d\d?)",
        r"(?P<day>\d\d?)(?:st|nd|rd|th)?[-/. ]{0,2}(?P<month>[a-z]{3,9})[-/., ]{0,2}(?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})[-/. ]{1,2}(?P<day>\d\d?)(?:st|nd|rd|th)?[-/, ]{1,2}(?P<year>\d{4})",
    )
]


def _as_iso(text: str) -> str:
    if not (found := next(filter(None, (date.fullmatch(text) for date in _DATES)), None)):
        return text
    month = found["month"].lower()
    month = next((str(number) for number, name in enumerate(_MONTHS, 1) if name.startswith(month)), month)
    time = f"T{found['hour']:0>2}{found['rest']}" if found["hour"] else ""
    return f"{found['year']}-{month:0>2}-{found['day']:0>2}{time}"


def moment_of(text: str) -> str:
    """A past date or time as it is stored. Raises ValueError with what would work."""
    try:
        moment = datetime.fromisoformat(_as_iso(text.strip()))
    except ValueError:
        raise ValueError(
            "must be a date such as 2025-03-31 or 31 Mar 2025, or a time such as 2025-03-31T14:30Z"
        ) from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not datetime(1900, 1, 1, tzinfo=UTC) <= moment <= datetime.now(UTC) + _AHEAD:
        raise ValueError("must lie between 1900 and today")
    return timestamp(moment)


def days_since(stored: str) -> float:
    return max((datetime.now(UTC) - datetime.fromisoformat(stored)) / timedelta(days=1), 0.0)
