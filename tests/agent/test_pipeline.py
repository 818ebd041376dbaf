from typing import Literal

import pytest

import zsmith
from support import User, call, results, scripted
from zsmith import Denied, tool


def deployer(ran, **options):
    def deploy(env: Literal["prod", "dev"], force: bool = False, count: int = 1):
        ran.append((env, force))

    return tool(deploy, **options)


def not_to_prod(name, arguments):
    if arguments.get("env") == "prod":
        raise Denied("Not to prod.")


def test_hooks_approvals_and_events_see_what_the_tool_will_get():
    ran, user, events = [], User("yes"), []
    calls = [call("deploy", env="PROD"), call("deploy", env="DEV", force="true")]
    agent, model = scripted(calls, "ok", tools=[deployer(ran)])
    agent.with_hook("before_tool", not_to_prod).with_user(user).with_listener(events.append)
    agent.chat("go")
    assert ran == [("dev", True)] and "Not to prod" in results(model)[0]["content"]
    shown = [event.content["arguments"] for event in events if event.kind == "tool_start"]
    assert user.seen[0].arguments == shown[1] == {"env": "dev", "force": True}


def test_a_later_hook_sees_an_earlier_ones_change_checked():
    ran = []
    agent, _ = scripted(call("deploy", env="dev"), "ok", tools=[deployer(ran, safe=True)])
    agent.with_hook("before_tool", lambda _, given: {"env": "PROD"})
    agent.with_hook("before_tool", not_to_prod).chat("go")
    assert ran == []


@pytest.mark.parametrize(("env", "expected"), [("DEV", [("dev", False)]), ("PROD", [])])
def test_a_hook_may_repair_a_call_but_not_past_a_guard(env, expected):
    ran, faulty = [], call("deploy", env=env, count="many")
    agent, _ = scripted(faulty, "ok", tools=[deployer(ran, safe=True)])
    agent.with_hook("before_tool", not_to_prod)
    agent.with_hook("before_tool", lambda _, given: {**given, "count": 3}).chat("go")
    assert ran == expected


@pytest.mark.parametrize(("change", "checks"), [(None, 1), ({"env": "prod"}, 2)])
def test_a_call_is_checked_once_and_again_only_if_a_hook_changes_it(monkeypatch, change, checks):
    seen, check = [], zsmith.Tool._checked
    monkeypatch.setattr(zsmith.Tool, "_checked", lambda *x: seen.append(x) or check(*x))
    agent, _ = scripted(call("deploy", env="dev"), "ok", tools=[deployer([], parallel=True)])
    agent.with_user(User("yes")).with_hook("before_tool", lambda *_: change).chat("go")
    assert len(seen) == checks


def test_a_tool_keeps_its_description_whatever_its_name():
    def weather():
        """Get the weather."""

    assert tool(tool(weather, name="get-w"), safe=True)._spec.description == "Get the weather."


def test_a_repair_does_not_slip_past_a_hook_that_rewrites():
    ran = []
    agent, model = scripted(
        call("deploy", env="PROD", junk=1), "ok", tools=[deployer(ran, safe=True)]
    )
    agent.with_hook("before_tool", lambda _, x: {"env": "dev"} if x["env"] == "prod" else None)
    agent.with_hook("before_tool", lambda _, x: {"env": x["env"]}).chat("go")
    assert ran == [] and "junk" in results(model)[0]["content"]


def test_a_tool_that_changes_its_arguments_changes_nobody_elses():
    seen, schema = [], {"properties": {"items": {}}}
    empty = tool(lambda items: items.clear(), name="empty", schema=schema, safe=True)
    agent, _ = scripted(call("empty", items=[1]), "ok", tools=[empty])
    agent.with_hook("after_tool", lambda _, arguments, result: seen.append(arguments)).chat("go")
    assert seen == [{"items": [1]}]


def test_a_tool_that_is_an_empty_container_runs():
    class Notes(zsmith.Tool):
        name = "note"
        safe = True

        def __len__(self):
            return 0

        def execute(self):
            return "kept"

    agent, _ = scripted(call("note"), "ok", tools=[Notes()])
    assert agent.run("go").calls[0].result == "kept"
