"""When two spellings are one participant's id, when they only look alike, and which ids a trial takes."""

import re
import unicodedata
from functools import lru_cache
from typing import Annotated

from pydantic import StringConstraints, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from psitrial.text import visible

# Zeros after no digit and before one. With the 0 first, the search skips ahead to each.
_LEADING_ZEROS = re.compile(r"0(?<!\d0)0*(?=\d)")
_PUNCTUATION = re.compile(r"[\W_]+")
_NOT_BETWEEN_DIGITS = re.compile(r"-(?:(?<!\d-)|(?!\d))")


def exact(participant: str) -> str:
    """What cannot be seen never counts."""
    return (
        participant if participant.isascii() else unicodedata.normalize("NFC", visible(participant)).strip()
    )


def loose(participant: str) -> str:
    """What is left of an id when letter case, spacing and leading zeros do not count."""
    text = participant if participant.isascii() else unicodedata.normalize("NFKC", exact(participant))
    return _LEADING_ZEROS.sub("", "".join(text.casefold().split()))


def likeness(participant: str) -> str:
    """The same for near twins, in which punctuation does not count either. `1-12` and `11-2` stay apart.

    It is stored with each participant, so a change here needs a migration.
    """
    text = loose(participant)
    return text if text.isalnum() else _NOT_BETWEEN_DIGITS.sub("", _PUNCTUATION.sub("-", text))


def checked_pattern(pattern: str) -> str:
    """Raises ValueError with what would work."""
    try:
        # By itself too, so that a stray bracket cannot undo the anchors.
        _matcher(pattern), _matcher(_whole(pattern))
    except SchemaError:
        raise ValueError(
            "must be a regular expression without look-around or back-references, such as [A-Z]{2}-[0-9]{3}"
        ) from None
    return pattern


def fits(pattern: str, participant: str) -> bool:
    try:
        _matcher(_whole(pattern)).validate_python(exact(participant))
    except ValidationError:
        return False
    return True


def _whole(pattern: str) -> str:
    return f"^(?:{pattern})$"


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> TypeAdapter[str]:
    """Pydantic's engine takes linear time whatever the pattern, and Python's does not."""
    return TypeAdapter(Annotated[str, StringConstraints(pattern=pattern)])
