"""A proxy on loopback that ends TLS and passes each request on, as nginx would before a real service."""

import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_OF_ONE_HOP = ("host", "connection", "content-length", "transfer-encoding")


def _context(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    pem = serialization.Encoding.PEM
    (folder / "proxy.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + certificate.sign(key, hashes.SHA256()).public_bytes(pem)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "proxy.pem")
    return context


@contextmanager
def tls_proxy(upstream, folder):
    """Its URL. The service sees its own address as the host, so a link that it made absolute would show."""

    class Forward(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def forward(self):
            headers = [pair for pair in self.headers.items() if pair[0].lower() not in _OF_ONE_HOP]
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            request = httpx.Request(
                self.command,
                upstream + self.path,
                headers=[*headers, ("X-Forwarded-Proto", "https")],
                content=body,
            )
            answer = transport.handle_request(request)
            content = answer.read()
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.multi_items():
                if name not in _OF_ONE_HOP:
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = forward

    with httpx.HTTPTransport() as transport, ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        server.socket = _context(folder).wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        # A browser drops its spare connections without a word.
        server.handle_error = lambda *_: None
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
