from datetime import UTC, datetime


def timestamp(moment: datetime | None = None) -> str:
    """Now, or `moment`, as it is stored and signed: UTC in ISO 8601, which sorts as text."""
    return (
        (moment or datetime.now(UTC))
        .astimezone(UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )
