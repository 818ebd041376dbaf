import contextlib
import json
import re

import pytest

from support import engines, write
from support.page import Tab
from support.replies import reply
from support.server import STALL, Response
from support.serving import Serving

CLERK = '''
from pathlib import Path
from zsmith import Agent, Tools, tool

@tool(safe=True)
def look_up(order: str) -> str:
    """Find an order."""
    return f"<b>{order}</b> costs 40"

@tool
def refund(order: str, account: int = 0) -> str:
    """Refund an order."""
    with Path("refunds").open("a") as file:
        print(order, file=file)
    return "Refunded."

agent = Agent("clerk", tools=[look_up, refund, Tools.USER_QUESTION, Tools.USER_MESSAGE])
'''


@pytest.fixture
def clerk(work):
    return write(work / "clerk.py", CLERK)


@pytest.fixture
def serve(chat):
    """Starts `zsmith serve` on the scripted service."""
    chat.check_types = False
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            arguments = "serve", "-Dhttp.retry.attempts=1", *arguments
            return stack.enter_context(Serving(*arguments, env=chat.environment(), **options))

        yield start


@pytest.fixture
def receipts(chat, work):
    """A folder, and a model that takes each file's first word and its amounts."""

    def answer(request):
        text = request.json["messages"][-1]["content"].partition("\n\nFrom this")[0]
        if any(word in text for word in chat.stalls_at):
            return STALL
        if any(word in text for word in chat.fails_at):
            return Response({"error": {"message": "not this one"}}, 400)
        amounts = re.findall(r"\d+\.\d\d", text)
        values = {
            "who": text.split()[0],
            "total": next(iter(amounts), None),
            "date": next(iter(re.findall(r"\d\d/\d\d/\d{4}", text)), None),
            "lines": [{"price": each} for each in amounts],
            "paid": "yes",
        }
        return reply(chat.wire, json.dumps(values))

    chat.answer, chat.stalls_at, chat.fails_at = answer, [], []
    write(work / "in/a.txt", "Zoë paid 1.50 and 9.00 on 25/03/2026")
    write(work / "in/b.txt", "Bob paid 2.00\non 03/05/2026 in cash")
    write(work / "in/old/c.txt", "=Cy owes nothing since 26/03/2026")
    return work / "in"


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=engines.program("chromium"), args=[rules])


@pytest.fixture
def visit(chromium):
    """Opens a server's page. The test fails on a console error, or a request to another host."""
    tabs = []

    def open_page(server, **options):
        tabs.append(Tab(chromium, server.url, **options))
        return tabs[-1]

    yield open_page
    for tab in tabs:
        tab.context.close()
    assert [error for tab in tabs for error in tab.errors] == []
