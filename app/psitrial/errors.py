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

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from rapidfuzz import fuzz, process

from psitrial import limits


class Message(str):
    """A message in the API's words, which keeps its template, code and parameters for a page to word it.

    The template is for `str.format`. A placeholder that is not a parameter is a term of the API, such as
    {`max_arms`} or {'staged'}: it reads as it is written, and a page may have its own name for it.
    Users' text always goes in a parameter, where `!r` shortens and quotes it.

    >>> Message("{name!r} needs {`looks`}", code="needs_looks", name="Dose 1")
    "'Dose 1' needs `looks`"
    """

    template: str
    code: str | None
    parameters: dict[str, Any]

    def __new__(cls, template: str, /, code: str | None = None, **parameters: Any) -> Self:
        for name, value in parameters.items():
            if f"{{{name}!r}}" in template:
                parameters[name] = printable(_shortened(value))
        message = super().__new__(cls, template.format_map(_Placeholders(parameters)))
        message.template, message.code, message.parameters = template, code, parameters
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, str | None], dict[str, Any]]:
        return (self.template, self.code), self.parameters

    def __str__(self) -> str:
        """Itself, so that it passes through `str(ValueError(message))` whole."""
        return self


class _Placeholders(dict[str, Any]):
    def __missing__(self, term: str) -> str:
        return term


def worded(message: str, by_code: Mapping[str, str], terms: Mapping[str, str]) -> str:
    """The message with a reader's own template for each code, and their own name for each term."""
    if not isinstance(message, Message):
        return message
    parameters = {name: worded(value, by_code, terms) for name, value in message.parameters.items()}
    template = by_code.get(message.code or "", message.template)
    return template.format_map(_Placeholders({**terms, **parameters}))


def choices(names: Iterable[str], between: str = ", ") -> Message:
    """Names from a registry, such as goals, as terms."""
    return Message(between.join(f"{{{name!r}}}" for name in names))


@dataclasses.dataclass(frozen=True)
class Fault:
    """One thing that is wrong, where it is, and what would work."""

    message: str
    field: str | None = None
    row: int | None = None
    column: str | None = None
    # Whom a fault in an upload is about, where that is known.
    participant: str | None = None
    # Those of the message, if it has a code.
    code: str | None = dataclasses.field(default=None, compare=False, repr=False)
    parameters: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.message, Message) and self.message.code:
            object.__setattr__(self, "code", self.message.code)
            object.__setattr__(self, "parameters", self.message.parameters)

    def __str__(self) -> str:
        row = None if self.row is None else f"row {self.row}"
        column = None if self.column is None else f"column {quoted(self.column)}"
        place = ", ".join(part for part in (self.field, row, column) if part)
        return Message("{place}: {message}", place=place, message=self.message) if place else self.message


class PsitrialError(Exception):
    status = 500
    title = "Internal error"
    code = "internal_error"

    def __init__(self, cause: str | Fault | Sequence[Fault]) -> None:
        faults = [] if isinstance(cause, str) else [cause] if isinstance(cause, Fault) else cause
        self.faults = list(faults[: limits.LISTED_FAULTS])
        self.fault_count = len(faults)
        self.detail = cause if isinstance(cause, str) else str(faults[0])
        first = faults[0] if faults else Fault(self.detail)
        self.code, self.parameters = first.code or self.code, first.parameters
        if len(faults) > 1:
            self.detail += f" (and {len(faults) - 1:,} more)"
        super().__init__(self.detail)


class Unauthenticated(PsitrialError):
    status, title, code = 401, "Not signed in", "unauthenticated"


class Forbidden(PsitrialError):
    status, title, code = 403, "Not allowed", "forbidden"


class NotFound(PsitrialError):
    status, title, code = 404, "Not found", "not_found"


class Conflict(PsitrialError):
    status, title, code = 409, "Conflict with what is stored", "conflict"


class TooLarge(PsitrialError):
    status, title, code = 413, "Too large", "too_large"


class UnsupportedType(PsitrialError):
    status, title, code = 415, "Unsupported content type", "unsupported_type"


class Invalid(PsitrialError):
    status, title, code = 422, "Invalid input", "invalid"


class Unavailable(PsitrialError):
    status, title, code = 503, "Service unavailable", "unavailable"


def quoted(text: str) -> str:
    """A user's text, short and printable enough to stand in a message."""
    return repr(_shortened(text))


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def printable(text: str) -> str:
    """Users' text may hold lone surrogates, which UTF-8 cannot carry."""
    return text.encode(errors="replace").decode()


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
