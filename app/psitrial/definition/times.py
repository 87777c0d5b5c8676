"""Times that users send."""

from datetime import UTC, datetime, timedelta

from psitrial.clock import timestamp

# A date without a zone may be a day ahead of UTC.
_AHEAD = timedelta(days=1)


def moment_of(text: str) -> str:
    """A past date or time as it is stored. Raises ValueError with what would work."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError("must be a date such as 2025-03-31, or a time such as 2025-03-31T14:30Z") from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not datetime(1900, 1, 1, tzinfo=UTC) <= moment <= datetime.now(UTC) + _AHEAD:
        raise ValueError("must lie between 1900 and today")
    return timestamp(moment)


def days_since(stored: str) -> float:
    return max((datetime.now(UTC) - datetime.fromisoformat(stored)) / timedelta(days=1), 0.0)
