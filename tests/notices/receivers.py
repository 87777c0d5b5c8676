"""A mail server and a webhook's receiver on loopback ports of their own, which can be down or slow."""

import asyncio
import email
import email.policy
import ipaddress
import socket
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from sqlalchemy import func, select
from standardwebhooks import Webhook

from psitrial.service.storage.tables import Notice
from tests.serving import RECEIVERS, until

PUBLIC_URL, SENDER = "https://trials.example.org", "trials@example.org"
_PATIENCE_SECONDS = 30


class Mailbox:
    """It is down until `start`. While `answering` is clear, it takes a mail and says nothing."""

    def __init__(self, **options):
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self.port, self.got, self.answer = self._socket.getsockname()[1], [], "250 OK"
        self._server = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", **options)
        self.answering, self._is_up = threading.Event(), False
        self.answering.set()

    def start(self):
        self._socket.close()
        self._server.start()
        self._is_up = True
        return self

    async def handle_DATA(self, server, session, envelope):
        self.got.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        await asyncio.to_thread(self.answering.wait, _PATIENCE_SECONDS)
        return self.answer

    def of(self, person):
        return [message for to, message in self.got if to == [person["email"]]]

    def serving(self, settings, **more):
        mail = {"smtp_host": "127.0.0.1", "smtp_port": self.port, "smtp_tls": "none", "mail_from": SENDER}
        return settings.model_copy(update=mail | {"public_url": PUBLIC_URL} | more)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answering.set()
        self._socket.close()
        if self._is_up:
            self._server.stop()
        self._server.loop.close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.got.append((self.path, dict(self.headers), body))
        self.server.answering.wait(_PATIENCE_SECONDS)
        self.send_response(self.server.answer)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """The same, for webhooks."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.socket.getsockname()[1]}"
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.got, self.answer, self.answering, self._is_up = [], 204, threading.Event(), False
        self.answering.set()
        RECEIVERS.add(self.url)

    def start(self):
        self.server_activate()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        self._is_up = True
        return self

    def handle_error(self, *_):
        """The service may have stopped waiting."""

    def add(self, api, trial, role, **more):
        body = {"name": f"The {role}'s system", "url": f"{self.url}{trial}/{role}/{len(more)}", "role": role}
        return api.ok("POST", f"{trial}/webhooks", json=body | more)

    def of(self, webhook):
        """Each is verified by the library of Standard Webhooks."""
        path, verify = webhook["url"].removeprefix(self.url), Webhook(webhook["secret"]).verify
        return [verify(body, headers) for to, headers, body in self.got if to == path]

    def __exit__(self, *_):
        RECEIVERS.discard(self.url)
        self.answering.set()
        if self._is_up:
            self.shutdown()
        self.server_close()


@contextmanager
def receiving():
    with Mailbox() as mailbox, Receiver() as receiver:
        yield mailbox.start(), receiver.start()


def waiting(api):
    with api.service.database.read() as session:
        return session.scalars(select(Notice).order_by(Notice.created_at)).all()


def delivered(api):
    """However many there are, as long as they keep going."""

    def left():
        with api.service.database.read() as session:
            return session.scalar(select(func.count(Notice.id)))

    while before := left():
        until(lambda: left() < before)


def certificate(folder, address="127.0.0.1"):
    """A server's TLS context, and the file that makes a client trust it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=A test's own")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    signed, pem = builder.add_extension(names, False).sign(key, hashes.SHA256()), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (file := folder / f"{address}.pem").write_bytes(private + signed.public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context, str(file)
