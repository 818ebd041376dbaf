"""The rule for replies with several calls, of which a later one may need an earlier result."""

from __future__ import annotations

from ..base.jsondata import Json
from .facts import SURE, Facts
from .objection import Objection
from .questions import ORDER
from .repeats import is_same_call
from .values import SeenValues


def order_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a later call of a reply that may need the results of those before it."""
    if not before or any(is_same_call(call, other) for other in before):
        return None
    if surely_waits(facts, call, before) or _probably_waits(facts, call, before):
        return Objection("Left for later, since it may need a result.")
    return None


def surely_waits(facts: Facts, call: Json, before: list[Json]) -> bool:
    """Say whether a call needs the results of other tools in its reply. This asks no model."""
    others = [other for other in before if other["name"] != call["name"]]
    if not others:
        return False
    if not facts.is_safe(call) and any(map(facts.is_safe, others)):  # an action after a look-up
        return True
    values = facts.values_of(call["name"], call["input"])
    return not all(facts.is_told(argument.value) for argument in values)


def _probably_waits(facts: Facts, call: Json, before: list[Json]) -> bool:
    """Say whether a call seems to be the next step of a chain. This may ask the model."""
    name = call["name"]
    tools_before = {other["name"] for other in before}
    if facts.is_safe(call) and name not in tools_before:
        return False
    if any(is_sibling_call(facts, call, other) for other in before):
        return False
    chances = facts.judge.chances(ORDER, facts.words)
    if chances:
        return chances["chained"] > SURE
    return bool(facts.unseen_in(name, call["input"]))


def is_sibling_call(facts: Facts, call: Json, other: Json) -> bool:
    """Say whether a call does the same as another, for other things that the user has named."""
    name = call["name"]
    if other["name"] != name:
        return False
    values = facts.values_of(name, call["input"])
    other_values = facts.values_of(name, other["input"])

    # The two must agree in all else, such as flags and choices from a list.
    free_parameters = {argument.parameter for argument in values}
    for parameter, choice in call["input"].items():
        if parameter not in free_parameters and other["input"].get(parameter, choice) != choice:
            return False

    typed = SeenValues([facts.words])
    # Where the other call has had to reword a value, such as "5%" as 0.05, so may this one.
    reworded = {argument.parameter for argument in other_values if not typed.holds(argument.value)}
    differing = []
    for argument in values:
        if argument not in other_values and argument.parameter not in reworded:
            differing.append(argument.value)
    return bool(differing) and all(map(typed.holds, differing))
