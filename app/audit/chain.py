"""What an event is, and how a chain of them is checked. No storage, so a reviewer can run it anywhere."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

import rfc8785
from pydantic import BaseModel, Field
from pydantic_core import from_json


class Author(BaseModel):
    name: str
    role: str
    token: str | None


class Event(BaseModel):
    chain: str = Field(description="The trial's id, or `service`.")
    number: int
    at: str
    by: Author
    action: str
    details: dict[str, Any]
    reason: str | None
    seals: dict[str, list[str | None]] = Field(
        {}, description="For each stored cell that changed: its keyed hash before, and after."
    )
    previous_hash: str
    hash: str = Field(description="SHA-256 of the other fields, as canonical JSON (RFC 8785).")


def canonical(body: Mapping[str, Any]) -> tuple[str, str]:
    """An event without its hash as it is stored, and that hash."""
    try:
        # rfc8785 is pure Python, and would take a third of the time of a large upload.
        encoded = json.dumps(
            _ordinary(body), ensure_ascii=False, separators=(",", ":"), sort_keys=True
        ).encode()
    except (ValueError, TypeError):
        encoded = rfc8785.dumps(body)
    return encoded.decode(), hashlib.sha256(encoded).hexdigest()


def _ordinary(value: Any) -> Any:
    """The value in a form that `json` writes just as RFC 8785 does. Raises ValueError if there is none."""
    kind = type(value)
    # The two sort keys alike unless one has a character beyond the basic plane.
    if kind is dict and ((keys := "".join(value)).isascii() or max(keys) < "\ud800"):
        return {key: item if type(item) is str else _ordinary(item) for key, item in value.items()}
    if kind is list:
        return [_ordinary(item) for item in value]
    if value is None or kind is str or kind is bool or (kind is int and abs(value) < 2**53):
        return value
    # Outside this range they differ on when to write an exponent.
    if kind is float and (value == 0 or 1e-4 <= abs(value) < 2**53):
        return int(value) if value.is_integer() else value
    raise ValueError


class StoredEvent(dict[str, Any]):
    """An event with the text that it was read from, which is its canonical form unless it was edited."""

    def __init__(self, text: str, number: int, digest: str) -> None:
        super().__init__(from_json(text))
        self.text = text if self.get("number") == number else ""
        self.update(number=number, hash=digest)


def _hash_of(event: Mapping[str, Any]) -> str:
    if isinstance(event, StoredEvent):
        return hashlib.sha256(event.text.encode()).hexdigest()
    return canonical({key: event[key] for key in event if key != "hash"})[1]


def first_break(events: Iterable[Mapping[str, Any]], length: int, head: str) -> str | None:
    """What is first wrong with a chain that should have `head` as the hash of its event `length`."""
    previous, number = "", 0
    for number, event in enumerate(events, start=1):
        if event.get("number") != number:
            return f"event {number} is missing or out of place"
        try:
            intact = _hash_of(event) == event.get("hash")
        except rfc8785.CanonicalizationError:
            intact = False
        if not intact:
            return f"event {number} does not match its hash"
        if event.get("previous_hash") != previous:
            return f"event {number} does not follow event {number - 1}"
        previous = event["hash"]
        if number == length and previous != head:
            return f"the chain up to event {number} is not the one that was recorded"
    return f"the chain ends at event {number}, and should reach {length}" if number < length else None
