"""What a browser keeps for us: the sign-in cookie, the CSRF token, a notice and a previewed file.

All are sealed with keys derived from the signing key, so every worker can open them.
"""

import base64
import hmac
import json
import secrets
import zlib
from typing import Any, NamedTuple, Self

from cryptography.fernet import Fernet, InvalidToken
from fastapi import Request, Response

from psitrial.service.access import sign_ins
from psitrial.service.settings import Settings
from psitrial.service.storage.keys import signing_key

COOKIE, NOTICE = "psitrial", "psitrial-notice"
_LIFETIME_SECONDS = int(sign_ins.LIFETIME.total_seconds())


class Seal:
    def __init__(self, settings: Settings, purpose: str) -> None:
        self._key = hmac.digest(signing_key(settings).private_bytes_raw(), purpose.encode(), "sha256")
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
        """In two halves: of the browser, and of the token in it."""
        seal = Seal(settings, "csrf")
        return f"{seal.mark(self.browser or self.token)}.{seal.mark(f'{self.browser} {self.token}')}"


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    """Set a cookie, or remove it if the value is empty."""
    secure, age = request.url.scheme == "https", None if value else 0
    response.set_cookie(name, value, age, path="/ui", secure=secure, httponly=True, samesite="lax")
