"""What a browser keeps for us: the sign-in cookie, the CSRF token, a notice and a previewed file.

All are sealed with keys derived from the signing key, so every worker can open them.
"""

import base64
import hmac
import json
import secrets
import time
import zlib
from typing import Any, NamedTuple, Self

from cryptography.fernet import Fernet, InvalidToken
from fastapi import Request, Response

from psitrial.service.access import sign_ins
from psitrial.service.access.hashing import hashed
from psitrial.service.settings import Settings
from psitrial.service.storage.keys import derived_key

COOKIE, NOTICE, _KNOWN = "psitrial", "psitrial-notice", "psitrial-known"
_KNOWN_PEOPLE, _KNOWN_SECONDS = 40, 365 * 86_400
_LIFETIME_SECONDS = int(sign_ins.LIFETIME.total_seconds())


class Seal:
    def __init__(self, settings: Settings, purpose: str) -> None:
        self._key = derived_key(settings, purpose)
        self._fernet = Fernet(base64.urlsafe_b64encode(self._key))

    def close(self, content: bytes) -> str:
        # Without padding, which a cookie would have to quote.
        return self._fernet.encrypt(content).decode().rstrip("=")

    def open(self, sealed: str, seconds: int | None = _LIFETIME_SECONDS) -> bytes | None:
        """The sealed content, or None if it has expired or this service did not seal it."""
        try:
            return self._fernet.decrypt(sealed.encode() + b"=" * (-len(sealed) % 4), seconds)
        except InvalidToken:
            return None

    def pack(self, document: Any) -> str:
        return self.close(zlib.compress(json.dumps(document).encode(), 1))

    def unpack(self, sealed: str, seconds: int | None = _LIFETIME_SECONDS) -> Any:
        content = self.open(sealed, seconds)
        return None if content is None else json.loads(zlib.decompress(content))

    def mark(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(), "sha256").hex()


class Cookie(NamedTuple):
    browser: str  # outlasts a sign-in, so that a form in another tab still works after the next one
    token: str = ""
    sign_in: str = ""
    person: str = ""
    seen: float = 0  # when it last asked for a page: kept here, so that reading writes nothing

    def is_idle(self, settings: Settings, share: float = 1) -> bool:
        """Whether this share of the time has passed after which a sign-in ends."""
        return time.time() - self.seen > share * 60 * settings.idle_minutes

    @classmethod
    def new(cls) -> Self:
        return cls(secrets.token_hex(16))

    @classmethod
    def of(cls, request: Request, settings: Settings) -> Self | None:
        """Whatever its age. `sign_ins` says whether it still counts."""
        content = Seal(settings, "browser").open(request.cookies.get(COOKIE, ""), None)
        return None if content is None else cls(*json.loads(content))

    def set(self, request: Request, response: Response, settings: Settings) -> None:
        set_cookie(request, response, COOKIE, Seal(settings, "browser").close(json.dumps(self).encode()))

    def csrf(self, settings: Settings) -> str:
        """In two halves: of the browser, and of who is signed in to it."""
        seal, who = Seal(settings, "csrf"), self.token or self.person
        return f"{seal.mark(self.browser or self.token)}.{seal.mark(f'{self.browser} {who}')}"


class KnownBrowser(NamedTuple):
    """Who has signed in here. It lets no one in, but a stranger's failures do not slow these people."""

    id: str
    marks: list[str]

    @classmethod
    def of(cls, request: Request, settings: Settings) -> Self:
        found = Seal(settings, "known browser").unpack(request.cookies.get(_KNOWN, ""), _KNOWN_SECONDS)
        return cls(*found) if found else cls(secrets.token_hex(16), [])

    def id_for(self, email: str | None) -> str:
        return self.id if email and self._mark(email) in self.marks else ""

    def note(self, email: str, request: Request, response: Response, settings: Settings) -> None:
        marks = list(dict.fromkeys([self._mark(email), *self.marks]))[:_KNOWN_PEOPLE]
        sealed = Seal(settings, "known browser").pack([self.id, marks])
        set_cookie(request, response, _KNOWN, sealed, _KNOWN_SECONDS)

    def _mark(self, email: str) -> str:
        return hashed(f"{self.id} {email}")[:24]


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> None:
    """Set a cookie, or remove it if the value is empty."""
    secure, age = request.url.scheme == "https", seconds if value else 0
    response.set_cookie(name, value, age, path="/ui", secure=secure, httponly=True, samesite="lax")
