import copy
import pickle
import threading
from typing import Literal

import pytest

import zsmith
from support import User, call, results, scripted, write
from zsmith import Agent, Denied, RunContext, conversation_of, tool


def test_context_reaches_tools_prompts_and_sub_agents_but_not_the_model():
    seen = []

    async def who(run: "RunContext[dict]", loud: bool = False):
        seen.append(run)

    child = Agent("child", lambda run: f"Serve {run.context['name']}.", tools=[who])
    agent, model = scripted(call("delegate_to_child", task="t"), call("who"), "a", "b")
    user = {"name": "user-1", "secret": "made-up"}
    agent.with_sub_agent(child).with_user(User("yes", "yes")).run("go", context=user)
    assert seen[0].context is user and seen[0].call_id == results(model, 2)[0]["tool_use_id"]
    assert model.requests[1].system == "Serve user-1." and "made-up" not in str(model.requests)
    assert list(model.requests[1].tools[0].schema["properties"]) == ["loud"]


def test_a_prompt_file_that_overrides_the_code_is_named(work, capsys):
    write(work / "system.prompt", "From the file.")
    Agent()
    assert not capsys.readouterr().err
    Agent("a", "From the code."), Agent("b", "From the code.")
    assert capsys.readouterr().err.count("replaces the system prompt") == 1


def deployer(ran, **options):
    def deploy(env: Literal["prod", "dev"], force: bool = False, count: int = 1):
        ran.append((env, force))

    return tool(deploy, **options)


def not_to_prod(name, arguments):
    if arguments.get("env") == "prod":
        raise Denied("Not to prod.")


def test_with_methods_replace_the_definition_and_a_fork_shares_it():
    agent = Agent()
    before = conversation_of(agent).definition
    fork = agent.fork()
    agent.with_tools(zsmith.Tools.CALCULATOR).with_system_prompt("New.").with_model("local:a")
    assert conversation_of(fork).definition is before
    assert not before.tools and before.system_prompt != "New." and not before.config.text("model")
    pytest.raises(AttributeError, setattr, before, "system_prompt", "")


class Clerk(Agent):
    def __init__(self, **options):
        super().__init__("clerk", **options)
        self.config, self.conversation, self.definition = "mine", ["too"], None


def test_a_subclass_keeps_attributes_of_any_name_through_forks_and_pickles():
    clerk = Clerk(model=zsmith.ScriptedModel(["a", "b"]))
    for twin in (clerk.fork(), pickle.loads(pickle.dumps(clerk))):
        assert (type(twin), twin.config, twin.conversation) == (Clerk, "mine", ["too"])
        assert twin.chat("hi")


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_has_the_key_the_listeners_and_a_conversation_of_its_own(claude, copier):
    events = []
    claude.will("one", "two")
    agent = claude.agent().with_listener(events.append)
    agent.chat("first")
    assert copier(agent).chat("second") == "two"
    assert len(claude.requests[-1].json["messages"]) == 1 and events[-1].text == "two"


class Guarded(Agent):
    def fork(self):
        return super().fork().with_hook("before_tool", not_to_prod)

    def __getstate__(self):
        state = super().__getstate__()
        del state["lock"]
        return state


def test_a_subclass_has_its_say_in_batches_delegations_and_pickles():
    ran = []
    model = zsmith.ScriptedModel([call("deploy", env="prod"), "ok"] * 2)
    guarded = Guarded("guarded", model=model, tools=[deployer(ran, safe=True)])
    guarded.map(["go"])
    boss, _ = scripted(call("delegate_to_guarded", task="go"), "ok")
    boss.with_sub_agent(guarded).with_user(User("yes")).chat("go")
    assert ran == [] and len(model.requests) == 4
    plain = Guarded()
    plain.lock = threading.Lock()
    assert not hasattr(pickle.loads(pickle.dumps(plain)), "lock") and plain.lock


def test_an_agent_that_delegates_to_itself_can_be_copied():
    agent = Agent("self")
    agent.with_sub_agent(agent)
    for twin in (copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))):
        assert conversation_of(twin).definition.tools["delegate_to_self"]._agent is twin
