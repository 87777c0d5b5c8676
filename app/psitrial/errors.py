"""Everything that psitrial refuses, as one tree. The API renders each as an RFC 9457 problem.

PsitrialError
├── Unauthenticated  401  no usable token
├── Forbidden        403  the role may not do this
├── NotFound         404  no such thing, or not this token's
├── Conflict         409  right in form, wrong for what is stored
├── TooLarge         413  past a stated limit
├── UnsupportedType  415  a body that we cannot read
├── Invalid          422  wrong in itself
└── Unavailable      503  try again
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz, process

from psitrial import limits


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong, where it is, and what would work."""

    message: str
    field: str | None = None
    row: int | None = None
    column: str | None = None
    # Whom a fault in an upload is about, where that is known.
    participant: str | None = None

    def __str__(self) -> str:
        row = None if self.row is None else f"row {self.row}"
        column = None if self.column is None else f"column {quoted(self.column)}"
        place = ", ".join(part for part in (self.field, row, column) if part)
        return f"{place}: {self.message}" if place else self.message


class PsitrialError(Exception):
    status = 500
    title = "Internal error"

    def __init__(self, cause: str | Fault | Sequence[Fault]) -> None:
        faults = [] if isinstance(cause, str) else [cause] if isinstance(cause, Fault) else cause
        self.faults = list(faults[: limits.LISTED_FAULTS])
        self.fault_count = len(faults)
        self.detail = cause if isinstance(cause, str) else str(faults[0])
        if len(faults) > 1:
            self.detail += f" (and {len(faults) - 1:,} more)"
        super().__init__(self.detail)


class Unauthenticated(PsitrialError):
    status, title = 401, "Not signed in"


class Forbidden(PsitrialError):
    status, title = 403, "Not allowed"


class NotFound(PsitrialError):
    status, title = 404, "Not found"


class Conflict(PsitrialError):
    status, title = 409, "Conflict with what is stored"


class TooLarge(PsitrialError):
    status, title = 413, "Too large"


class UnsupportedType(PsitrialError):
    status, title = 415, "Unsupported content type"


class Invalid(PsitrialError):
    status, title = 422, "Invalid input"


class Unavailable(PsitrialError):
    status, title = 503, "Service unavailable"


def quoted(text: str) -> str:
    """A user's text, short and printable enough to stand in a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def some_of(texts: Sequence[str]) -> str:
    return ", ".join(map(quoted, texts[:8])) + (", ..." if len(texts) > 8 else "")


def unknown(kind: str, name: str, known: Sequence[str]) -> str:
    """Say that `name` is not one of the `known` arms, endpoints or the like, and what would work."""
    if len(known) > 8:
        nearest = [
            match
            for match, *_ in process.extract(name[: limits.NAME_LENGTH], known, scorer=fuzz.ratio, limit=3)
        ]
        return f"unknown {kind} {quoted(name)}; the nearest are {', '.join(map(quoted, nearest))}"
    return f"unknown {kind} {quoted(name)}; use one of {', '.join(map(quoted, known))}"
