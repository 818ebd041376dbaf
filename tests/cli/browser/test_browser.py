import base64
import struct

import pytest

from support import call, engines, eventually, execute, scripted
from support.server import Response
from zsmith_cli.browser import devtools
from zsmith_cli.browser.tools import BROWSER_TOOLS

PAGE = """<!doctype html><meta charset="utf-8"><title>Shop</title><body style="height: 3000px">
<p hidden>unseen</p><a href="/next">Next 語</a>
<button onclick="alert('Sure?'); this.innerText = 'Bought'">Buy</button>"""


@pytest.fixture
def browse(server, work):
    """The browser resolves no name, so it reaches nothing but the test's server."""
    wrapper = work / "browser"
    rules = "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"
    wrapper.write_text(f'#!/bin/sh\nexec {engines.program("chromium")} {rules} "$@"\n')
    wrapper.chmod(0o755)
    server.answer = lambda _: Response(PAGE.encode(), content_type="text/html")

    def told(*calls, **settings):
        settings = {"tools_permissions_default": "allow", "browser_command": wrapper, **settings}
        agent, model = scripted(*calls, "done", tools=BROWSER_TOOLS, **settings)
        with agent:
            agent.chat("go")
        return [x["content"] for m in model.requests[-1].messages for x in m.blocks("tool_result")]

    return told


def script(text):
    return call("browser_eval", script=text)


def test_open_read_click_and_look(browse, server, work, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(work))
    first, _, page, _, after, view, whole = browse(
        call("browser_open", url=server.url + "/first"),
        call("browser_open", url=server.url + "/second"),
        call("browser_inspect", url_contains="first"),
        script("document.querySelector('button').click()"),
        call("browser_inspect"),
        call("browser_screenshot"),
        call("browser_screenshot", full_page=True),
    )
    assert first.endswith(f"Shop <{server.url}/first>") and "unseen" not in page
    assert f"Next 語 <{server.url}/next>" in page and "Buy" in page and "/second" in page
    assert "Bought" in after
    images = (base64.b64decode(result[1]["source"]["data"]) for result in (view, whole))
    heights = [struct.unpack(">I", image[20:24])[0] for image in images]
    assert 500 < heights[0] < 1000 and heights[1] >= 3000
    eventually(lambda: execute("pgrep", "-f", f"user-data-dir={work}").returncode)


def test_scripts_await_fail_and_hang_without_harm(browse, server, monkeypatch):
    monkeypatch.setattr(devtools.Browser.call, "__defaults__", ("", 4))
    _, *values, thrown, rejected, hung, alive = browse(
        call("browser_open", url=server.url),
        script("const a = await fetch('/'); ({status: a.status})"),
        script("const a = 1; Promise.resolve([a])"),
        script("document.querySelector('p')"),
        script("nothing.here"),
        script("Promise.reject(new Error('no'))"),
        script("while (true) {}"),
        script("return 6 * 7"),
    )
    assert values == ['{"status": 200}', "[1]", r'"<p hidden=\"\">unseen</p>"']
    assert "ReferenceError" in thrown and "Error: no" in rejected
    assert "did not answer" in hung and alive == "42"


def test_errors_say_what_to_do(browse, server):
    early, local, missing = browse(
        call("browser_inspect"),
        call("browser_open", url="file:///etc/hostname"),
        call("browser_open", url=server.url),
        browser_command="no-such-browser",
    )
    assert "browser_open first" in early and "http://" in local and "browser.command" in missing
    assert "has ended" in browse(call("browser_open", url=server.url), browser_command="false")[0]


def test_messages_survive_being_cut_anywhere():
    splitter, data = devtools.MessageSplitter(), '{"a":"語"}\0noise\0[]\0{"b":1}\0{"c'.encode()
    assert [x for byte in data for x in splitter.feed(bytes([byte]))] == [{"a": "語"}, {"b": 1}]
