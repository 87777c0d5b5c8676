"""Calls to REDCap's export API, whose answers are trusted only if they have the shape that was asked for."""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import sleep
from typing import Annotated, NamedTuple, TypeVar

import httpx
from pydantic import BaseModel, Field, TypeAdapter

from psitrial.errors import Invalid, Unavailable
from psitrial.intake.formats.redcap import missing_codes
from psitrial.retries import PASSING, Retries, http_client, http_url

T = TypeVar("T")
# Seconds before each request. REDCap bans an address that passes 600 a minute, and others may share ours.
PAUSE = 0.25


class Settings(BaseModel):
    project_id: int | str
    missing_data_codes: str | None = None


class Entry(BaseModel):
    """A field in the data dictionary."""

    field_name: str
    form_name: str
    field_type: str
    identifier: str | None = None


class Refusal(BaseModel):
    error: str


class Records(NamedTuple):
    header: list[str]
    rows: list[dict[str, str]]


SETTINGS = TypeAdapter[Settings | tuple[Settings]](Settings | tuple[Settings])
GROUPS = TypeAdapter(list[dict[str, object]])
DICTIONARY = TypeAdapter[list[Entry]](Annotated[list[Entry], Field(min_length=1)])


@dataclass(frozen=True)
class Project:
    url: str
    token: str = field(repr=False)
    timeout: float = 120
    retries: Retries = field(default_factory=Retries)

    def __post_init__(self) -> None:
        if http_url(self.url) is None:
            raise Invalid(
                "set PSITRIAL_REDCAP_URL to the API's address, like https://redcap.example.org/api/"
            )
        if not (self.token and self.token.isascii()):
            raise Invalid("set PSITRIAL_REDCAP_TOKEN to the project's API token")

    def missing_codes(self) -> list[str]:
        settings = self._ask({"content": "project", "format": "json"}, SETTINGS.validate_json)
        return missing_codes(
            (settings[0] if isinstance(settings, tuple) else settings).missing_data_codes or ""
        )

    def dictionary(self) -> list[Entry]:
        """The first field is the record's id."""
        return self._ask({"content": "metadata", "format": "json"}, DICTIONARY.validate_json)

    def has_groups(self) -> bool | None:
        """Whether the project has data access groups. None if the token may not ask."""
        try:
            return bool(self._ask({"content": "dag", "format": "json"}, GROUPS.validate_json))
        except (Invalid, Unavailable):
            return None

    def records(self, fields: Sequence[str], ids: Sequence[str], options: Mapping[str, str]) -> Records:
        """Of every record if `ids` is empty."""
        form = {"content": "record", "format": "csv", "type": "flat", "rawOrLabel": "raw", **options}
        form |= {f"fields[{place}]": name for place, name in enumerate(fields)}
        form |= {f"records[{place}]": name for place, name in enumerate(ids)}
        return self._ask(form, lambda text: _records(text, fields, may_be_none=not ids))

    def _ask(self, form: dict[str, str], parse: Callable[[str], T]) -> T:
        form = form | {"token": self.token, "returnFormat": "json"}
        parsed: list[T] = []

        def is_garbled(response: httpx.Response) -> bool:
            # REDCap reports an outage, and some errors, as a success.
            if response.status_code == 200 and not parsed:
                with suppress(ValueError, csv.Error):
                    parsed.append(parse(response.text.removeprefix("\ufeff")))
            return response.status_code == 200 and not parsed

        def post() -> httpx.Response:
            sleep(PAUSE)
            # Redirects are not followed, since the token is in the body.
            with http_client(httpx.URL(self.url), timeout=self.timeout) as http:
                return http.post(self.url, data=form)

        try:
            response = self.retries.send(post, is_garbled)
        except httpx.RequestError as error:
            raise Unavailable(f"no answer from REDCap ({type(error).__name__})") from None
        may_pass = is_garbled(response) or response.status_code in PASSING
        if parsed:
            return parsed[0]
        raise (Unavailable if may_pass else Invalid)(
            f"REDCap answered {response.status_code} with no data: {self._said(response)}"
        )

    def _said(self, response: httpx.Response) -> str:
        text = response.text.strip()
        if not text or "<html" in text.lower():
            what = "a web page" if text else "an empty reply"
            return f"{what}; it may be offline, or else check its API address"
        with suppress(ValueError):
            text = Refusal.model_validate_json(text).error or text
        # Below its first line, a damaged table has participants' data.
        text = text if text.startswith(("{", "<")) else text.splitlines()[0]
        # REDCap repeats a token that it does not accept.
        return repr(text.replace(self.token, "[token]")[:300])


def _records(text: str, fields: Sequence[str], *, may_be_none: bool) -> Records:
    """Raises ValueError unless the text is a table of records."""
    # With no records REDCap sends a line end, and under load it may send nothing at all.
    if may_be_none and text.isspace():
        return Records([], [])
    header, *rows = filter(None, csv.reader(io.StringIO(text, newline=""), strict=True))
    if not (rows or may_be_none) or not any(name in fields or name.startswith("redcap_") for name in header):
        raise ValueError("not the records that were asked for")
    return Records(header, [dict(zip(header, row, strict=True)) for row in rows])
