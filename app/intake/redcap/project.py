"""Pulling records through REDCap's export API."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import httpx

from app.errors import Invalid, Unavailable
from app.retries import PASSING, Retries, http_url


@dataclass(frozen=True)
class Project:
    url: str
    token: str = field(repr=False)
    fields: Sequence[str] = ()
    filter_logic: str | None = None
    timeout: float = 120
    retries: Retries = field(default_factory=Retries)

    def __post_init__(self) -> None:
        if http_url(self.url) is None:
            raise Invalid(
                "set PSITRIAL_REDCAP_URL to the API's address, like https://redcap.example.org/api/"
            )
        if not (self.token and self.token.isascii()):
            raise Invalid("set PSITRIAL_REDCAP_TOKEN to the project's API token")

    def pull(self) -> tuple[bytes, str]:
        """Every record as CSV, and its content type. Pulls are always full, so none can miss a change."""
        form = {"token": self.token, "content": "record", "format": "csv", "type": "flat"}
        form |= {"rawOrLabel": "raw", "returnFormat": "json"}
        form |= {f"fields[{place}]": name for place, name in enumerate(self.fields)}
        form |= {"filterLogic": self.filter_logic} if self.filter_logic else {}
        try:
            # Redirects are not followed, since the token is in the body.
            response = self.retries.send(lambda: httpx.post(self.url, data=form, timeout=self.timeout))
        except httpx.RequestError as error:
            raise Unavailable(f"no answer from REDCap ({type(error).__name__})") from None
        if response.status_code == 200 and not response.content.lstrip().startswith((b"<", b"{", b"ERROR")):
            charset = response.charset_encoding or "utf-8"
            return response.content, f"text/csv; charset={charset}"
        is_page = "<html" in response.text.lower()
        said = "check its API address" if is_page or not response.text else self._said(response)
        failure = Unavailable if response.status_code in PASSING else Invalid
        raise failure(f"REDCap answered {response.status_code} with no records: {said}")

    def _said(self, response: httpx.Response) -> str:
        # REDCap repeats a token that it does not accept.
        return repr(response.text.replace(self.token, "[token]")[:300])
