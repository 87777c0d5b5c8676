"""A small HTTP server on the loopback address, to stand in for a proxy or for REDCap."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def stand_in(answer):
    """`answer(method, path, headers, body)` gives a status, a content type and a body; or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if reply := answer(self.command, self.path, dict(self.headers), body):
                with suppress(ConnectionError):
                    self.send_response(reply[0])
                    self.send_header("Content-Type", reply[1])
                    self.end_headers()
                    self.wfile.write(reply[2])

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
