"""A person's link, by mail. The outbox keeps it encrypted, since whoever reads it can become them."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy.orm import Session

from psitrial.errors import Unavailable
from psitrial.reports.presenting import moment
from psitrial.service.access import links
from psitrial.service.access.hashing import hashed
from psitrial.service.notices import outbox
from psitrial.service.notices.kinds import INVITATION
from psitrial.service.settings import Settings
from psitrial.service.storage.keys import derived_key


def mail_link(session: Session, settings: Settings, key: str) -> None:
    """If there is a mail server."""
    if settings.smtp_host and (person := links.invited_with(session, hashed(key))):
        outbox.put(
            session, INVITATION, outbox.MAIL, person.id, _fernet(settings).encrypt(key.encode()).decode()
        )


def letter(session: Session, settings: Settings, content: str) -> tuple[str, str] | None:
    """The subject and the text, unless the link has been used or replaced, or has expired."""
    try:
        key = _fernet(settings).decrypt(content).decode()
    except InvalidToken:
        raise Unavailable("the signing key has changed since; make them a new link") from None
    if (person := links.invited_with(session, hashed(key))) is None:
        return None
    if person.joined_at:
        subject = "A new link to your psitrial account"
        news = "has made a new link to your psitrial account. Your old way of signing in no longer works."
    else:
        subject = "An invitation to psitrial"
        news = "has invited you to psitrial, a service that runs clinical trials."
    return subject, (
        f"Dear {person.name},\n\n{person.invited_by} {news}\n\n"
        f"Open this link to choose how you sign in:\n{links.address(settings.public_url or '', key)}\n\n"
        f"It works once, until {moment(person.link_expires_at or '')}. "
        "Do not pass it on, because whoever opens it becomes you."
    )


def _fernet(settings: Settings) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(derived_key(settings, "mailed link")))
