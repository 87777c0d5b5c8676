"""A trial's archive: a ZIP file with a signed list of the hashes of all that it holds."""

import hashlib
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel, ValidationError

from psitrial.certificates import signing
from psitrial.certificates.verify import Failed, Verification, trusted_key, verify
from psitrial.definition.phrases import counted
from psitrial.errors import quoted

PAYLOAD_TYPE = "application/vnd.psitrial.archive+json"
MANIFEST, BUNDLE, CERTIFICATE_KEY = "manifest.json", "certificate/bundle.json", "certificate/key.pem"
_LARGEST_MANIFEST = 10_000_000
# What `zipfile` raises for a damaged file, a password or an unknown compression.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


class Filed(BaseModel):
    size: int
    sha256: str


class Manifest(BaseModel):
    trial: str
    made_at: str
    data_locked_at: str | None
    files: dict[str, Filed] = {}


def packed(manifest: Manifest, files: Mapping[str, bytes], key: Ed25519PrivateKey) -> bytes:
    listed = {
        name: Filed(size=len(content), sha256=hashlib.sha256(content).hexdigest())
        for name, content in files.items()
    }
    payload = manifest.model_copy(update={"files": listed}).model_dump_json(indent=2).encode()
    signature = signing.sign(key, payload, PAYLOAD_TYPE)
    sealed = signing.envelope(payload, signature, signing.key_id(key.public_key()), PAYLOAD_TYPE)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {MANIFEST: sealed.model_dump_json().encode(), **files}.items():
            archive.writestr(name, content)
    return file.getvalue()


def verify_file(content: bytes, public_key: bytes, *, rehearsal: bool = False) -> Verification:
    """An archive, or a certificate's bundle by itself."""
    if not content.startswith(b"PK"):
        return verify(content, public_key, rehearsal=rehearsal)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            manifest = _manifest(archive, public_key)
            _check_files(archive, manifest)
            # The list vouches for this key, which is an earlier one if the service's key has changed.
            report = verify(archive.read(BUNDLE), archive.read(CERTIFICATE_KEY), rehearsal=rehearsal)
    except Failed as failure:
        return Verification(failure=str(failure))
    except _UNREADABLE as error:
        return Verification(failure=f"the archive cannot be read ({error}); download it again")
    report.recomputed[:0] = [
        f"the signature on the archive's list, by key {signing.key_id(trusted_key(public_key))}",
        f"the hashes of its {counted(len(manifest.files), 'file')}, and that it has no other",
    ]
    locked = (
        f"were locked on {manifest.data_locked_at[:10]}" if manifest.data_locked_at else "were NOT locked"
    )
    report.only_signed.append(f"what the archive's other files say, and that its data {locked}")
    return report


def _manifest(archive: zipfile.ZipFile, public_key: bytes) -> Manifest:
    key = trusted_key(public_key)
    if MANIFEST not in archive.namelist() or archive.getinfo(MANIFEST).file_size > _LARGEST_MANIFEST:
        raise Failed(
            f"the archive has no {MANIFEST} of psitrial's; the service gives one at /trials/ID/archive.zip"
        )
    try:
        sealed = signing.Envelope.model_validate_json(archive.read(MANIFEST))
        if (payload := signing.signed_payload(sealed, key, PAYLOAD_TYPE)) is None:
            raise Failed(f"the signature on the archive's list does not hold for key {signing.key_id(key)}")
        return Manifest.model_validate_json(payload)
    except ValidationError:
        raise Failed(f"the archive's {MANIFEST} is not a signed list that this version reads") from None


def _check_files(archive: zipfile.ZipFile, manifest: Manifest) -> None:
    # Packing it again may have added an entry for each folder.
    entries = Counter(entry.filename for entry in archive.infolist() if not entry.is_dir())
    for name, count in entries.items():
        if count > 1 or name not in (MANIFEST, *manifest.files):
            raise Failed(
                f"{quoted(name)} is in the archive {'twice' if count > 1 else 'and not on its list'}"
            )
    for name in (BUNDLE, CERTIFICATE_KEY, *manifest.files):
        if name not in entries:
            raise Failed(f"{quoted(name)} is missing from the archive")
        filed = manifest.files[name]
        # The size comes first, so that nothing is unpacked beyond what was signed.
        if archive.getinfo(name).file_size != filed.size or _hash(archive, name) != filed.sha256:
            raise Failed(f"{quoted(name)} is not the file that was signed")


def _hash(archive: zipfile.ZipFile, name: str) -> str:
    with archive.open(name) as file:
        assert isinstance(file, zipfile.ZipExtFile)
        return hashlib.file_digest(file, "sha256").hexdigest()
