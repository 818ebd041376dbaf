"""JSON-RPC in both directions, with one message on each line."""

from __future__ import annotations

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from zsmith import (
    CONSOLE,
    MALFORMED,
    POLL_SECONDS,
    AuthError,
    CancelToken,
    Json,
    NoModelError,
    RpcError,
    ZsmithError,
    described_error,
    do_nothing,
    dump_json,
    parse_json,
    well_formed_json,
)

from ..serve.mcp_service import PARSE_ERROR

AUTHENTICATION_REQUIRED = -32000
INVALID_PARAMETERS = -32602
INTERNAL_ERROR = -32603
LONGEST_MESSAGE = 64_000_000
WIND_DOWN_SECONDS = 3


class Answer(NamedTuple):
    """A request's result. `afterwards` sends what the client can place only once it has that."""

    result: Json
    afterwards: Callable[[], object] = do_nothing


# Gets each method and its parameters, in the order of arrival. It returns the work that answers.
Acceptor = Callable[[str, Json], Callable[[], Answer]]


class Connection:
    def __init__(self, source: BinaryIO, output: BinaryIO) -> None:
        self._source = source
        self._output = output
        self._writing = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[object, queue.SimpleQueue[Json]] = {}
        self._workers: list[threading.Thread] = []

    def serve(self, accept: Acceptor) -> None:
        """Answer each request on a thread of its own, until the client goes."""
        while line := self._source.readline(LONGEST_MESSAGE):
            try:
                if line.strip():
                    self._take(well_formed_json(parse_json(line.decode())), accept)
            except MALFORMED:
                self._send(id=None, error={"code": PARSE_ERROR, "message": "That is no message."})

    def _take(self, message: Json, accept: Acceptor) -> None:
        if "method" not in message:
            if inbox := self._waiting.get(message["id"]):
                inbox.put(message)
            return
        work = accept(message["method"], message.get("params", {}))
        if "id" in message:
            worker = threading.Thread(target=self._answer, args=(message, work), daemon=True)
            self._workers = [*filter(threading.Thread.is_alive, self._workers), worker]
            worker.start()

    def _answer(self, request: Json, work: Callable[[], Answer]) -> None:
        try:
            answer = work()
        except Exception as error:
            self._send(id=request["id"], error=_problem_of(error, request["method"]))
        else:
            self._send(id=request["id"], result=answer.result)
            answer.afterwards()

    def wait_for_requests(self) -> None:
        for worker in self._workers:
            worker.join(WIND_DOWN_SECONDS)

    def notify(self, method: str, parameters: Json) -> None:
        self._send(method=method, params=parameters)

    def ask(self, method: str, parameters: Json, cancel: CancelToken) -> Json:
        """Send a request, and return the client's whole answer. Raises Cancelled."""
        number = next(self._ids)
        inbox = self._waiting[number] = queue.SimpleQueue[Json]()
        self._send(id=number, method=method, params=parameters)
        try:
            while True:
                cancel.check()
                with contextlib.suppress(queue.Empty):
                    return inbox.get(timeout=POLL_SECONDS)
        finally:
            del self._waiting[number]

    def _send(self, **message: object) -> None:
        with self._writing, contextlib.suppress(OSError):  # the reader notices that it has gone
            self._output.write(dump_json({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._output.flush()


def _problem_of(error: Exception, method: object) -> Json:
    if isinstance(error, RpcError):
        return {"code": error.code, "message": str(error)}
    if isinstance(error, (AuthError, NoModelError)):
        return {"code": AUTHENTICATION_REQUIRED, "message": str(error)}
    if isinstance(error, ZsmithError):
        return {"code": INTERNAL_ERROR, "message": str(error)}
    CONSOLE.warn(f"{method!s:.80} failed: {described_error(error)}")
    code = INVALID_PARAMETERS if isinstance(error, MALFORMED) else INTERNAL_ERROR
    return {"code": code, "message": described_error(error)}
