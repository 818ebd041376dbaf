"""`zsmith acp`, driven by the official SDK, which validates each message."""

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import sys

import pytest

from support import PROGRAM, call, command, eventually, write
from support.coding import edit, prompts, told, touch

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
    async def connect(editor, *arguments):
        sent = []
        env = {**os.environ, **chat.environment()}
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

        for garbage in (b"\xff{", b"[1]", b"7", b'{"id": [], "result": 1}', b"[" * 100_000):
            assert ask(garbage)["error"]["code"] == -32700
        assert request("nope")["error"]["code"] == -32601
        assert request("session/new")["error"]["code"] == -32602
        session = request("session/new", cwd=str(work))["result"]["sessionId"]
        assert request("session/prompt", sessionId=session, prompt=[3])["error"]["code"] == -32602
        request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go."}])
        assert any(b"session/request_permission" in line for line in agent.stdout)
        agent.stdin.close()
        assert agent.wait(30) == 0
    done = command("code", "-p", "And?", "--resume", session, env=env)
    assert done.stdout == "Back.\n" and prompts(chat) == ["Go.", "And?"]
    assert not (work / "a").exists()
