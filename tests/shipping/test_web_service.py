import contextlib
import json
import os
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT, call, eventually
from support.server import Response, free_port


@contextlib.contextmanager
def web_service(environment):
    port = free_port()
    folder = ROOT / "examples/web_service"
    line = [
        sys.executable,
        "-B",
        "-m",
        "uvicorn",
        "--app-dir",
        folder,
        "--port",
        str(port),
        "app:app",
    ]

    def post(route, body, user="ann"):
        headers = {"X-User": user, "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/{route}", json.dumps(body).encode(), headers
        )
        try:
            return [json.loads(line) for line in urllib.request.urlopen(request)]
        except urllib.error.URLError as error:
            return getattr(error, "code", None)

    with subprocess.Popen(
        line, env={**os.environ, **environment, "PYTHONPATH": str(ROOT)}
    ) as process:
        try:
            eventually(lambda: post("none", {}))
            yield post
        finally:
            process.kill()


def test_the_web_service_finishes_a_run_after_it_was_killed(chat):
    pytest.importorskip("fastapi")
    chat.will(["One moment.", call("refund", order_id="A-17")], call("my_refunds"), "Refunded.")
    with web_service(chat.environment()) as post:
        *pieces, last = post("chat", {"prompt": "Refund A-17."})
    [pending] = last["result"]["pending"]
    assert len(pieces) == 2 and pending["arguments"] == {"order_id": "A-17"}
    with web_service(chat.environment()) as post:
        assert post("approvals", {pending["call_id"]: True}, user="other") == 409
        [result] = post("approvals", {pending["call_id"]: True})
        assert post("approvals", {pending["call_id"]: True}) == 409
    assert (result["text"], result["calls"][1]["result"]) == ("Refunded.", '["A-17"]')


def test_the_web_service_refuses_a_second_request_and_reports_a_failure(chat):
    pytest.importorskip("fastapi")
    may_answer = threading.Event()
    chat.will(Response((may_answer.wait, '{"error": "down"}'), 400))
    with web_service(chat.environment()) as post, ThreadPoolExecutor() as pool:
        first = pool.submit(post, "chat", {"prompt": "One."})
        try:
            eventually(lambda: chat.requests)
            assert post("chat", {"prompt": "Two."}) == 409
        finally:
            may_answer.set()
        assert list(first.result()[-1]) == ["error"]
        chat.will("Back.")
        assert post("chat", {"prompt": "Three."})[-1]["result"]["text"] == "Back."
