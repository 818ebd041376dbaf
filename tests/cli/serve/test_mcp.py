import contextlib
import json
import subprocess
import sys

import pytest

from support import PNG, PROGRAM, ROOT, command, engines, eventually, execute, write
from support.forging import UPPER, cache
from support.serving import Serving

META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
META["io.modelcontextprotocol/clientCapabilities"] = {}


def request(method, number=1, **parameters):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": parameters})


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    ("generation", "mode", "version"),
    [(1, "", "2025-11-25"), (2, "legacy", "2025-11-25"), (2, "auto", "2026-07-28")],
)
def test_the_official_client(script, work, generation, mode, version, transport):
    python, _ = engines.mcp_python(generation), cache(work, "upper", UPPER)
    arguments = ["mcp", script, "--tools", "calculator,read_any_file,upper,browser_inspect"]
    calls = [
        ["echo_bot", {"prompt": "語"}],
        ["upper", {"args": ["a"]}],
        ["read_any_file", {"path": str(write(work / "x", PNG))}],
        ["calculator", {"a": 1}],
        ["echo_bot", {"prompt": "risky"}],
    ]
    with Serving(*arguments) if transport == "http" else contextlib.nullcontext() as server:
        target = (
            server.url + "/mcp" if server else [sys.executable, *map(str, [PROGRAM, *arguments])]
        )
        client = [python, "-I", ROOT / "tests/support/sdk_client.py"]
        done = execute(*client, input=json.dumps([target, mode, calls]))
    agreed, names, results = json.loads(done.stdout or done.stderr)
    assert agreed == version and names == [*arguments[-1].split(","), "echo_bot"]
    echoed, upper, image, wrong, risky = (result["content"][-1] for result in results)
    assert (echoed["text"], upper["text"], image["mimeType"]) == ("語", "A", "image/png")
    assert [x["isError"] for x in results] == [False, False, False, True, False]
    assert "missing required" in wrong["text"] and "nobody is there" in risky["text"]


def test_bad_lines_get_errors_and_nothing_else_reaches_stdout(script):
    lines = ["{", "[]", "x" * 3000, request("nope"), request("tools/call", name="nope")]
    lines += [request("tools/list", _meta={**META, next(iter(META)): "2099"})]
    lines += [request("tools/list", _meta={next(iter(META)): "2026-07-28"})]
    lines += [request("tools/call", "last", name="echo_bot", arguments={"prompt": "hi"})]
    done = command("mcp", script, "-Dserve.body.max.bytes=1000", input="\n".join(lines))
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    codes = sorted(answer.get("error", {"code": 0})["code"] for answer in answers)
    assert codes == [-32700, -32700, -32602, -32602, -32601, -32600, -32022, 0]
    assert "noise at import" in done.stderr and "noise from a child" in done.stderr


def test_a_call_can_be_cancelled(script, work):
    with subprocess.Popen(
        [sys.executable, PROGRAM, "mcp", script], stdin=-1, stdout=-1, text=True
    ) as server:
        print(
            request("tools/call", 7, name="echo_bot", arguments={"prompt": "wait"}),
            file=server.stdin,
            flush=True,
        )
        eventually((work / "waiting").exists)
        notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
        print(json.dumps(notice), file=server.stdin, flush=True)
        eventually((work / "left").exists)
        assert json.loads(server.communicate(request("ping"))[0])["id"] == 1


def test_over_http_the_headers_must_match_the_body():
    with Serving("mcp", "--tools", "calculator") as server:
        headers = {"MCP_Protocol_Version": "2026-07-28", "Mcp_Method": "tools/list"}
        assert server.ask("/mcp", request("tools/list", _meta=META), **headers).status == 200
        wrong = server.ask("/mcp", request("tools/call", name="calculator", _meta=META), **headers)
        assert (wrong.status, json.loads(wrong.text)["error"]["code"]) == (400, -32020)
        assert [server.ask("/mcp", body).status for body in ("{", "[]", None)] == [400, 400, 405]
        assert server.ask("/mcp", request("ping"), Origin="http://a.example").status == 403


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", "defines no `agent`"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        (None, "Cannot read"),
    ],
)
def test_an_unfit_script_is_named(work, source, message):
    done = command("mcp", write(work / "s", source) if source else "none")
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr


@pytest.mark.parametrize(
    ("hook", "text", "is_error"),
    [
        ("before_tool=exit 2", "hooks.before_tool refused this: it gave no reason", True),
        ("""after_tool=echo '{"result": "hidden"}'""", "hidden", False),
    ],
)
def test_hooks_hold_for_a_clients_calls(hook, text, is_error):
    arguments = {"operation": "add", "a": 1, "b": 2}
    line = request("tools/call", name="calculator", arguments=arguments) + "\n"
    done = command("mcp", "--tools", "calculator", f"-Dhooks.{hook}", input=line)
    result = json.loads(done.stdout)["result"]
    assert (result["content"][0]["text"], result["isError"]) == (text, is_error)


def test_an_agent_that_defers_approvals_is_denied_and_not_paused(script):
    script.write_text(script.read_text() + "agent.with_deferred_approval()\n")
    asked = request("tools/call", name="echo_bot", arguments={"prompt": "risky"})
    assert "nobody is there" in command("mcp", script, input=asked).stdout


def test_a_tool_that_exits_is_an_error_for_the_client(script):
    script.write_text(script.read_text().replace('Path("waiting").touch()', "raise SystemExit(3)"))
    asked = request("tools/call", name="echo_bot", arguments={"prompt": "wait"})
    assert json.loads(command("mcp", script, input=asked).stdout)["result"]["isError"]
