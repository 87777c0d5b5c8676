"""Connecting to a service over HTTP, and sending a request again when its failure may pass."""

import ipaddress
import os
import random
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from time import sleep
from typing import Any

import httpx
import truststore

from psitrial.errors import Invalid

PASSING = (408, 429, 500, 502, 503, 504)
LONGEST_WAIT = 30.0


@dataclass(frozen=True)
class Retries:
    attempts: int = 5
    first_wait: float = 0.5

    def send(
        self,
        request: Callable[[], httpx.Response],
        is_garbled: Callable[[httpx.Response], bool] = lambda response: False,
    ) -> httpx.Response:
        """The last attempt's response or error is the caller's. The request must be safe to repeat."""
        for attempt in range(self.attempts - 1):
            # Jittered, so that clients that failed together do not return together.
            wait = self.first_wait * 2**attempt * random.uniform(0.5, 1)
            try:
                response = _trusted(request)
            except httpx.TransportError:
                pass
            else:
                if response.status_code not in PASSING and not is_garbled(response):
                    return response
                asked = response.headers.get("retry-after", "")
                wait = max(wait, float(asked)) if asked.isdecimal() else wait
            sleep(min(wait, LONGEST_WAIT))
        return _trusted(request)


def _trusted(request: Callable[[], httpx.Response]) -> httpx.Response:
    """A certificate that is refused is no outage, and would be refused again."""
    try:
        return request()
    except httpx.ConnectError as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
        raise Invalid(
            f"the TLS certificate of {error.request.url.host} is not trusted "
            f"({getattr(cause, 'verify_message', cause)}); if a private authority signed it, add that to "
            "this computer's trust store, or set SSL_CERT_FILE to its PEM file"
        ) from None


def http_client(url: httpx.URL, **options: Any) -> httpx.Client:
    """It reaches this computer without the system's proxy."""
    context = tls_context(is_needed=url.scheme == "https")
    return httpx.Client(verify=context, trust_env=not is_local(url.host), **options)


def tls_context(*, is_needed: bool = True) -> ssl.SSLContext:
    """It trusts what the system trusts, and checks the host's name."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # OpenSSL reads these by itself, but the trust stores of Windows and macOS do not.
    file, folder = (os.environ.get(name) or None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    if is_needed and (file or folder):
        try:
            context.load_verify_locations(file, folder)
        except OSError as error:
            raise Invalid(f"SSL_CERT_FILE must name a PEM file of certificates: {error}") from None
    return context


def is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def http_url(text: str) -> httpx.URL | None:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return None
    return url if url.scheme in ("http", "https") and url.host else None
