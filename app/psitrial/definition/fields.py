"""The kinds of field that every request is made of."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SkipValidation,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from psitrial import limits
from psitrial.errors import Fault, Message, printable, quoted, unknown
from psitrial.text import harmless, visible, without_strays

# In one field of a request, with the objects inside it. 500 arms on 10 endpoints have 5,500.
_MOST_KEYS = 10_000
_LIMITS = ("ge", "gt", "le", "lt", "min_length", "max_length", "expected")
_ROWS_AT_ONCE = 10
# A list in JSON is read no further once it has this many.
MOST_FAULTS = 1_000


def clean_name(text: str) -> str:
    """A name as it is stored. Raises ValueError with what would work."""
    return clean_id(without_strays(text))


def clean_id(text: str) -> str:
    """An id keeps its invisible characters, since two that are stored may differ in nothing else.

    They do not count when one is looked up: see `ids.exact`.
    """
    name = unicodedata.normalize("NFC", text.strip())
    if len(name) > limits.NAME_LENGTH or not visible(name).strip():
        raise ValueError(f"must have 1 to {limits.NAME_LENGTH} characters that can be seen")
    if not name.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError("must be one line of text, without control characters")
    return name


def folded(name: str) -> str:
    """Names that differ only in letter case, spacing or invisible characters are the same name."""
    return " ".join(unicodedata.normalize("NFKC", visible(name)).casefold().split())


def _clean_reason(text: str) -> str:
    if not visible(text).strip() or "\x00" in text:
        raise ValueError("must say why, in words")
    return harmless(text.replace("\r\n", "\n").replace("\r", "\n")).strip()


Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH), AfterValidator(clean_name)]
Id = Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH), AfterValidator(clean_id)]
Reason = Annotated[str, Field(min_length=1, max_length=limits.REASON_LENGTH), AfterValidator(_clean_reason)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE)]
# Pydantic would copy a `Message` as plain text, without its code.
Warnings = list[SkipValidation[str]]
Headcount = Annotated[int, Field(ge=1, le=limits.PARTICIPANTS)]


def few_faults(most_rows: int) -> WrapValidator:
    """For a long list. Pydantic would describe every fault in it, at a kilobyte each."""

    def validate(rows: Any, check: Callable[[Any], Any]) -> Any:
        if not isinstance(rows, list) or len(rows) <= _ROWS_AT_ONCE:
            return check(rows)
        if len(rows) > most_rows:
            raise ValueError(f"must have at most {most_rows:,} items")
        checked, faults = [], 0
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            try:
                checked += check(rows[start : start + _ROWS_AT_ONCE])
            except ValidationError as error:
                if (faults := faults + error.error_count()) >= MOST_FAULTS:
                    break
        # Again from the first row, so that each fault has its place in the whole list.
        return check(rows[: start + _ROWS_AT_ONCE]) if faults else checked

    return WrapValidator(validate)


class Model(BaseModel):
    """Input that is taken as written: no unknown field, and no `"3"` or `true` for a number."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _check_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            fields = cls.model_fields
            for key, value in data.items():
                if type(value) is dict and _keys_in(value) > _MOST_KEYS:
                    raise ValueError(f"{quoted(str(key))} may have at most {_MOST_KEYS:,} entries")
                if key not in fields:
                    message = unknown("field", str(key), list(fields))
                    context = {
                        "message": printable(message),
                        "field": printable(str(key)[: limits.NAME_LENGTH]),
                    }
                    raise PydanticCustomError("unknown_field", "{message}", context)
            if whole := _whole_fields(cls) & data.keys():
                return data | {key: _as_whole(data[key]) for key in whole}
        return data


@cache
def _whole_fields(model: type[BaseModel]) -> set[str]:
    def kinds(annotation: Any) -> set[type]:
        own = {annotation} if annotation is int or annotation is float else set()
        return own.union(*map(kinds, get_args(annotation)))

    return {name for name, field in model.model_fields.items() if kinds(field.annotation) == {int}}


def _as_whole(value: Any, depth: int = 2) -> Any:
    """JSON has one kind of number, and R and NumPy write the whole number 20 as 20.0."""
    if depth and type(value) is list:
        return [_as_whole(each, depth - 1) for each in value]
    if depth and type(value) is dict:
        return {key: _as_whole(each, depth - 1) for key, each in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _keys_in(document: dict[str, Any]) -> int:
    return len(document) + sum(len(part) for part in document.values() if type(part) is dict)


def faults_of(errors: Iterable[Mapping[str, Any]]) -> list[Fault]:
    """Pydantic's errors as faults, without the submitted values that it would echo."""
    faults = []
    for error in errors:
        place = [*error["loc"], error["ctx"]["field"]] if error["type"] == "unknown_field" else error["loc"]
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        field = printable(path.removeprefix(".body").removeprefix("."))
        faults.append(Fault(_message_of(error), field=field or None))
    return faults


def _message_of(error: Mapping[str, Any]) -> str:
    """Pydantic's type of error is the code, and the limits that the value broke are the parameters."""
    context = error.get("ctx", {})
    if error["type"] == "value_error":
        return str(context["error"])
    broken = {name: context[name] for name in _LIMITS if name in context}
    return Message(error["msg"].replace("{", "{{").replace("}", "}}"), error["type"], **broken)


def one_of(names: Callable[[], Iterable[str]]) -> Any:
    """A name from a registry. `checks` holds a definition to it, and the API's schema lists it."""
    return Field(json_schema_extra=lambda schema: schema.update(enum=list(names())))
