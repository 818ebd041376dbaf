import contextlib
import json
import socket
import subprocess
import sys
import threading

import pytest

import zsmith
from support import PNG, ROOT, User, call, command, engines, eventually, execute, scripted, write
from support.server import Response, free_port
from zsmith import Agent, ConfigError, ScriptedModel, Tools

UNRULY = """
import json, os, sys, time

def send(**message):
    print("noise", "[1]", json.dumps({"jsonrpc": "2.0", **message}), sep="\\n", flush=True)

ODD = {"name": "odd"}
PAGES = {None: (["act", "bad name!"], "2"), "2": (["bad_name_", None], None)}
for line in sys.stdin:
    asked = json.loads(line)
    method, given = asked.get("method"), asked.get("params", {})
    what = given.get("arguments", {}).get("what")
    if method == "initialize":
        send(id=asked["id"], result={"protocolVersion": "2024-11-05", "serverInfo": ODD})
    elif method == "tools/list":
        names, cursor = PAGES[given.get("cursor")]
        tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
        send(id=asked["id"], result={"tools": tools, "nextCursor": cursor})
    elif what == "die":
        sys.exit("my last words")
    elif what == "hang":
        time.sleep(300)
    elif what == "flood":
        print("x" * 200_000, end="", flush=True)
    elif what == "refuse":
        send(id=asked["id"], error={"code": -32602, "message": "No."})
    elif what != "slow" and method and "id" in asked:
        send(id="theirs", method="ping")
        pong = json.loads(input())["result"]
        send(id=asked["id"], result={"content": [], "structuredContent": [os.getpid(), pong]})
"""


def told(agent, *calls):
    model = ScriptedModel([*calls, "done"])
    agent.fork().with_model(model).chat("go")
    return [x["content"] for m in model.requests[-1].messages for x in m.blocks("tool_result")]


def allowing(**settings):
    return scripted(tools=[Tools.CALCULATOR], tools_permissions_default="allow", **settings)[0]


@pytest.fixture(params=[(1, False), (2, False), (2, True)], ids=["1.x", "2.x", "stateless"])
def sdk(request, monkeypatch):
    monkeypatch.setenv("ZSMITH_MCP_STATELESS", str(request.param[1]))
    return [engines.mcp_python(request.param[0]), "-I", ROOT / "tests/support/sdk_server.py"]


@contextlib.contextmanager
def over_http(program, port):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [*program, str(port)], env={"MINE": "given"}, stderr=-3, stdout=-3
    ) as running:
        try:
            eventually(listens)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            running.kill()


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_against_the_official_sdk(sdk, transport, work, monkeypatch):
    monkeypatch.setenv("OTHER", "not given"), monkeypatch.setenv("SOURCE", "given")
    server = over_http(sdk, free_port()) if transport == "http" else contextlib.nullcontext(sdk)
    with server as target, allowing().with_mcp(target, env={"MINE": "${SOURCE}"}) as agent:
        renamed = next(
            name
            for name in zsmith.conversation_of(agent).definition.tools
            if name.endswith("_calculator")
        )
        level, photo, mine, other = told(
            agent,
            call("stock_level", name=" 語", count="2"),
            call("photo", data=PNG.hex()),
            *(call(renamed, name=name) for name in ("MINE", "OTHER")),
        )
        assert json.loads(level) == {"name": " 語", "count": 3} and photo[1]["type"] == "image"
        assert mine == "given" and other.startswith("Error") and renamed == "shop_calculator"
        agent.with_model(ScriptedModel([call("wait")]))
        threading.Thread(
            target=lambda: eventually((work / "waiting").exists) and agent.cancel()
        ).start()
        assert agent.run("go").stop_reason == "cancelled"
        eventually((work / "cancelled").exists)


def test_a_server_that_has_forgotten_the_session_is_greeted_again():
    program, port = [engines.mcp_python(1), "-I", ROOT / "tests/support/sdk_server.py"], free_port()
    with over_http(program, port) as url:
        agent = allowing().with_mcp(url, name="s")
    assert told(agent, call("s_calculator", name="MINE"))[0].startswith("Error: The MCP server")
    with over_http(program, port), agent:
        assert told(agent, call("s_calculator", name="MINE")) == ["given"]


def test_mcp_server_git_falls_under_our_permissions(work):
    execute("git", "init", "-q"), write(work / "new.txt", "")
    program, user = engines.mcp_python(1).with_name("mcp-server-git"), User("no", "yes")
    with Agent().with_user(user).with_mcp([program, "--repository", work]) as agent:
        declined, status = told(agent, *[call("git_status", repo_path=str(work))] * 2)
    assert "declined" in declined and "new.txt" in status
    assert execute("pgrep", "-f", f"mcp-server-git --repository {work}").returncode


@pytest.fixture
def unruly(work):
    return [sys.executable, str(write(work / "unruly.py", UNRULY))]


@pytest.mark.parametrize(
    ("what", "message", "restarts"),
    [
        ("die", "has ended. my last words", True),
        ("hang", "within mcp.timeout", True),
        ("slow", "within mcp.timeout", False),
        ("flood", "mcp.message.max.bytes", True),
        ("refuse", "failed: No.", False),
    ],
)
def test_an_unruly_server_costs_one_error(unruly, what, message, restarts, capsys):
    with allowing(mcp_timeout="PT2S", mcp_message_max_bytes=100_000).with_mcp(unruly) as agent:
        assert list(zsmith.conversation_of(agent).definition.tools)[1:] == [
            "act",
            "bad_name_",
            "odd_bad_name_",
        ]
        before, failure, after = told(agent, call("act"), call("act", what=what), call("act"))
    assert message in failure and after.endswith(",{}]") and (before != after) == restarts
    assert "Skipping an MCP tool" in capsys.readouterr().err
    assert execute("pgrep", "-f", unruly[1]).returncode


def test_a_server_that_cannot_be_reached_is_an_error_at_once(server):
    server.answer = lambda _: Response("Who are you?", 401)
    cases = {"cannot be started": ["no-such-program"], "is a URL, or a list": "npx a-server"}
    cases.update({"401: Who are you": server.url + "/secret", "needs .UNSET": ["${UNSET}"]})
    for message, target in cases.items():
        with pytest.raises(ConfigError, match=message) as caught:
            Agent().with_mcp(target, headers={"Authorization": "Bearer secret"})
        assert "secret" not in str(caught.value)
    assert server.requests[0].headers["Authorization"] == "Bearer secret"


@pytest.mark.parametrize("arguments", [["run"], ["code", "-p"]])
def test_commands_read_a_trusted_folders_servers(chat, unruly, work, arguments):
    servers = {"odd": {"command": unruly[0], "args": unruly[1:]}, "gone": {"command": "no-such"}}
    write(work / ".mcp.json", json.dumps({"mcpServers": servers}))
    chat.will("ok", "ok")
    assert "not trusted" in command(*arguments, "hi", env=chat.environment()).stderr
    assert b"odd_act" not in chat.requests[0].raw and command("trust")
    assert "Going on without gone" in command(*arguments, "hi", env=chat.environment()).stderr
    assert b"odd_act" in chat.requests[1].raw


REFUSING = """
import json, sys
errors = {"initialize": "DATABASE_URL is not set"}
for line in sys.stdin:
    asked = json.loads(line)
    error = errors.get(asked["method"], {"code": -32601, "message": None})
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "error": error}), flush=True)
"""


def test_a_servers_reason_for_refusing_to_start_is_told():
    with pytest.raises(ConfigError, match="DATABASE_URL is not set"):
        Agent().with_mcp([sys.executable, "-c", REFUSING])
