"""The reference servers on every wire, and other programs' config files."""

import json
import sys

import pytest

import zsmith
from support import call, command, engines, execute, use, write
from support.server import Response
from zsmith import Agent, ConfigError
from zsmith_cli.code.coder import Coder
from zsmith_cli.code.slash.table import commands_of, is_slash_command

SERVER = """
import json, os, sys
for line in sys.stdin:
    message = json.loads(line)
    where = {"cwd": os.getcwd(), "port": os.environ.get("PORT"), "words": sys.argv[1:]}
    result = {"protocolVersion": "2025-06-18", "tools": [{"name": "where"}, {"name": "other"}],
              "instructions": "Ask where first.", "structuredContent": where,
              "content": [{"type": "text", "text": "Found."}]}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
VS_CODE = """// As VS Code saves it.
{"inputs": [], "servers": {
  "mine": {"type": "stdio", "command": "${env:MY_PYTHON}", "cwd": "${workspaceFolder}/sub",
           "args": ["${workspaceFolder}/server.py", "http://a.test,]", 7], /* why */
           "env": {"PORT": 80},},
  "asks": {"url": "${input:address}"},
}}"""


def reference_server(name, *arguments):
    folder = engines.REAL_ENVIRONMENT.get("ZSMITH_TEST_MCP_NPM")
    engines.require(folder, "the reference MCP servers (set ZSMITH_TEST_MCP_NPM)")
    return [f"{folder}/node_modules/.bin/mcp-server-{name}", *arguments]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    work = tmp_path_factory.mktemp("reference")
    write(work / "a.txt", "the file's text"), execute("git", "init", "-q", work)
    settings = {"tools.permissions.default": "allow", "log.sink": "none"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZSMITH_HOME", str(work / "home"))
        agent = Agent(config=settings).with_mcp(reference_server("everything"), name="all")
    with agent:
        agent.with_mcp(reference_server("filesystem", work), name="fs")
        agent.with_mcp(reference_server("memory"), name="m", env={"MEMORY_FILE_PATH": work / "m"})
        agent.with_mcp([engines.mcp_python(1), "-m", "mcp_server_git"])
        yield agent, work


@pytest.mark.xdist_group("reference")
def test_the_reference_servers_complete_a_call_on_every_wire(reference, service):
    agent, work = reference
    entity = {"name": f"on {service.wire}", "entityType": "t", "observations": []}
    calls = [
        call("all_echo", message="ping"),
        call("fs_read_text_file", path=str(work / "a.txt")),
        call("m_create_entities", entities=[entity]),
        call("git_status", repo_path=str(work)),
    ]
    tools = zsmith.conversation_of(agent).definition.tools.values()
    assert (
        service.will(calls, "done").agent(*tools, tools_permissions_default="allow").chat("go")
        == "done"
    )
    sent = service.requests[-1].raw.decode()
    assert all(x in sent for x in ("Echo: ping", "Untracked files")) and "Error: " not in sent
    assert sent.count("the file's text") == 1 and len(service.requests) == 2


@pytest.mark.xdist_group("reference")
def test_resources_and_prompts_are_tools_and_commands(reference, chat):
    agent, _ = reference
    uri = use("all_read_resource", agent=agent).split(": ")[0]
    assert len(use("all_read_resource", agent=agent, uri=uri)) > 100
    assert "args-prompt(city, state)" in use("all_get_prompt", agent=agent)
    coder = Coder(chat.settings()).with_tools(
        zsmith.conversation_of(agent).definition.tools.values()
    )
    sent = []

    class Chat:
        start = staticmethod(lambda work: work())
        work_on = sent.append

    Chat.coder, Chat.own_commands = coder, {}
    commands_of(Chat)["/all:args-prompt"].run(Chat, "Albany New York")
    assert is_slash_command("/all:args-prompt Albany", coder) and "Albany, New York" in sent[0]


def test_an_editors_file_works_with_its_variables_instructions_and_data(chat, work, home):
    write(work / "server.py", SERVER), write(work / "sub/x", ""), write(home / "mcp.json", VS_CODE)
    chat.will(call("mine_where"), "done")
    environment = {**chat.environment(), "MY_PYTHON": sys.executable}
    done = command("run", "-Dtools.permissions.default=allow", "go", env=environment)
    system, *_, result = (message["content"] for message in chat.sent["messages"])
    text, data = result.split("\n")
    assert json.loads(data) == {
        "cwd": f"{work}/sub",
        "port": "80",
        "words": ["http://a.test,]", "7"],
    }
    assert text == "Found." and "Ask where first." in system
    assert "Going on without asks. Only VS Code asks for ${input:address}" in done.stderr


def test_only_the_named_tools_are_taken(work):
    server = [sys.executable, write(work / "server.py", SERVER)]
    with Agent().with_mcp(server, tools=["where"]) as agent:
        assert list(zsmith.conversation_of(agent).definition.tools) == ["where"]
    with pytest.raises(ConfigError, match=r"no tool were\. It has: where, other"):
        Agent().with_mcp(server, tools=["were"])


def test_a_server_with_the_old_transport_is_named_as_such(server):
    server.answer = lambda _: Response("Method Not Allowed", 405)
    with pytest.raises(ConfigError, match="only the old SSE transport"):
        Agent().with_mcp(server.url + "/sse")
