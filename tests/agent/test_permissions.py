import asyncio
import functools
import sys
import types
from typing import Literal

import pytest

from support import User, call, python, results, scripted, write
from support.terminal import Terminal
from zsmith import Agent, tool

APPROVES = """
import sys
from zsmith import Agent, ScriptedModel
def erase():
    print("erased")
Agent("bot", model=ScriptedModel([ScriptedModel.call("erase")] * 2 + ["ok"]), tools=[erase]).act()
"""


@pytest.mark.parametrize(
    ("piped", "runs"), [("a\nb\n", 0), ("always\nnever\n", 1), ("y\nYES\n", 2)]
)
def test_a_pipe_approves_one_call_at_most_and_stores_nothing(work, home, piped, runs):
    done = python(write(work / "s", APPROVES), input=piped)
    assert done.stdout.count("erased") == runs and not (home / "bot/app.properties").exists()


@pytest.mark.parametrize("start", ["", "import sys; sys.stdin.read()"])
def test_beside_a_pipe_the_terminal_is_asked(work, start):
    write(work / "s", start + APPROVES)
    with Terminal("sh", "-c", f"printf 'y\\ny\\n' | {sys.executable} s") as terminal:
        terminal.expect("[a]lways").type("never\n")
        assert terminal.wait() == 0
    assert "erased" not in terminal.output


def test_an_async_approval_can_hold_for_one_conversation(home):
    asked = []

    class Browser:
        tell = ask = None

        async def approve(self, request):
            asked.append(asyncio.get_running_loop())
            return "conversation"

    async def main():
        agent, _ = scripted(
            *[call("pay"), call("pay"), "ok"] * 2, tools=[tool(lambda: 1, name="pay")]
        )
        for _ in range(2):
            async with agent.with_user(Browser()).fork() as fork:
                assert [x.outcome for x in (await fork.arun("go")).calls] == ["success"] * 2
        assert asked == [asyncio.get_running_loop()] * 2

    asyncio.run(main())
    assert not list(home.rglob("app.properties"))


@pytest.mark.parametrize(
    "change",
    [lambda x: x.with_session("other"), lambda x: x.with_messages([]), Agent.clear_memory],
)
def test_an_approval_for_one_conversation_does_not_reach_the_next(change):
    agent, _ = scripted(*[call("pay"), "ok"] * 2, tools=[tool(lambda: 1, name="pay")])
    with agent.with_user(User("conversation", "no")).with_session("first"):
        assert agent.run("go").calls[0].outcome == "success"
        change(agent)
        assert agent.run("go").calls[0].outcome == "denied"


def test_an_async_user_of_two_agents_gets_one_question_at_a_time():
    steps = []

    def approve(request):
        raise AssertionError("only its wrapper is called")

    @functools.wraps(approve)
    async def wrapper(request):
        steps.append("asked")
        await asyncio.sleep(0.05)
        steps.append("answered")
        return True

    user = types.SimpleNamespace(tell=None, ask=None, approve=wrapper)
    agents = [scripted(call("pay"), "ok", tools=[tool(lambda: 1, name="pay")])[0] for _ in "ab"]

    async def main():
        await asyncio.gather(*(agent.with_user(user).arun("go") for agent in agents))

    asyncio.run(main())
    assert steps == ["asked", "answered"] * 2


def deployer(ran, **options):
    def deploy(env: Literal["prod", "dev"], force: bool = False, count: int = 1):
        ran.append((env, force))

    return tool(deploy, **options)


def test_always_for_a_tool_named_default_allows_no_other(at_the_terminal):
    ran = []
    tools = [deployer(ran, name="default"), deployer(ran, name="other")]
    calls = [call(name, env="dev") for name in ("default", "other", "default")]
    user = at_the_terminal(User("always", "no", "no"))
    for _ in range(2):  # the second agent reads what the first has stored
        scripted(calls, "ok", tools=tools)[0].chat("go")
    assert [request.tool for request in user.seen] == ["default", "other", "other"]
    assert len(ran) == 4


def refund() -> str:
    """Pay the money back."""
    return "paid"


@pytest.mark.parametrize(("answer", "outcome"), [("always", "success"), ("never", "denied")])
def test_a_lasting_answer_in_a_service_holds_for_one_conversation(home, answer, outcome):
    agent, model = scripted(*[call("refund"), "Done."] * 3, tools=[refund])
    first = agent.fork().with_user(User(answer))
    assert [first.run("Refund.").calls[0].outcome for _ in "12"] == [outcome] * 2
    second = User("no")
    agent.fork().with_user(second).run("Refund.")
    assert len(second.seen) == 1 and "declined" in results(model)[0]["content"]
    assert not list(home.rglob("app.properties"))
