"""The kinds of field that every request is made of."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from app import limits
from app.errors import Fault, unknown


def clean_name(text: str) -> str:
    """A name or an id as it is stored. Raises ValueError with what would work."""
    name = unicodedata.normalize("NFC", text.strip())
    if not 0 < len(name) <= limits.NAME_LENGTH:
        raise ValueError(f"must have 1 to {limits.NAME_LENGTH} characters")
    if not name.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError("must be one line of text, without control characters")
    return name


def folded(name: str) -> str:
    """Names that differ only in letter case or spacing are the same name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _clean_reason(text: str) -> str:
    if not text.strip() or "\x00" in text:
        raise ValueError("must say why, in words")
    return text.strip()


Name = Annotated[str, Field(min_length=1, max_length=limits.NAME_LENGTH), AfterValidator(clean_name)]
Reason = Annotated[str, Field(min_length=1, max_length=limits.REASON_LENGTH), AfterValidator(_clean_reason)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE)]
Headcount = Annotated[int, Field(ge=1, le=limits.PARTICIPANTS)]


class Model(BaseModel):
    """Input that is taken as written: no unknown field, and no `"3"` or `true` for a number."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_fields(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    message = unknown("field", str(key), list(cls.model_fields))
                    context = {
                        "message": _printable(message),
                        "field": _printable(str(key)[: limits.NAME_LENGTH]),
                    }
                    raise PydanticCustomError("unknown_field", "{message}", context)
        return data


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def faults_of(errors: Iterable[Mapping[str, Any]]) -> list[Fault]:
    """Pydantic's errors as faults, without the submitted values that it would echo."""
    faults = []
    for error in errors:
        place = [*error["loc"], error["ctx"]["field"]] if error["type"] == "unknown_field" else error["loc"]
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        field = _printable(path.removeprefix(".body").removeprefix("."))
        faults.append(Fault(error["msg"].removeprefix("Value error, "), field=field or None))
    return faults
