"""One attempt at one mail or one webhook. A failure is `Unavailable`, in words that a page can show."""

import smtplib
import ssl
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.charset import QP, Charset
from email.header import Header
from email.message import Message
from email.utils import format_datetime

import httpx
import standardwebhooks

from psitrial.errors import Invalid, Unavailable
from psitrial.retries import http_client, is_local, tls_context
from psitrial.service.access.people import address_of
from psitrial.service.settings import Settings

TIMEOUT_SECONDS = 15.0
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_UTF_8 = Charset("utf-8")
_UTF_8.body_encoding = QP


def check_settings(settings: Settings) -> None:
    if not settings.smtp_host:
        return
    if not settings.public_url or address_of(settings.mail_from or "") is None:
        raise Invalid("mail needs PSITRIAL_PUBLIC_URL, and an email address alone in PSITRIAL_MAIL_FROM")
    if bool(settings.smtp_user) != bool(settings.smtp_password):
        raise Invalid("set both PSITRIAL_SMTP_USER and PSITRIAL_SMTP_PASSWORD, or neither")
    if settings.smtp_user and settings.smtp_tls == "none" and not is_local(settings.smtp_host):
        raise Invalid("the mail server's password is not sent without TLS; unset PSITRIAL_SMTP_TLS")


def send_mail(settings: Settings, to: str, notice_id: str, subject: str, text: str) -> None:
    sender = address_of(settings.mail_from or "") or ""
    message = Message()
    message["From"], message["To"] = f"psitrial <{sender}>", to
    # Always encoded. `EmailMessage` would decode a name that looks like an encoded word.
    message["Subject"] = Header(subject, _UTF_8, header_name="Subject").encode()
    message["Date"] = format_datetime(datetime.now(UTC))
    # The same at each attempt, so that a mailbox can tell a repeat.
    message["Message-ID"] = f"<{notice_id}@{sender.rpartition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_payload(f"{text}\n", _UTF_8)
    try:
        with closing(_connected(settings, sender.rpartition("@")[2])) as server:
            if settings.smtp_tls == "starttls":
                server.starttls(context=tls_context())
            if settings.smtp_user and settings.smtp_password:
                server.login(settings.smtp_user, settings.smtp_password.get_secret_value())
            server.send_message(message, sender, [to])
            with suppress(OSError):  # it has been taken, however the conversation ends
                server.quit()
    except OSError as error:
        raise Unavailable(f"the mail server {_failure(error)}") from None


def _connected(settings: Settings, greeting: str) -> smtplib.SMTP:
    host, port = settings.smtp_host or "", settings.smtp_port or _PORTS[settings.smtp_tls]
    if settings.smtp_tls == "tls":
        return smtplib.SMTP_SSL(host, port, greeting, timeout=TIMEOUT_SECONDS, context=tls_context())
    return smtplib.SMTP(host, port, greeting, timeout=TIMEOUT_SECONDS)


def send_webhook(url: str, secret: str, notice_id: str, content: str) -> None:
    """A redirection is not followed, and the answer's body is not read."""
    now = datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": notice_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign(notice_id, now, content),
    }
    try:
        with (
            http_client(httpx.URL(url), timeout=TIMEOUT_SECONDS) as client,
            client.stream("POST", url, content=content, headers=headers) as answer,
        ):
            if not answer.is_success:
                raise Unavailable(f"the receiver answered with the status {answer.status_code}")
    except httpx.HTTPError as error:
        raise Unavailable(f"the receiver {_failure(error)}") from None


def _failure(error: BaseException) -> str:
    """Never in the other side's words, which could quote the notice."""
    cause: BaseException | None = error
    while cause is not None:
        match cause:
            case ssl.SSLCertVerificationError():
                return "has a TLS certificate that is not trusted"
            case TimeoutError():
                return "did not answer in time"
            case smtplib.SMTPNotSupportedError():
                return "does not offer STARTTLS, or a way to sign in"
            case smtplib.SMTPAuthenticationError():
                return "refused the user name or the password"
            case smtplib.SMTPRecipientsRefused():
                return "refused the recipient's address"
            case smtplib.SMTPResponseException():
                return f"answered with the code {cause.smtp_code}"
        cause = cause.__cause__ or cause.__context__
    return "could not be reached, or broke off"
