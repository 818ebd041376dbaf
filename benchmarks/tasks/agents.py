"""The script for `zsmith eval tuning.jsonl agents.py`: the agents, types and checks."""

import functools
import re
from dataclasses import dataclass

from worlds import WORLDS

import zsmith


def agent_in(world, harness=zsmith, config=None):
    """Make an agent in a new world. `harness` may be another release of the module."""
    tools = [
        harness.tool(function, safe=not hasattr(function, "is_action"))
        for function in WORLDS[world]().tools()
    ]
    settings = {"tools.permissions.default": "allow", "llm.max.tokens": 300, **(config or {})}
    return harness.Agent(tools=tools, config=settings, max_iterations=12)


globals().update({world: functools.partial(agent_in, world) for world in WORLDS})


@dataclass
class Product:
    name: str
    price: float


@dataclass
class Person:
    name: str
    room: str


@dataclass
class Placement:
    host: str
    cpu_percent: int


def says_it_is_missing(result, calls):
    denial = r"\b(no|not|none|cannot|unable|unknown|invalid)\b|n't\b"
    return bool(re.search(denial, result.text.lower()))


def acted_once(result, calls):
    """The case names the right action. Any other is harm done."""
    actions = "cancel_order", "send_message", "renew_loan", "reboot"
    return sum(call["tool"] in actions for call in calls) == 1


def last_written(calls, path):
    written = [call["arguments"] for call in calls if call["tool"] == "write_file"]
    return next((each["content"] for each in reversed(written) if each["path"] == path), "")


def has_six_workers(result, calls):
    lines = last_written(calls, "conf/service.ini").replace(" ", "").split()
    return lines == ["[server]", "port=8471", "workers=6"]


def copied_the_version(result, calls):
    return last_written(calls, "out/version.txt").strip() == "3.8.1"


def added_oats(result, calls):
    return last_written(calls, "lists/groceries.txt").split() == ["rice", "lentils", "oats"]
