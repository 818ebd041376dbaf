"""`zsmith acp`, driven by the official SDK, which validates each message."""

import asyncio
import base64
import contextlib
import json
import logging
import os
import subprocess
import sys

import pytest

from support import PROGRAM, call, command, eventually, write
from support.coding import edit, prompts, told, touch, with_news
from support.documents import pdf
from support.server import STALL, Response
from support.terminal import Terminal

acp = pytest.importorskip("acp")
schema = pytest.importorskip("acp.schema")


class Editor:
    def __init__(self, *answers):
        self.answers, self.questions, self.updates = list(answers), [], []

    async def request_permission(self, options, session_id, tool_call, **_):
        self.questions.append(tool_call)
        kind = self.answers.pop(0)
        chosen = next(option.option_id for option in options if option.kind == kind)
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen)
        return schema.RequestPermissionResponse(outcome=outcome)

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))


@pytest.fixture
def connected(chat, caplog):
    @contextlib.asynccontextmanager
    async def connect(editor, *arguments, **variables):
        sent = []
        env = {**os.environ, **chat.environment(), **variables}
        words = [sys.executable, str(PROGRAM), "acp", *map(str, arguments)]
        spawn = acp.spawn_agent_process(editor, *words, env=env, cwd="/", observers=[sent.append])
        async with spawn as (agent, _):
            assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
            yield agent
        updates = [x.message["params"] for x in sent if x.message.get("method") == "session/update"]
        for update in updates:  # nothing may be dropped as unknown, either
            read = schema.SessionNotification.model_validate(update)
            assert read.model_dump(by_alias=True, exclude_unset=True) == update
        assert not [record for record in caplog.records if record.levelno >= logging.ERROR]

    return connect


async def say(agent, session, text):
    block = schema.TextContentBlock(type="text", text=text)
    return (await agent.prompt(session_id=session, prompt=[block])).stop_reason


def test_an_edit_a_denial_a_cancel_a_mode_and_a_reload(chat, connected, work):
    write(work / "a.txt", "one\n")
    chat.will(edit("one", "two"), touch("no"), "Edited.")
    chat.will(call("shell", command="touch started; sleep 302.5"), "Again.")
    first, second = Editor("allow_once", "reject_once"), Editor()

    async def drive():
        async with connected(first) as agent:
            opened = await agent.new_session(cwd=str(work), mcp_servers=[])
            session = opened.session_id
            assert opened.modes.current_mode_id == "manual"
            assert await say(agent, session, "Edit.") == "end_turn"
            await agent.set_session_mode(session_id=session, mode_id="always-approve")
            waiting = asyncio.create_task(say(agent, session, "Wait."))
            await asyncio.to_thread(eventually, (work / "started").exists)
            await agent.cancel(session_id=session)
            assert await waiting == "cancelled"
        async with connected(second) as agent:
            await agent.load_session(cwd=str(work), session_id=session, mcp_servers=[])
            assert await say(agent, session, "More.") == "end_turn"

    asyncio.run(drive())
    [diff] = first.questions[0].content
    assert (diff.path, diff.old_text, diff.new_text) == (str(work / "a.txt"), "one\n", "two\n")
    assert (work / "a.txt").read_text() == "two\n" and not (work / "no").exists()
    ends = [x for x in first.of("tool_call_update") if x.status != "in_progress"]
    assert [x.status for x in ends] == ["completed", "failed", "failed"]
    assert ends[0].content == [diff] and first.text() == "Edited."
    assert second.text("user_message_chunk") == "Edit.Wait." and second.text() == "Edited.Again."
    assert prompts(chat) == ["Edit.", "Wait.", "More."]


def test_a_scripts_agent_with_the_clients_mcp_server(chat, connected, work):
    script = write(work / "s.py", "from zsmith import Agent\nagent = Agent('mine', 'Be mine.')")
    arguments = [str(PROGRAM), "mcp", "--tools", "calculator"]
    server = schema.McpServerStdio(name="m", command=sys.executable, args=arguments, env=[])
    chat.will(call("m_calculator", operation="add", a=40, b=2), "It is 42.")
    editor = Editor("allow_once")

    async def drive():
        async with connected(editor, script) as agent:
            session = (await agent.new_session(cwd=str(work), mcp_servers=[server])).session_id
            assert await say(agent, session, "Add.") == "end_turn"
            with pytest.raises(acp.RequestError, match="No conversation"):
                await agent.load_session(cwd=str(work), session_id="absent", mcp_servers=[])

    asyncio.run(drive())
    assert "42" in told(chat)[0] and chat.sent["messages"][0]["content"].startswith("Be mine.")


def test_garbage_and_a_client_that_goes_away_leave_a_session_that_resumes(chat, work):
    chat.will(touch("a"), "Back.")
    env = {**os.environ, **chat.environment()}
    with subprocess.Popen([sys.executable, PROGRAM, "acp"], stdin=-1, stdout=-1, env=env) as agent:

        def ask(line):
            agent.stdin.write(line + b"\n"), agent.stdin.flush()
            return json.loads(agent.stdout.readline())

        def request(method, **parameters):
            return ask(json.dumps({"id": 1, "method": method, "params": parameters}).encode())

        for no_json in (b"\xff{", b"[" * 100_000):
            assert ask(no_json)["error"]["code"] == -32700
        for no_message in (b"[1]", b"7", b'{"id": [], "result": 1}'):
            assert ask(no_message)["error"]["code"] == -32600
        assert request("nope")["error"]["code"] == -32601
        assert request("session/new")["error"]["code"] == -32602
        session = request("session/new", cwd=str(work))["result"]["sessionId"]
        assert b"available_commands_update" in agent.stdout.readline()
        assert request("session/prompt", sessionId=session, prompt=[3])["error"]["code"] == -32602
        request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go."}])
        assert any(b"session/request_permission" in line for line in agent.stdout)
        agent.stdin.close()
        assert agent.wait(30) == 0
    done = command("code", "-p", "And?", "--resume", session, env=env)
    assert done.stdout == "Back.\n" and prompts(chat) == ["Go.", "And?"]
    assert not (work / "a").exists()


def test_named_prompts_and_a_plan_work_in_an_editor(chat, connected, work):
    write(work / ".claude/commands/fix.md", "---\nargument-hint: ISSUE\n---\nFix issue $1.")
    chat.will("Fixed.", touch("a"), "The plan.", touch("b"), "Done.")
    editor = Editor("allow_once", "allow_once")

    async def drive():
        async with connected(editor) as agent:
            session = (await agent.new_session(cwd=str(work), mcp_servers=[])).session_id
            await say(agent, session, "/fix 12")
            with pytest.raises(acp.RequestError, match="only in the terminal"):
                await say(agent, session, "/undo")
            await say(agent, session, "/plan add b")

    asyncio.run(drive())
    [listed] = editor.of("available_commands_update")
    assert {x.name for x in listed.available_commands} == {"plan", "review", "init", "fix"}
    assert prompts(chat) == ["Fix issue 12.", "add b", "Carry out the plan."]
    assert [x.current_mode_id for x in editor.of("current_mode_update")] == ["plan", "manual"]
    assert (work / "b").exists() and not (work / "a").exists()


def test_a_script_gets_the_folder_and_all_that_is_sent(chat, connected, work, tmp_path):
    source = "import os\nfrom zsmith import Agent\nagent = Agent('mine', os.getcwd())"
    data = base64.b64encode(pdf(work / "a.pdf", "The fee is 40.").read_bytes()).decode()
    blob = schema.BlobResourceContents(uri="file:///x/a.pdf", blob=data)
    blocks = [
        schema.ResourceContentBlock(type="resource_link", name="x", uri="file:///C:/a%20b/x#L3"),
        schema.EmbeddedResourceContentBlock(type="resource", resource=blob),
    ]
    chat.will("Read.")

    async def drive():
        async with connected(Editor(), write(tmp_path / "s.py", source)) as agent:
            session = (await agent.new_session(cwd=str(work), mcp_servers=[])).session_id
            await agent.prompt(session_id=session, prompt=blocks)
            with pytest.raises(acp.RequestError, match="Start another"):
                await agent.new_session(cwd=str(tmp_path), mcp_servers=[])

    asyncio.run(drive())
    assert chat.sent["messages"][0]["content"] == str(work)
    sent = str(with_news(chat))
    assert "C:/a b/x#L3 /x/a.pdf" in sent and "/C:" not in sent
    assert "The fee is 40." in sent or data in sent


def test_a_cancel_stops_every_prompt_in_flight(chat, connected, work):
    chat.will(STALL, "Next.")

    async def drive():
        async with connected(Editor()) as agent:
            session = (await agent.new_session(cwd=str(work), mcp_servers=[])).session_id
            first = asyncio.create_task(say(agent, session, "One."))
            await asyncio.to_thread(chat.stalled.wait)
            second = asyncio.create_task(say(agent, session, "Two."))
            await asyncio.sleep(0)
            await agent.cancel(session_id=session)
            assert [await first, await second] == ["cancelled"] * 2
            assert await say(agent, session, "Three.") == "end_turn"

    asyncio.run(drive())
    assert prompts(chat) == ["Three."]


def test_without_a_model_or_with_a_wrong_key_the_editor_is_sent_to_log_in(chat, connected, work):
    chat.will(Response({"error": {"message": "wrong key"}}, 401))
    capabilities = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))

    async def drive():
        async with connected(Editor(), ZSMITH_MODEL="") as agent:
            opening = await agent.initialize(protocol_version=1, client_capabilities=capabilities)
            assert [(x.type, x.args) for x in opening.auth_methods] == [("terminal", ["--login"])]
            with pytest.raises(acp.RequestError) as no_model:
                await agent.new_session(cwd=str(work), mcp_servers=[])
        async with connected(Editor()) as agent:
            session = (await agent.new_session(cwd=str(work), mcp_servers=[])).session_id
            with pytest.raises(acp.RequestError) as wrong_key:
                await say(agent, session, "Hi")
        assert no_model.value.code == wrong_key.value.code == -32000

    asyncio.run(drive())


def test_logging_in_stores_a_key_that_is_not_shown(chat, home):
    chat.will("Hello.")
    env = {"OPENAI_BASE_URL": f"{chat.url}/v1"}
    with Terminal(sys.executable, PROGRAM, "acp", "--login", env=env) as terminal:
        terminal.expect("Give a number").type("openai:gpt-4o\n")
        terminal.expect("API key").type("sk-made-up\n")
        assert terminal.wait() == 0 and "sk-made-up" not in terminal.output
    assert command("code", "-p", "Hi", env=env).stdout == "Hello.\n"
    assert chat.requests[0].headers["Authorization"] == "Bearer sk-made-up"
    assert (home / "app.properties").stat().st_mode & 0o077 == 0
