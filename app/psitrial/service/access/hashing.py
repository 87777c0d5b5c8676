"""How a token, a link or a sign-in is stored."""

import hashlib


def hashed(secret: str) -> str:
    # These secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
