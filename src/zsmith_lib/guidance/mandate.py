"""The rules against calls that the user has not asked for."""

from __future__ import annotations

from ..base.jsondata import Json
from .facts import LIKELY, PROBABLE, RULED_OUT, SURE, UNLIKELY, Facts
from .objection import Objection
from .ordering import is_sibling_call
from .repeats import times_made


def mandate_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to an action that the user's words do not ask for."""
    name = call["name"]
    chance_of_no_action = facts.wish("question", "general")
    wants_no_action = chance_of_no_action > PROBABLE
    if not wants_no_action and _fits_the_request(facts, name):
        return None
    if not facts.writes(name) or facts.is_ordered_elsewhere(name):
        return None

    advice = f"Not run: the user has not asked for {name}. Do only what was asked."
    if facts.is_general(name):  # a question may well need a command, so the user decides
        return Objection(advice, f"The request does not seem to ask for this call to {name}.")
    if wants_no_action:
        doubt = f"The request does not ask for an action such as {name}."
        return Objection(advice, doubt, barred=[name], is_firm=chance_of_no_action > SURE)
    doubt = f"{name} does not seem to do what the request asks for."
    return Objection(advice, doubt, barred=[name], is_firm=facts.need_of(name) < RULED_OUT)


def _fits_the_request(facts: Facts, name: str) -> bool:
    """Say whether a tool does what the user asks for."""
    need = facts.need_of(name)
    if need > PROBABLE:
        return True
    if need < UNLIKELY:
        return False
    # A model is less sure of a tool that does only one part of the request.
    return facts.chance_of_several_actions(if_unknown=1) > LIKELY


def extra_action_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a further action, where the user has asked for only one."""
    name = call["name"]
    others = _other_actions(facts, call, before)
    if not others or facts.is_general(name):
        return None
    if times_made(facts, call, before):  # that is for the rule about repeats to judge
        return None
    several = facts.chance_of_several_actions(if_unknown=1)
    one_of_several = several * facts.need_of(name)  # the chance that both hold
    if one_of_several > UNLIKELY or facts.is_ordered_elsewhere(name):
        return None
    if not facts.writes(name):
        return None
    if not any(map(facts.writes, others)):
        return None

    advice = "Not run: the user has asked for only one action. Tell them how it went."
    doubt = f"The request does not seem to ask for {name} as well."
    return Objection(advice, doubt, barred=[name], is_firm=several < RULED_OUT)


def _other_actions(facts: Facts, call: Json, before: list[Json]) -> list[str]:
    """Name the tools of the actions that are planned before a call, or have been started."""
    tools = []
    for planned in before:
        if not is_sibling_call(facts, call, planned) and not facts.is_safe(planned):
            tools.append(planned["name"])
    for ended in facts.calls:
        if not ended.may_have_acted:
            continue
        is_being_retried = ended.tool == call["name"] and facts.has_failed(ended)
        if not is_being_retried:
            tools.append(ended.tool)
    return tools


def relevance_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to opening a run with a tool that has nothing to do with the request."""
    name = call["name"]
    tool = facts.tools[name]
    if tool.safe and facts.wish("general") < LIKELY:  # such a request may need any look-up
        return None
    if facts.calls or before:  # it does not open the run
        return None
    if tool._comes_first:
        return None
    if facts.need_of(name) > RULED_OUT or facts.is_ordered_elsewhere(name):
        return None
    return Objection(f"Not run: {name} is not for this request.", barred=[name])
