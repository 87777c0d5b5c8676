"""Passwords, by NIST SP 800-63B: long, not easily guessed, and with no rules of composition or expiry."""

import threading
import unicodedata
from collections.abc import Iterable

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from psitrial.errors import Fault, Invalid
from psitrial.service.settings import Settings

SHORTEST, LONGEST = 15, 256
HASHER = PasswordHasher()  # Argon2id, with RFC 9106's parameters for 64 MiB
_SHORTEST_ADMIN_TOKEN = 16
_FEWEST_GUESSES, _FEWEST_FOR_ADMIN_TOKEN = 1e8, 1e12
_JUDGED = 72  # characters: the most that zxcvbn takes
# So that a flood of attempts cannot take all the memory.
_hashing = threading.Semaphore(4)
# zxcvbn keeps the context in a global.
_judging = threading.Lock()


def new_hash(password: str, context: Iterable[str]) -> str:
    """Of a password that may be chosen. `context` is what a guesser knows, such as the person's name."""
    password = _normal(password)
    if not SHORTEST <= len(password) <= LONGEST:
        raise Invalid(Fault(f"must have {SHORTEST} to {LONGEST} characters", "new-password"))
    if _guesses(password, context) < _FEWEST_GUESSES:
        advice = "avoid common passwords, your own name, repeats and rows of keys"
        raise Invalid(Fault(f"this is too easy to guess; {advice}", "new-password"))
    with _hashing:
        return HASHER.hash(password)


def matches(stored: str | None, password: str) -> bool:
    """It takes as long when there is no password to match, so that its time does not tell who has one."""
    with _hashing:
        if stored is None:
            HASHER.hash(_normal(password))
            return False
        try:
            return HASHER.verify(stored, _normal(password))
        except VerifyMismatchError:
            return False


def refuse_weak_admin_token(settings: Settings) -> None:
    """Attempts at the API are not slowed, so it must be harder to guess than a password."""
    if settings.admin_token is None:
        return
    token = settings.admin_token.get_secret_value()
    if len(token) < _SHORTEST_ADMIN_TOKEN or _guesses(token, ()) < _FEWEST_FOR_ADMIN_TOKEN:
        raise Invalid(
            f"PSITRIAL_ADMIN_TOKEN is too easy to guess; set it to at least {_SHORTEST_ADMIN_TOKEN} random "
            'characters, such as the output of: python -c "import secrets; print(secrets.token_hex(24))"'
        )


def _normal(password: str) -> str:
    """Keyboards differ in how they send an accent. The cut is far past any that can be chosen."""
    return unicodedata.normalize("NFC", password[: 4 * LONGEST].encode(errors="replace").decode())


def _guesses(secret: str, context: Iterable[str]) -> float:
    """An estimate, from lists of common passwords and words, and from patterns."""
    from zxcvbn import zxcvbn

    known = [word for text in ("psitrial", *context) for word in (text, *text.replace("@", " ").split())]
    with _judging:
        return float(zxcvbn(secret[:_JUDGED], known)["guesses"])
