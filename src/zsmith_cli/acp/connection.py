"""The connection to an editor. Each of its requests is answered on a thread of its own."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from zsmith import (
    CONSOLE,
    MALFORMED,
    AuthError,
    CancelToken,
    Json,
    NoModelError,
    RpcError,
    RpcMessage,
    RpcPipe,
    ZsmithError,
    described_error,
    do_nothing,
)

AUTHENTICATION_REQUIRED = -32000
LONGEST_MESSAGE = 64_000_000
WIND_DOWN_SECONDS = 3


class Answer(NamedTuple):
    """A request's result. `afterwards` sends what the client can place only once it has that."""

    result: Json
    afterwards: Callable[[], object] = do_nothing


# Gets each message, in the order of arrival. It returns the work that answers.
Acceptor = Callable[[RpcMessage], Callable[[], Answer]]


class Connection:
    def __init__(self, source: BinaryIO, output: BinaryIO) -> None:
        self._pipe = RpcPipe(source, output, LONGEST_MESSAGE)
        self._ids = itertools.count(1)
        self._workers: list[threading.Thread] = []

    def serve(self, accept: Acceptor) -> None:
        """Answer requests until the client goes."""
        for message in self._pipe.calls():
            work = accept(message)
            if message.is_request:
                worker = threading.Thread(target=self._answer, args=(message, work), daemon=True)
                self._workers = [*filter(threading.Thread.is_alive, self._workers), worker]
                worker.start()

    def _answer(self, request: RpcMessage, work: Callable[[], Answer]) -> None:
        try:
            answer = work()
        except (Exception, SystemExit) as error:  # a tool may call sys.exit
            self._pipe.send(_as_rpc_error(error, request.method).answer_to(request.id))
        else:
            self._pipe.send(request.answer(answer.result))
            answer.afterwards()

    def wait_for_requests(self) -> None:
        for worker in self._workers:
            worker.join(WIND_DOWN_SECONDS)

    def notify(self, method: str, parameters: Json) -> None:
        self._pipe.send(RpcMessage.notification(method, parameters))

    def ask(self, method: str, parameters: Json, cancel: CancelToken) -> Json:
        """Send a request, and return the client's result. Raises RpcError or Cancelled."""
        request = RpcMessage.request(next(self._ids), method, parameters)
        return self._pipe.ask(request, cancel).result()


def _as_rpc_error(error: BaseException, method: str) -> RpcError:
    if isinstance(error, RpcError):
        return error
    if isinstance(error, (AuthError, NoModelError)):
        return RpcError(str(error), AUTHENTICATION_REQUIRED)
    if isinstance(error, ZsmithError):
        return RpcError(str(error), RpcError.INTERNAL_ERROR)
    CONSOLE.warn(f"{method:.80} failed: {described_error(error)}")
    code = RpcError.INVALID_PARAMS if isinstance(error, MALFORMED) else RpcError.INTERNAL_ERROR
    return RpcError(described_error(error), code)
