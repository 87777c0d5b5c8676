"""What a browser keeps for us: the sign-in cookie, the CSRF token and a previewed file.

All are sealed with keys derived from the signing key, so every worker can open them and nothing is stored.
"""

import base64
import hmac

from cryptography.fernet import Fernet, InvalidToken
from fastapi import Request, Response

from app.settings import Settings
from app.storage.keys import signing_key

COOKIE = "psitrial"
LIFETIME_SECONDS = 12 * 3600


class Seal:
    def __init__(self, settings: Settings, purpose: str) -> None:
        self._key = hmac.digest(signing_key(settings).private_bytes_raw(), purpose.encode(), "sha256")
        self._fernet = Fernet(base64.urlsafe_b64encode(self._key))

    def close(self, content: bytes) -> str:
        # Without padding, which a cookie would have to quote.
        return self._fernet.encrypt(content).decode().rstrip("=")

    def open(self, sealed: str) -> bytes | None:
        """None if it is too old, or is not ours."""
        try:
            return self._fernet.decrypt(sealed.encode() + b"=" * (-len(sealed) % 4), LIFETIME_SECONDS)
        except InvalidToken:
            return None

    def mark(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(), "sha256").hex()


def new_cookie(settings: Settings, token: str = "") -> str:
    """One without a token is what the sign-in form's CSRF token is bound to."""
    return Seal(settings, "cookie").close(token.encode())


def token_in(settings: Settings, cookie: str) -> str | None:
    content = Seal(settings, "cookie").open(cookie)
    return None if content is None else content.decode()


def csrf_token(settings: Settings, credential: str) -> str:
    return Seal(settings, "csrf").mark(credential)


def set_cookie(request: Request, response: Response, cookie: str) -> None:
    secure = request.url.scheme == "https"
    response.set_cookie(COOKIE, cookie, path="/ui", secure=secure, httponly=True, samesite="lax")
