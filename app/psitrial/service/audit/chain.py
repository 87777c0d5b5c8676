"""What an event is, and how a chain of them is checked. No storage, so a reviewer can run it anywhere."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import orjson
import rfc8785
from pydantic import BaseModel, Field
from pydantic_core import from_json

_ALIKE = frozenset({str, int, bool, type(None), orjson.Fragment})


class Author(BaseModel):
    name: str
    role: str
    token: str | None
    account: str | None = Field(None, description="A person's email address. Absent for a token.")


def signed(by: Mapping[str, Any]) -> str:
    """An event's author in words. Two people may have one name, but not one address."""
    return f"{by['name']} <{by['account']}>" if by.get("account") else str(by["name"])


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
    encoded = _encoded(body)
    return encoded.decode(), hashlib.sha256(encoded).hexdigest()


def frozen(details: Mapping[str, Any]) -> orjson.Fragment:
    """To stand for them in an event that is written later, whatever becomes of them meanwhile."""
    return orjson.Fragment(_encoded(details))


def _encoded(document: Mapping[str, Any]) -> bytes:
    # rfc8785 is pure Python, and would take a third of the time of a large upload.
    try:
        return orjson.dumps(_ordinary(document), option=orjson.OPT_SORT_KEYS | orjson.OPT_STRICT_INTEGER)
    except TypeError as error:
        raise rfc8785.CanonicalizationError(str(error)) from None


def _ordinary(value: Any) -> Any:
    """The value with what orjson would write otherwise than RFC 8785 does already written."""
    kind = type(value)
    # Outside this range they differ on when to write an exponent.
    if kind is float and (1e-4 <= abs(value) < 2**53 or value == 0):
        return int(value) if value.is_integer() else value
    # The two sort keys alike unless one has a character beyond the basic plane.
    if kind is dict and ((keys := "".join(value)).isascii() or max(keys) < "\ud800"):
        copy = value
        for key, item in value.items():
            if type(item) not in _ALIKE and (written := _ordinary(item)) is not item:
                copy = value.copy() if copy is value else copy
                copy[key] = written
        return copy
    if kind is list:
        return [item if type(item) in _ALIKE else _ordinary(item) for item in value]
    return orjson.Fragment(rfc8785.dumps(value))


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
