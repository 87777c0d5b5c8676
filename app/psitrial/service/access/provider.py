"""The institution's OpenID Connect provider: the authorization code flow, with PKCE."""

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import delete

from psitrial.clock import timestamp
from psitrial.errors import Invalid, Unauthenticated, Unavailable, quoted
from psitrial.retries import http_url, is_local
from psitrial.service.access.hashing import hashed
from psitrial.service.access.people import address_of
from psitrial.service.settings import Settings
from psitrial.service.storage.database import Database
from psitrial.service.storage.tables import ProviderRequest

CALLBACK = "/ui/sign-in/callback"
LIFETIME = timedelta(minutes=10)
_TIMEOUT_SECONDS = 10
_CLOCK_SKEW_SECONDS = 30


class Identity(NamedTuple):
    subject: str  # with its issuer, since it is unique only there
    verified_email: str | None
    is_fresh: bool  # the provider says that they proved it during this very request


def check_settings(settings: Settings) -> None:
    if settings.public_url and http_url(settings.public_url) is None:
        raise Invalid("PSITRIAL_PUBLIC_URL must look like https://trials.example.org")
    if not (settings.oidc_issuer or settings.oidc_client_id or settings.oidc_only):
        return
    if not (settings.oidc_issuer and settings.oidc_client_id and settings.public_url):
        raise Invalid(
            "a provider needs PSITRIAL_OIDC_ISSUER, PSITRIAL_OIDC_CLIENT_ID and PSITRIAL_PUBLIC_URL"
        )
    issuer = http_url(settings.oidc_issuer)
    if issuer is None or not (issuer.scheme == "https" or is_local(issuer.host)):
        raise Invalid("PSITRIAL_OIDC_ISSUER must begin with https://")


def begin(database: Database, settings: Settings, browser: str, purpose: Mapping[str, Any]) -> str:
    """The address to send this browser to. `purpose` is kept until it comes back."""
    with _client(settings) as client:
        # Or the next person at a ward's computer would be signed in as the last.
        asked = client.create_authorization_url(_callback(settings), prompt="login", max_age="0")
    content = {"nonce": asked["nonce"], "verifier": asked["code_verifier"], "began": time.time()}
    with database.write() as session:
        session.execute(delete(ProviderRequest).where(ProviderRequest.at < _oldest()))
        session.add(
            ProviderRequest(
                id=_id(browser, asked["state"]),
                at=timestamp(),
                content=json.dumps(content | {"purpose": purpose}),
            )
        )
    return str(asked["url"])


def finish(
    database: Database, settings: Settings, browser: str, answer: Mapping[str, str]
) -> tuple[Identity, dict[str, Any]]:
    """Who the provider says that it is, and the purpose. An answer counts once, in the browser that asked."""
    with database.write() as session:
        ours = ProviderRequest.id == _id(browser, answer.get("state", "")), ProviderRequest.at >= _oldest()
        content = session.scalar(delete(ProviderRequest).where(*ours).returning(ProviderRequest.content))
    if content is None:
        raise Unauthenticated(
            "this sign-in has expired, was used already or began in another browser; try again"
        )
    if "code" not in answer or answer.get("iss", settings.oidc_issuer) != settings.oidc_issuer:
        raise Unauthenticated("your institution did not sign you in")
    asked = json.loads(content)
    with _client(settings) as client:
        token = client.fetch_access_token(
            _callback(settings), code=answer["code"], code_verifier=asked["verifier"]
        )
        if (claims := client.parse_id_token(token, asked["nonce"])) is None:
            raise Unauthenticated("your institution did not say who you are")
        profile = claims
        if "email" not in claims and "userinfo_endpoint" in client.server_metadata:
            profile = client.userinfo(token=token | {"userinfo": claims})
    identity = Identity(
        json.dumps([settings.oidc_issuer, claims["sub"]]),
        address_of(str(profile.get("email"))) if profile.get("email_verified") in (True, "true") else None,
        (claims.get("auth_time") or 0) >= asked["began"] - _CLOCK_SKEW_SECONDS,
    )
    return identity, asked["purpose"]


@contextmanager
def _client(settings: Settings) -> Iterator[Any]:
    """A new one each time, so that it never has a stale key of the provider's."""
    import httpx2
    from authlib.integrations import base_client
    from authlib.integrations.httpx_client import OAuth2Client

    class Client(base_client.OAuth2Mixin[httpx2.Response], base_client.OpenIDMixin, base_client.BaseApp[Any]):
        client_cls = OAuth2Client

    if (issuer := settings.oidc_issuer) is None:
        raise Unauthenticated("this service has no sign-in through an institution")
    secret = settings.oidc_client_secret
    try:
        yield Client(
            base_client.FrameworkIntegration("psitrial"),
            client_id=settings.oidc_client_id,
            client_secret=secret.get_secret_value() if secret else None,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email",
                "code_challenge_method": "S256",
                "timeout": _TIMEOUT_SECONDS,
                "trust_env": not is_local(httpx2.URL(issuer).host),
            },
        )
    except base_client.OAuthError as error:
        raise Unauthenticated(
            f"your institution's answer was refused, as {quoted(str(error.error))}"
        ) from None
    except (httpx2.HTTPError, ValueError) as error:
        raise Unavailable(
            "your institution's sign-in does not answer; try again, or tell the operator"
        ) from error


def _callback(settings: Settings) -> str:
    return f"{str(settings.public_url).rstrip('/')}{CALLBACK}"


def _id(browser: str, state: str) -> str:
    return hashed(f"{browser} {state}")


def _oldest() -> str:
    return timestamp(datetime.now(UTC) - LIFETIME)
