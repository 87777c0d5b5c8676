"""Where the signing key is kept."""

import hmac
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from psitrial.errors import Conflict, Unavailable
from psitrial.service.settings import Settings

KEY_FILE = "signing-key.pem"


def is_supplied(settings: Settings) -> bool:
    return settings.signing_key is not None or settings.signing_key_file is not None


def signing_key(settings: Settings) -> Ed25519PrivateKey:
    """Read at each use, so that every worker follows a rotation at once."""
    try:
        if settings.signing_key is not None:
            pem = settings.signing_key.get_secret_value().encode()
        else:
            pem = (settings.signing_key_file or settings.data_dir / KEY_FILE).read_bytes()
        key = load_pem_private_key(pem, password=None)
    except (OSError, ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Unavailable("the signing key cannot be read; it must be an unencrypted Ed25519 key in PEM")
    return key


def derived_key(settings: Settings, purpose: str) -> bytes:
    """A secret that every worker shares."""
    return hmac.digest(signing_key(settings).private_bytes_raw(), purpose.encode(), "sha256")


def is_absent(settings: Settings) -> bool:
    return not is_supplied(settings) and not (settings.data_dir / KEY_FILE).exists()


def ensure_key(settings: Settings) -> None:
    if is_absent(settings):
        keep_key(settings, _new_key())
    signing_key(settings)


def keep_key(settings: Settings, pem: bytes) -> None:
    """Whole or not at all, and only if there is none."""
    draft = _draft_key(settings.data_dir, pem)
    # A link fails if another process was first, where a rename would replace its key.
    with suppress(FileExistsError):
        os.link(draft, settings.data_dir / KEY_FILE)
    draft.unlink()


def rotate_key(settings: Settings) -> None:
    """Certificates keep the public key that they were signed with, so the old private key is not needed."""
    if is_supplied(settings):
        raise Conflict("the key comes from a setting; rotate it by changing that setting")
    _draft_key(settings.data_dir, _new_key()).replace(settings.data_dir / KEY_FILE)


def _new_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _draft_key(folder: Path, pem: bytes) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:  # readable by its owner alone
        file.write(pem)
        file.flush()
        os.fsync(file.fileno())
    return Path(file.name)
