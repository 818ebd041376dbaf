"""A real HTTP server on loopback that gives prepared responses, and a proxy."""

import contextlib
import json
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

STALL = object()  # as a chunk: say nothing more until the client hangs up
DROP = object()  # as a chunk: close the connection


class Response:
    """`body` is JSON, text, bytes, or a tuple of chunks; a chunk may be a function to wait for."""

    def __init__(self, body="", status=200, content_type="application/json", headers=()):
        self.status, self.headers = status, {"Content-Type": content_type, **dict(headers)}
        self.body = json.dumps(body) if isinstance(body, (dict, list)) else body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.owner.connections += 1

    def log_message(self, *_):
        pass

    def parse_request(self):
        """As some gateways do, it turns away a client that does not give its own name."""
        if not super().parse_request():
            return False
        is_named = not self.headers.get("User-Agent", "Python-").startswith("Python-")
        return is_named or self.send_error(403)

    def respond(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, raw=raw
        )
        request.json = json.loads(raw) if raw.startswith(b"{") else None
        owner = self.server.owner
        owner.requests.append(request)
        response = owner.answer(request)
        if response is STALL or response is DROP:
            return self.send_chunks((response,))
        self.send_response(response.status)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if isinstance(response.body, tuple):
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            return self.send_chunks((*response.body, b""))
        body = encoded(response.body)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.command == "HEAD" or self.wfile.write(body)

    do_GET = do_POST = do_HEAD = do_DELETE = respond

    def send_chunks(self, chunks):
        for chunk in chunks:
            if chunk is STALL:
                self.server.owner.stalled.set()
                select.select([self.connection], [], [], 60)
                self.server.owner.hung_up.set()
            if chunk is STALL or chunk is DROP:
                self.close_connection = True
                return
            if callable(chunk):
                chunk()
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(encoded(chunk)), encoded(chunk)))

    def do_CONNECT(self):
        """Whatever host is asked for, the tunnel leads to the test's own server."""
        owner = self.server.owner
        owner.requests.append(
            SimpleNamespace(method="CONNECT", path=self.path, headers=self.headers)
        )
        self.send_response(200 if owner.tunnel_to else 407)
        self.end_headers()
        self.close_connection = True
        if owner.tunnel_to:
            with socket.create_connection(("127.0.0.1", owner.tunnel_to)) as target:
                ends = {self.connection: target, target: self.connection}
                while ready := select.select(list(ends), [], [], 30)[0]:
                    if not (data := ready[0].recv(65536)):
                        break
                    ends[ready[0]].sendall(data)


def encoded(data):
    return data.encode() if isinstance(data, str) else data


class QuietServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, address):
        with contextlib.suppress(OSError):  # clients hang up on purpose
            raise


class Server:
    def __init__(self, tls=None):
        self.script, self.requests, self.connections, self.tunnel_to = [], [], 0, None
        self.stalled, self.hung_up = threading.Event(), threading.Event()
        self._http = QuietServer(("127.0.0.1", 0), Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def will(self, *responses):
        self.script += responses
        return self

    def answer(self, request):
        step = self.script.pop(0) if self.script else Response("the script has ended", 418)
        return step(request) if callable(step) else step

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
