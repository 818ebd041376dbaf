"""Worked examples: what the model is shown, and what never comes of them."""

import json
import pickle

import pytest

from support import call, command, scripted, write
from zsmith import Agent, ConfigError, ScriptedModel, tool


@tool(safe=True)
def get_order(order_id: str):
    return {
        "order": order_id,
        "item": "Oak stool" if order_id == "A-4471" else "Lamp",
        "state": "open",
    }


@tool(safe=True)
def weather(city: str):
    return "dry"


TOOLS = [get_order, weather]


def worked(prompt, made, answer):
    agent, _ = scripted(made, answer, tools=TOOLS)
    agent.run(prompt)
    return agent.messages


@pytest.fixture
def order():
    return worked("What is in order A-4471?", call("get_order", order_id="A-4471"), "An Oak stool.")


def forecast(prompt):
    return worked(prompt, call("weather", city="Oslo"), "Dry.")


def prompts_of(request):
    return [message.text for message in request.messages if message.role == "user" and message.text]


def test_examples_come_first_as_real_calls_and_never_enter_the_history(service, order):
    service.will(call("get_order", order_id="B-12"), "A Lamp.")
    agent = service.agent(*TOOLS).with_examples([order, order])
    assert agent.run("What is in B-12?").text == "A Lamp."
    assert str(service.sent).count("Oak stool") == 4
    assert (len(agent.messages), "A-4471" in str(agent.messages)) == (4, False)


def test_the_two_that_fit_are_shown_and_stay_until_another_fits_better(order):
    others = [forecast("Will it rain?"), forecast("明日の天気は?"), forecast("Is there snow?")]
    agent, model = scripted(*["Yes."] * 4, tools=TOOLS)
    agent.with_examples([*others, order])
    for prompt in "Rain or snow today?", "More snow?", "Is my order ready?":
        agent.run(prompt)
    agent.fork().run("今日の天気")
    first, second, third, fourth = (prompts_of(each)[:2] for each in model.requests)
    assert first == second == ["Will it rain?", "Is there snow?"]
    assert "What is in order A-4471?" in third
    assert "明日の天気は?" in fourth


@pytest.mark.parametrize(
    "leak",
    [
        call("get_order", order_id="A-4471"),
        call("weather", city="near a-4471"),
        call("get_order", order_id=4471),
        [*"It holds an oak stool. That is all."],
    ],
)
def test_a_reply_with_an_examples_value_is_asked_for_again_without_them(order, leak):
    agent, model = scripted(leak, "Which order?", tools=TOOLS)
    events = []
    result = agent.with_examples([order]).with_listener(events.append).run("What did I order?")
    assert (result.text, result.calls) == ("Which order?", ())
    assert "".join(event.text for event in events if event.kind == "text") == "Which order?"
    assert prompts_of(model.requests[1]) == ["What did I order?"]


def test_a_value_that_the_conversation_has_too_is_no_leak(order):
    answer = "An Oak stool. It is open."
    agent, model = scripted(call("get_order", order_id="A-4471"), [*answer], tools=TOOLS)
    events = []
    agent.with_examples([order]).with_listener(events.append).run("And A-4471?")
    assert "".join(event.text for event in events if event.kind == "text") == answer
    assert len(model.requests) == 2


def test_examples_travel_with_a_pickled_agent(order):
    agent = pickle.loads(pickle.dumps(Agent(tools=TOOLS).with_examples([order])))
    model = ScriptedModel(["Hello."])
    agent.with_model(model).run("Hi")
    assert prompts_of(model.requests[0]) == ["What is in order A-4471?", "Hi"]


def renamed(order, old, new):
    return json.dumps(order).replace(old, new)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda order: json.dumps(order)[:-9], "not JSON"),
        (lambda order: json.dumps(order[0]), "a list of messages"),
        (lambda order: "[]", "start with the user's prompt"),
        (lambda order: json.dumps(order[:1]), "not finished"),
        (lambda order: json.dumps(order[:2]), "has no result"),
        (lambda order: renamed(order, '"role"', '"rolle"'), "lacks 'role'"),
        (lambda order: renamed(order, "get_order", "get_orders"), "Did you mean get_order?"),
        (lambda order: renamed(order, "order_id", "number"), "does not fit that tool"),
    ],
)
def test_a_wrong_example_is_refused_by_its_line(work, order, damage, problem):
    path = write(work / "examples.jsonl", f"{json.dumps(order)}\n\n{damage(order)}\n")
    with pytest.raises(ConfigError, match=r"examples\.jsonl, line 3: ") as refusal:
        Agent(tools=TOOLS).with_examples(path)
    assert problem in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_saved_on_windows_is_the_same(work, order, encoding):
    path = write(work / "examples.jsonl", f"{json.dumps(order)}\r\n".encode(encoding))
    agent, model = scripted("Hi.", tools=TOOLS)
    agent.with_examples(path).run("Hello")
    assert len(model.requests[0].messages) == len(order) + 1


@pytest.mark.parametrize(("content", "problem"), [(None, "Cannot read"), ("\n", "has no examples")])
def test_a_missing_or_empty_file_is_named(work, content, problem):
    if content:
        write(work / "examples.jsonl", content)
    done = command("run", "--examples", "examples.jsonl", "Hello")
    assert (done.returncode, problem in done.stderr) == (1, True)


@pytest.mark.parametrize("leak", ["Brightfern has it.", "There are 12."])
def test_a_name_or_a_number_from_a_prose_result_does_not_leak_either(leak):
    owner = tool(lambda: "It is with Brightfern, and 12 are left.", name="owner", safe=True)
    teacher, _ = scripted(call("owner"), "Brightfern has 12.", tools=[owner])
    teacher.run("Who has it?")
    agent, _ = scripted(leak, "I must look.", tools=[owner])
    assert agent.with_examples([teacher.messages]).run("And the other?").text == "I must look."
