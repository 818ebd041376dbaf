"""`zsmith serve` or `zsmith mcp --port` as a real process."""

import contextlib
import http.client
import os
import re
import socket
import subprocess
import sys
import tempfile

from . import PROGRAM, eventually


class Serving(contextlib.ExitStack):
    def __init__(self, *arguments, env=(), port=0):
        super().__init__()
        self._log = self.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115
        command = [sys.executable, PROGRAM, *map(str, arguments), "--port", str(port)]
        self.process = subprocess.Popen(command, stderr=self._log, env={**os.environ, **dict(env)})
        self.enter_context(self.process), self.callback(self.process.kill)
        eventually(lambda: "Serving" in self.log() or self.process.poll() is not None)
        self.port = int(re.search(r"Serving .*:(\d+)|$", self.log())[1] or self.log())
        self.url = f"http://127.0.0.1:{self.port}"

    def log(self):
        return os.pread(self._log.fileno(), 10**7, 0).decode()

    def ask(self, path, body=None, method=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            data = body.encode() if isinstance(body, str) else body
            connection.request(method or ("GET" if body is None else "POST"), path, data, named)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def raw(self, data):
        connection = self.enter_context(socket.create_connection(("127.0.0.1", self.port), 30))
        connection.sendall(data)
        return connection
