"""A list of names in one input."""

from collections.abc import Sequence


def words(text: str) -> list[str]:
    """Between semicolons if there are any, and else between commas."""
    return [part.strip() for part in text.split(";" if ";" in text else ",") if part.strip()]


def words_text(parts: Sequence[str]) -> str:
    """The text that reads back as these."""
    return "; ".join(parts) + ";" if any("," in part for part in parts) else ", ".join(parts)
