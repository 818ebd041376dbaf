import contextlib
import random

import pytest

import zsmith
from support import PNG, call
from support.replies import reply
from support.server import DROP
from support.service import WIRES, Service
from zsmith import Agent, tool


@tool(safe=True)
def look():
    return ["A dot.", PNG]


@pytest.mark.parametrize("seed", range(5))
def test_every_request_is_valid_whatever_befalls_a_conversation(seed, pauses):
    chance = random.Random(seed)
    services = {wire: Service(wire) for wire in WIRES}
    settings = {"log.sink": "none", "agent.max.iterations": 4}
    stop = tool(lambda: agent.cancel(), name="stop", safe=True)
    steer = tool(lambda: agent.steer("Also this."), name="steer", safe=True)
    calls = [call("look"), call("stop"), call("steer"), call("unknown"), call("look", odd=1)]
    rejected = []

    def answer(service, request):
        try:
            service.check(request)
        except (AssertionError, LookupError, ValueError) as error:
            rejected.append((service.wire, repr(error), request.json))
        parts = chance.choice([["Text."], [""], chance.sample(calls, 2), ["So.", calls[0]]])
        response = reply(service.wire, *parts, cut=chance.random() < 0.15)
        if chance.random() < 0.15:
            response.body = (*response.body[: chance.randrange(len(response.body))], DROP)
        return response

    for wire, service in services.items():
        service.answer = lambda request, service=service: answer(service, request)
        own = {key: value for key, value in service.settings().items() if key != "model"}
        settings.update({key.replace(".test.", f".{wire}."): value for key, value in own.items()})
    models = [f"@{wire}" for wire in WIRES]
    models += ["@openai-chat:mistral-large-latest", "@openai-chat:deepseek-v4-pro"]
    agent = Agent(model=models[0], tools=[look, stop, steer], config=settings)
    with contextlib.ExitStack() as stack:
        for service in services.values():
            stack.enter_context(service)
        for _ in range(30):
            if chance.random() < 0.5:
                agent.with_model(chance.choice(models))
            with contextlib.suppress(zsmith.ZsmithError):
                agent.compact(chance.randrange(3)) if chance.random() < 0.2 else agent.run("Go.")
    assert not rejected and sum(len(x.requests) for x in services.values()) > 40
