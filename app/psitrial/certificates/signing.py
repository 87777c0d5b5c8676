"""Ed25519 signatures in a DSSE envelope."""

import base64
import hashlib

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from pydantic import BaseModel, Field

PAYLOAD_TYPE = "application/vnd.psitrial.certificate+json"
# The type is signed too, so no verifier of DSSE, nor an earlier psitrial, takes one for the other.
REHEARSAL_TYPE = "application/vnd.psitrial.rehearsal+json"


class Signature(BaseModel):
    keyid: str = ""
    sig: str


class Envelope(BaseModel):
    payloadType: str
    payload: str = Field(description="Base64 of the JSON `{certificate, data}`.")
    signatures: list[Signature]


def certificate_type(rehearsal: bool) -> str:
    return REHEARSAL_TYPE if rehearsal else PAYLOAD_TYPE


def key_id(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:32]


def public_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def sign(key: Ed25519PrivateKey, payload: bytes, kind: str = PAYLOAD_TYPE) -> bytes:
    return key.sign(_signed_bytes(kind, payload))


def envelope(payload: bytes, signature: bytes, signed_by: str, kind: str = PAYLOAD_TYPE) -> Envelope:
    return Envelope(
        payloadType=kind,
        payload=base64.b64encode(payload).decode(),
        signatures=[Signature(keyid=signed_by, sig=base64.b64encode(signature).decode())],
    )


def signed_payload(sealed: Envelope, key: Ed25519PublicKey, kind: str = PAYLOAD_TYPE) -> bytes | None:
    """The payload, if `key` signed it as this kind of document."""
    for signature in sealed.signatures:
        try:
            payload = _decoded(sealed.payload)
            key.verify(_decoded(signature.sig), _signed_bytes(sealed.payloadType, payload))
        except (InvalidSignature, ValueError):
            continue
        return payload if sealed.payloadType == kind else None
    return None


def _decoded(text: str) -> bytes:
    """DSSE allows either alphabet of base64, and the URL-safe one often comes without padding."""
    return base64.b64decode(
        text + "=" * (-len(text) % 4), altchars=b"-_" if "-" in text or "_" in text else None, validate=True
    )


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
